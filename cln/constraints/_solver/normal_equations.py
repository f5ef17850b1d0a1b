"""Many conditions, met through the Cholesky factor of A A', where A = [J, diag(r)] is as in `feasible_set`.

That takes a fifth of the arithmetic of an orthonormal basis, and does it in matrix products. But it squares the
condition number, so rows that are nearly dependent are first mixed into better ones, with the factor of a shifted
A A'. This is shifted Cholesky QR.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import types

from cln._jit.closures import NO_CLOSURE, Closure, Interface
from cln._jit.compiler import inner
from cln._jit.pointers import at
from cln._linalg.cholesky import factor, unwhiten, whiten, whiten_columns
from cln._linalg.vectors import MATRIX, VECTOR, axpy, copy, dot, multiply, normalise
from cln._simd.blocks import BREADTH, HEIGHT, block_product, fill_strip, new_strip
from cln._typing import Floats, Integers

FACTOR = Interface(types.boolean(MATRIX))
"""(A): factor A A', perhaps after adding earlier rows to later ones. Return whether the factor is accurate."""
CORRECT = Interface(types.none(MATRIX, VECTOR, VECTOR))
"""(A, values, step): add to `step` the shortest vector that makes values + A step zero. Empty `values` are zeros."""

MIN_CONDITIONS = 24  # at least BREADTH
# Of A A' with a unit diagonal. A projection then errs by about 1e-5, and by the square of that when it is repeated.
_MIN_EIGENVALUE = 1e-10
_SHIFT = 1e-12  # of the diagonal; above rounding, and enough to raise an eigenvalue of 1e-20 past the least


class _Normal(NamedTuple):
    lower: Floats
    mixing: Floats
    """The factor of the shifted A A'."""
    is_mixed: Integers
    """(1,)"""
    strip: Floats
    lengths: Floats
    """Of the rows of A."""
    multipliers: Floats


def normal_equations(n_conditions: int, n_weights: int) -> tuple[Closure, Closure]:
    """Closures of FACTOR and CORRECT. They are empty for few conditions, which need not wait for their compiling."""
    if n_conditions < MIN_CONDITIONS:
        return NO_CLOSURE, NO_CLOSURE
    lower, mixing = np.empty((2, n_conditions, n_conditions))
    strip = new_strip(n_weights + n_conditions)
    normal = _Normal(lower, mixing, np.zeros(1, np.int64), strip, *np.empty((2, n_conditions)))
    return _factor(normal), _correct(normal)


@inner
def _fill_gram(rows: Floats, strip: Floats, out: Floats, is_mixed: int) -> None:
    """Write the lower triangle of A A'. The last blocks overlap their neighbours."""
    m, step = rows.shape
    n = step - m
    for column in range(0, m, BREADTH):
        left = min(column, m - BREADTH)
        depth = n + left + BREADTH if is_mixed else n  # the extra columns are a lower triangle, or only its diagonal
        fill_strip(strip, at(rows, left * step), step, BREADTH, depth)
        for line in range(column, m, HEIGHT):
            top = min(line, m - HEIGHT)
            corner = at(out, top * m + left)
            block_product(at(rows, top * step), step, 1, at(strip, 0), BREADTH, depth, corner, m, False)
    for k in range(0 if is_mixed else m):
        out[k, k] += rows[k, n + k] * rows[k, n + k]


@inner(forceinline=True)
def _least_eigenvalue(normal: _Normal) -> float:
    """An estimate by inverse iteration, for A A' scaled to a unit diagonal."""
    lower, _, _, _, lengths, vector = normal
    for k in range(len(vector)):
        vector[k] = math.sin(1.0 + k * k)  # a start that shares no pattern with the conditions
    growth = 1.0
    for _ in range(3):
        multiply(vector, vector, lengths)
        whiten(lower, vector)
        unwhiten(lower, vector)
        multiply(vector, vector, lengths)
        growth = normalise(vector)
    return 1.0 / growth


@inner
def _factor_gram(normal: _Normal) -> bool:
    for k in range(len(normal.lower)):
        normal.lengths[k] = math.sqrt(normal.lower[k, k])
    return factor(normal.lower, normal.strip) and _least_eigenvalue(normal) > _MIN_EIGENVALUE


@FACTOR.implement
def _factor(normal: _Normal, rows: Floats) -> bool:
    lower, mixing, is_mixed, strip, _, _ = normal
    is_mixed[0] = False
    _fill_gram(rows, strip, lower, is_mixed[0])
    for k in range(len(rows)):
        copy(mixing[k, :k], lower[k])
        mixing[k, k] = (1.0 + _SHIFT) * lower[k, k]
    if _factor_gram(normal):
        return True
    if not factor(mixing, strip):
        return False
    whiten_columns(mixing, rows, strip)
    is_mixed[0] = True
    _fill_gram(rows, strip, lower, is_mixed[0])
    return _factor_gram(normal)


@CORRECT.implement
def _correct(normal: _Normal, rows: Floats, values: Floats, step: Floats) -> None:
    lower, mixing, is_mixed, _, _, multipliers = normal
    m = len(rows)
    n = len(step) - m
    for k in range(m):
        multipliers[k] = values[k] if len(values) else 0.0
    if is_mixed[0] and len(values):
        whiten(mixing, multipliers)
    for k in range(m):
        multipliers[k] += dot(rows[k, : n + k + 1], step)
    whiten(lower, multipliers)
    unwhiten(lower, multipliers)
    for k in range(m - 1, -1, -1):  # the last rows are still in cache
        axpy(step[: n + k + 1], -multipliers[k], rows[k])
