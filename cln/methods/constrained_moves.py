"""What the constrained steps share: trying a move within the region, and Case 2 for the user's functions."""

import math
from typing import NamedTuple

import numpy as np

from cln.constraints.knowledge import Knowledge
from cln.kernels.closures import Closure
from cln.kernels.compiler import Floats, inner
from cln.kernels.conditions import CONDITIONS
from cln.kernels.constrained_step import new_room, solve_step
from cln.kernels.region import Region, confine, lift, move, settle
from cln.kernels.vectors import copy
from cln.methods.method import Search, probe
from cln.methods.trial import Trial


@inner
def attempt_within(region: Region, metric: Closure, trial: Trial, search: Search, dw: Floats) -> float:
    """Evaluate the point of the region next to weights + dw, and return its loss; infinity if none was found."""
    copy(trial.weights, search.weights)
    move(region, trial.weights, dw)
    if not settle(region, metric, trial.weights):
        return math.inf
    trial.result[0], trial.result[1] = probe(search, trial.weights, trial.gradient)
    return trial.result[0]


class Wishes(NamedTuple):
    """The functions to maximise. There may be none."""

    conditions: Closure
    xi: float
    rates: Floats
    jacobian: Floats
    whitened: Floats
    room: Floats


def new_wishes(knowledge: Knowledge, region: Region, xi: float) -> Wishes:
    """The user's functions with their scratch; `xi` is the share of the steepest descent that a step must keep."""
    functions, n, width = knowledge.wishes, len(region.held), region.room.shape[1]
    closure, count = (functions.closure, len(functions.owners)) if functions else (np.empty(0, np.int64), 0)
    return Wishes(closure, xi, np.empty(count), np.empty((count, n)), np.empty((count, width)), new_room(width))


@inner
def consult(wishes: Wishes, weights: Floats) -> bool:
    """Take the Jacobian for this epoch, and return whether it is finite."""
    if len(wishes.rates):
        CONDITIONS.call(wishes.conditions, weights, wishes.rates, wishes.jacobian)
    finite = True
    for derivatives in wishes.jacobian:
        for derivative in derivatives:
            finite &= math.isfinite(derivative)
    return finite


@inner
def grant(wishes: Wishes, region: Region, metric: Closure, gradient: Floats, length: float, whitened: Floats) -> None:
    """Case 2 along the region: write the whitened step, given a whitened gradient along it."""
    for condition in range(len(wishes.rates)):
        lift(region, metric, wishes.jacobian[condition], wishes.whitened[condition])
        confine(region, wishes.whitened[condition])
        wishes.rates[condition] = 1.0
    solve_step(gradient, wishes.whitened, wishes.rates, length, wishes.xi, whitened, wishes.room)
