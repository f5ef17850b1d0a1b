"""One pass over the data for the loss and its gradient, for any architecture."""

from typing import NamedTuple

from numba import types

from cln._jit.closures import Closure, Interface
from cln._jit.compiler import inner, kernel
from cln._jit.pointers import Pointer, at
from cln._jit.threads import Team, parallel_for, share
from cln._linalg.vectors import VECTOR, axpy, clear
from cln._simd.gather import gather_tile
from cln._simd.tiles import WIDTH, columns_used, count_tiles, load_tile, prefetch, row
from cln._typing import Floats, Integers
from cln.losses.loss import MEASURE
from cln.networks.layout import SWEEP, Net, add_gradient
from cln.objectives.objective import EVALUATE
from cln.objectives.ridge import add_ridge
from cln.objectives.rounded import Rounded, working_weights

SUMS_BEFORE_GRADIENT = 8
"""A part's row of sums holds its loss, its largest error, and then (a cache line on) its gradient."""

_CACHED = 400_000  # bytes of data that are still in the second-level cache from the last pass

MINI_BATCH = Interface(types.UniTuple(types.float64, 2)(types.int64[::1], types.int64, VECTOR, VECTOR))
"""(order, size, weights, gradient): EVALUATE on the first `size` patterns in `order`, without the ridge."""

Patterns = tuple[Floats, Floats, Floats]
"""X, y and the sample weights."""
Untiled = Patterns | None
"""The data, if the batch has no tiles."""
Order = Integers | None
"""Which of the untiled patterns to take, if not all in turn."""


class Batch(NamedTuple):
    """A net with its data and loss."""

    net: Net
    tiles: Floats
    n_patterns: int
    loss: Closure
    """Of MEASURE."""
    penalty: Floats
    """Each weight's ridge, for the methods that look inside the objective. The passes here leave it out."""


class Parts(NamedTuple):
    """Shares of the data that are summed apart and then added in order. The team does not change them."""

    size: int
    """How many there are; 0 if the data is too small to split."""
    sums: Floats
    """A row for each part. A single thread has one row, which then stays in cache from part to part."""


class GradientPass(NamedTuple):
    batch: Batch
    team: Team
    scratch: Floats
    """(workers, rows, WIDTH)"""
    parts: Parts
    rounded: Rounded


@inner(forceinline=True)
def add_tile(
    net: Net, loss: Closure, weights: Pointer, tile: Pointer, scratch: Pointer, count: int, gradient: Floats
) -> tuple[float, float]:
    """Return one tile's loss and largest error, and add its gradient to `gradient` unless that is empty."""
    SWEEP.call(net.forward, weights, tile, scratch, count)
    targets = row(tile, 1 + net.n_inputs)
    deltas = scratch  # over the pre-activations, which are in cache
    result = MEASURE.call(loss, net.ranges, net.softmax, targets, scratch, deltas, count)
    if len(gradient):
        add_gradient(net, weights, tile, scratch, count, deltas, gradient)
    return result


@inner(forceinline=True)
def _sum_tiles(
    batch: Batch, untiled: Untiled, order: Order, tiles: range, weights: Pointer, scratch: Pointer, gradient: Floats
) -> tuple[float, float]:
    loss = 0.0
    error = 0.0
    for index in tiles:
        if untiled is None:
            tile = at(batch.tiles[index], 0)
            if batch.tiles.size * batch.tiles.itemsize > _CACHED:
                prefetch(tile, batch.tiles.shape[1] * WIDTH)
        else:
            tile = row(scratch, batch.net.n_rows)
            first = index * WIDTH
            if order is None:
                load_tile(*untiled, first, tile)
            else:
                gather_tile(*untiled, order[first:], min(WIDTH, batch.n_patterns - first), tile)
        count = columns_used(batch.n_patterns, index * WIDTH)
        own_loss, own_error = add_tile(batch.net, batch.loss, weights, tile, scratch, count, gradient)
        loss = loss + own_loss
        error = max(error, own_error)
    return loss, error


@parallel_for
def _sum_parts(job: tuple[GradientPass, Untiled, Order, Pointer, int, int], worker: int, workers: int) -> None:
    (batch, _, scratch, parts, _), untiled, order, weights, n_derivatives, first_part = job
    for place in share(len(parts.sums), worker, workers):
        sums = parts.sums[place]
        tiles = share(count_tiles(batch.n_patterns), first_part + place, parts.size)
        gradient = sums[SUMS_BEFORE_GRADIENT : SUMS_BEFORE_GRADIENT + n_derivatives]
        clear(gradient)
        sums[0], sums[1] = _sum_tiles(batch, untiled, order, tiles, weights, at(scratch[worker], 0), gradient)


@inner(reorder=True)
def _start(weights: Floats, gradient: Floats) -> float:
    """Clear the gradient. Return 0, or NaN if a weight has overflowed, which a saturated unit would hide."""
    zero = 0.0
    for i in range(len(weights)):
        if len(gradient):
            gradient[i] = 0.0
        zero += 0.0 * weights[i]
    return zero


@inner(forceinline=True)
def _evaluate(
    data: GradientPass, untiled: Untiled, order: Order, weights: Floats, gradient: Floats
) -> tuple[float, float]:
    batch, team, scratch, parts, rounded = data
    working = working_weights(scratch, weights, rounded)
    overflow = _start(weights, gradient)
    loss = 0.0
    error = 0.0
    if parts.size == 0:
        tiles = range(count_tiles(batch.n_patterns))
        loss, error = _sum_tiles(batch, untiled, order, tiles, working, at(scratch, 0), gradient)
    for part in range(parts.size):
        place = part % len(parts.sums)
        if place == 0:
            _sum_parts(team, (data, untiled, order, working, len(gradient), part))
        loss = loss + parts.sums[place, 0]
        error = max(error, parts.sums[place, 1])
        axpy(gradient, 1.0, parts.sums[place, SUMS_BEFORE_GRADIENT:])
    return loss + overflow, error


@EVALUATE.implement
def gradient_pass(data: GradientPass, weights: Floats, gradient: Floats) -> tuple[float, float]:
    return _evaluate(data, None, None, weights, gradient)


class MiniBatchPass(NamedTuple):
    whole: GradientPass
    """Its batch has no tiles, and its scratch has room for one."""
    patterns: Patterns


@MINI_BATCH.implement
def mini_batch_pass(
    data: MiniBatchPass, order: Integers, size: int, weights: Floats, gradient: Floats
) -> tuple[float, float]:
    (net, tiles, _, loss, penalty), team, scratch, parts, rounded = data.whole
    chosen = GradientPass(Batch(net, tiles, size, loss, penalty), team, scratch, parts, rounded)
    return _evaluate(chosen, data.patterns, order, weights, gradient)


class AllPatterns(NamedTuple):
    mini_batch: Closure
    order: Integers
    penalty: Floats


@EVALUATE.implement
def pass_in_place(data: AllPatterns, weights: Floats, gradient: Floats) -> tuple[float, float]:
    """The loss with the ridge, as one mini-batch."""
    loss, max_error = MINI_BATCH.call(data.mini_batch, data.order, len(data.order), weights, gradient)
    return loss + add_ridge(data.penalty, weights, gradient), max_error


@kernel
def single_pass(
    team: Team,
    net: Net,
    untiled: Patterns,
    loss: Closure,
    penalty: Floats,
    scratch: Floats,
    parts: Parts,
    weights: Floats,
    gradient: Floats,
) -> float:
    """The loss and gradient, with the ridge, on data that is not worth a copy in tiles: `scratch` holds one."""
    batch = Batch(net, scratch[:0], len(untiled[0]), loss, penalty)
    value = _evaluate(GradientPass(batch, team, scratch, parts, None), untiled, None, weights, gradient)[0]
    return value + add_ridge(penalty, weights, gradient)
