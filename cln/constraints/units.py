"""Translating constraints from the user's units and names to those of an estimator's network."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from cln._typing import Floats


class Units(NamedTuple):
    """How an estimator turns the user's table into a network's inputs, and its outputs back."""

    features: Sequence[Any]
    """The user's columns: their names, or a range."""
    inputs: Mapping[int, tuple[int, float]]
    """For each numeric column, the network's input that it becomes and the positive scale that it is divided by."""
    encode: Callable[[Any], Floats]
    """Rows in the user's form to the network's inputs."""
    outputs: Sequence[Any]
    """The names of the targets or classes, or a range. Two classes may share one output, the second's probability."""
    shift: Floats
    scale: Floats
    is_logged: np.ndarray
    """A prediction is the network's output * scale + shift, or the exponential of that where this is true."""
    warp_slopes: Callable[[Floats], Floats]
    """From the network's inputs, the slope of the transform that each has before it is scaled."""

    def logarithm(self, constraint: Any, values: Any) -> Any:
        """A constraint's values for a logged output."""
        if np.min(values) <= 0.0:
            raise ValueError(
                f"{constraint} cannot hold for a logged target, which is positive: set target_transform=None"
            )
        return np.log(values)

    def input_of(self, constraint: Any) -> tuple[int, float]:
        """The network's input for a constraint's feature, and the scale that the feature is divided by."""
        column = position("feature", constraint, self.features)
        if column not in self.inputs:
            raise ValueError(f"{constraint} needs a numeric column, and {self.features[column]!r} is not one")
        return self.inputs[column]

    def output_of(self, constraint: Any) -> tuple[int, float, float]:
        """The network's output, and the shift and scale that turn it into what a constraint is about."""
        if constraint.output is None:
            output = constraint.output_index(len(self.scale))
        else:
            output = position("output", constraint, self.outputs)
            if len(self.outputs) > len(self.scale):
                return (0, 0.0, 1.0) if output else (0, 1.0, -1.0)
        return output, float(self.shift[output]), float(self.scale[output])


def position(field: str, constraint: Any, names: Sequence[Any]) -> int:
    """Which of `names` a constraint's field means. A name comes before an index, since classes may be numbers."""
    key = getattr(constraint, field)
    if np.ndim(key) == 0 and key in list(names):
        return list(names).index(key)
    if isinstance(key, Integral) and 0 <= int(key) < len(names) and all(isinstance(name, str) for name in names):
        return int(key)
    shown = ", ".join(repr(np.asarray(name).item()) for name in names[:20])
    if len(names) > 20:
        shown += ", ..."
    raise ValueError(f"the {field} of {constraint} must be one of {shown}")
