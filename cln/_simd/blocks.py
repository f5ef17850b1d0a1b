"""The product that dense linear algebra is built from: one block of the result, which stays in registers."""

from numba import types

from cln._jit.compiler import inner, linked
from cln._jit.pointers import POINTER, Pointer, at
from cln._simd.tiles import new_aligned, transpose
from cln._simd.vector import REGISTER, broadcast_narrow, fma, load_narrow, no_unroll, registers_narrow, store
from cln._typing import Floats

_ACROSS = 3  # registers in a row of a block
HEIGHT = REGISTER
BREADTH = _ACROSS * REGISTER

_INT = types.int64


def new_strip(n_rows: int) -> Floats:
    """Uninitialised rows of a block's breadth."""
    return new_aligned(n_rows, BREADTH)


@inner
def fill_strip(strip: Floats, rows: Pointer, step: int, count: int, length: int) -> None:
    """Write `count` rows, at most BREADTH, as the strip's first columns. The other columns become zero."""
    if count < BREADTH:
        for place in range(0, length * BREADTH, REGISTER):
            no_unroll()
            store(at(strip, 0), place, broadcast_narrow(0.0, rows))
    transpose(rows, step, count, length, at(strip, 0), BREADTH)


@linked(types.none(POINTER, _INT, _INT, POINTER, _INT, _INT, POINTER, _INT, types.boolean))
def block_product(
    left: Pointer,
    row_step: int,
    column_step: int,
    right: Pointer,
    right_step: int,
    depth: int,
    out: Pointer,
    out_step: int,
    subtract: bool,
) -> None:
    """Write left (HEIGHT, depth) times right (depth, BREADTH) to `out`, or subtract it from that."""
    sums = registers_narrow(out)
    for place in range(HEIGHT * _ACROSS):
        sums[place] = broadcast_narrow(0.0, out)
    for _ in range(depth):
        no_unroll()
        for i in range(HEIGHT):
            for j in range(_ACROSS):
                sums[i * _ACROSS + j] = fma(left[i * row_step], load_narrow(right, j * REGISTER), sums[i * _ACROSS + j])
        left = at(left, column_step)
        right = at(right, right_step)
    for i in range(HEIGHT):
        for j in range(_ACROSS):
            place = i * out_step + j * REGISTER
            product = sums[i * _ACROSS + j]
            store(out, place, load_narrow(out, place) - product if subtract else product)
