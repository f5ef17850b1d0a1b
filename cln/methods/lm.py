"""The Levenberg-Marquardt family: steps in the metric of the damped Gauss-Newton matrix."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numba import types

from cln.kernels.cholesky import factor, unwhiten, whiten
from cln.kernels.closures import Closure, Interface
from cln.kernels.compiler import Floats, inner
from cln.kernels.objective import CURVATURE
from cln.kernels.vectors import MATRIX, VECTOR, copy, dot, norm, scale
from cln.methods.method import (
    CONVERGED,
    DIVERGED,
    LOSS,
    OWN_COLUMNS,
    PASSES,
    RUNNING,
    STEP,
    Method,
    Search,
    Stepper,
    Task,
)
from cln.methods.trial import Trial, accept, attempt, new_trial
from cln.networks.objective import Problem

MOST_WEIGHTS = 10_000

PROPOSE = Interface(types.none(MATRIX, VECTOR, VECTOR, VECTOR))
"""(L, whitened gradient, last step, dw): write a whitened step to dw. The damped matrix is L L'."""


class Schedule(NamedTuple):
    """How the damping mu changes."""

    initial: float
    increase: float
    decrease: float
    radius: float
    """mu is kept at least |gradient| / max(radius, |weights|), which limits a step to that length."""
    sufficient: float
    """The share of the fall that the slope promises which a step must deliver."""


class DampedMethod(Method):
    """A method that retries its step with more damping until the loss falls enough."""

    columns = ("damping",)
    uses_blas = True

    def parallel_cost(self, problem: Problem) -> float:
        return max(problem.pass_cost, problem.curvature_cost)

    @abstractmethod
    def rule(self, n_weights: int) -> tuple[Closure, Schedule]:
        """A closure of PROPOSE, and how the damping changes."""

    def start(self, task: Task) -> Stepper:
        lm = self.new_damped(task)
        return Stepper(_step(lm), lm.state)

    def new_damped(self, task: Task) -> "Damped":
        n = task.n_weights
        if n > MOST_WEIGHTS:
            raise ValueError(
                f'"{self.name}" holds a matrix of weights by weights, so it takes at most {MOST_WEIGHTS} weights, '
                f'not {n}: use method="lbfgs"'
            )
        propose, schedule = self.rule(n)
        damping, previous = np.array([schedule.initial]), np.zeros(n)
        matrices, vectors = np.empty((2, n, n)), np.empty((2, n))
        return Damped(task.objective.curvature, propose, schedule, damping, previous, matrices, vectors, new_trial(n))


@dataclass(frozen=True)
class LM(DampedMethod):
    """Levenberg-Marquardt, for either loss: dw = -(B + mu I)^-1 G. An epoch is one accepted step.

    damping: the first mu. increase, decrease: its factors after a refused and an accepted step.
    radius: no step is longer than this or than the weight vector, which keeps units from saturating at once.
    """

    name: ClassVar[str] = "lm"
    damping: float = 0.01
    increase: float = 4.0
    decrease: float = 0.1
    radius: float = 33.0

    def __post_init__(self) -> None:
        self._number("damping")
        self._number("increase", low=1.0)
        self._number("decrease", high=1.0)
        self._number("radius")

    def rule(self, n_weights: int) -> tuple[Closure, Schedule]:
        schedule = Schedule(self.damping, self.increase, self.decrease, self.radius, sufficient=0.1)
        return _newton(schedule), schedule


@PROPOSE.implement
def _newton(_: Schedule, lower: Floats, gradient: Floats, previous: Floats, dw: Floats) -> None:
    copy(dw, gradient)
    scale(dw, -1.0)


class Damped(NamedTuple):
    curvature: Closure
    propose: Closure
    schedule: Schedule
    damping: Floats
    previous: Floats
    matrices: Floats
    vectors: Floats
    trial: Trial

    @property
    def state(self) -> dict[str, Floats]:
        return {"damping": self.damping, "previous": self.previous}


@inner
def factor_damped(matrix: Floats, damping: float, lower: Floats) -> bool:
    for i in range(len(matrix)):
        copy(lower[i, : i + 1], matrix[i])
        lower[i, i] += damping
    return factor(lower)


@inner
def measure_curvature(curvature: Closure, search: Search, matrix: Floats) -> float:
    """Fill the Gauss-Newton matrix, and return its largest entry."""
    CURVATURE.call(curvature, search.weights, matrix)
    search.record[PASSES] += 1.0
    stiffest = 0.0
    for i in range(len(matrix)):
        stiffest = max(stiffest, matrix[i, i])
    return stiffest


@inner(forceinline=True)
def damping_range(lm: Damped, search: Search, steepness: float) -> tuple[float, float]:
    """Fill the matrix. Return the first damping to try, and where to give up, which is NaN after an overflow."""
    stiffest = measure_curvature(lm.curvature, search, lm.matrices[0])
    damping = max(lm.damping[0], steepness / max(lm.schedule.radius, norm(search.weights)), 1e-14 * stiffest)
    return damping, 1e20 * max(stiffest, steepness, 1.0) if math.isfinite(steepness + stiffest) else math.nan


@inner(forceinline=True)
def accept_damped(lm: Damped, search: Search, damping: float, dw: Floats) -> None:
    accept(lm.trial, search)
    copy(lm.previous, dw)
    search.record[OWN_COLUMNS] = damping
    lm.damping[0] = damping * lm.schedule.decrease


@STEP.implement
def _step(lm: Damped, search: Search) -> int:
    matrix, lower, whitened, dw = lm.matrices[0], lm.matrices[1], lm.vectors[0], lm.vectors[1]
    loss, steepness = search.record[LOSS], norm(search.gradient)
    if steepness == 0.0:
        return CONVERGED
    damping, ceiling = damping_range(lm, search, steepness)
    if math.isnan(ceiling):
        return DIVERGED
    while damping < ceiling:
        if factor_damped(matrix, damping, lower):
            copy(whitened, search.gradient)
            whiten(lower, whitened)
            PROPOSE.call(lm.propose, lower, whitened, lm.previous, dw)
            promise = -dot(whitened, dw)
            if not promise > 1e-16 * loss:  # rounding would hide it
                break
            unwhiten(lower, dw)
            if attempt(lm.trial, search, 1.0, dw) < loss - lm.schedule.sufficient * promise:
                accept_damped(lm, search, damping, dw)
                return RUNNING
        damping *= lm.schedule.increase
    return CONVERGED
