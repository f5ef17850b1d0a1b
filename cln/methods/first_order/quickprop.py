"""Quickprop."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cln._typing import Floats
from cln.methods.first_order.rates import natural_rate
from cln.methods.method import RUNNING, STEP, Context, Iterate, Method, Stepper, refresh
from cln.networks.layout import FAN_IN, UNITS


@dataclass(frozen=True)
class Quickprop(Method):
    """Quickprop: a secant step for each weight by itself (Fahlman, 1988).

    With G the gradient, ``dw = last_dw * G / (last_G - G)``, which is the minimum of a parabola. A step ``-rate * G``
    starts a weight moving, and is added while its gradient keeps its sign.

    Parameters
    ----------
    rate : float or None, default=None
        The learning rate, epsilon. None takes 0.5 over the loss's greatest curvature at the start.
    growth : float, default=1.75
        Mu, above 1: the secant step is at most this many times the last step.
    decay : float, default=0.0
        Adds ``decay * weights`` to G, as the paper does to keep weights finite. It is not part of the loss.
    split : bool, default=False
        Whether to divide `rate` by each unit's number of inputs, as the paper suggests.

    Examples
    --------
    >>> X = np.linspace(-1, 1, 20)
    >>> method = cln.methods.Quickprop(growth=1.5)
    >>> cln.train(cln.MLP([1, 4, 1]), X, X**2, method, target_max_error=0.1).reached_target
    True
    """

    name = "quickprop"
    rate: float | None = None
    growth: float = 1.75
    decay: float = 0.0
    split: bool = False

    def __post_init__(self) -> None:
        if self.rate is not None:
            self._number("rate")
        self._number("growth", low=1.0)
        self._number("decay", low_allowed=True)
        self._flag("split")

    def start(self, context: Context) -> Stepper:
        rates = np.full(context.n_weights, self.rate or 0.5 * natural_rate(context))
        if self.split:
            blocks = context.network_objective.problem.architecture.layout().blocks
            rates /= np.repeat(blocks[:, FAN_IN], blocks[:, UNITS] * blocks[:, FAN_IN])
        steps = np.zeros(len(rates))
        slopes = np.zeros(len(rates))
        data = _Quickprop(self.growth, self.decay, rates, steps, slopes)
        return Stepper(_step(data), {"steps": steps, "slopes": slopes})


class _Quickprop(NamedTuple):
    growth: float
    decay: float
    rates: Floats
    steps: Floats
    slopes: Floats


@STEP.implement
def _step(quick: _Quickprop, iterate: Iterate) -> int:
    growth = quick.growth
    for i in range(len(iterate.weights)):
        slope = iterate.gradient[i] + quick.decay * iterate.weights[i]
        last_slope = quick.slopes[i]
        last = quick.steps[i]
        heading = 1.0 if last > 0.0 else -1.0
        step = 0.0
        if last == 0.0 or slope * heading < 0.0:
            step = -quick.rates[i] * slope
        if last != 0.0:
            if slope * heading <= growth / (1.0 + growth) * last_slope * heading:  # the parabola's minimum is too far
                step += last * growth
            elif slope != last_slope:
                step += last * (slope / (last_slope - slope))
        iterate.weights[i] += step
        quick.steps[i] = step
        quick.slopes[i] = slope
    refresh(iterate)
    return RUNNING
