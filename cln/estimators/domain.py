"""The region that a model's data covered, in the networks' units."""

from typing import NamedTuple

import numpy as np

from cln._jit.compiler import kernel
from cln._typing import Floats
from cln.estimators.scaling import Encoding

_MARGIN = 0.1  # of the range: about the gap between ten evenly spread runs
_MAX_CORRELATED = 64
_ELLIPSOID_MARGIN = 1.5
_ROUNDING = 1e-6


class Domain(NamedTuple):
    """`limits` and `far` are (2, numeric inputs): the least and greatest values, and those a whole range beyond.

    The ellipsoid ``norm(x @ whitening) <= 1`` holds the data. It tells of a new combination of ordinary values.
    """

    limits: Floats
    far: Floats
    whitening: Floats

    @classmethod
    def of(cls, matrix: Floats, n_numeric: int, encoding: Encoding) -> "Domain":
        """For the matrix (rows, inputs) of a table, before it is encoded."""
        ends = np.nan_to_num([np.fmin.reduce(matrix), np.fmax.reduce(matrix)])
        span = np.where(ends[1] > ends[0], ends[1] - ends[0], np.maximum(np.abs(ends[0]), 1.0))
        with np.errstate(over="ignore"):
            far = encoding.encode_inputs(ends + np.outer([-1.0, 1.0], span))
        limits = encoding.encode_inputs(ends)[:, :n_numeric]
        whitening = np.empty((n_numeric, 0))
        if 1 < n_numeric <= min(_MAX_CORRELATED, len(matrix) / 5):
            inputs = encoding.encode_inputs(matrix)[:, :n_numeric]
            variances, axes = np.linalg.eigh(inputs.T @ inputs / len(inputs))
            whitening = axes / np.sqrt(variances.clip(0.0) + _MARGIN**2)
            whitening /= _ELLIPSOID_MARGIN * max(np.linalg.norm(inputs @ whitening, axis=1).max(), 1.0)
        return cls(limits, np.ascontiguousarray(far[:, :n_numeric]), whitening)

    def joined(self, other: "Domain") -> "Domain":
        """One that holds both. No one ellipsoid is known to."""
        limits, far = (
            np.array([np.minimum(ours[0], theirs[0]), np.maximum(ours[1], theirs[1])])
            for ours, theirs in zip(self[:2], other[:2], strict=True)
        )
        return Domain(limits, far, self.whitening[:, :0])

    def excludes(self, inputs: Floats) -> np.ndarray:
        """(rows,), for encoded inputs."""
        low, high = self.limits
        values = inputs[:, : len(low)]
        margin = _MARGIN * (high - low) + _ROUNDING
        is_beyond = ((values < low - margin) | (values > high + margin)).any(axis=1)
        with np.errstate(over="ignore", invalid="ignore"):
            return is_beyond | (np.linalg.norm(values @ self.whitening, axis=1) > 1.0)

    def far_input(self, inputs: Floats) -> int:
        """The input in which a row first lies far beyond the data, or -1."""
        return _first_far(inputs, self.far)


@kernel
def _first_far(inputs: Floats, far: Floats) -> int:
    for p in range(len(inputs)):
        for j in range(far.shape[1]):
            if inputs[p, j] < far[0, j] or inputs[p, j] > far[1, j]:
                return j
    return -1
