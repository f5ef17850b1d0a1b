"""Reaching the feasible set: by steps that ignore the loss, or by a penalty added to it."""

import math
from typing import NamedTuple

from cln._jit.closures import Closure
from cln._jit.compiler import inner, kernel
from cln._linalg.vectors import axpy, clear, copy, dot, norm
from cln._typing import Floats
from cln.constraints._solver.feasible_set import (
    MIN_REGULARIZATION,
    TOLERANCE,
    FeasibleSet,
    active_set_step,
    build_basis,
    evaluate_constraints,
    factor_free,
    move,
    newton_step,
    retract,
    update_active_set,
)
from cln.objectives.objective import CURVATURE, EVALUATE

MET, UNFINISHED, STALLED = range(3)

_MAX_CORRECTIONS = 8


@inner
def _descend(feasible_set: FeasibleSet, metric: Closure, vectors: Floats) -> float:
    """Step from vectors[0] with the present basis, again while that helps; return the sum of squares reached.

    The further steps correct for the conditions' curvature, which lets the first be far longer.
    """
    n = len(feasible_set.status)
    best = vectors[0, :n]
    trial = vectors[1, :n]
    dw = vectors[2, :n]
    whitened = vectors[3]
    least = math.inf
    copy(feasible_set.values[1], feasible_set.values[0])
    for _ in range(_MAX_CORRECTIONS):
        newton_step(feasible_set, 1, whitened)
        active_set_step(feasible_set, metric, best, whitened, dw)
        copy(trial, best)
        move(feasible_set, trial, dw)
        evaluate_constraints(feasible_set, trial, 1, False)
        square = dot(feasible_set.values[1], feasible_set.values[1])
        if not square < least:
            break
        copy(best, trial)
        least = square
    return least


@kernel
def restore(
    feasible_set: FeasibleSet,
    metric: Closure,
    matrices: Floats,
    strip: Floats,
    weights: Floats,
    vectors: Floats,
    regularization: float,
    max_steps: int,
) -> tuple[int, float]:
    """Take damped Newton steps toward the feasible set, each the shortest in `metric`.

    The metric is empty for the Euclidean one. Otherwise it reads matrices[1], where matrices[0] is factored.
    Return the status, and the regularization to go on with; start with 0.
    `vectors` is a workspace (4, weights + conditions).
    """
    values = feasible_set.values[0]
    trial = vectors[0, : len(weights)]
    for _ in range(max_steps):
        violation = evaluate_constraints(feasible_set, weights, 0, True)
        clear(trial)
        for condition in range(len(values)):
            axpy(trial, values[condition], feasible_set.jacobians[0, condition])
        update_active_set(feasible_set, weights, trial)
        if len(metric) and not factor_free(feasible_set.status, matrices[0], matrices[1], strip):
            return STALLED, regularization
        build_basis(feasible_set, metric, 0, 0.0)
        least = norm(feasible_set.regularizers)
        square = dot(values, values)
        if violation <= TOLERANCE:
            retract(feasible_set, metric, weights)  # rather than stop just inside the tolerance
            return MET, regularization
        regularization = max(regularization, least) if regularization else 0.1 * least / MIN_REGULARIZATION
        while True:
            if not regularization < 1e16 * least < math.inf:
                return STALLED, regularization
            build_basis(feasible_set, metric, 0, regularization)
            copy(trial, weights)
            if _descend(feasible_set, metric, vectors) < (1.0 - 1e-9) * square:
                break
            regularization *= 2.0
        copy(weights, trial)
        regularization *= 0.5
    return UNFINISHED, regularization


class Penalty(NamedTuple):
    """A term of a `Sum`: half the sum of the squared values of the conditions."""

    feasible_set: FeasibleSet

    @property
    def evaluate(self) -> Closure:
        return _penalty(self.feasible_set)

    @property
    def curvature(self) -> Closure:
        return _penalty_curvature(self.feasible_set)


@EVALUATE.implement
def _penalty(feasible_set: FeasibleSet, weights: Floats, gradient: Floats) -> tuple[float, float]:
    evaluate_constraints(feasible_set, weights, 0, True)
    values = feasible_set.values[0]
    for condition in range(len(values)):
        axpy(gradient, values[condition], feasible_set.jacobians[0, condition])
    return 0.5 * dot(values, values), 0.0


@CURVATURE.implement
def _penalty_curvature(feasible_set: FeasibleSet, weights: Floats, matrix: Floats) -> None:
    evaluate_constraints(feasible_set, weights, 0, True)
    for condition in range(len(feasible_set.row_scales)):
        derivatives = feasible_set.jacobians[0, condition]
        for i in range(len(matrix)):
            axpy(matrix[i, : i + 1], derivatives[i], derivatives)
