"""Backpropagation with momentum, on the whole batch."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from cln.kernels.online import Inertia, coast
from cln.methods.method import RUNNING, STEP, Method, Search, Stepper, Task, refresh
from cln.methods.rates import natural_rate


@dataclass(frozen=True)
class Momentum(Method):
    """dw = -rate * G + momentum * (the last dw) (Rumelhart, Hinton and Williams, 1986).

    rate: the paper's eta, for the gradient of the summed loss. None takes half of one over the first curvature.
    momentum: the paper's alpha, in [0, 1).
    """

    name: ClassVar[str] = "momentum"
    rate: float | None = None
    momentum: float = 0.9

    def __post_init__(self) -> None:
        if self.rate is not None:
            self._number("rate")
        self._number("momentum", high=1.0, low_allowed=True)

    def start(self, task: Task) -> Stepper:
        velocity = np.zeros(task.n_weights)
        step = _step(Inertia(self.rate or 0.5 * natural_rate(task), self.momentum, velocity))
        return Stepper(step, {"velocity": velocity})


@STEP.implement
def _step(inertia: Inertia, search: Search) -> int:
    coast(inertia, search.gradient, search.weights)
    refresh(search)
    return RUNNING
