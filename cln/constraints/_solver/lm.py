"""The moves of the Levenberg-Marquardt family: along the feasible set, in the damped Gauss-Newton metric."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cln._jit.compiler import inner
from cln._linalg.cholesky import factor
from cln._linalg.preconditioners import Dense, dense_metric
from cln._linalg.vectors import clear, dot, norm
from cln._typing import Floats
from cln.constraints._solver.feasible_set import (
    ACTIVE,
    FREE,
    FeasibleSet,
    active_set_step,
    build_basis,
    factor_free,
    is_blocked,
    precondition,
    project_on_tangent,
)
from cln.constraints._solver.moves import Tangent, attempt_feasible, new_tangent, preferred_step, reduce
from cln.constraints.constraint import Conditions
from cln.methods.feasible import ATTEMPT, REDUCE, SOLVE, DampedMoves
from cln.methods.lm import PROPOSE, Damped, damp, worth_trying
from cln.methods.method import Iterate, is_negligible
from cln.methods.trial import Trial, attempt
from cln.objectives.dual_form import (
    DualForm,
    Woodbury,
    fill_system,
    remove_weights,
    shift,
    woodbury_metric,
    woodbury_term,
)


class _Solver(NamedTuple):
    lm: Damped
    tangent: Tangent
    gradient: Floats
    step: Floats
    """These two are whitened."""


class _Signs(NamedTuple):
    dual: DualForm
    feasible_set: FeasibleSet
    strip: Floats
    product: Floats


def damped_moves(
    lm: Damped, feasible_set: FeasibleSet, preferences: Conditions, weights: Floats, xi: float
) -> tuple[DampedMoves, dict[str, NDArray[Any]]]:
    """See `Feasible.damped_moves`."""
    reduced, gradient, step = np.empty((3, feasible_set.workspace.shape[1]))
    if lm.dual is None:
        metric = dense_metric(Dense(lm.lower, lm.strip))
    elif len(lm.metric):
        metric = lm.metric
    elif len(feasible_set.row_scales) or preferences.owners:
        metric = woodbury_metric(Woodbury(lm.dual, lm.lower, np.empty(len(weights))))
    else:
        feasible_set.status[(weights == feasible_set.limits).any(axis=0)] = ACTIVE
        signs = _Signs(lm.dual, feasible_set, lm.strip, step)
        moves = DampedMoves(reduced, _reduce_signs(signs), _solve_signs(signs), _attempt_unchanged(0))
        return moves, {"held": feasible_set.status}
    tangent = new_tangent(feasible_set, preferences, xi, metric)
    return DampedMoves(
        reduced, reduce(tangent), _solve(_Solver(lm, tangent, gradient, step)), attempt_feasible(tangent)
    ), {}


@inner
def _factor_dual(dual: DualForm, feasible_set: FeasibleSet, damping: float, strip: Floats) -> bool:
    fill_system(dual, damping)
    remove_weights(dual, feasible_set.status, ACTIVE)
    return factor(dual.system, strip)


@inner(forceinline=True)
def _factor(solver: _Solver, dual: DualForm | None, damping: float) -> bool:
    """Make the metric that of the damped matrix, without the active weights. Return whether that worked."""
    if dual is None:
        damp(solver.lm, damping)
        return factor_free(solver.tangent.feasible_set.status, solver.lm.matrix, solver.lm.lower, solver.lm.strip)
    factored = _factor_dual(dual, solver.tangent.feasible_set, damping, solver.lm.strip)
    shift(dual.system, solver.lm.lower)
    return factored


@SOLVE.implement
def _solve(solver: _Solver, iterate: Iterate, reduced: Floats, damping: float, dw: Floats) -> float:
    lm, tangent, gradient, step = solver
    feasible_set, metric, preferences = tangent
    n = len(dw)
    if not _factor(solver, lm.dual, damping):
        return math.nan
    build_basis(feasible_set, metric, 0, 0.0)
    precondition(feasible_set, metric, reduced[:n], gradient)
    project_on_tangent(feasible_set, gradient)
    previous = lm.whitened
    for i in range(n):
        previous[i] = 0.0 if feasible_set.status[i] == ACTIVE else lm.previous[i]
    clear(step)
    PROPOSE.call(lm.propose, lm.lower, gradient[:n], previous, step[:n])
    if len(preferences.rates):
        preferred_step(tangent, gradient, norm(step), step)
    project_on_tangent(feasible_set, step)
    unclipped = -dot(gradient, step)
    if math.isnan(unclipped) or is_negligible(unclipped, iterate):
        return 0.0
    active_set_step(feasible_set, metric, iterate.weights, step, dw)
    feasible_set.is_current[0] = True  # the attempt is to keep the weights that this step stopped
    return -dot(dw, reduced) or math.nan


# For signs alone, in the dual form, stopping one weight at zero costs nearly as much as a whole step. So the active set
# is kept from one attempt and epoch to the next, and each attempt corrects it: the primal-dual active-set method.


@REDUCE.implement
def _reduce_signs(signs: _Signs, iterate: Iterate, out: Floats) -> bool:
    for i, slope in enumerate(iterate.gradient):
        out[i] = 0.0 if is_blocked(signs.feasible_set.limits, i, iterate.weights[i], slope) else slope
    return True


@SOLVE.implement
def _solve_signs(signs: _Signs, iterate: Iterate, reduced: Floats, damping: float, dw: Floats) -> float:
    """Write the damped Newton step in which the active weights go to zero, clipped to the limits.

    The weights that were clipped then become active, and those that would rather not go to zero become free.
    """
    dual, feasible_set, strip, product = signs
    weights = iterate.weights
    gradient = iterate.gradient
    if not _factor_dual(dual, feasible_set, damping, strip):
        return math.nan
    for i in range(len(dw)):
        dw[i] = weights[i] if feasible_set.status[i] == ACTIVE else gradient[i] * dual.factors[i] * dual.factors[i]
    woodbury_term(dual, dual.system, dual.system, dw, product)  # -J'J times the step
    changed = False
    for i in range(len(dw)):
        own = (product[i] - gradient[i]) / (damping + dual.batch.penalty[i])
        inside = feasible_set.limits[0, i] < weights[i] + own < feasible_set.limits[1, i] or math.isnan(own)
        dw[i] = own if inside and feasible_set.status[i] == FREE else -weights[i]
        changed |= inside != (feasible_set.status[i] == FREE)
        feasible_set.status[i] = FREE if inside else ACTIVE
    predicted = -dot(gradient, dw)
    return (predicted or math.nan) if changed else worth_trying(predicted, iterate)


@ATTEMPT.implement
def _attempt_unchanged(_: int, trial: Trial, iterate: Iterate, dw: Floats) -> float:
    return attempt(trial, iterate, 1.0, dw)
