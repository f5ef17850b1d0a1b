"""The loss under which the exponential of an output is the mean of a positive target."""

import math
from dataclasses import dataclass

import numpy as np

from cln._typing import Floats
from cln.losses import ErrorLoss, Loss

_SERIES = 1e-3  # below this, five terms are exact to rounding, and the formula is not
_MAX_EXPONENT = 20.0  # beyond this it continues straight, so that a bad start cannot overflow
_NO_GROWTH = 1e-20


@dataclass(frozen=True)
class Deviance(ErrorLoss):
    """Half the gamma deviance, ``exp(-error) - 1 + error``, where the error is output - log(y).

    Its slope is 1 - y / exp(output), which averages zero at the mean of y, whatever the noise. Squared error on the
    logarithms would find the geometric mean instead.
    """

    is_curved = True

    @staticmethod
    def terms(error: float) -> tuple[float, float, float]:  # type: ignore[override]
        if abs(error) < _SERIES:
            weight = 1.0 - error / 2.0 * (1.0 - error / 3.0 * (1.0 - error / 4.0 * (1.0 - error / 5.0)))
            value = 0.5 * error * error * (1.0 - error / 3.0 * (1.0 - error / 4.0 * (1.0 - error / 5.0)))
            return value, weight * error, weight
        limited = max(error, -_MAX_EXPONENT)
        slope = -math.expm1(-limited)
        return limited - slope + slope * (error - limited), slope, slope / error


def deviance(growth: Floats) -> Loss:
    """For outputs that are logarithms over `growth` (outputs,). With a growth of 0 it is half the squared error."""
    units = np.maximum(growth, _NO_GROWTH)
    return Deviance().rescaled(units, units * units)
