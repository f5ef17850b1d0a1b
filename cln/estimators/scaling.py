"""Between the user's numbers and those of the networks."""

from typing import NamedTuple

import numpy as np

from cln._rounding import without_rounding
from cln._typing import Floats

_MAX_EXPONENT = 709.0
_BULK = 0.8  # of the rows, so that a fifth may be gross errors
_NORMAL_BULK = 1.2816  # standard deviations: that share of a normal distribution lies so near its median


class Scaling(NamedTuple):
    """scaled = (value - shift) / scale."""

    shift: Floats
    scale: Floats

    @classmethod
    def of(cls, columns: Floats, weight: Floats) -> "Scaling":
        """The weighted mean and standard deviation of what is not NaN.

        A column that is constant, or is so but for rounding, has scale 1, or a thousandth of its size if that is more.
        """
        columns = without_rounding(columns)
        known = ~np.isnan(columns)
        values = np.where(known, columns, 0.0)
        size = np.maximum(np.abs(values).max(axis=0), np.finfo(float).tiny)
        values /= size  # squares of huge values would overflow
        shares = known * weight[:, None]
        shares /= np.maximum(shares.sum(axis=0), np.finfo(float).tiny)
        first = values[known.argmax(axis=0), np.arange(values.shape[1])]
        mean = first + ((values - first) * shares).sum(axis=0)  # exact for a constant
        deviation = np.sqrt((np.square(values - mean) * shares).sum(axis=0))
        return cls(mean * size, np.where(deviation > 0.0, deviation * size, np.maximum(1e-3 * size, 1.0)))

    @classmethod
    def robust(cls, columns: Floats, weight: Floats) -> "Scaling":
        """The weighted median, and an estimate of the standard deviation that gross errors do not inflate."""
        median = _quantiles(columns, weight, 0.5)
        spread = _quantiles(np.abs(columns - median), weight, _BULK)
        return cls(median, np.where(spread > 0.0, spread / _NORMAL_BULK, cls.of(columns, weight).scale))

    @classmethod
    def of_inputs(cls, columns: Floats, weight: Floats) -> "Scaling":
        """As `of`, but two values end up 2 apart, however rare one is: else a rare indicator escapes the ridge."""
        columns = without_rounding(columns)
        shift, scale = cls.of(columns, weight)
        low = np.fmin.reduce(columns)
        high = np.fmax.reduce(columns)
        two_valued = ~((columns > low) & (columns < high)).any(axis=0) & (low < high)
        return cls(shift, np.where(two_valued, np.maximum(0.5 * high - 0.5 * low, scale), scale))

    def apply(self, columns: Floats) -> Floats:
        """Scaled, with the mean in place of NaN."""
        scaled = np.subtract(columns, self.shift, order="C")
        scaled /= self.scale
        np.copyto(scaled, 0.0, where=np.isnan(scaled))
        return scaled


def _quantiles(columns: Floats, weight: Floats, share: float) -> Floats:
    return np.array([np.nanquantile(each, share, weights=weight, method="inverted_cdf") for each in columns.T])


def warped(columns: Floats, knees: Floats) -> Floats:
    """asinh(value / knee), where the knee is not 0: a logarithm of large values that is defined for all."""
    if not np.count_nonzero(knees):
        return columns
    chosen = np.flatnonzero(knees)
    result = columns.copy()
    result[:, chosen] = np.arcsinh(columns[:, chosen] / knees[chosen])
    return result


def logged(columns: Floats, is_logged: np.ndarray) -> Floats:
    """With the logarithm of these columns."""
    return np.log(columns, out=columns.copy(), where=is_logged) if is_logged.any() else columns


class Encoding(NamedTuple):
    """How the matrix of a table and its targets become what the networks see."""

    knees: Floats
    inputs: Scaling
    is_logged: np.ndarray
    outputs: Scaling

    def encode_inputs(self, matrix: Floats) -> Floats:
        return self.inputs.apply(warped(matrix, self.knees))

    def encode_targets(self, y: Floats) -> Floats:
        """NaN stays."""
        return (logged(y, self.is_logged) - self.outputs.shift) / self.outputs.scale

    def decode(self, outputs: Floats) -> Floats:
        """(rows, outputs) in the user's units. A logged target stays finite."""
        values = outputs * self.outputs.scale
        values += self.outputs.shift
        if np.count_nonzero(self.is_logged):
            values[:, self.is_logged] = np.exp(np.minimum(values[:, self.is_logged], _MAX_EXPONENT))
        return values

    def warp_slopes(self, inputs: Floats) -> Floats:
        """(rows, inputs): the derivative of `warped`, at these encoded inputs."""
        chosen = np.flatnonzero(self.knees)
        slopes = np.ones(inputs.shape)
        values = inputs[:, chosen] * self.inputs.scale[chosen] + self.inputs.shift[chosen]
        slopes[:, chosen] = 1.0 / (self.knees[chosen] * np.cosh(values))
        return slopes
