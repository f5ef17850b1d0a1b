"""The moves of `cln.methods.feasible` in the Euclidean metric, and Case 2 for the user's preferences."""

import math
from typing import NamedTuple

import numpy as np

from cln._jit.closures import NO_CLOSURE, Closure
from cln._jit.compiler import inner
from cln._linalg.vectors import copy
from cln._typing import Floats
from cln.constraints._solver.conditions import CONDITIONS
from cln.constraints._solver.feasible_set import (
    FeasibleSet,
    build_basis,
    move,
    precondition,
    project_on_tangent,
    reduce_gradient,
    retract,
)
from cln.constraints.constraint import Conditions
from cln.methods.constrained_learning.step_kernels import new_step_workspace, solve_step
from cln.methods.feasible import ATTEMPT, PREFER, PROJECT, REDUCE, TangentMoves
from cln.methods.method import Iterate, evaluate_loss
from cln.methods.trial import Trial


class Preferences(NamedTuple):
    """The functions to maximise, of which there may be none, and their workspace."""

    conditions: Closure
    xi: float
    rates: Floats
    jacobian: Floats
    whitened: Floats
    workspace: Floats


class Tangent(NamedTuple):
    """A feasible set as one method sees it."""

    feasible_set: FeasibleSet
    metric: Closure
    """Of PRECONDITIONER; empty for the Euclidean one."""
    preferences: Preferences


def new_tangent(feasible_set: FeasibleSet, functions: Conditions, xi: float, metric: Closure = NO_CLOSURE) -> Tangent:
    width = feasible_set.workspace.shape[1]
    count = len(functions.owners)
    preferences = Preferences(
        conditions=functions.closure,
        xi=xi,
        rates=np.empty(count),
        jacobian=np.empty((count, len(feasible_set.status))),
        whitened=np.empty((count, width)),
        workspace=new_step_workspace(width),
    )
    return Tangent(feasible_set, metric, preferences)


def tangent_moves(tangent: Tangent) -> TangentMoves:
    return TangentMoves(
        gradient=np.empty(tangent.feasible_set.workspace.shape[1]),
        reduce=reduce(tangent),
        project=_project(tangent),
        prefer=_prefer(tangent) if len(tangent.preferences.rates) else NO_CLOSURE,
        attempt=attempt_feasible(tangent),
    )


@REDUCE.implement
def reduce(tangent: Tangent, iterate: Iterate, out: Floats) -> bool:
    reduce_gradient(tangent.feasible_set, tangent.metric[:0], iterate.weights, iterate.gradient, out)  # no metric
    preferences = tangent.preferences
    if len(preferences.rates):
        CONDITIONS.call(preferences.conditions, iterate.weights, preferences.rates, preferences.jacobian)
    finite = True
    for derivatives in preferences.jacobian:
        for derivative in derivatives:
            finite &= math.isfinite(derivative)
    return finite


@inner
def _renew_basis(tangent: Tangent) -> None:
    if not tangent.feasible_set.is_current[0]:
        build_basis(tangent.feasible_set, tangent.metric, 0, 0.0)


@PROJECT.implement
def _project(tangent: Tangent, vector: Floats) -> None:
    _renew_basis(tangent)
    precondition(tangent.feasible_set, tangent.metric, vector[: len(tangent.feasible_set.status)], vector)
    project_on_tangent(tangent.feasible_set, vector)


@ATTEMPT.implement
def attempt_feasible(tangent: Tangent, trial: Trial, iterate: Iterate, dw: Floats) -> float:
    _renew_basis(tangent)
    copy(trial.weights, iterate.weights)
    move(tangent.feasible_set, trial.weights, dw)
    if not retract(tangent.feasible_set, tangent.metric, trial.weights):
        return math.inf
    trial.result[0], trial.result[1] = evaluate_loss(iterate, trial.weights, trial.gradient)
    return trial.result[0]


@inner
def preferred_step(tangent: Tangent, gradient: Floats, length: float, whitened: Floats) -> None:
    """Case 2 along the feasible set: write the whitened step, given a whitened gradient along it."""
    feasible_set, metric, preferences = tangent
    for k in range(len(preferences.rates)):
        precondition(feasible_set, metric, preferences.jacobian[k], preferences.whitened[k])
        project_on_tangent(feasible_set, preferences.whitened[k])
        preferences.rates[k] = 1.0
    solve_step(
        gradient, preferences.whitened, preferences.rates, length, preferences.xi, whitened, preferences.workspace
    )


@PREFER.implement
def _prefer(tangent: Tangent, gradient: Floats, length: float, dw: Floats) -> None:
    preferred_step(tangent, gradient, length, dw)
