"""The step that restores conditions which are not met. Unlike every other step, it may raise the loss."""

import math
from typing import NamedTuple

import numpy as np
from numba import types

from cln.kernels.cholesky import factor
from cln.kernels.closures import Closure
from cln.kernels.compiler import Floats, Integers, kernel, linked
from cln.kernels.region import PINNED, TOLERANCE, Region, aim_at_zero, measure, move, pin, settle, span, walk
from cln.kernels.vectors import MATRIX, add_scaled, clear, copy, dot, norm
from cln.methods.lm import measure_curvature
from cln.methods.method import CONVERGED, DIVERGED, RUNNING, STEP, Search, Stepper, refresh

_PLAIN_SHARE = 1e-3  # of the stiffest weight's curvature, added to every weight's
_FIRST_SLACK = 0.1  # of the length of the Jacobian


@linked(types.boolean(types.int64[::1], MATRIX, types.float64, MATRIX))
def factor_pinned(held: Integers, matrix: Floats, damping: float, lower: Floats) -> bool:
    """Factor the damped matrix with the pinned weights uncoupled from the rest. Return whether that worked."""
    for i in range(len(matrix)):
        if held[i] == PINNED:
            clear(lower[i, :i])
        else:
            for j in range(i):
                lower[i, j] = 0.0 if held[j] == PINNED else matrix[i, j]
        lower[i, i] = matrix[i, i] + damping
    return factor(lower)


class _Restoring(NamedTuple):
    region: Region
    step: Closure
    curvature: Closure
    matrices: Floats
    slack: Floats
    vectors: Floats


def restoring(stepper: Stepper, region: Region, curvature: Closure, matrices: Floats) -> Stepper:
    """A stepper that takes `stepper`'s step where the conditions are met, with their Jacobian in the first slot.

    Elsewhere it takes a damped Newton step toward them. Given `matrices` (2, weights, weights) that are not empty,
    that step is the shortest in the Gauss-Newton metric, so it changes the outputs on the data as little as it can.
    """
    slack, vectors = np.zeros(1), np.empty((3, region.room.shape[1]))
    step = _step(_Restoring(region, stepper.step, curvature, matrices, slack, vectors))
    return Stepper(step, {**stepper.state, "slack": slack})


@STEP.implement
def _step(data: _Restoring, search: Search) -> int:
    region, weights, matrix, lower = data.region, search.weights, data.matrices[0], data.matrices[1]
    if measure(region, weights, 0, True) <= TOLERANCE:
        return STEP.call(data.step, search)
    values, jacobian = region.values[0], region.jacobians[0]
    whitened, dw, trial = data.vectors[0], data.vectors[1, : len(weights)], data.vectors[2, : len(weights)]
    clear(dw)
    for condition in range(len(values)):
        add_scaled(dw, values[condition], jacobian[condition])
    pin(region, weights, dw)
    if len(matrix):
        stiffest = max(measure_curvature(data.curvature, search, matrix), 1e-300)
        if not factor_pinned(region.held, matrix, _PLAIN_SHARE * stiffest, lower):
            return DIVERGED
    span(region, lower, 0, 0.0)
    floor = norm(region.slacks)
    slack, square = max(data.slack[0], floor) if data.slack[0] else _FIRST_SLACK * 1e10 * floor, dot(values, values)
    while slack < 1e16 * floor < math.inf:
        span(region, lower, 0, slack)
        aim_at_zero(region, 0, whitened)
        walk(region, lower, weights, whitened, dw)
        copy(trial, weights)
        move(region, trial, dw)
        promise = square
        for condition in range(len(values)):
            promise -= (values[condition] + dot(jacobian[condition], dw)) ** 2
        violation = measure(region, trial, 1, False)
        gain = square - dot(region.values[1], region.values[1])
        if gain > max(0.1 * promise, 1e-10 * square):
            if violation <= 100.0 * TOLERANCE:  # finish the job, rather than stop just inside the tolerance
                copy(dw, trial)
                span(region, lower, 0, 0.0)
                if settle(region, lower, dw):
                    copy(trial, dw)
            data.slack[0] = slack * (0.5 if gain > 0.5 * promise else 1.0)
            copy(weights, trial)
            refresh(search)
            return RUNNING
        slack *= 2.0
    return CONVERGED


@kernel
def restore(step: Closure, search: Search, region: Region, most_steps: int) -> bool:
    """Take restoring steps. Return whether more are needed and can be taken."""
    for _ in range(most_steps):
        if measure(region, search.weights, 0, False) <= TOLERANCE or STEP.call(step, search) != RUNNING:
            return False
    return True
