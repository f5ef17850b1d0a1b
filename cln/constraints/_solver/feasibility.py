"""Phase I: moving the weights until they meet the equalities. It precedes the first epoch, and the loss may rise.

scripts/benchmarks/feasibility.py measures what each stage and constant contributes.
"""

import dataclasses
import math
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cln._jit.blas_threads import serial_blas
from cln._jit.closures import NO_CLOSURE
from cln._linalg.preconditioners import Dense, dense_metric
from cln._simd.blocks import new_strip
from cln._typing import Floats
from cln.constraints._solver.constraint_set import ConstraintSet
from cln.constraints._solver.feasible_set import MIN_REGULARIZATION, TOLERANCE, lean
from cln.constraints._solver.reseeding import with_steep_units
from cln.constraints._solver.restoration import MET, UNFINISHED, Penalty, restore
from cln.methods.lbfgs import LBFGS
from cln.methods.lm import LM, DampedMethod
from cln.methods.method import PASSES, Method
from cln.networks.architecture import location_and_scale
from cln.networks.layout import FAN_IN, OFFSET, UNITS
from cln.networks.mlp import MLP
from cln.objectives.objective import Objective, curvature_at
from cln.objectives.problem import NetworkObjective, Problem
from cln.objectives.sum import Sum
from cln.training.trainer import StopRules, Trainer

# Limits on the work.
_MAX_PATTERNS = 4096
_MAX_DENSE_WEIGHTS = 1000  # for a matrix of weights by weights
_MAX_CHEAP_WEIGHTS = 150  # for fitting with that matrix although the user's method avoids it
_MAX_WORK = 1e9  # steps * conditions^2 * (conditions + weights), beyond which an attempt must be on course
_STEPS_PER_METRIC = 10
_FEW_STEPS = 100
_MANY_STEPS = 2000

# When weights that Newton steps reached directly are a good place to train from.
_MIN_SINGULAR_VALUE = 1e-3  # roughly, of the conditions' unit gradients
_MAX_DISTANCE = 2.0  # times the weights' length; a longer move that ignores the data tends to saturate units

_PENALTIES = (1e-2, 1.0, 1e2)  # the weight of all conditions together over that of all the data
_RESEEDED_SHARES = (0.15, 0.3, 0.5, 1.0)  # of the units or of the points, whichever are fewer

# The metric's damping: the cost of moving a weight at all, over the cost of what that typically does to the outputs.
_RANDOM_DAMPING = 100.0
_FITTED_DAMPING = 0.01
_OUTPUT_SHARE = 0.1  # of that, for the output weights, which can go far without saturating a unit


class _Restored(NamedTuple):
    weights: Floats
    is_met: bool
    is_well_conditioned: bool
    """Whether the conditions are met, and are independent enough that the weights can move along them."""


def subsampled(problem: Problem) -> Problem:
    """The problem on at most some thousands of its patterns, evenly spaced and weighted to stand for all."""
    step = math.ceil(len(problem.X) / _MAX_PATTERNS)
    if step == 1:
        return problem
    some = Problem.checked(problem.architecture, problem.X[::step], problem.y[::step])
    weight = step * problem.sample_weight[::step]
    missing = None if problem.missing is None else problem.missing[::step]
    return dataclasses.replace(problem, X=some.X, y=some.y, sample_weight=weight, missing=missing)


class Preparation:
    """The work before the first epoch, and the `passes` and `seconds` that it took."""

    def __init__(
        self, constraint_set: ConstraintSet, objective: NetworkObjective, method: Method, max_seconds: float | None
    ) -> None:
        self.constraint_set = constraint_set
        self.team = objective.team
        self.passes = self.seconds = 0.0
        self._max_seconds = math.inf if max_seconds is None else max_seconds
        self._problem = subsampled(objective.problem).in_precision("float64")
        self._objective = objective
        if self._problem is not objective.problem:
            self._objective = NetworkObjective(self._problem, self.team)
        self._max_lm_weights = _MAX_DENSE_WEIGHTS if isinstance(method, DampedMethod) else _MAX_CHEAP_WEIGHTS

    def fit(self, objective: Objective, weights: Floats, epochs: int) -> Floats:
        """Lower `objective` within the signs, by this many Levenberg-Marquardt epochs or more of L-BFGS."""
        method: Method = LM()
        if len(weights) > self._max_lm_weights:
            method = LBFGS()
            epochs *= 5
        rules = StopRules(epochs, max(self._max_seconds - self.seconds, 0.0))
        signs = self.constraint_set.feasible(equalities=False)
        trainer = Trainer(objective, weights, method, rules, feasible=signs).run()
        self.passes += trainer.iterate.record[PASSES]
        self.seconds += trainer.seconds
        return trainer.weights

    def restore_feasibility(self, weights: Floats, fitted: bool) -> Floats:
        """Weights near these that meet the conditions; failing that, a compromise between those and the data.

        Newton steps alone serve easy problems. Where conditions are nearly dependent, as at many points along a line,
        the feasible set bends too sharply to travel far in. Then, or if it is far away, a penalty method fits the data
        on the way there. `fitted` says whether `weights` are a trained network's.
        """
        if self.constraint_set.met_by(weights):
            return weights
        direct = self._restore(weights, _FEW_STEPS, _FITTED_DAMPING if fitted else _RANDOM_DAMPING)
        distance = np.linalg.norm(direct.weights - weights)
        if direct.is_well_conditioned and distance <= _MAX_DISTANCE * np.linalg.norm(weights):
            return direct.weights
        penalized = self._restore(self._penalty_method(weights), _MANY_STEPS, _FITTED_DAMPING)
        if penalized.is_met:
            return penalized.weights
        for steep in self._reseeded(penalized.weights):
            reseeded = self._restore(steep, _FEW_STEPS, _FITTED_DAMPING)
            if reseeded.is_met:
                return reseeded.weights
        resumed = self._restore(direct.weights, _MANY_STEPS, _RANDOM_DAMPING)  # feasible, if a poor fit, beats unmet
        return resumed.weights if resumed.is_met else penalized.weights

    def _penalty_method(self, weights: Floats) -> Floats:
        scales = np.empty_like(self.constraint_set.row_scales)
        objective = Sum(self._objective, Penalty(self.constraint_set.feasible_set(scales)))
        sum_of_squares = self._problem.sample_weight.sum() * location_and_scale(self._problem.y)[1].max() ** 2
        for penalty in _PENALTIES:
            scales[:] = math.sqrt(penalty * sum_of_squares / len(scales))
            weights = self.fit(objective, weights, 40)
        return weights

    def _reseeded(self, weights: Floats) -> Iterator[Floats]:
        """`weights` with more and more of an MLP's units made steep."""
        mlp = self._problem.architecture
        points = self.constraint_set.points
        if isinstance(mlp, MLP) and len(mlp.layers) > 2 and 0 < len(points) <= mlp.n_weights:
            for count in sorted({math.ceil(share * min(mlp.layers[1], len(points))) for share in _RESEEDED_SHARES}):
                with serial_blas():
                    steep = with_steep_units(mlp, weights, self.constraint_set.limits, self._problem.X, points, count)
                yield steep

    def _restore(self, weights: Floats, max_steps: int, damping: float) -> _Restored:
        scales = self.constraint_set.row_scales
        # Unequal scales make a narrow valley, so go most of the way with equal ones.
        if scales.min() < scales.max():
            weights = self._newton(np.full_like(scales, 2.0 * scales.min()), weights, max_steps, damping).weights
        return self._newton(scales, weights, max_steps, damping)

    def _newton(self, scales: Floats, weights: Floats, max_steps: int, damping: float) -> _Restored:
        """Take damped Newton steps on the conditions times `scales`, in a metric that is renewed now and then."""
        feasible_set = self.constraint_set.feasible_set(scales)
        weights = weights.copy()
        n = len(weights)
        matrices = np.empty((2, 0, 0))
        strip = new_strip(0)
        metric = curvature = NO_CLOSURE
        if n <= _MAX_DENSE_WEIGHTS:
            matrices = np.empty((2, n, n))
            strip = new_strip(n)
            metric = dense_metric(Dense(matrices[1], strip))
            curvature = self._objective.curvature
        arguments = feasible_set, metric, matrices, strip, weights, np.empty_like(feasible_set.workspace)
        status, regularization = restore(*arguments, 0.0, 0)  # no steps, so that compiling is not counted as training
        affordable_steps = _MAX_WORK / (len(scales) ** 2 * (len(scales) + n))
        excess = math.inf
        for steps in range(0, max_steps, _STEPS_PER_METRIC):
            if status != UNFINISHED or self.seconds >= self._max_seconds:
                break
            started = time.perf_counter()
            if len(metric):
                curvature_at(curvature, weights, matrices[0])
                self.passes += 1.0
                self._damp(matrices[0], damping)
            with serial_blas():
                status, regularization = restore(*arguments, regularization, _STEPS_PER_METRIC)
            self.seconds += time.perf_counter() - started
            before = excess
            excess = math.log(max(np.abs(feasible_set.values[0]).max() / TOLERANCE, 1.0))
            if steps > affordable_steps and (before - excess) * (max_steps - steps) < excess * _STEPS_PER_METRIC:
                break  # at this pace the steps would run out
        is_met = status == MET
        is_well_conditioned = is_met and lean(feasible_set, metric) * _MIN_SINGULAR_VALUE < MIN_REGULARIZATION
        return _Restored(weights, is_met, is_well_conditioned)

    def _damp(self, matrix: Floats, damping: float) -> None:
        """Add to a Gauss-Newton matrix's diagonal, in proportion to its mean for each input of each layer."""
        diagonal = np.einsum("ii->i", matrix)
        floor = 1e-30 * diagonal.max() or 1.0
        blocks = self._problem.architecture.compiled().blocks
        for depth, block in enumerate(blocks, 1):
            rows = diagonal[block[OFFSET] :][: block[UNITS] * block[FAN_IN]].reshape(-1, block[FAN_IN])
            typical = rows.sum(axis=0) / max(len(rows), 1)
            share = _OUTPUT_SHARE if depth == len(blocks) else 1.0
            rows += share * damping * np.where(typical > floor, typical, diagonal.max() or 1.0)
