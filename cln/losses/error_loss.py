"""Losses that are a function of the error alone, and the kernels that are generated from that function."""

import dataclasses
import functools
import math
from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from cln._jit.closures import Closure
from cln._jit.compiler import Function, inner, kernel, named_after
from cln._jit.pointers import Pointer
from cln._simd.tiles import row
from cln._typing import Floats
from cln.losses.loss import MEASURE, Loss
from cln.networks.links import WEIGH, apply_links, link_slopes, softmax_vjp

# At a kink the weight is infinite. A smaller floor would hold an error at zero for more steps, and a larger one would
# let steps cross kinks before the errors have settled to seven digits.
_MIN_ERROR = 1e-7  # of the mean error


@dataclass(frozen=True)
class ErrorLoss(Loss):
    """The base of a loss that is a function of ``error = output - y``, summed over patterns and outputs.

    A subclass is a frozen dataclass with a `name`, numbers as its fields, and the static method `terms`.

    Examples
    --------
    >>> @dataclasses.dataclass(frozen=True)
    ... class Quartic(cln.losses.ErrorLoss):
    ...     @staticmethod
    ...     def terms(error):
    ...         return error**4 / 4, error**3, 3 * error**2
    >>> cln.Network(cln.MLP([1, 1]), [0.0, 1.0]).loss_and_gradient([3.0], [1.0], loss=Quartic())[0]
    4.0
    """

    is_curved = False
    # For all outputs or for each: the unit of its errors, and what its loss is divided by.
    _scaling: tuple[tuple[float, float], ...] = field(default=((1.0, 1.0),), kw_only=True, repr=False)

    @staticmethod
    @abstractmethod
    def terms(error: float, *settings: float) -> tuple[float, float, float]:
        """Compute the loss of one error. Numba compiles this.

        Parameters
        ----------
        error : float
            The output less its target.
        *settings : float
            The fields of the dataclass, in order.

        Returns
        -------
        value, slope, weight : float
            The loss; its derivative; and the curvature for Gauss-Newton steps, which must not be negative.
            For a robust loss, ``slope / error`` gives iteratively reweighted least squares.

        Examples
        --------
        >>> cln.losses.Huber.terms(3.0, 1.5)
        (3.375, 1.5, 0.5)
        """

    def measure(self, dtype: str = "float64") -> Closure:
        return _generate(self.terms).measure(self._data(), dtype)

    def weigh(self, dtype: str = "float64") -> Closure:
        return _generate(self.terms).weigh(self._data(), dtype)

    def values(self, outputs: Floats, y: Floats, doubt: float) -> Floats:
        errors = np.ascontiguousarray(outputs - y, np.float64)
        _generate(self.terms).replace_by_values(self._data(), errors)
        return errors

    def size(self, units: Floats) -> Floats:
        errors = np.ones((4, max(len(units), len(self._scaling))))
        errors[:2] = units
        errors[::2] *= -1.0
        values = self.values(errors, np.zeros(1), 0.0)
        return (values[0] + values[1]) / (values[2] + values[3])

    def rescaled(self, units: Floats, divisors: Floats) -> Self:
        scaling = np.array(self._scaling) * np.column_stack(np.broadcast_arrays(units, divisors))
        return dataclasses.replace(self, _scaling=tuple(map(tuple, scaling.tolist())))

    @property
    def treats_outputs_alike(self) -> bool:
        return len(self._scaling) == 1

    def _data(self) -> "_Data":
        settings = [float(getattr(self, each.name)) for each in dataclasses.fields(self) if each.repr]
        return _Data(np.array(self._scaling), tuple(settings))


class _Data(NamedTuple):
    scaling: Floats
    settings: tuple[float, ...]


class _Kernels(NamedTuple):
    measure: Any
    weigh: Any
    replace_by_values: Any


@functools.cache
def _generate(function: Function) -> _Kernels:
    own_terms = inner(function, forceinline=True)

    @inner(forceinline=True)
    @named_after(function)
    def terms(data: _Data, output: int, error: float) -> tuple[float, float, float]:
        place = min(output, len(data.scaling) - 1)
        unit = data.scaling[place, 0]
        factor = 1.0 / data.scaling[place, 1]
        value, slope, weight = own_terms(unit * error, *data.settings)
        return factor * value, factor * unit * slope, factor * unit * unit * weight

    @MEASURE.implement
    @named_after(function)
    def measure(
        data: _Data, ranges: Floats, softmax: bool, targets: Pointer, scratch: Pointer, deltas: Pointer, count: int
    ) -> tuple[float, float]:
        n_outputs = len(ranges)
        outputs = row(scratch, n_outputs)
        weights = row(targets, n_outputs)
        loss = 0.0
        worst = 0.0
        apply_links(ranges, softmax, scratch, count)
        for k in range(n_outputs):
            y = row(outputs, k)
            delta = row(deltas, k)
            link_slopes(ranges[k, 0], ranges[k, 1], softmax, row(scratch, k), y, delta, count)
            for p in range(count):
                is_known = not math.isnan(row(targets, k)[p])
                error = y[p] - row(targets, k)[p] if is_known else 0.0
                value, slope, _ = terms(data, k, error)
                weight = weights[p] * is_known
                loss += weight * value + 0.0 * error  # a NaN must show, whatever branch it takes
                worst = max(worst, abs(error))
                delta[p] *= weight * slope
        if softmax:
            softmax_vjp(outputs, deltas, n_outputs, count)
        return loss, worst

    @WEIGH.implement
    @named_after(function)
    def weigh(data: _Data, output: int, n_outputs: int, targets: Pointer, scratch: Pointer, count: int) -> None:
        y = row(scratch, n_outputs + output)
        target = row(targets, output)
        floor = 1e-100
        for p in range(count):
            floor += 0.0 if math.isnan(target[p]) else _MIN_ERROR / count * abs(y[p] - target[p])
        for p in range(count):
            error = y[p] - target[p]
            weight = terms(data, output, math.copysign(max(abs(error), floor), error))[2]
            weight = 0.0 if math.isnan(target[p]) else weight
            row(scratch, 2 * n_outputs + output)[p] *= math.sqrt(row(targets, n_outputs)[p] * weight)

    @kernel
    @named_after(function)
    def replace_by_values(data: _Data, errors: Floats) -> None:
        for p in range(len(errors)):
            for k in range(errors.shape[1]):
                errors[p, k] = terms(data, k, errors[p, k])[0]

    return _Kernels(measure, weigh, replace_by_values)
