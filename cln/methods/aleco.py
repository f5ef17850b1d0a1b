"""Constrained learning with aligned momentum."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from cln.kernels.compiler import Floats, inner
from cln.kernels.constrained_step import FLAT, STATIONARY, new_room, solve_step
from cln.kernels.vectors import add_scaled, copy, normalise, scale
from cln.methods.method import CONVERGED, RUNNING, STEP, Method, Search, Stepper, Task, refresh


@dataclass(frozen=True)
class ALECO(Method):
    """Steps of one length, each as close in direction to the last as a set descent allows.

    Perantonis, Ampazis and Virvilis, section 3 (equations 23-25, with the sign of u corrected).
    step: the length of every step, the paper's delta P.
    xi: in (0, 1), the share of the steepest possible descent that each step achieves, to first order.
    """

    name: ClassVar[str] = "aleco"
    step: float = 0.8
    xi: float = 0.7071

    def __post_init__(self) -> None:
        self._number("step")
        self._number("xi", high=1.0)

    def start(self, task: Task) -> Stepper:
        previous = np.zeros(task.n_weights)
        return Stepper(_step(_ALECO(self.step, self.xi, previous, new_aligner(task.n_weights))), {"previous": previous})


class Aligner(NamedTuple):
    """Scratch for `align_step`."""

    jacobian: Floats
    rates: Floats
    room: Floats


def new_aligner(n_weights: int) -> Aligner:
    return Aligner(np.empty((1, n_weights)), np.empty(1), new_room(n_weights))


@inner
def align_step(aligner: Aligner, gradient: Floats, direction: Floats, step: float, xi: float, dw: Floats) -> bool:
    """Case 2 with the one condition direction . dw. `dw` may be `direction`. Return False if there is no gradient."""
    copy(aligner.jacobian[0], direction)
    aligner.rates[0] = 1.0
    _, status = solve_step(gradient, aligner.jacobian, aligner.rates, step, xi, dw, aligner.room)
    if status == FLAT:  # nothing to align with, so the whole length goes downhill
        normalise(dw)
        scale(dw, step)
    return status != STATIONARY


class _ALECO(NamedTuple):
    step: float
    xi: float
    previous: Floats
    aligner: Aligner


@STEP.implement
def _step(aleco: _ALECO, search: Search) -> int:
    if not align_step(aleco.aligner, search.gradient, aleco.previous, aleco.step, aleco.xi, aleco.previous):
        return CONVERGED
    add_scaled(search.weights, 1.0, aleco.previous)
    refresh(search)
    return RUNNING
