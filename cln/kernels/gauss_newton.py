"""The Gauss-Newton matrix J'J, summed tile by tile so that the whole Jacobian is never held.

Threads share out the matrix's rows, not the data: each entry is then summed in one order, and held once.
"""

from typing import NamedTuple

from cln.kernels.compiler import Floats, Integers, inner
from cln.kernels.gradient import Batch
from cln.kernels.net import DELTAS, FAN_IN, OFFSET, SWEEP, UNITS, block_inputs
from cln.kernels.objective import CURVATURE
from cln.kernels.outputs import activate_outputs, seed_output
from cln.kernels.products import PANEL, add_dots
from cln.kernels.simd import LANES, Pointer, at, load, store
from cln.kernels.threads import Team, shared_out
from cln.kernels.tiles import WIDTH, columns_used, row
from cln.kernels.vectors import clear


class CurvaturePass(NamedTuple):
    batch: Batch
    team: Team
    scratch: Floats
    """(workers, the net's rows and then one for each weight, WIDTH)"""


@inner
def jacobian_rows(
    blocks: Integers, block: int, units: range, tile: Pointer, scratch: Pointer, jacobian: Pointer, count: int
) -> None:
    """After `backward`, write the row of derivatives of each weight of some units of a block."""
    inputs, fan_in = block_inputs(blocks, block, tile, scratch), blocks[block, FAN_IN]
    for unit in units:
        delta, out = row(scratch, blocks[block, DELTAS] + unit), row(jacobian, blocks[block, OFFSET] + unit * fan_in)
        for start in range(0, fan_in * WIDTH, WIDTH):
            for p in range(0, count, LANES):
                store(out, start + p, load(delta, p) * load(inputs, start + p))


@inner
def _add_rows(jacobian: Pointer, start: int, stop: int, shared: int, matrix: Floats, count: int, turn: range) -> None:
    """Add to rows start to stop of the lower triangle: their first `shared` columns, and those from `start` on."""
    n = len(matrix)
    for first in range(start, stop, PANEL):
        if first // PANEL % turn.stop == turn.start:
            panel, height = row(jacobian, first), min(PANEL, stop - first)
            add_dots(panel, height, jacobian, shared, at(matrix, first * n), n, count)
            corner = at(matrix, first * n + start)
            add_dots(panel, height, row(jacobian, start), first + height - start, corner, n, count)


@shared_out
def _sum_tiles(job: tuple[CurvaturePass, Pointer, Floats], worker: int, workers: int) -> None:
    (batch, _, all_scratch), weights, matrix = job
    net, scratch, turn = batch.net, at(all_scratch[worker], 0), range(worker, workers)
    blocks, jacobian, n_outputs, last = net.blocks, row(scratch, net.n_rows), len(net.ranges), len(net.blocks) - 1
    shared, fan_in = blocks[last, OFFSET], blocks[last, FAN_IN]
    for index in range(len(batch.tiles)):
        tile, count = at(batch.tiles[index], 0), columns_used(batch.n_patterns, index * WIDTH)
        sample_weights = row(tile, 1 + net.n_inputs + n_outputs)
        SWEEP.call(net.forward, weights, tile, scratch, count)
        activate_outputs(net.ranges, net.softmax, scratch, count)
        for output in range(n_outputs):
            seed_output(net.ranges, net.softmax, batch.cross_entropy, output, sample_weights, scratch, count)
            SWEEP.call(net.backward, weights, tile, scratch, count)
            # An output does not depend on the other outputs' own weights, except through softmax.
            own = range(n_outputs) if net.softmax else range(output, output + 1)
            for block in range(len(blocks)):
                units = own if block == last else range(blocks[block, UNITS])
                jacobian_rows(blocks, block, units, tile, scratch, jacobian, count)
            _add_rows(jacobian, 0, shared, 0, matrix, count, turn)
            _add_rows(jacobian, shared + own.start * fan_in, shared + own.stop * fan_in, shared, matrix, count, turn)


@CURVATURE.implement
def curvature_pass(data: CurvaturePass, weights: Floats, matrix: Floats) -> None:
    for i in range(len(matrix)):
        clear(matrix[i, : i + PANEL])
        matrix[i, i] = data.batch.penalty[i]
    _sum_tiles(data.team, (data, at(weights, 0), matrix))
