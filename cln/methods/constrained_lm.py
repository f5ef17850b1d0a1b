"""The Levenberg-Marquardt family within a region: its own steps, along the region in the Gauss-Newton metric."""

import math
from typing import NamedTuple

import numpy as np

from cln.constraints.knowledge import Knowledge
from cln.kernels.compiler import Floats
from cln.kernels.region import PINNED, Region, confine, factor_pinned, lift, reduce, span, walk
from cln.kernels.vectors import clear, dot, norm
from cln.methods.aleco import ALECO
from cln.methods.constrained_moves import Wishes, attempt_within, consult, grant, new_wishes
from cln.methods.lm import PROPOSE, Damped, DampedMethod, accept_damped, damp, damping_range
from cln.methods.method import CONVERGED, DIVERGED, LOSS, RUNNING, STEP, Search, Stepper, Task


class _Within(NamedTuple):
    lm: Damped
    region: Region
    wishes: Wishes
    vectors: Floats


def start_damped(method: DampedMethod, task: Task, knowledge: Knowledge, region: Region) -> Stepper:
    lm, wishes = method.new_damped(task), new_wishes(knowledge, region, getattr(method, "xi", ALECO.xi))
    return Stepper(_step(_Within(lm, region, wishes, np.empty((3, region.room.shape[1])))), lm.state)


@STEP.implement
def _step(within: _Within, search: Search) -> int:
    lm, region, wishes, n = within.lm, within.region, within.wishes, len(search.weights)
    reduced, gradient, whitened = within.vectors[0], within.vectors[1], within.vectors[2]
    matrix, lower, previous, dw, loss = (
        lm.matrices[0],
        lm.matrices[1],
        lm.vectors[0],
        lm.vectors[1],
        search.record[LOSS],
    )
    reduce(region, search.weights, search.gradient, reduced)
    if norm(reduced) == 0.0:
        return CONVERGED
    damping, ceiling = damping_range(lm, None, search, reduced)
    if math.isnan(ceiling) or not consult(wishes, search.weights):
        return DIVERGED
    for i in range(n):
        previous[i] = 0.0 if region.held[i] == PINNED else lm.previous[i]
    while damping < ceiling:
        damp(lm, damping)
        if factor_pinned(region.held, matrix, lower):
            span(region, lower, 0, 0.0)
            lift(region, lower, reduced[:n], gradient)
            confine(region, gradient)
            clear(whitened)
            PROPOSE.call(lm.propose, lower, gradient[:n], previous, whitened[:n])
            if len(wishes.rates):
                grant(wishes, region, lower, gradient, norm(whitened), whitened)
            confine(region, whitened)
            if not -dot(gradient, whitened) > 1e-16 * loss:  # rounding would hide it
                break
            walk(region, lower, search.weights, whitened, dw)
            promise = -dot(dw, reduced)
            if (
                promise > 0.0
                and attempt_within(region, lower, lm.trial, search, dw) < loss - lm.schedule.sufficient * promise
            ):
                accept_damped(lm, search, damping, dw)
                return RUNNING
        damping *= lm.schedule.increase
    return CONVERGED
