"""Moving within the feasible set: the weights that have the right signs, and at which all conditions are zero.

Steps are found in whitened coordinates, where the metric is the identity (see cln._linalg.preconditioners).
Each row of the conditions' Jacobian J is extended by a coordinate of its own, with a regularizer r in it. The rows of
[J, diag(r)] are always independent, and a step that meets them solves (J J' + diag(r)^2) x = -values: this is dual
regularization, and a larger r damps the step.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import types

from cln._jit.closures import NO_CLOSURE, Closure
from cln._jit.compiler import inner, kernel, linked
from cln._linalg.cholesky import factor
from cln._linalg.preconditioners import PRECONDITIONER
from cln._linalg.vectors import MATRIX, VECTOR, axpy, clear, copy, dot, norm, normalise, scale
from cln._typing import Floats, Integers
from cln.constraints._solver.conditions import CONDITIONS
from cln.constraints._solver.normal_equations import CORRECT, FACTOR, normal_equations
from cln.methods.constrained_learning.step_kernels import project_out

TOLERANCE = 1e-8
"""The largest value of a condition that is met."""
_RETRACTION_TOLERANCE = 1e-12
MIN_REGULARIZATION = 1e-10  # of the length of the condition's gradient
_MAX_BLOCKING = 256
_MAX_CORRECTIONS = 40

FREE, ACTIVE, BLOCKING = range(3)


class FeasibleSet(NamedTuple):
    """The weights that are allowed, and the workspace for moving among them."""

    limits: Floats
    """(2, weights): the least and the greatest value of each weight, which are zero or infinite."""
    conditions: Closure
    row_scales: Floats
    """What each condition is multiplied by, so that one TOLERANCE serves all."""
    values: Floats
    """(2, conditions): at the current point, and at a trial point."""
    jacobians: Floats
    """(2, conditions, weights): likewise."""
    status: Integers
    """For each weight: FREE; ACTIVE, kept at zero for an epoch; or BLOCKING, kept there by a row of the basis."""
    basis: Floats
    """Orthonormal, whitened directions that a step may not take: the conditions', then the blocking weights'.

    The conditions' rows need not be orthonormal if `factor` accepts them.
    """
    rank: Integers
    """(2,): how many rows of the basis are in use, and how many of the first are factored instead."""
    is_current: Integers
    """(1,): whether the basis still serves the current point, which an attempt may spoil."""
    factor: Closure
    correct: Closure
    """Of FACTOR and CORRECT; these two may be empty."""
    regularizers: Floats
    workspace: Floats
    """(4, weights + conditions)"""


_INTEGERS = types.int64[::1]
FEASIBLE_SET = types.NamedTuple(
    (MATRIX, _INTEGERS, VECTOR, MATRIX, types.float64[:, :, ::1], _INTEGERS, MATRIX, *[_INTEGERS] * 4, VECTOR, MATRIX),
    FeasibleSet,
)


def new_feasible_set(limits: Floats, conditions: Closure, row_scales: Floats) -> FeasibleSet:
    """For `limits` (2, weights), and a closure of CONDITIONS with `row_scales` (conditions,)."""
    n = limits.shape[1]
    n_conditions = len(row_scales)
    n_blocking = min(_MAX_BLOCKING, int(np.isfinite(limits).any(axis=0).sum()))
    factor, correct = normal_equations(n_conditions, n)
    return FeasibleSet(
        limits,
        conditions,
        row_scales,
        values=np.empty((2, n_conditions)),
        jacobians=np.empty((2, n_conditions, n)),
        status=np.zeros(n, np.int64),
        basis=np.empty((n_conditions + n_blocking, n + n_conditions)),
        rank=np.zeros(2, np.int64),
        is_current=np.zeros(1, np.int64),
        factor=factor,
        correct=correct,
        regularizers=np.empty(n_conditions),
        workspace=np.empty((4, n + n_conditions)),
    )


@linked(types.float64(FEASIBLE_SET, VECTOR, types.int64, types.boolean))
def evaluate_constraints(feasible_set: FeasibleSet, weights: Floats, slot: int, with_jacobian: bool) -> float:
    """Fill a slot of the values, and of the Jacobians if asked. Return the largest value, or infinity for NaN."""
    values = feasible_set.values[slot]
    jacobian = feasible_set.jacobians[slot]
    largest = 0.0
    if len(values):
        CONDITIONS.call(feasible_set.conditions, weights, values, jacobian if with_jacobian else jacobian[:0])
    for condition, row_scale in enumerate(feasible_set.row_scales):
        values[condition] *= row_scale
        if with_jacobian and row_scale != 1.0:
            scale(jacobian[condition], row_scale)
        largest = math.inf if math.isnan(values[condition]) else max(largest, abs(values[condition]))
    return largest


@linked(types.none(FEASIBLE_SET, _INTEGERS, VECTOR, VECTOR))
def precondition(feasible_set: FeasibleSet, metric: Closure, gradient: Floats, out: Floats) -> None:
    """Write a gradient in whitened coordinates, with zeros for the active weights and the extra coordinates."""
    clear(out[len(gradient) :])
    for i in range(len(gradient)):
        out[i] = 0.0 if feasible_set.status[i] == ACTIVE else gradient[i]
    if len(metric):
        PRECONDITIONER.call(metric, out[None], True)


@linked(types.none(FEASIBLE_SET, VECTOR))
def project_on_tangent(feasible_set: FeasibleSet, whitened: Floats) -> None:
    """Remove the part of a whitened vector that would change a condition or a blocking weight."""
    factored = feasible_set.rank[1]
    for _ in range(2 if factored else 0):  # twice, to remove the rounding too
        CORRECT.call(feasible_set.correct, feasible_set.basis[:factored], whitened[:0], whitened)
    project_out(feasible_set.basis[factored:], feasible_set.rank[0] - factored, whitened)


@linked(types.none(FEASIBLE_SET, _INTEGERS, types.int64, types.float64))
def build_basis(feasible_set: FeasibleSet, metric: Closure, slot: int, regularization: float) -> None:
    """Start the basis afresh from a slot of the Jacobians."""
    n = len(feasible_set.status)
    for i in range(n):
        if feasible_set.status[i] == BLOCKING:
            feasible_set.status[i] = FREE
    rows = feasible_set.basis[: len(feasible_set.regularizers)]
    for condition in range(len(rows)):
        precondition(feasible_set, metric[:0], feasible_set.jacobians[slot, condition], rows[condition])
    if len(metric):
        PRECONDITIONER.call(metric, rows, True)
    for condition in range(len(rows)):
        rows[condition, n + condition] = feasible_set.regularizers[condition] = max(
            regularization, MIN_REGULARIZATION * norm(rows[condition, :n]), 1e-100
        )
    factored = len(rows) if len(feasible_set.factor) and FACTOR.call(feasible_set.factor, rows) else 0
    for condition in range(factored, len(rows)):
        project_out(rows, condition, rows[condition])
        normalise(rows[condition])
    feasible_set.rank[0] = len(rows)
    feasible_set.rank[1] = factored
    feasible_set.is_current[0] = slot == 0


@kernel
def _build_basis_at(feasible_set: FeasibleSet, metric: Closure) -> None:
    build_basis(feasible_set, metric, 0, 0.0)


def lean(feasible_set: FeasibleSet, metric: Closure) -> float:
    """How far the basis leans toward the extra coordinates, which is as far as the conditions depend on one another."""
    if feasible_set.rank[1]:  # only an orthonormal basis shows it
        _build_basis_at(feasible_set._replace(factor=NO_CLOSURE), metric)
    return float(np.abs(feasible_set.basis[: len(feasible_set.regularizers), len(feasible_set.status) :]).max())


@inner(forceinline=True)
def is_blocked(limits: Floats, i: int, weight: float, slope: float) -> bool:
    """Whether weight i is at a limit which going down its slope would cross."""
    return (weight <= limits[0, i] and slope >= 0.0) or (weight >= limits[1, i] and slope <= 0.0)


@linked(types.none(FEASIBLE_SET, VECTOR, VECTOR))
def update_active_set(feasible_set: FeasibleSet, weights: Floats, gradient: Floats) -> None:
    """Make the blocked weights active, and all others free."""
    for i in range(len(weights)):
        feasible_set.status[i] = ACTIVE if is_blocked(feasible_set.limits, i, weights[i], gradient[i]) else FREE


@linked(types.boolean(_INTEGERS, MATRIX, MATRIX, MATRIX))
def factor_free(status: Integers, matrix: Floats, lower: Floats, strip: Floats) -> bool:
    """Factor the matrix with the active weights uncoupled from the rest. Return whether that worked."""
    for i in range(len(matrix)):
        if status[i] == ACTIVE:
            clear(lower[i, :i])
        else:
            for j in range(i):
                lower[i, j] = 0.0 if status[j] == ACTIVE else matrix[i, j]
        lower[i, i] = matrix[i, i]
    return factor(lower, strip)


@linked(types.none(FEASIBLE_SET, _INTEGERS, VECTOR, VECTOR, VECTOR))
def reduce_gradient(feasible_set: FeasibleSet, metric: Closure, weights: Floats, gradient: Floats, out: Floats) -> None:
    """Begin an epoch: choose the active set, and write the reduced gradient, whitened by a diagonal metric."""
    n = len(weights)
    lagrangian = feasible_set.workspace[0, : len(weights)]
    any_at_limit = False
    evaluate_constraints(feasible_set, weights, 0, True)
    copy(lagrangian, gradient)
    if len(feasible_set.regularizers):
        for i in range(n):
            at_limit = not feasible_set.limits[0, i] < weights[i] < feasible_set.limits[1, i]
            feasible_set.status[i] = ACTIVE if at_limit else FREE
            any_at_limit |= at_limit
    if any_at_limit:
        # Whether a weight may leave its limit depends on the Lagrangian's gradient. After projection, a condition's
        # extra coordinate is its Lagrange multiplier times its regularizer.
        build_basis(feasible_set, metric, 0, 0.0)
        precondition(feasible_set, metric, gradient, out)
        project_on_tangent(feasible_set, out)
        for condition in range(len(feasible_set.regularizers)):
            axpy(
                lagrangian,
                out[n + condition] / feasible_set.regularizers[condition],
                feasible_set.jacobians[0, condition],
            )
    update_active_set(feasible_set, weights, lagrangian)
    build_basis(feasible_set, metric, 0, 0.0)
    precondition(feasible_set, metric, gradient, out)
    project_on_tangent(feasible_set, out)


@linked(types.none(FEASIBLE_SET, VECTOR, VECTOR))
def move(feasible_set: FeasibleSet, weights: Floats, dw: Floats) -> None:
    """Weights += dw, clipped to the limits."""
    for i in range(len(weights)):
        weights[i] = min(max(weights[i] + dw[i], feasible_set.limits[0, i]), feasible_set.limits[1, i])


@inner
def _first_crossing(feasible_set: FeasibleSet, weights: Floats, start: Floats, goal: Floats) -> tuple[int, float]:
    """The weight that first reaches its limit between two steps, or -1; and the share of the way that it is at."""
    first = -1
    least = 1.0
    for i in range(len(weights)):
        if feasible_set.status[i] != FREE:
            goal[i] = -weights[i]  # exactly to zero, which rounding would miss
        elif not feasible_set.limits[0, i] <= weights[i] + goal[i] <= feasible_set.limits[1, i]:
            share = (weights[i] + start[i]) / (start[i] - goal[i])
            if share < least:
                first = i
                least = max(share, 0.0)
    return first, least


@linked(types.none(FEASIBLE_SET, _INTEGERS, VECTOR, VECTOR, VECTOR))
def active_set_step(feasible_set: FeasibleSet, metric: Closure, weights: Floats, whitened: Floats, dw: Floats) -> None:
    """Turn a whitened step into a step `dw` within the limits.

    Each weight that reaches its limit on the way is stopped there, and the others make up for it as well as the
    metric allows. Clipping would not do: in a narrow valley, a step is large moves that nearly cancel.
    """
    n = len(weights)
    goal = feasible_set.workspace[0, :n]
    clear(dw)
    while True:
        copy(goal, whitened)
        if len(metric):
            PRECONDITIONER.call(metric, goal[None], False)
        crossing, share = _first_crossing(feasible_set, weights, dw, goal)
        if crossing < 0:
            copy(dw, goal)
            return
        for i in range(n):
            dw[i] += share * (goal[i] - dw[i])
        dw[crossing] = -weights[crossing]
        if feasible_set.rank[0] == len(feasible_set.basis):
            return
        direction = feasible_set.basis[feasible_set.rank[0]]
        clear(direction)
        direction[crossing] = 1.0
        precondition(feasible_set, metric, direction[:n], direction)
        unprojected = norm(direction)
        project_on_tangent(feasible_set, direction)
        length = normalise(direction)
        if not length > 1e-7 * unprojected:  # the conditions leave it no freedom
            return
        axpy(whitened, (dw[crossing] - goal[crossing]) / length, direction)
        feasible_set.status[crossing] = BLOCKING
        feasible_set.is_current[0] = False
        feasible_set.rank[0] += 1


@linked(types.none(FEASIBLE_SET, types.int64, VECTOR))
def newton_step(feasible_set: FeasibleSet, slot: int, whitened: Floats) -> None:
    """Write the shortest whitened step that, to first order and apart from damping, takes a slot's values to 0."""
    n = len(feasible_set.status)
    demands = feasible_set.workspace[0, n:]
    for condition in range(len(demands)):
        demands[condition] = -feasible_set.values[slot, condition] / feasible_set.regularizers[condition]
    clear(whitened)
    factored = feasible_set.rank[1]
    if factored:
        CORRECT.call(feasible_set.correct, feasible_set.basis[:factored], feasible_set.values[slot], whitened)
    for k in range(factored, feasible_set.rank[0]):  # the extra columns record how these were made from the gradients
        axpy(whitened, dot(demands, feasible_set.basis[k, n:]), feasible_set.basis[k])


@linked(types.boolean(FEASIBLE_SET, _INTEGERS, VECTOR))
def retract(feasible_set: FeasibleSet, metric: Closure, weights: Floats) -> bool:
    """Bring `weights` back to the feasible set after a step along it, by Newton's method. Return whether that worked.

    The basis is kept for as long as it converges quickly. If rounding stops it, it has worked if it is well within the
    tolerance, or no worse than the current point.
    """
    whitened = feasible_set.workspace[1]
    dw = feasible_set.workspace[2, : len(weights)]
    last = feasible_set.workspace[3, : len(weights)]
    before = math.inf
    fresh = False
    enough = 0.1 * TOLERANCE
    for value in feasible_set.values[0]:
        enough = max(enough, abs(value))
    for _ in range(_MAX_CORRECTIONS):
        violation = evaluate_constraints(feasible_set, weights, 1, False)
        slow = not violation < 0.3 * before
        if violation <= _RETRACTION_TOLERANCE or (slow and fresh and violation <= enough):
            return True
        if not violation < (0.6 if fresh else 1.0) * before:
            break
        if slow:
            evaluate_constraints(feasible_set, weights, 1, True)
            build_basis(feasible_set, metric, 1, 0.0)
        before = violation
        fresh = slow
        newton_step(feasible_set, 1, whitened)
        active_set_step(feasible_set, metric, weights, whitened, dw)
        copy(last, weights)
        move(feasible_set, weights, dw)
    if before <= enough:
        copy(weights, last)
    return before <= enough
