"""Bounded outputs, which the architecture guarantees by a link function."""

import dataclasses
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cln._checks as checks
from cln._typing import Floats
from cln.constraints.constraint import Column, Constraint
from cln.constraints.point_table import PointTable
from cln.constraints.units import Units
from cln.losses import Loss
from cln.networks.architecture import Architecture

_EXP_ROUNDING = 1e-12  # more than a logarithm, of at most 710, and the way back can lose


@dataclass(frozen=True, repr=False)
class Bounded(Constraint):
    """The output lies in [low, high] for every input.

    The returned architecture has the bounds as its `output_range`. With ``z`` the output's pre-activation and
    ``softplus(t) = log(1 + exp(t))``, the output is::

        low + (high - low) / (1 + exp(-z))              if high - low <= 4
        low + softplus(z - low) - softplus(z - high)    if high - low > 4
        low + softplus(z)                               with low alone
        high - softplus(-z)                             with high alone

    Parameters
    ----------
    low, high : float, optional
        The bounds. At least one must be given.
    output : int or str, optional
        Which output, if there are several: an index, or in the estimators a name.
    name : str, optional
        What reports and errors call it.

    Examples
    --------
    >>> x = np.linspace(0, 1, 20)
    >>> run = cln.train(cln.MLP([1, 3, 1]), x, 2 * x, constraints=[cln.Bounded(0, 1)], max_epochs=20)
    >>> run.network.architecture.output_range
    (0.0, 1.0)
    >>> bool(run.network.predict(100 * x).max() <= 1)
    True
    """

    allows_flat = True
    is_about_outputs = True
    low: float | None = None
    high: float | None = None
    output: Column | None = None

    def __post_init__(self) -> None:
        for side, unlimited in (("low", -math.inf), ("high", math.inf)):
            value = getattr(self, side)
            if value is not None:
                limit = None if value == unlimited else checks.number(f"Bounded's {side}", value, -math.inf)
                self._set(**{side: limit})
        low, high = self.sides
        if self.low is None and self.high is None:
            raise ValueError("Bounded needs low, high or both")
        if not low < high:
            raise ValueError(f"{self} leaves the output nothing to vary in: low must be less than high")

    @property
    def sides(self) -> tuple[float, float]:
        """(low, high), with infinities for None."""
        return -math.inf if self.low is None else self.low, math.inf if self.high is None else self.high

    def scaled(self, units: Units) -> Self | None:
        output, shift, scale = units.output_of(self)
        low, high = self.sides
        if units.is_logged[output]:
            if low <= 0.0 and high == math.inf:
                return None
            high = float(units.logarithm(self, high)) - _EXP_ROUNDING
            low = math.log(low) + _EXP_ROUNDING if low > 0.0 else -math.inf
        low, high = sorted([_inward(low, 1.0, shift, scale), _inward(high, -1.0, shift, scale)])
        return self._restated(low=low, high=high, output=output)

    def violation(self, architecture: Architecture, weights: Floats | None = None) -> float:
        """How far beyond the bounds this architecture's output could go, whatever the weights."""
        least, greatest = architecture.limits()[self.output_index(architecture.n_outputs)].tolist()
        low, high = self.sides
        return max(0.0, low - least, greatest - high)  # max skips the NaN of inf - inf, since 0.0 comes first

    @staticmethod
    def adapt(group: Sequence["Bounded"], architecture: Architecture, loss: Loss) -> Architecture:
        for count, bound in enumerate(group):
            if not bound.violation(architecture):
                continue
            if architecture.output == "softmax" or loss.is_for_classes:
                raise ValueError(f"{bound} cannot narrow a softmax output, or one that is trained on cross-entropy")
            limits = architecture.limits()
            output = bound.output_index(len(limits))
            low, high = limits[output] = limits[output].clip(*bound.sides)
            if not low < high:
                earlier = [str(each) for each in group[:count] if each.output_index(len(limits)) == output]
                raise ValueError(f"{bound} contradicts {' and '.join(earlier) or 'the range of that output'}")
            architecture = dataclasses.replace(architecture, output_range=tuple(limits.T))  # type: ignore[type-var]
        return architecture

    @staticmethod
    def check_points(group: Sequence["Bounded"], points: PointTable) -> None:
        for each in group:
            points.check_inside(each.output_index(points.architecture.n_outputs), *each.sides, str(each))


def _inward(bound: float, inward: float, shift: float, scale: float) -> float:
    """A scaled bound that rounding cannot carry past the user's own on the way back."""
    result = (bound - shift) / scale
    if math.isfinite(bound):
        result = min(max(result, -sys.float_info.max), sys.float_info.max)
    while (result * scale + shift - bound) * inward < 0.0:
        result += math.copysign(max(math.ulp(result), math.ulp(bound) / abs(scale)), inward * scale)
    return result
