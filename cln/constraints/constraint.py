"""The base of all constraints, and the hooks through which the solver learns what each one asks."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

import cln._checks as checks
from cln._jit.closures import Closure
from cln._settings import Settings, register
from cln._typing import Floats
from cln.constraints.units import Units
from cln.losses import Loss
from cln.networks.architecture import Architecture
from cln.objectives.problem import Problem

if TYPE_CHECKING:
    from cln.constraints.point_table import PointTable

Column = int | str
"""A position, or in the estimators a name."""

_NEEDS = {"adapt": None, "weight_limits": "signs", "conditions": "equalities", "preferences": "preferences"}
"""The hooks that enforce something, with what each asks of a method, from the least demanding to the most."""


@dataclass(frozen=True, eq=False, repr=False)
class Constraint(Settings):
    """The base of all constraints.

    A kind of constraint is a frozen dataclass, which is registered under its class name. It defines at least one of
    the static hooks `adapt`, `weight_limits`, `conditions` and `preferences`; with either of the first two, it also
    defines `violation`. A hook is called once, with the group of all constraints that share it. A class that lists
    `abc.ABC` among its bases is a base for other kinds, and is not registered.

    Parameters
    ----------
    name : str, optional
        What reports and errors call it. By default, its repr.

    Attributes
    ----------
    needs : str or None
        What a method must have in its `upholds`; None if the architecture does the work. It follows from the hooks.
    allows_flat : bool
        Whether a constant network would obey, so that dropping units or inputs can break nothing.
    is_about_outputs : bool
        Whether it speaks only of inputs and outputs. If not, an estimator chooses neither network nor transforms.

    Examples
    --------
    >>> rises = cln.Monotone(0, name="rises with speed")
    >>> isinstance(rises, cln.constraints.Constraint), str(rises)
    (True, 'rises with speed')
    """

    KINDS: ClassVar[dict[str, type[Constraint]]] = {}

    needs: ClassVar[str | None] = None
    allows_flat: ClassVar[bool] = False
    is_about_outputs: ClassVar[bool] = False
    name: str | None = field(default=None, kw_only=True)

    def __init_subclass__(cls) -> None:
        if ABC in cls.__bases__:
            return
        hooks = [hook for hook in _NEEDS if cls._defines(hook)]
        if not hooks:
            raise TypeError(f"the constraint {cls.__name__!r} enforces nothing: define one of {', '.join(_NEEDS)}")
        if hooks[0] in ("adapt", "weight_limits") and not cls._defines("violation"):
            raise TypeError(f"the constraint {cls.__name__!r} must define violation, which checks the trained network")
        cls.needs = _NEEDS[hooks[-1]]
        register(Constraint.KINDS, cls.__name__, cls, "constraint")

    @classmethod
    def _defines(cls, hook: str) -> bool:
        return getattr(cls, hook) is not getattr(Constraint, hook)

    @staticmethod
    def adapt(group: Sequence[Any], architecture: Architecture, loss: Loss) -> Architecture:
        """Hook: return an architecture in which `group` holds whatever the weights."""
        raise NotImplementedError

    @staticmethod
    def weight_limits(group: Sequence[Any], architecture: Architecture, weights: Floats | None) -> Floats:
        """Hook: return (2, n_weights) lower and upper limits, each zero or infinite, within which `group` holds.

        Biases must stay free, since training shifts them with the inputs. `weights` are those of a network that is
        being continued, of which the limits should cut off little.
        """
        raise NotImplementedError

    @staticmethod
    def conditions(group: Sequence[Any], known: Sequence[Constraint], problem: Problem, weights: Floats) -> Conditions:
        """Hook of an Equality: return functions to hold at zero.

        `known` is all of the run's constraints. Training starts near `weights`.
        """
        raise NotImplementedError

    @staticmethod
    def preferences(group: Sequence[Any], weights: Floats) -> Conditions:
        """Hook: return functions that each step should raise. Training starts near `weights`."""
        raise NotImplementedError

    @staticmethod
    def check_points(group: Sequence[Any], points: PointTable) -> None:
        """Hook: refuse exact values and slopes that contradict `group`, alone or in pairs."""

    def __str__(self) -> str:
        return self.name or repr(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(self._arguments())})"

    def _arguments(self) -> list[str]:
        own = [(each, getattr(self, each.name)) for each in dataclasses.fields(self) if each.repr]
        required = [repr(value) for each, value in own if each.default is dataclasses.MISSING]
        changed = [(each, value) for each, value in own if each.default not in (dataclasses.MISSING, value)]
        return [*required, *(f"{each.name}={value!r}" for each, value in changed)]

    def _restated(self, **fields: Any) -> Self:
        """With other fields, but still called what the user knows it as."""
        return dataclasses.replace(self, name=str(self), **fields)

    def scaled(self, units: Units) -> Self | None:
        """The same constraint on an estimator's network, which sees scaled data; None if those units ensure it."""
        return self

    def violation(self, architecture: Architecture, weights: Floats) -> float:
        """How far a network falls short of what `adapt` or `weight_limits` guarantee. Zero is a proof."""
        return 0.0

    def carried(self, architecture: Architecture) -> Constraint | None:
        """What a network that was trained under it keeps of it; None if it guarantees nothing."""
        return self

    def remainder(self, given: Sequence[Constraint], architecture: Architecture) -> Constraint | None:
        """What is left of a carried constraint once those `given` have replaced what they state anew."""
        return None if any(repr(each) == repr(self) for each in given) else self

    def picklable(self) -> Constraint:
        """Itself, or what stands for it where pickle cannot store it."""
        return self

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
        if isinstance(value, bool) or not isinstance(value, int | Integral) or not 0 <= int(value) < count:
            hint = "; only the estimators know names" if isinstance(value, str) else ""
            raise ValueError(f"the {what} of {self} must be an index from 0 to {count - 1}{hint}")
        return int(value)

    def to_tree(self) -> dict[str, Any]:
        """What `cln.save` writes for a network, or among an estimator's parameters."""
        fields = {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}
        return {"kind": type(self).__name__, **fields}

    @staticmethod
    def from_tree(tree: dict[str, Any]) -> Constraint:
        """The inverse of `to_tree`."""
        kind = Constraint.KINDS[checks.choice("a constraint", tree["kind"], Constraint.KINDS)]
        return kind._from_fields({name: value for name, value in tree.items() if name != "kind"})

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        return cls(**fields)


class Conditions(NamedTuple):
    """Functions of the weights, one or more for each of some constraints."""

    closure: Closure
    """Of CONDITIONS."""
    owners: list[Any]
    """For each condition, its constraint."""
    scales: Floats
    """(conditions,): what brings each value to its constraint's own units."""
    identity: list[object]
    """What tells them from others, beyond the constraints' reprs."""
    points: Floats | None = None
    """(conditions, inputs): where they apply, if they are about the network at given points."""


class Equality(Constraint, ABC):
    """A constraint that holds where its conditions are within `tolerance` of zero."""

    tolerance: float

    def __post_init__(self) -> None:
        self._set(tolerance=checks.number(f"{type(self).__name__}'s tolerance", self.tolerance))

    @staticmethod
    @abstractmethod
    def conditions(group: Sequence[Any], known: Sequence[Constraint], problem: Problem, weights: Floats) -> Conditions:
        """See `Constraint.conditions`."""


def no_limits(architecture: Architecture) -> Floats:
    """(2, n_weights): the weight limits that allow everything."""
    return np.repeat([[-np.inf], [np.inf]], architecture.n_weights, axis=1)


def call_hook(hook: str, constraints: Sequence[Constraint], *arguments: Any) -> list[Any]:
    """Call each definition of a hook with its group and `arguments`, and return the results."""
    return [function(group, *arguments) for function, group in groups(hook, constraints).items()]


def groups(hook: str, constraints: Sequence[Constraint]) -> dict[Callable[..., Any], list[Constraint]]:
    """Each definition of a hook, with the constraints that share it."""
    found: dict[Callable[..., Any], list[Constraint]] = {}
    for each in constraints:
        if each._defines(hook):
            found.setdefault(getattr(each, hook), []).append(each)
    return found


Kind = TypeVar("Kind", bound=Constraint)


def of_kind(kind: type[Kind], constraints: Sequence[Constraint]) -> list[Kind]:
    """The instances of `kind`, in order. Only a kind's own file asks this."""
    return [each for each in constraints if isinstance(each, kind)]


def as_constraints(constraints: Any) -> tuple[Constraint, ...]:
    """A checked tuple. One constraint alone stands for a list of one, and None for an empty list."""
    if constraints is None:
        return ()
    is_several = isinstance(constraints, Collection) and not isinstance(constraints, str)  # a generator is used up
    given = tuple(constraints) if is_several else (constraints,)
    for each in given:
        if not isinstance(each, Constraint):
            raise TypeError(f"constraints must hold constraints in a list, such as [cln.Monotone(0)], not {each!r}")
    return given
