"""Moving within the weights that constraints allow: each of its sign, and all on the surface where conditions are 0.

Steps are found in whitened coordinates, where the metric is the identity (see cln.kernels.metrics).
Each condition adds one more coordinate, its slack. The gradients of the conditions, extended by their slacks, are
independent whatever the conditions, and a larger slack damps the step that meets them.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import types

from cln.kernels.cholesky import factor
from cln.kernels.closures import Closure
from cln.kernels.compiler import Floats, Integers, inner, linked
from cln.kernels.conditions import CONDITIONS
from cln.kernels.constrained_step import project_out
from cln.kernels.metrics import METRIC
from cln.kernels.vectors import MATRIX, VECTOR, add_scaled, clear, copy, dot, norm, normalise, scale

TOLERANCE = 1e-8
"""The largest value of a condition that is met."""
_AIM = 1e-12
LEAST_SLACK = 1e-10  # of the length of the condition's gradient
_MOST_STOPS = 256
_MOST_CORRECTIONS = 40

LOOSE, PINNED, STOPPED = range(3)


class Region(NamedTuple):
    """The weights that are allowed, and the scratch for moving among them."""

    limits: Floats
    """(2, weights): the least and the greatest value of each weight, which are zero or infinite."""
    conditions: Closure
    gains: Floats
    """What each condition is multiplied by, so that one TOLERANCE serves all."""
    values: Floats
    """(2, conditions): at the current point, and at a trial point."""
    jacobians: Floats
    """(2, conditions, weights): likewise."""
    held: Integers
    """For each weight: LOOSE; PINNED at zero for an epoch; or STOPPED there by a row of the basis."""
    basis: Floats
    """Orthonormal, whitened directions that a step may not take: the conditions', then the stopped weights'."""
    rank: Integers
    slacks: Floats
    room: Floats
    """(4, weights + conditions)"""


_INTEGERS = types.int64[::1]
REGION = types.NamedTuple(
    (MATRIX, _INTEGERS, VECTOR, MATRIX, types.float64[:, :, ::1], _INTEGERS, MATRIX, _INTEGERS, VECTOR, MATRIX), Region
)


def new_region(limits: Floats, conditions: Closure, gains: Floats) -> Region:
    """For `limits` (2, weights), and a closure of CONDITIONS with `gains` (conditions,)."""
    n, n_conditions = limits.shape[1], len(gains)
    n_stops = min(_MOST_STOPS, int(np.isfinite(limits).any(axis=0).sum()))
    values, jacobians, held = np.empty((2, n_conditions)), np.empty((2, n_conditions, n)), np.zeros(n, np.int64)
    basis, room = np.empty((n_conditions + n_stops, n + n_conditions)), np.empty((4, n + n_conditions))
    rank, slacks = np.zeros(1, np.int64), np.empty(n_conditions)
    return Region(limits, conditions, gains, values, jacobians, held, basis, rank, slacks, room)


@linked(types.float64(REGION, VECTOR, types.int64, types.boolean))
def measure(region: Region, weights: Floats, slot: int, with_jacobian: bool) -> float:
    """Fill a slot of the values, and of the Jacobians if asked. Return the largest value, or infinity for NaN."""
    values, jacobian, largest = region.values[slot], region.jacobians[slot], 0.0
    if len(values):
        CONDITIONS.call(region.conditions, weights, values, jacobian if with_jacobian else jacobian[:0])
    for condition, gain in enumerate(region.gains):
        values[condition] *= gain
        if with_jacobian:
            scale(jacobian[condition], gain)
        largest = math.inf if math.isnan(values[condition]) else max(largest, abs(values[condition]))
    return largest


@linked(types.none(REGION, _INTEGERS, VECTOR, VECTOR))
def lift(region: Region, metric: Closure, gradient: Floats, out: Floats) -> None:
    """Write a gradient by the weights that are not pinned in whitened coordinates, with no slack."""
    clear(out[len(gradient) :])
    for i in range(len(gradient)):
        out[i] = 0.0 if region.held[i] == PINNED else gradient[i]
    if len(metric):
        METRIC.call(metric, out[: len(gradient)], True)


@linked(types.none(REGION, VECTOR))
def confine(region: Region, whitened: Floats) -> None:
    """Remove the part of a whitened vector that would change a condition or a stopped weight."""
    project_out(region.basis, region.rank[0], whitened)


@linked(types.none(REGION, _INTEGERS, types.int64, types.float64))
def span(region: Region, metric: Closure, slot: int, slack: float) -> None:
    """Start the basis afresh from a slot of the Jacobians."""
    n = len(region.held)
    for i in range(n):
        if region.held[i] == STOPPED:
            region.held[i] = LOOSE
    region.rank[0] = 0
    for condition in range(len(region.slacks)):
        direction = region.basis[condition]
        lift(region, metric, region.jacobians[slot, condition], direction)
        direction[n + condition] = region.slacks[condition] = max(slack, LEAST_SLACK * norm(direction), 1e-100)
        confine(region, direction)
        normalise(direction)
        region.rank[0] += 1


@inner(forceinline=True)
def is_blocked(limits: Floats, i: int, weight: float, slope: float) -> bool:
    """Whether weight i is at a limit which going down its slope would cross."""
    return (weight <= limits[0, i] and slope >= 0.0) or (weight >= limits[1, i] and slope <= 0.0)


@linked(types.none(REGION, VECTOR, VECTOR))
def pin(region: Region, weights: Floats, gradient: Floats) -> None:
    """Pin just the weights that are blocked."""
    for i in range(len(weights)):
        region.held[i] = PINNED if is_blocked(region.limits, i, weights[i], gradient[i]) else LOOSE


@linked(types.boolean(_INTEGERS, MATRIX, MATRIX))
def factor_pinned(held: Integers, matrix: Floats, lower: Floats) -> bool:
    """Factor the matrix with the pinned weights uncoupled from the rest. Return whether that worked."""
    for i in range(len(matrix)):
        if held[i] == PINNED:
            clear(lower[i, :i])
        else:
            for j in range(i):
                lower[i, j] = 0.0 if held[j] == PINNED else matrix[i, j]
        lower[i, i] = matrix[i, i]
    return factor(lower)


@linked(types.none(REGION, _INTEGERS, VECTOR, VECTOR, VECTOR))
def reduce(region: Region, metric: Closure, weights: Floats, gradient: Floats, out: Floats) -> None:
    """Begin an epoch: measure, pin, and write the whitened gradient along the region. The metric must be diagonal."""
    n, pull, any_at_limit = len(weights), region.room[0, : len(weights)], False
    measure(region, weights, 0, True)
    copy(pull, gradient)
    for i in range(n if len(region.slacks) else 0):
        at_limit = not region.limits[0, i] < weights[i] < region.limits[1, i]
        region.held[i] = PINNED if at_limit else LOOSE
        any_at_limit |= at_limit
    if any_at_limit:
        # The conditions pull on a weight too. What the others leave in the slacks gives their Lagrange multipliers.
        span(region, metric, 0, 0.0)
        lift(region, metric, gradient, out)
        confine(region, out)
        for condition in range(len(region.slacks)):
            add_scaled(pull, out[n + condition] / region.slacks[condition], region.jacobians[0, condition])
    pin(region, weights, pull)
    span(region, metric, 0, 0.0)
    lift(region, metric, gradient, out)
    confine(region, out)


@linked(types.none(REGION, VECTOR, VECTOR))
def move(region: Region, weights: Floats, dw: Floats) -> None:
    """weights += dw, clipped to the limits."""
    for i in range(len(weights)):
        weights[i] = min(max(weights[i] + dw[i], region.limits[0, i]), region.limits[1, i])


@inner
def _first_crossing(region: Region, weights: Floats, start: Floats, goal: Floats) -> tuple[int, float]:
    """The weight that first reaches its limit between two steps, or -1; and the share of the way that it is at."""
    first, least = -1, 1.0
    for i in range(len(weights)):
        if region.held[i] != LOOSE:
            goal[i] = -weights[i]  # it is, but for rounding
        elif not region.limits[0, i] <= weights[i] + goal[i] <= region.limits[1, i]:
            share = (weights[i] + start[i]) / (start[i] - goal[i])
            if share < least:
                first, least = i, max(share, 0.0)
    return first, least


@linked(types.none(REGION, _INTEGERS, VECTOR, VECTOR, VECTOR))
def walk(region: Region, metric: Closure, weights: Floats, whitened: Floats, dw: Floats) -> None:
    """Turn a whitened step into a step `dw` within the limits.

    Each weight that reaches its limit on the way is stopped there, and the others make up for it as well as the
    metric allows. Clipping would not do: in a narrow valley, a step is large moves that nearly cancel.
    """
    n = len(weights)
    goal = region.room[0, :n]
    clear(dw)
    while True:
        copy(goal, whitened)
        if len(metric):
            METRIC.call(metric, goal, False)
        crossing, share = _first_crossing(region, weights, dw, goal)
        if crossing < 0:
            copy(dw, goal)
            return
        for i in range(n):
            dw[i] += share * (goal[i] - dw[i])
        dw[crossing] = -weights[crossing]
        if region.rank[0] == len(region.basis):
            return
        direction = region.basis[region.rank[0]]
        clear(direction)
        direction[crossing] = 1.0
        lift(region, metric, direction[:n], direction)
        whole = norm(direction)
        confine(region, direction)
        length = normalise(direction)
        if not length > 1e-7 * whole:  # the conditions leave it no freedom
            return
        add_scaled(whitened, (dw[crossing] - goal[crossing]) / length, direction)
        region.held[crossing] = STOPPED
        region.rank[0] += 1


@linked(types.none(REGION, types.int64, VECTOR))
def aim_at_zero(region: Region, slot: int, whitened: Floats) -> None:
    """Write the shortest whitened step that, to first order and but for the slacks, takes a slot's values to 0."""
    n = len(region.held)
    demands = region.room[0, n:]
    for condition in range(len(demands)):
        demands[condition] = -region.values[slot, condition] / region.slacks[condition]
    clear(whitened)
    for k in range(region.rank[0]):  # the basis's slack columns record how it was made from the gradients
        add_scaled(whitened, dot(demands, region.basis[k, n:]), region.basis[k])


@linked(types.boolean(REGION, _INTEGERS, VECTOR))
def settle(region: Region, metric: Closure, weights: Floats) -> bool:
    """Bring `weights` back to the surface after a step along it, by Newton's method. Return whether that worked.

    The basis is kept for as long as it converges quickly. If rounding stops it, it has worked if it is well within the
    tolerance, or no worse than the current point.
    """
    whitened, dw, last = region.room[1], region.room[2, : len(weights)], region.room[3, : len(weights)]
    before, fresh, enough = math.inf, False, 0.1 * TOLERANCE
    for value in region.values[0]:
        enough = max(enough, abs(value))
    for _ in range(_MOST_CORRECTIONS):
        violation = measure(region, weights, 1, False)
        slow = not violation < 0.3 * before
        if violation <= _AIM or (slow and fresh and violation <= enough):
            return True
        if not violation < (0.6 if fresh else 1.0) * before:
            break
        if slow:
            measure(region, weights, 1, True)
            span(region, metric, 1, 0.0)
        before, fresh = violation, slow
        aim_at_zero(region, 1, whitened)
        walk(region, metric, weights, whitened, dw)
        copy(last, weights)
        move(region, weights, dw)
    if before <= enough:
        copy(weights, last)
    return before <= enough
