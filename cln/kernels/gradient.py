"""One pass over the data for the loss and its gradient, for any architecture."""

from typing import NamedTuple

from cln.kernels.compiler import Floats, inner
from cln.kernels.net import DELTAS, FAN_IN, OFFSET, SWEEP, UNITS, Net, block_inputs
from cln.kernels.objective import EVALUATE
from cln.kernels.outputs import measure_loss
from cln.kernels.products import add_dots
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
    """A row for each part of the data. The parts do not depend on the team, so neither does the rounding."""


@inner(forceinline=True)
def add_blocks(net: Net, weights: Pointer, tile: Pointer, scratch: Pointer, count: int, gradient: Floats) -> None:
    """Carry the derivatives by the outputs' net inputs back to the weights, and add them to `gradient`."""
    SWEEP.call(net.backward, weights, tile, scratch, count)
    blocks = net.blocks
    for block in range(len(blocks)):
        deltas, inputs = row(scratch, blocks[block, DELTAS]), block_inputs(blocks, block, tile, scratch)
        units, fan_in = blocks[block, UNITS], blocks[block, FAN_IN]
        add_dots(deltas, units, inputs, fan_in, at(gradient, blocks[block, OFFSET]), fan_in, count)


@inner(forceinline=True)
def add_tile(
    net: Net, cross_entropy: bool, weights: Pointer, tile: Pointer, scratch: Pointer, count: int, gradient: Floats
) -> tuple[float, float]:
    """Return one tile's loss and largest error, and add its gradient to `gradient` unless that is empty."""
    SWEEP.call(net.forward, weights, tile, scratch, count)
    result = measure_loss(net.ranges, net.softmax, cross_entropy, row(tile, 1 + net.n_inputs), scratch, count)
    if len(gradient):
        add_blocks(net, weights, tile, scratch, count, gradient)
    return result


@shared_out
def _sum_parts(job: tuple[GradientPass, Pointer, int], worker: int, workers: int) -> None:
    (batch, _, all_scratch, all_sums), weights, n_derivatives = job
    scratch = at(all_scratch[worker], 0)
    for part in share(len(all_sums), worker, workers):
        sums = all_sums[part, : SUMS_BEFORE_GRADIENT + n_derivatives]
        clear(sums)
        for index in share(len(batch.tiles), part, len(all_sums)):
            tile, count = at(batch.tiles[index], 0), columns_used(batch.n_patterns, index * WIDTH)
            if batch.tiles.size > _CACHED:
                prefetch(tile, batch.tiles.shape[1] * WIDTH)
            gradient = sums[SUMS_BEFORE_GRADIENT:]
            loss, error = add_tile(batch.net, batch.cross_entropy, weights, tile, scratch, count, gradient)
            sums[0] += loss
            sums[1] = max(sums[1], error)


@inner(reorder=True)
def _add_ridge(penalty: Floats, weights: Floats, summed: Pointer, gradient: Floats) -> float:
    """Done even with no ridge: 0 * infinity makes the loss NaN, which is how an overflowed weight is noticed."""
    twice = 0.0
    for i in range(len(weights)):
        pull = penalty[i] * weights[i]
        if len(gradient):
            gradient[i] = summed[i] + pull
        twice += pull * weights[i]
    return 0.5 * twice


@EVALUATE.implement
def gradient_pass(data: GradientPass, weights: Floats, gradient: Floats) -> tuple[float, float]:
    _sum_parts(data.team, (data, at(weights, 0), len(gradient)))
    total = data.sums[0]
    for part in range(1, len(data.sums)):
        error = max(total[1], data.sums[part, 1])
        add_scaled(total[: SUMS_BEFORE_GRADIENT + len(gradient)], 1.0, data.sums[part])
        total[1] = error
    return total[0] + _add_ridge(data.batch.penalty, weights, at(total, SUMS_BEFORE_GRADIENT), gradient), total[1]
