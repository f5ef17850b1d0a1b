"""Levenberg-Marquardt with adaptive momentum: ALECO's step in the Gauss-Newton metric (Ampazis and Perantonis)."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cln._jit.closures import Closure
from cln._jit.compiler import inner
from cln._linalg.vectors import axpy, clear, dot, norm, normalise, scale
from cln._typing import Floats
from cln.methods.constrained_learning.aleco import align_step
from cln.methods.lm import PROPOSE, DampedMethod, Schedule
from cln.objectives.dual_form import DualForm, whiten_step

_SCHEDULE = Schedule(initial=1e-3, increase=10.0, decrease=0.1, radius=np.inf, sufficient=0.05)


@dataclass(frozen=True)
class LMAM(DampedMethod):
    """Levenberg-Marquardt with adaptive momentum (Ampazis and Perantonis). An epoch is one accepted step.

    With G, B and mu as for `LM`, and ``H = B + mu * I``, the step maximises ``dw @ H @ last_dw`` subject to::

        dw @ H @ dw = step**2
        G @ dw = -xi * step * sqrt(G @ inv(H) @ G)

    Parameters
    ----------
    step : float, default=0.05
        The length of every step in the metric H.
    xi : float, default=0.95
        In (0, 1): the share of the greatest possible descent that each step achieves, to first order.

    Examples
    --------
    >>> X = np.linspace(-1, 1, 20)
    >>> method = cln.methods.LMAM(step=0.1)
    >>> cln.train(cln.MLP([1, 4, 1]), X, X**2, method, target_max_error=0.1).reached_target
    True
    """

    name = "lmam"
    has_momentum = True
    step: float = 0.05
    xi: float = 0.95

    def __post_init__(self) -> None:
        self._number("step")
        self._number("xi", high=1.0)

    def rule(self, n_weights: int, dual: DualForm | None) -> tuple[Closure, Schedule]:
        return _propose(_Momentum(False, self.step, self.xi, dual, np.empty(n_weights))), _SCHEDULE


@dataclass(frozen=True)
class OLMAM(DampedMethod):
    """`LMAM` that sets its own `step` and `xi` in each epoch.

    It takes ``step = sqrt(G @ inv(H) @ G) / divisor``. Its xi is the sine of the angle, in the metric H, between
    Levenberg-Marquardt's step and the last step, which makes each step conjugate to the one before.

    Parameters
    ----------
    divisor : float, default=16.0
        How many times shorter a step is than Levenberg-Marquardt's.

    Examples
    --------
    >>> X = np.linspace(-1, 1, 20)
    >>> method = cln.methods.OLMAM(divisor=8)
    >>> cln.train(cln.MLP([1, 4, 1]), X, X**2, method, target_max_error=0.1).reached_target
    True
    """

    name = "olmam"
    has_momentum = True
    divisor: float = 16.0

    def __post_init__(self) -> None:
        self._number("divisor")

    def rule(self, n_weights: int, dual: DualForm | None) -> tuple[Closure, Schedule]:
        return _propose(_Momentum(True, 1.0 / self.divisor, 1.0, dual, np.empty(n_weights))), _SCHEDULE


class _Momentum(NamedTuple):
    adaptive: bool
    step: float
    xi: float
    dual: DualForm | None
    workspace: Floats


@inner(forceinline=True)
def _whiten_last_step(dual: DualForm | None, lower: Floats, previous: Floats, out: Floats) -> None:
    if dual is None:
        clear(out)
        for i in range(len(out)):  # L' previous
            axpy(out[: i + 1], previous[i], lower[i])
    else:
        whiten_step(dual, lower, previous, out)


@PROPOSE.implement
def _propose(momentum: _Momentum, lower: Floats, gradient: Floats, previous: Floats, dw: Floats) -> None:
    _whiten_last_step(momentum.dual, lower, previous, dw)
    step = momentum.step
    xi = momentum.xi
    if momentum.adaptive:
        normalise(dw)
        length = norm(gradient)
        cosine = dot(gradient, dw) / length
        step = step * length
        xi = math.sqrt(max(1.0 - cosine * cosine, 1e-4))
        scale(dw, math.copysign(1.0, cosine))  # of the two steps with this xi, the one conjugate to the last
    align_step(gradient, dw, step, xi, momentum.workspace)
