"""A hidden layer's square on the diagonal of the Gauss-Newton matrix, from products of pairs of rows.

Its entry for weights (u, i) and (v, j) is the sum over patterns of (deltas[u] . deltas[v]) * (inputs[i] * inputs[j]),
where the first dot runs over the outputs. That does not change if u and v swap, or i and j, so it takes half the
work of J'J with one output, and hardly more with many.
"""

from typing import NamedTuple

from cln._jit.compiler import inner
from cln._jit.pointers import Pointer, at
from cln._simd.matmul import PANEL, gemm_nt
from cln._simd.tiles import row
from cln._simd.vector import LANES, fma, load, no_unroll, store


class Side(NamedTuple):
    """The units, or the inputs."""

    rows: Pointer
    """`depth` groups of `size` rows."""
    size: int
    depth: int
    step: int
    """From one member's weight to the next's."""


@inner(forceinline=True)
def count_pairs(size: int) -> int:
    return size * (size + 1) // 2


def is_worth_pairing(units: int, fan_in: int, n_outputs: int) -> bool:
    """Whether this is faster than plain J'J."""
    few = min(units, fan_in)
    return few >= 2 and few * n_outputs >= 4


@inner
def _multiply(side: Side, a: int, b: int, out: Pointer, count: int) -> None:
    first = row(side.rows, a)
    second = row(side.rows, b)
    for p in range(0, count, LANES):
        no_unroll()
        store(out, p, load(first, p) * load(second, p))
    for _ in range(1, side.depth):
        first = row(first, side.size)
        second = row(second, side.size)
        for p in range(0, count, LANES):
            no_unroll()
            store(out, p, fma(load(first, p), load(second, p), load(out, p)))


@inner
def add_pairs(many: Side, few: Side, scratch: Pointer, sums: Pointer, count: int, mine: range) -> None:
    """Add one tile to the rows `mine` of sums[pair of many, pair of few]. They start at a multiple of PANEL."""
    held = row(scratch, PANEL)
    for a in range(few.size):
        for b in range(a + 1):
            _multiply(few, a, b, row(held, count_pairs(a) + b), count)
    for a in range(many.size):
        for b in range(a + 1):
            pair = count_pairs(a) + b
            if mine.start <= pair < mine.stop:
                place = pair % PANEL
                _multiply(many, a, b, row(scratch, place), count)
                if place == PANEL - 1 or pair == mine.stop - 1:
                    width = count_pairs(few.size)
                    gemm_nt(scratch, place + 1, held, width, at(sums, (pair - place) * width), width, count)


@inner
def spread_pairs(many: Side, few: Side, sums: Pointer, corner: Pointer, step: int, mine: range) -> None:
    """Write the rows `mine` of the sums to their places in the lower triangle of the square at `corner`."""
    for a in range(many.size):
        for b in range(a + 1):
            if mine.start <= count_pairs(a) + b < mine.stop:
                values = at(sums, (count_pairs(a) + b) * count_pairs(few.size))
                for c in range(few.size):
                    for d in range(few.size):
                        no_unroll()
                        i = a * many.step + c * few.step
                        j = b * many.step + d * few.step
                        corner[max(i, j) * step + min(i, j)] = values[count_pairs(max(c, d)) + min(c, d)]
