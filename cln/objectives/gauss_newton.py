"""The Gauss-Newton matrix J'J, summed tile by tile so that the whole Jacobian is never held.

Threads share out the matrix's rows, not the data: each entry is then summed in one order, and held once.
"""

from typing import NamedTuple

import numpy as np

from cln._jit.closures import Closure
from cln._jit.compiler import inner
from cln._jit.pointers import Pointer, at
from cln._jit.threads import Team, parallel_for, share
from cln._linalg.vectors import clear
from cln._simd.matmul import PANEL, gemm_nt
from cln._simd.tiles import WIDTH, columns_used, copy_rows, new_rows, row
from cln._simd.vector import LANES, load, no_unroll, store
from cln._typing import Floats, Integers
from cln.networks.layout import DELTAS, FAN_IN, FROM_TILE, INPUTS, OFFSET, SWEEP, UNITS, block_inputs
from cln.networks.links import apply_links, back_from_output
from cln.objectives.gradient import Batch
from cln.objectives.objective import CURVATURE
from cln.objectives.pairs import Side, add_pairs, pair_plan, spread_pairs
from cln.objectives.rounded import Rounded, new_rounded, working_weights


class CurvaturePass(NamedTuple):
    batch: Batch
    weigh: Closure
    team: Team
    scratch: Floats
    """(workers, rows, WIDTH): the net's rows, one for each weight, and those for pairs."""
    pair_sums: Floats
    """See cln.objectives.pairs; empty if that is not used."""
    rounded: Rounded


@inner
def jacobian_rows(
    blocks: Integers, block: int, units: range, tile: Pointer, scratch: Pointer, jacobian: Pointer, count: int
) -> None:
    """After `backward`, write the row of derivatives of each weight of some units of a block."""
    inputs = block_inputs(blocks, block, tile, scratch)
    fan_in = blocks[block, FAN_IN]
    for unit in units:
        delta = row(scratch, blocks[block, DELTAS] + unit)
        out = row(jacobian, blocks[block, OFFSET] + unit * fan_in)
        for start in range(0, fan_in * WIDTH, WIDTH):
            for p in range(0, count, LANES):
                no_unroll()
                store(out, start + p, load(delta, p) * load(inputs, start + p))


@inner
def _add_rows(jacobian: Pointer, start: int, stop: int, shared: int, matrix: Floats, count: int, turn: range) -> None:
    """Add to rows start to stop of the lower triangle: their first `shared` columns, and those from `start` on."""
    n = len(matrix)
    for first in range(start, stop, PANEL):
        if first // PANEL % turn.stop == turn.start:
            panel = row(jacobian, first)
            height = min(PANEL, stop - first)
            gemm_nt(panel, height, jacobian, shared, at(matrix, first * n), n, count)
            corner = at(matrix, first * n + start)
            gemm_nt(panel, height, row(jacobian, start), first + height - start, corner, n, count)


@parallel_for
def _sum_tiles(job: tuple[CurvaturePass, Pointer, Floats], worker: int, workers: int) -> None:
    (batch, weigh, _, all_scratch, pair_sums, _), weights, matrix = job
    net = batch.net
    scratch = at(all_scratch[worker], 0)
    turn = range(worker, workers)
    blocks = net.blocks
    jacobian = row(scratch, net.n_rows)
    n_outputs = len(net.ranges)
    last = len(net.blocks) - 1
    shared = blocks[last, OFFSET]
    fan_in = blocks[last, FAN_IN]

    first_units = blocks[0, UNITS]
    first_fan_in = blocks[0, FAN_IN]
    first_deltas = row(jacobian, len(matrix))
    paired = first_units * first_fan_in if len(pair_sums) else 0
    panels = share((len(pair_sums) + PANEL - 1) // PANEL, worker, workers)
    mine = range(panels.start * PANEL, min(panels.stop * PANEL, len(pair_sums)))
    for pair in mine:
        clear(pair_sums[pair])

    for index in range(len(batch.tiles)):
        tile = at(batch.tiles[index], 0)
        count = columns_used(batch.n_patterns, index * WIDTH)
        SWEEP.call(net.forward, weights, tile, scratch, count)
        apply_links(net.ranges, net.softmax, scratch, count)
        for output in range(n_outputs):
            back_from_output(net, weigh, output, weights, tile, scratch, count)
            # An output does not depend on the other outputs' own weights, except through softmax.
            own = range(n_outputs) if net.softmax else range(output, output + 1)
            for block in range(len(blocks)):
                units = own if block == last else range(blocks[block, UNITS])
                jacobian_rows(blocks, block, units, tile, scratch, jacobian, count)
            _add_rows(jacobian, paired, shared, paired, matrix, count, turn)
            _add_rows(jacobian, shared + own.start * fan_in, shared + own.stop * fan_in, shared, matrix, count, turn)
            if paired:
                copy_rows(row(first_deltas, output * first_units), row(scratch, blocks[0, DELTAS]), first_units, count)
        if paired:
            many = Side(first_deltas, first_units, n_outputs, first_fan_in)
            few = Side(tile, first_fan_in, 1, 1)
            if many.size < few.size:
                many, few = few, many
            add_pairs(many, few, row(first_deltas, n_outputs * first_units), pair_sums, count, mine)
            if index == len(batch.tiles) - 1:
                spread_pairs(many, few, pair_sums, matrix, mine)


@CURVATURE.implement
def _curvature_pass(data: CurvaturePass, weights: Floats, matrix: Floats) -> None:
    paired = data.batch.net.blocks[1, OFFSET] if len(data.pair_sums) else 0  # those rows are written, not added to
    for i in range(paired, len(matrix)):
        clear(matrix[i, : i + PANEL])
    _sum_tiles(data.team, (data, working_weights(data.scratch, weights, data.rounded), matrix))


def curvature_of(batch: Batch, weigh: Closure, team: Team, dtype: str) -> Closure:
    """A closure of CURVATURE, for a batch and a `weigh` of this precision."""
    net = batch.net
    shape = (0, 0)
    extra_rows = 0
    if len(net.blocks) > 1 and net.blocks[0, INPUTS] == FROM_TILE:
        shape, extra_rows = pair_plan(net.blocks[0, UNITS], net.blocks[0, FAN_IN], len(net.ranges))
    scratch = new_rows(team.size, net.n_rows + len(batch.penalty) + extra_rows, dtype=dtype)
    rounded = new_rounded(len(batch.penalty), dtype)
    return _curvature_pass(CurvaturePass(batch, weigh, team, scratch, np.empty(shape), rounded))
