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
from cln.networks.layout import DELTAS, FAN_IN, OFFSET, SWEEP, UNITS, block_inputs
from cln.networks.links import apply_links, back_from_output
from cln.objectives.gradient import Batch
from cln.objectives.objective import CURVATURE
from cln.objectives.pairs import Side, add_pairs, count_pairs, is_worth_pairing, spread_pairs
from cln.objectives.rounded import Rounded, new_rounded, working_weights

# The columns of CurvaturePass.paired: the block, its first row among the kept deltas, and its place in `pair_sums`.
_BLOCK, _KEPT, _SUMS = range(3)


class CurvaturePass(NamedTuple):
    batch: Batch
    weigh: Closure
    team: Team
    scratch: Floats
    """(workers, rows, WIDTH): the net's rows, one for each weight, and the paired blocks' deltas, and pairs."""
    paired: Integers
    """A row for each block that uses cln.objectives.pairs."""
    n_kept: int
    """The rows of their deltas, for all outputs."""
    pair_sums: Floats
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
def _add_rows(
    jacobian: Pointer, rows: range, shared: int, square: bool, matrix: Floats, count: int, turn: range
) -> None:
    """Add to some rows of the lower triangle: their first `shared` columns and, if `square`, their own."""
    n = len(matrix)
    start = rows.start
    for first in range(start, rows.stop, PANEL):
        if first // PANEL % turn.stop == turn.start:
            panel = row(jacobian, first)
            height = min(PANEL, rows.stop - first)
            gemm_nt(panel, height, jacobian, shared, at(matrix, first * n), n, count)
            if square:
                corner = at(matrix, first * n + start)
                gemm_nt(panel, height, row(jacobian, start), first + height - start, corner, n, count)


@parallel_for
def _sum_tiles(job: tuple[CurvaturePass, Pointer, Floats], worker: int, workers: int) -> None:
    (batch, weigh, _, all_scratch, paired, n_kept, pair_sums, _), weights, matrix = job
    net = batch.net
    scratch = at(all_scratch[worker], 0)
    turn = range(worker, workers)
    blocks = net.blocks
    jacobian = row(scratch, net.n_rows)
    n_outputs = len(net.ranges)
    last = len(net.blocks) - 1
    shared = blocks[last, OFFSET]
    fan_in = blocks[last, FAN_IN]
    kept = row(jacobian, len(matrix))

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
            done = 0
            for k in range(len(paired)):
                layer = blocks[paired[k, _BLOCK]]
                start = layer[OFFSET]
                _add_rows(jacobian, range(done, start), done, True, matrix, count, turn)
                done = start + layer[UNITS] * layer[FAN_IN]
                _add_rows(jacobian, range(start, done), start, False, matrix, count, turn)
                place = row(kept, paired[k, _KEPT] + output * layer[UNITS])
                copy_rows(place, row(scratch, layer[DELTAS]), layer[UNITS], count)
            _add_rows(jacobian, range(done, shared), done, True, matrix, count, turn)
            own_weights = range(shared + own.start * fan_in, shared + own.stop * fan_in)
            _add_rows(jacobian, own_weights, shared, True, matrix, count, turn)
        for k in range(len(paired)):
            layer = blocks[paired[k, _BLOCK]]
            many = Side(row(kept, paired[k, _KEPT]), layer[UNITS], n_outputs, layer[FAN_IN])
            few = Side(block_inputs(blocks, paired[k, _BLOCK], tile, scratch), layer[FAN_IN], 1, 1)
            if many.size < few.size:
                many, few = few, many
            n_pairs = count_pairs(many.size)
            panels = share((n_pairs + PANEL - 1) // PANEL, worker, workers)
            mine = range(panels.start * PANEL, min(panels.stop * PANEL, n_pairs))
            sums = at(pair_sums, paired[k, _SUMS])
            add_pairs(many, few, row(kept, n_kept), sums, count, mine)
            if index == len(batch.tiles) - 1:
                spread_pairs(many, few, sums, at(matrix, layer[OFFSET] * (len(matrix) + 1)), len(matrix), mine)


@CURVATURE.implement
def _curvature_pass(data: CurvaturePass, weights: Floats, matrix: Floats) -> None:
    for i in range(len(matrix)):
        clear(matrix[i, : i + PANEL])
    clear(data.pair_sums)
    _sum_tiles(data.team, (data, working_weights(data.scratch, weights, data.rounded), matrix))


def curvature_of(batch: Batch, weigh: Closure, team: Team, dtype: str) -> Closure:
    """A closure of CURVATURE, for a batch and a `weigh` of this precision."""
    net = batch.net
    n_outputs = len(net.ranges)
    paired = []
    n_kept = n_sums = pair_rows = 0
    for block, (units, fan_in) in enumerate(net.blocks[:-1, [UNITS, FAN_IN]].tolist()):
        if is_worth_pairing(units, fan_in, n_outputs):
            paired.append((block, n_kept, n_sums))
            few, many = sorted(map(count_pairs.py_func, (units, fan_in)))
            n_kept += n_outputs * units
            n_sums += few * many
            pair_rows = max(pair_rows, PANEL + few)
    scratch = new_rows(team.size, net.n_rows + len(batch.penalty) + n_kept + pair_rows, dtype=dtype)
    table = np.array(paired, np.int64).reshape(-1, 3)
    rounded = new_rounded(len(batch.penalty), dtype)
    return _curvature_pass(CurvaturePass(batch, weigh, team, scratch, table, n_kept, np.empty(n_sums), rounded))
