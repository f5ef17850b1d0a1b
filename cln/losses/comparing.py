"""Comparing a tile's outputs with their targets, for the losses that are written in explicit SIMD."""

from cln._jit.compiler import inner
from cln._jit.pointers import Pointer
from cln._simd.rows import logistic_rows
from cln._simd.tiles import WIDTH, row
from cln._simd.vector import LANES, Vec, at_least, broadcast, fma, load, no_unroll, store
from cln._typing import Floats
from cln.networks.links import apply_link

UNIT_SLOPE, LOGISTIC_SLOPE, STORED_SLOPE = range(3)
_GROUP = 8  # a power of two


@inner(forceinline=True)
def compare(
    slope: int, outputs: Pointer, targets: Pointer, weights: Pointer, deltas: Pointer, count: int
) -> tuple[Vec, Vec]:
    """Write one output's weighted errors times their slopes. Return their weighted squares, and the largest."""
    squares = broadcast(0.0, outputs)
    worst = broadcast(0.0, outputs)
    for p in range(0, count, LANES):
        no_unroll()
        y = load(outputs, p)
        error = y - load(targets, p)
        delta = load(weights, p) * error
        squares = fma(delta, error, squares)
        worst = at_least(abs(error), worst)
        if slope == LOGISTIC_SLOPE:
            delta *= fma(-y, y, y)
        elif slope == STORED_SLOPE:
            delta *= load(deltas, p)
        store(deltas, p, delta)
    return squares, worst


@inner(forceinline=True)
def group_size(ranges: Floats, count: int) -> int:
    """How many outputs to compute in one call. Starting the logistic function is a good part of a short row's cost."""
    if len(ranges) < _GROUP or 2 * count > WIDTH:
        return 1
    for k in range(len(ranges)):
        if ranges[k, 0] != 0.0 or ranges[k, 1] != 1.0:
            return 1
    return _GROUP


@inner(forceinline=True)
def linked_row(ranges: Floats, group: int, k: int, scratch: Pointer, count: int) -> Pointer:
    """The values of output k, which has limits. Call it for each k in order: the rows are reused, to stay in cache."""
    y = row(scratch, len(ranges) + (k & (group - 1)))
    if group == 1:
        apply_link(ranges[k, 0], ranges[k, 1], row(scratch, k), y, count)
    elif k % _GROUP == 0:
        logistic_rows(row(scratch, k), y, min(group, len(ranges) - k), count)
    return y


@inner(forceinline=True)
def mean_under(outputs: Pointer, rows: Pointer, places: range) -> Vec:
    """The mean of `rows` under the probabilities `outputs`, at these places."""
    mean = broadcast(0.0, outputs)
    for p in places:
        no_unroll()
        mean = fma(load(outputs, p), load(rows, p), mean)
    return mean
