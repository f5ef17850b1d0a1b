"""What all constraints share, and the report on each after training."""

import dataclasses
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, NamedTuple

Column = int | str
"""A position, or in the estimators a name."""


class Outcome(NamedTuple):
    """How a network stands with one constraint.

    violation: the largest error of a Through, Slope or Target, in its own units. For Monotone and Bounded, how far
        the weights and the architecture fall short of a proof. For Maximize, which demands nothing, 0.
    """

    name: str
    violation: float
    holds: bool


@dataclass(frozen=True, eq=False, repr=False)
class Constraint:
    """One piece of knowledge. `name`, if given, is what reports and errors call it."""

    name: str | None = field(default=None, kw_only=True)

    def __str__(self) -> str:
        return self.name or repr(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(self._arguments())})"

    def _arguments(self) -> list[str]:
        own = [(each, getattr(self, each.name)) for each in dataclasses.fields(self) if each.repr]
        required = [repr(value) for each, value in own if each.default is dataclasses.MISSING]
        changed = [(each, value) for each, value in own if each.default not in (dataclasses.MISSING, value)]
        return [*required, *(f"{each.name}={value!r}" for each, value in changed)]

    def _set(self, **values: object) -> None:
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def output_index(self, n_outputs: int) -> int:
        """The output that it is about."""
        output = getattr(self, "output", None)
        if output is None and n_outputs > 1:
            raise ValueError(f"{self} needs output= to say which of the {n_outputs} outputs it is about")
        return self._index("output", 0 if output is None else output, n_outputs)

    def feature_index(self, n_inputs: int) -> int:
        """The input that it is about."""
        return self._index("feature", getattr(self, "feature", None), n_inputs)

    def _index(self, what: str, value: Any, count: int) -> int:
        if isinstance(value, bool) or not isinstance(value, Integral) or not 0 <= int(value) < count:
            hint = "; only the estimators know names" if isinstance(value, str) else ""
            raise ValueError(f"the {what} of {self} must be an index from 0 to {count - 1}{hint}")
        return int(value)


def as_constraints(constraints: Any) -> tuple[Constraint, ...]:
    """A checked tuple. One constraint alone stands for a list of one, and None for an empty list."""
    if constraints is None:
        return ()
    if isinstance(constraints, Constraint):
        return (constraints,)
    given = (
        tuple(constraints) if hasattr(constraints, "__iter__") and not isinstance(constraints, str) else (constraints,)
    )
    for each in given:
        if not isinstance(each, Constraint):
            raise TypeError(f"constraints must hold constraints, such as cln.Monotone(0), not {each!r}")
    return given
