"""The objective on which LM refines a memetic child: in scaled weights, with the output weights solved for.

Solving for them at every trial point is variable projection: LM then follows valleys in which they nearly cancel.
"""

from typing import NamedTuple

import numpy as np

from cln._jit.closures import NO_CLOSURE, Closure
from cln._linalg.vectors import divide, multiply
from cln._simd.blocks import new_strip
from cln._simd.tiles import new_rows
from cln._typing import Floats
from cln.methods.evolution.genes import Ranges
from cln.methods.evolution.projection import PROJECT, Projection, solve_outputs
from cln.networks.mlp import MLP
from cln.networks.rbf import RBF
from cln.objectives.objective import CURVATURE, EVALUATE
from cln.objectives.problem import NetworkObjective

_SOLVED_SCALE = 64.0  # weights that are solved for get a large scale, so that damping does not hold them back


class _Scaled(NamedTuple):
    evaluate: Closure
    curvature: Closure
    project: Closure
    """NO_CLOSURE if the outputs cannot be solved for."""
    scales: Floats
    weights: Floats


class Refinement:
    """An `Objective` of weights / `scales`, which are powers of two. Evaluating a point also changes its outputs."""

    def __init__(self, objective: NetworkObjective, architecture: MLP | RBF, ranges: Ranges) -> None:
        batch = objective.batch
        n = architecture.n_inputs
        solves_outputs = objective.problem.loss.is_quadratic and bool(np.isinf(architecture.limits()).all())
        self.scales = np.empty(architecture.n_weights)
        hidden, outputs = architecture.split(self.scales)
        hidden[:] = np.exp(ranges.middle[n]) if ranges.radial else ranges.reach[: n + 1]
        outputs[:] = ranges.bias_reach[:, None] * (_SOLVED_SCALE if solves_outputs else 1.0)
        self.scales[:] = np.ldexp(0.5, np.frexp(self.scales)[1])
        project = NO_CLOSURE
        if solves_outputs:
            fan_in = outputs.shape[1]
            scratch = new_rows(batch.net.n_rows + fan_in)
            workspace = np.empty((fan_in, fan_in)), np.empty(outputs.shape), new_strip(fan_in)
            project = solve_outputs(Projection(batch, scratch, *workspace))
        scaled = _Scaled(objective.evaluate, objective.curvature, project, self.scales, np.empty_like(self.scales))
        self.evaluate = _evaluate(scaled)
        self.curvature = _curvature(scaled)


@EVALUATE.implement
def _evaluate(scaled: _Scaled, point: Floats, gradient: Floats) -> tuple[float, float]:
    multiply(scaled.weights, point, scaled.scales)
    if len(scaled.project):
        PROJECT.call(scaled.project, scaled.weights)
        divide(point, scaled.weights, scaled.scales)
    result = EVALUATE.call(scaled.evaluate, scaled.weights, gradient)
    multiply(gradient, gradient, scaled.scales)
    return result


@CURVATURE.implement
def _curvature(scaled: _Scaled, point: Floats, matrix: Floats) -> None:
    multiply(scaled.weights, point, scaled.scales)
    CURVATURE.call(scaled.curvature, scaled.weights, matrix)
    for i in range(len(matrix)):
        line = matrix[i]
        factor = scaled.scales[i]
        for j in range(i + 1):
            line[j] *= factor * scaled.scales[j]
