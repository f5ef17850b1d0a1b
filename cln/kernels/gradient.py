"""One pass over the data for the loss and its gradient, for any architecture."""

from typing import NamedTuple

from cln.kernels.compiler import Floats, inner
from cln.kernels.net import SWEEP, Net, add_gradient
from cln.kernels.objective import EVALUATE
from cln.kernels.outputs import measure_loss
from cln.kernels.simd import Pointer, at
from cln.kernels.threads import Team, share, shared_out
from cln.kernels.tiles import WIDTH, columns_used, prefetch, row
from cln.kernels.vectors import add_scaled, clear

SUMS_BEFORE_GRADIENT = 8
"""A part's row of sums holds its loss, its largest error, and then (a cache line on) its gradient."""

_CACHED = 50_000  # numbers of data that are still in the second-level cache from the last pass


class Batch(NamedTuple):
    """A net with its data and loss."""

    net: Net
    tiles: Floats
    n_patterns: int
    cross_entropy: bool
    penalty: Floats
    """Each weight's ridge."""


class GradientPass(NamedTuple):
    batch: Batch
    team: Team
    scratch: Floats
    """(workers, rows, WIDTH)"""
    sums: Floats
    """A row for each part of the data, or none if it is too small to part. The team does not change the parts."""


@inner(forceinline=True)
def add_tile(
    net: Net, cross_entropy: bool, weights: Pointer, tile: Pointer, scratch: Pointer, count: int, gradient: Floats
) -> tuple[float, float]:
    """Return one tile's loss and largest error, and add its gradient to `gradient` unless that is empty."""
    SWEEP.call(net.forward, weights, tile, scratch, count)
    targets, deltas = row(tile, 1 + net.n_inputs), scratch  # over the net inputs, which are in cache
    result = measure_loss(net.ranges, net.softmax, cross_entropy, targets, scratch, deltas, count)
    if len(gradient):
        add_gradient(net, weights, tile, scratch, count, deltas, gradient)
    return result


@inner(forceinline=True)
def _sum_tiles(batch: Batch, tiles: range, weights: Pointer, scratch: Pointer, gradient: Floats) -> tuple[float, float]:
    loss, error = 0.0, 0.0
    for index in tiles:
        tile, count = at(batch.tiles[index], 0), columns_used(batch.n_patterns, index * WIDTH)
        if batch.tiles.size > _CACHED:
            prefetch(tile, batch.tiles.shape[1] * WIDTH)
        own_loss, own_error = add_tile(batch.net, batch.cross_entropy, weights, tile, scratch, count, gradient)
        loss, error = loss + own_loss, max(error, own_error)
    return loss, error


@shared_out
def _sum_parts(job: tuple[GradientPass, Pointer, int], worker: int, workers: int) -> None:
    (batch, _, scratch, all_sums), weights, n_derivatives = job
    for part in share(len(all_sums), worker, workers):
        sums, tiles = all_sums[part], share(len(batch.tiles), part, len(all_sums))
        gradient = sums[SUMS_BEFORE_GRADIENT : SUMS_BEFORE_GRADIENT + n_derivatives]
        clear(gradient)
        sums[0], sums[1] = _sum_tiles(batch, tiles, weights, at(scratch[worker], 0), gradient)


@inner(reorder=True)
def _ridge(penalty: Floats, weights: Floats, gradient: Floats) -> float:
    """Done even with no ridge: 0 * infinity makes the loss NaN, which is how an overflowed weight is noticed."""
    twice = 0.0
    for i in range(len(weights)):
        pull = penalty[i] * weights[i]
        if len(gradient):
            gradient[i] = pull
        twice += pull * weights[i]
    return 0.5 * twice


@EVALUATE.implement
def gradient_pass(data: GradientPass, weights: Floats, gradient: Floats) -> tuple[float, float]:
    batch = data.batch
    ridge, loss, error = _ridge(batch.penalty, weights, gradient), 0.0, 0.0
    if len(data.sums):
        _sum_parts(data.team, (data, at(weights, 0), len(gradient)))
    else:
        loss, error = _sum_tiles(batch, range(len(batch.tiles)), at(weights, 0), at(data.scratch, 0), gradient)
    for part in range(len(data.sums)):
        loss, error = loss + data.sums[part, 0], max(error, data.sums[part, 1])
        add_scaled(gradient, 1.0, data.sums[part, SUMS_BEFORE_GRADIENT:])
    return loss + ridge, error
