"""Cholesky factors and triangular solves, for compiled code.

The factor is found a few rows at a time. Those are transposed into a strip, where each SIMD lane solves for one.
On some hundreds of rows that is faster than LAPACK, and it needs no control of BLAS's threads.
"""

import math

from numba import types

from cln._jit.compiler import inner, linked
from cln._jit.pointers import POINTER, Pointer, at
from cln._linalg.vectors import MATRIX, VECTOR, axpy, clear, copy, dot
from cln._simd.blocks import BREADTH, HEIGHT, block_product, fill_strip
from cln._simd.tiles import transpose
from cln._simd.vector import REGISTER, fma, load_narrow, no_unroll, store
from cln._typing import Floats

_INT = types.int64


@linked(types.boolean(POINTER, _INT, _INT, POINTER, _INT, _INT, types.boolean))
def _substitute(
    lower: Pointer, row_step: int, column_step: int, strip: Pointer, start: int, stop: int, is_new: bool
) -> bool:
    """Forward substitution in rows `start` to `stop` of a strip. `lower` points at row `start` of the factor.

    If `is_new`, those rows of the factor are the strip's own columns, so their pivots are still to be found. Return
    whether these were positive. Only a `start` of zero may leave a number of rows that HEIGHT does not divide.
    """
    while start < stop:
        end = start + (stop - start - 1) % HEIGHT + 1
        if start:
            block_product(
                lower, row_step, column_step, strip, BREADTH, start, at(strip, start * BREADTH), BREADTH, True
            )
        for i in range(start, end):
            own = at(strip, i * BREADTH)
            a = load_narrow(own, 0)
            b = load_narrow(own, REGISTER)
            c = load_narrow(own, 2 * REGISTER)
            pivot = lower[i * column_step]
            square = pivot
            for k in range(start, i):
                no_unroll()
                entry = lower[k * column_step]
                square -= entry * entry
                a = fma(-entry, load_narrow(strip, k * BREADTH), a)
                b = fma(-entry, load_narrow(strip, k * BREADTH + REGISTER), b)
                c = fma(-entry, load_narrow(strip, k * BREADTH + 2 * REGISTER), c)
            if is_new:
                if not square > 0.0:
                    return False
                pivot = math.sqrt(square)
            inverse = 1.0 / pivot
            store(own, 0, a * inverse)
            store(own, REGISTER, b * inverse)
            store(own, 2 * REGISTER, c * inverse)
            if is_new:
                lower[i * column_step] = pivot
            lower = at(lower, row_step)
        start = end
    return True


@linked(types.boolean(MATRIX, MATRIX))
def factor(matrix: Floats, strip: Floats) -> bool:
    """Replace the lower triangle of H by L, where H = L L'. Return whether H was positive definite.

    `strip` is a `new_strip` with as many rows. The upper triangle is neither read nor written.
    """
    n = len(matrix)
    columns = at(strip, 0)
    first = 0
    while first < n:
        count = (n - first - 1) % BREADTH + 1  # the narrow strip comes first, where it is also short
        rows = at(matrix, first * n)
        transpose(rows, n, count, first, columns, BREADTH)
        for i in range(count):
            for j in range(BREADTH):
                no_unroll()
                strip[first + i, j] = rows[j * n + first + i] if i <= j < count else 0.0
        _substitute(at(matrix, 0), n, 1, columns, 0, first, False)
        if not _substitute(columns, 1, BREADTH, columns, first, first + count, True):
            return False
        transpose(columns, BREADTH, first, count, rows, n)
        for j in range(count):
            for i in range(first, first + j + 1):
                no_unroll()
                rows[j * n + i] = strip[i, j]
        first += count
    return True


@linked(types.none(MATRIX, VECTOR))
def whiten(lower: Floats, vector: Floats) -> None:
    """Set vector = L^-1 vector: a gradient, in coordinates where the metric H is the identity."""
    for i in range(len(vector)):
        vector[i] = (vector[i] - dot(lower[i, :i], vector)) * (1.0 / lower[i, i])


@inner
def whiten_rows(lower: Floats, rows: Floats, strip: Floats) -> None:
    """`whiten` the start of each row, reading L once for many."""
    n = len(lower)
    step = rows.shape[1]
    for first in range(0, len(rows), BREADTH):
        count = min(BREADTH, len(rows) - first)
        fill_strip(strip, at(rows, first * step), step, count, n)
        _substitute(at(lower, 0), n, 1, at(strip, 0), 0, n, False)
        transpose(at(strip, 0), BREADTH, n, count, at(rows, first * step), step)


@inner
def whiten_columns(lower: Floats, matrix: Floats, strip: Floats) -> None:
    """Set matrix = L^-1 matrix."""
    for first in range(0, matrix.shape[1], BREADTH):
        count = min(BREADTH, matrix.shape[1] - first)
        for i in range(len(lower)):
            copy(strip[i, :count], matrix[i, first:])
            clear(strip[i, count:])
        _substitute(at(lower, 0), len(lower), 1, at(strip, 0), 0, len(lower), False)
        for i in range(len(lower)):
            copy(matrix[i, first : first + count], strip[i])


@linked(types.none(MATRIX, VECTOR))
def unwhiten(lower: Floats, vector: Floats) -> None:
    """Set vector = L'^-1 vector: a step in those coordinates, as a step in the weights."""
    for i in range(len(vector) - 1, -1, -1):
        vector[i] *= 1.0 / lower[i, i]
        axpy(vector[:i], -vector[i], lower[i])
