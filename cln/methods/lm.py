"""The Levenberg-Marquardt family: steps in the metric of the damped Gauss-Newton matrix."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numba import types

from cln._jit.closures import NO_CLOSURE, Closure, Interface
from cln._jit.compiler import inner
from cln._linalg.cholesky import factor, unwhiten, whiten
from cln._linalg.preconditioners import PRECONDITIONER
from cln._linalg.vectors import MATRIX, VECTOR, copy, dot, norm, scale
from cln._simd.blocks import new_strip
from cln._typing import Floats
from cln.methods.constrained_learning.aleco import ALECO
from cln.methods.feasible import ATTEMPT, DAMPED_CHECKS, REDUCE, SOLVE, DampedMoves
from cln.methods.method import (
    CONVERGED,
    DIVERGED,
    LOSS,
    OWN_COLUMNS,
    PASSES,
    RUNNING,
    STEP,
    Context,
    Iterate,
    Method,
    Stepper,
    is_negligible,
)
from cln.methods.trial import Trial, accept, attempt, new_trial
from cln.objectives.dual_form import (
    DualForm,
    Woodbury,
    fill_system,
    linearise,
    new_dual_form,
    shift,
    solve_dual,
    woodbury_metric,
)
from cln.objectives.objective import CURVATURE
from cln.objectives.problem import MAX_FOR_MATRIX, NetworkObjective, Problem

PROPOSE = Interface(types.none(MATRIX, VECTOR, VECTOR, VECTOR))
"""(`Damped.lower`, whitened gradient, last step, dw): write a whitened step to dw."""


class Schedule(NamedTuple):
    """How the damping mu changes."""

    initial: float
    increase: float
    decrease: float
    radius: float
    """mu is kept at least |gradient| / max(radius, |weights|), which limits a step to that length."""
    sufficient: float
    """The share of the predicted reduction that a step must achieve."""


def _uses_dual_form(problem: Problem) -> bool:
    return problem.y.size < min(problem.architecture.n_weights, MAX_FOR_MATRIX)


class DampedMethod(Method):
    """A method that retries its step with more damping until the loss falls enough."""

    columns = ("damping",)
    uses_blas = True
    upholds = ("signs", "equalities", "preferences")
    has_momentum: ClassVar[bool] = False
    """Whether a step depends on the last one. If not, it is Newton's, which the dual form finds without whitening."""

    def parallel_cost(self, problem: Problem) -> float:
        return max(problem.pass_cost, problem.curvature_cost)

    @abstractmethod
    def rule(self, n_weights: int, dual: DualForm | None) -> tuple[Closure, Schedule]:
        """A closure of PROPOSE, and how the damping changes."""

    def start(self, context: Context) -> Stepper:
        lm = self._new_damped(context)
        state = {"damping": lm.damping, "previous": lm.previous}
        if context.feasible is None:
            return Stepper(_step(_Step(lm, None)), state)
        moves, carried = context.feasible.damped_moves(lm, context.iterate.weights, getattr(self, "xi", ALECO.xi))
        return Stepper(_step(_Step(lm, moves)), state | carried, DAMPED_CHECKS)

    def check_size(self, problem: Problem) -> None:
        n = problem.architecture.n_weights
        if n > MAX_FOR_MATRIX and not _uses_dual_form(problem):
            raise ValueError(
                f'"{self.name}" holds a matrix of weights by weights, so it takes at most {MAX_FOR_MATRIX} weights, '
                f'not {n}: use method="lbfgs"'
            )

    def _new_damped(self, context: Context) -> "Damped":
        n = context.n_weights
        objective = context.objective
        dual = None
        metric = NO_CLOSURE
        if isinstance(objective, NetworkObjective) and _uses_dual_form(objective.problem):
            dual = new_dual_form(objective.batch, objective.problem.loss.weigh())
            matrix = np.empty((0, 0))
            lower = np.empty_like(dual.system)
            if self.has_momentum:
                metric = woodbury_metric(Woodbury(dual, lower, np.empty(n)))
        else:
            matrix, lower = np.empty((2, n, n))
        propose, schedule = self.rule(n, dual)
        return Damped(
            curvature=objective.curvature if dual is None else NO_CLOSURE,
            dual=dual,
            metric=metric,
            propose=propose,
            schedule=schedule,
            damping=np.array([schedule.initial]),
            previous=np.zeros(n),
            diagonal=np.empty(n),
            matrix=matrix,
            lower=lower,
            strip=new_strip(len(lower)),
            whitened=np.empty(n),
            dw=np.empty(n),
            trial=new_trial(n),
        )


@dataclass(frozen=True)
class LM(DampedMethod):
    """Levenberg-Marquardt, for any loss. An epoch is one accepted step.

    With G the gradient and B the Gauss-Newton matrix, the step is ``dw = -inv(B + mu * I) @ G``. The damping mu rises
    until the loss falls by at least ``-0.1 * G @ dw``. The history adds "damping".

    Parameters
    ----------
    damping : float, default=0.01
        The first mu.
    increase : float, default=4.0
        The factor for mu after a rejected step; above 1.
    decrease : float, default=0.1
        The factor for mu after an accepted step; in (0, 1).
    radius : float, default=33.0
        A step's length is at most ``max(radius, norm(weights))``, which keeps units from saturating at once.

    Examples
    --------
    >>> X = np.linspace(-1, 1, 20)
    >>> method = cln.methods.LM(damping=0.1)
    >>> cln.train(cln.MLP([1, 4, 1]), X, X**2, method, target_max_error=0.1).reached_target
    True
    """

    name = "lm"
    damping: float = 0.01
    increase: float = 4.0
    decrease: float = 0.1
    radius: float = 33.0

    def __post_init__(self) -> None:
        self._number("damping")
        self._number("increase", low=1.0)
        self._number("decrease", high=1.0)
        self._number("radius")

    def rule(self, n_weights: int, dual: DualForm | None) -> tuple[Closure, Schedule]:
        schedule = Schedule(self.damping, self.increase, self.decrease, self.radius, sufficient=0.1)
        return _newton(schedule), schedule


@PROPOSE.implement
def _newton(_: Schedule, lower: Floats, gradient: Floats, previous: Floats, dw: Floats) -> None:
    copy(dw, gradient)
    scale(dw, -1.0)


class Damped(NamedTuple):
    """The damped system and its state."""

    curvature: Closure
    dual: DualForm | None
    """Takes the place of `curvature` and `matrix` when there are fewer residuals than weights."""
    metric: Closure
    """Of PRECONDITIONER, for the dual form of a method with momentum; otherwise empty."""
    propose: Closure
    schedule: Schedule
    damping: Floats
    previous: Floats
    diagonal: Floats
    """The undamped matrix's."""
    matrix: Floats
    """The damped matrix."""
    lower: Floats
    """Its Cholesky factor; in the dual form, `Woodbury.shifted`."""
    strip: Floats
    whitened: Floats
    dw: Floats
    trial: Trial


class _Step(NamedTuple):
    lm: Damped
    moves: DampedMoves | None


@STEP.implement
def _step(step: _Step, iterate: Iterate) -> int:
    return _epoch(step.lm, step.moves, iterate)


@inner(forceinline=True)
def _epoch(lm: Damped, moves: DampedMoves | None, iterate: Iterate) -> int:
    """Raise the damping until a step lowers the loss by enough of what its slope predicts."""
    gradient = iterate.gradient
    if moves is not None:
        gradient = moves.gradient
        if not REDUCE.call(moves.reduce, iterate, gradient):
            return DIVERGED
    if norm(gradient) == 0.0:
        return CONVERGED
    damping, max_damping = _damping_range(lm, lm.dual, iterate, gradient[: len(lm.dw)])
    if math.isnan(max_damping):
        return DIVERGED
    while damping < max_damping:
        if moves is None:
            predicted = _solve(lm, lm.dual, iterate, damping)
        else:
            predicted = SOLVE.call(moves.solve, iterate, gradient, damping, lm.dw)
        if predicted == 0.0:
            break
        if predicted > 0.0:
            if moves is None:
                loss = attempt(lm.trial, iterate, 1.0, lm.dw)
            else:
                loss = ATTEMPT.call(moves.attempt, lm.trial, iterate, lm.dw)
            if loss < iterate.record[LOSS] - lm.schedule.sufficient * predicted:
                accept(lm.trial, iterate)
                copy(lm.previous, lm.dw)
                iterate.record[OWN_COLUMNS] = damping
                lm.damping[0] = damping * lm.schedule.decrease
                return RUNNING
        damping *= lm.schedule.increase
    return CONVERGED


@inner(forceinline=True)
def _damping_range(lm: Damped, dual: DualForm | None, iterate: Iterate, gradient: Floats) -> tuple[float, float]:
    """Form the Gauss-Newton matrix. Return the first damping to try and the greatest, or NaN after an overflow."""
    if dual is None:
        CURVATURE.call(lm.curvature, iterate.weights, lm.matrix)
        for i in range(len(lm.diagonal)):
            lm.diagonal[i] = lm.matrix[i, i]
    else:
        linearise(dual, iterate.weights, lm.diagonal)
    iterate.record[PASSES] += 1.0
    largest = 0.0
    for curvature in lm.diagonal:
        largest = max(largest, curvature)
    gradient_norm = norm(gradient)
    radius = max(lm.schedule.radius, norm(iterate.weights))
    damping = max(lm.damping[0], gradient_norm / radius, 1e-14 * largest, 1e-300)
    if not math.isfinite(gradient_norm + largest):
        return damping, math.nan
    return damping, 1e20 * max(largest, gradient_norm, 1.0)


@inner(forceinline=True)
def worth_trying(predicted: float, iterate: Iterate) -> float:
    """A step's predicted reduction; or 0 if rounding would hide it. A step that needs more damping has NaN or less."""
    return 0.0 if is_negligible(abs(predicted), iterate) else predicted


@inner(forceinline=True)
def damp(lm: Damped, damping: float) -> None:
    for i in range(len(lm.diagonal)):
        lm.matrix[i, i] = lm.diagonal[i] + damping


@inner(forceinline=True)
def _solve(lm: Damped, dual: DualForm | None, iterate: Iterate, damping: float) -> float:
    """SOLVE with no constraints, into `lm.dw`."""
    lower = lm.lower
    if dual is not None:
        fill_system(dual, damping)
        if not factor(dual.system, lm.strip):
            return math.nan
        if len(lm.metric):
            shift(dual.system, lower)
            copy(lm.whitened, iterate.gradient)
            PRECONDITIONER.call(lm.metric, lm.whitened[None], True)
            PROPOSE.call(lm.propose, lower, lm.whitened, lm.previous, lm.dw)
            PRECONDITIONER.call(lm.metric, lm.dw[None], False)
        else:
            solve_dual(dual, iterate.gradient, lm.dw)
    else:
        damp(lm, damping)
        for i in range(len(lower)):
            copy(lower[i, : i + 1], lm.matrix[i])
        if not factor(lower, lm.strip):
            return math.nan
        copy(lm.whitened, iterate.gradient)
        whiten(lower, lm.whitened)
        PROPOSE.call(lm.propose, lower, lm.whitened, lm.previous, lm.dw)
        unwhiten(lower, lm.dw)
    return worth_trying(-dot(iterate.gradient, lm.dw), iterate)
