"""Damped Gauss-Newton steps with fewer residuals than weights, from a system the size of the residuals.

With D diagonal and U = D^-1/2 J', Woodbury's identity gives (D + J'J)^-1 = D^-1/2 (I - U (I + U'U)^-1 U') D^-1/2.
"""

import math
from typing import NamedTuple

import numpy as np

from cln.kernels.cholesky import factor, unwhiten, whiten
from cln.kernels.closures import Closure
from cln.kernels.compiler import Floats, inner
from cln.kernels.gradient import Batch
from cln.kernels.lapack import gram
from cln.kernels.net import DELTAS, FAN_IN, OFFSET, SWEEP, UNITS, block_inputs
from cln.kernels.objective import CURVATURE
from cln.kernels.outputs import activate_outputs, seed_output
from cln.kernels.simd import at
from cln.kernels.tiles import WIDTH, columns_used, new_rows, row
from cln.kernels.vectors import add_scaled, clear, dot, scale


class _Pass(NamedTuple):
    batch: Batch
    scratch: Floats


@CURVATURE.implement
def _fill_jacobian(data: _Pass, weights: Floats, transposed: Floats) -> None:
    """Fill J', of shape (weights, outputs * patterns), where J'J is the Gauss-Newton matrix without the ridge."""
    batch, scratch = data.batch, at(data.scratch, 0)
    net, blocks = batch.net, batch.net.blocks
    for index in range(len(batch.tiles)):
        tile, first = at(batch.tiles[index], 0), index * WIDTH
        count, sample_weights = columns_used(batch.n_patterns, first), row(tile, batch.tiles.shape[1] - 1)
        SWEEP.call(net.forward, at(weights, 0), tile, scratch, count)
        activate_outputs(net.ranges, net.softmax, scratch, count)
        for output in range(len(net.ranges)):
            seed_output(net.ranges, net.softmax, batch.cross_entropy, output, sample_weights, scratch, count)
            SWEEP.call(net.backward, at(weights, 0), tile, scratch, count)
            for block in range(len(blocks)):
                for place in range(blocks[block, UNITS] * blocks[block, FAN_IN]):
                    unit, i = divmod(place, blocks[block, FAN_IN])
                    delta, x = (
                        row(scratch, blocks[block, DELTAS] + unit),
                        row(block_inputs(blocks, block, tile, scratch), i),
                    )
                    out = at(transposed[blocks[block, OFFSET] + place], output * batch.n_patterns + first)
                    for p in range(min(WIDTH, batch.n_patterns - first)):
                        out[p] = delta[p] * x[p]


class LowRank(NamedTuple):
    jacobian: Closure
    penalty: Floats
    rows: Floats
    """J', each row multiplied by its entry in `factors`."""
    factors: Floats
    system: Floats
    solution: Floats


def new_low_rank(batch: Batch) -> LowRank:
    n, m = len(batch.penalty), batch.n_patterns * len(batch.net.ranges)
    jacobian = _fill_jacobian(_Pass(batch, new_rows(batch.net.n_rows)))
    return LowRank(jacobian, batch.penalty, np.empty((n, m)), np.empty(n), np.empty((m, m)), np.empty(m))


@inner
def measure_low_rank(low: LowRank, weights: Floats, diagonal: Floats) -> None:
    """Take the Jacobian at `weights`, and write the Gauss-Newton matrix's diagonal."""
    CURVATURE.call(low.jacobian, weights, low.rows)
    for i in range(len(weights)):
        low.factors[i], diagonal[i] = 1.0, dot(low.rows[i], low.rows[i]) + low.penalty[i]


@inner
def solve_low_rank(low: LowRank, damping: float, stiffness: Floats, gradient: Floats, dw: Floats) -> bool:
    """dw = -(B + damping * diag(stiffness))^-1 gradient. Return False if rounding has spoilt the system."""
    clear(low.solution)
    for i in range(len(dw)):
        wanted = 1.0 / math.sqrt(damping * stiffness[i] + low.penalty[i])
        scale(low.rows[i], wanted / low.factors[i])
        low.factors[i] = wanted
        add_scaled(low.solution, wanted * gradient[i], low.rows[i])
    gram(low.rows, low.system)
    for k in range(len(low.system)):
        low.system[k, k] += 1.0
    if not factor(low.system):
        return False
    whiten(low.system, low.solution)
    unwhiten(low.system, low.solution)
    for i in range(len(dw)):
        dw[i] = low.factors[i] * (dot(low.rows[i], low.solution) - low.factors[i] * gradient[i])
    return True
