"""What a training method is: frozen settings, arrays of state, and a compiled step."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

import cln._checks as checks
from cln._jit.closures import Closure, Interface
from cln._jit.compiler import inner
from cln._jit.precision import DTYPES
from cln._linalg.vectors import VECTOR
from cln._settings import Settings, from_tree, register
from cln._typing import Floats
from cln.objectives.objective import EVALUATE, Objective
from cln.objectives.problem import NetworkObjective, Problem

if TYPE_CHECKING:
    from cln.methods.feasible import Feasible

# Places in Iterate.record. A method's own columns follow.
RECORD = ("loss", "max_error", "passes", "validation_loss")
LOSS, MAX_ERROR, PASSES, VALIDATION_LOSS, OWN_COLUMNS = range(5)

# What a step returns. Unless it is RUNNING, the step has changed no weight and is not counted.
# A long epoch may return UNFINISHED, to let Python see Ctrl-C: the next call goes on with it.
RUNNING, CONVERGED, DIVERGED, SCHEDULE_ENDED, UNFINISHED = range(5)

RESOLUTIONS = {"float64": 1e-16, "float32": 5e-8}
"""For each precision, the share of the loss that rounding hides."""

METHODS: dict[str, type["Method"]] = {}
"""Every method, by name."""


class Iterate(NamedTuple):
    """The current point. Between steps, `record` and `gradient` (if the method uses it) describe `weights`."""

    evaluate: Closure
    weights: Floats
    gradient: Floats
    record: Floats
    resolution: float = RESOLUTIONS["float64"]


ITERATE = types.NamedTuple((types.int64[::1], VECTOR, VECTOR, VECTOR, types.float64), Iterate)
STEP = Interface(types.int64(ITERATE))
"""(iterate) -> status: one epoch."""


@inner
def evaluate_loss(iterate: Iterate, weights: Floats, gradient: Floats) -> tuple[float, float]:
    """One pass: return (loss, largest error) at `weights`, and fill `gradient` unless it is empty."""
    iterate.record[PASSES] += 1.0
    return EVALUATE.call(iterate.evaluate, weights, gradient)


@inner(forceinline=True)
def is_negligible(reduction: float, iterate: Iterate) -> bool:
    """Whether rounding would hide this reduction of the loss."""
    return reduction <= iterate.resolution * iterate.record[LOSS]


@inner
def refresh(iterate: Iterate) -> None:
    """Bring the record and the gradient up to date with the weights."""
    iterate.record[LOSS], iterate.record[MAX_ERROR] = evaluate_loss(iterate, iterate.weights, iterate.gradient)


@dataclass(frozen=True)
class Context:
    """What a method starts from. `iterate` has been evaluated at the initial weights."""

    objective: Objective
    iterate: Iterate
    rng: np.random.Generator
    feasible: "Feasible | None" = None
    """The constraints to move within, for a method that `upholds` them."""

    @property
    def n_weights(self) -> int:
        return len(self.iterate.weights)

    @property
    def network_objective(self) -> NetworkObjective:
        """For methods that look inside the network."""
        if not isinstance(self.objective, NetworkObjective):
            raise TypeError("this method trains networks only")
        return self.objective


def resolution_of(objective: Objective) -> float:
    """The share of this objective's loss that rounding hides."""
    return RESOLUTIONS[objective.problem.dtype if isinstance(objective, NetworkObjective) else "float64"]


Checks = Mapping[str, Callable[[NDArray[Any]], Any]]
"""For arrays of state, by name: a function that is true throughout if the array is fit to resume from."""


def are_signs(array: Floats) -> NDArray[np.bool_]:
    return np.isin(array, (-1, 0, 1))


class Stepper(NamedTuple):
    """A method that has started."""

    step: Closure
    """A closure of STEP."""
    state: dict[str, NDArray[Any]]
    """All that it carries from one epoch to the next. Restoring these arrays in place resumes a run."""
    checks: Checks = MappingProxyType({})
    """Kernels trust their indices, so a run can be logged only if each array of signed integers has a check.

    Negative integers are refused before the check is called.
    """


class Method(Settings, ABC):
    """The base of all training methods. A subclass is a frozen dataclass of settings that defines `start`.

    One with a `name` enters `METHODS`.

    Attributes
    ----------
    name : str
        What `method=` calls it. No other method may have the same.
    columns : tuple of str
        What its step writes to the record from OWN_COLUMNS on, for the history.
    uses_blas : bool
        Whether its step calls BLAS or LAPACK.
    dtypes : tuple of str
        The precisions that it can work in. A method with passes of its own over the data has only "float64".
    uses_mini_batches : bool
        Whether it reads the patterns a few at a time. Then they are not copied into tiles, the iterate has no
        gradient, and the loss and largest error in its record are estimates.
    standardizes : tuple of str
        What `cln.train` brings to an ordinary offset and scale, of "inputs" and "targets".
        A method that needs the user's own weights has ().
    upholds : tuple of str
        The constraints that its step keeps, of "signs", "equalities" and "preferences".
        A subclass with a `start` of its own upholds none unless it says so.

    Examples
    --------
    >>> cln.methods.METHODS["lbfgs"]()
    LBFGS(memory=20)
    >>> cln.methods.LBFGS.upholds
    ('signs', 'equalities')
    """

    name: ClassVar[str]
    columns: ClassVar[tuple[str, ...]] = ()
    uses_blas: ClassVar[bool] = False
    dtypes: ClassVar[tuple[str, ...]] = DTYPES
    uses_mini_batches: ClassVar[bool] = False
    standardizes: ClassVar[tuple[str, ...]] = ("inputs", "targets")
    upholds: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        if "start" in vars(cls) and "upholds" not in vars(cls):  # a step of its own knows nothing of constraints
            cls.upholds = ()
        if "name" in vars(cls):
            register(METHODS, cls.name, cls, "method")

    @abstractmethod
    def start(self, context: Context) -> Stepper:
        """Allocate the state of a run, and bind the compiled step to it."""

    def check_size(self, problem: Problem) -> None:
        """Refuse a problem that is too large, before any work is done on it."""

    def evaluator(self, objective: Objective) -> Closure:
        """The objective's closure of EVALUATE that suits how this method reads the data."""
        if self.uses_mini_batches and isinstance(objective, NetworkObjective):
            return objective.evaluate_in_place
        return objective.evaluate

    def parallel_cost(self, problem: Problem) -> float:
        """Multiply-adds in the largest parallel region of an epoch, which decides how many threads to use."""
        return problem.pass_cost

    @staticmethod
    def from_tree(tree: dict[str, Any]) -> "Method":
        """The inverse of `to_tree`."""
        return from_tree(METHODS, "method", tree)


def as_method(method: "str | Method") -> Method:
    """The method itself, or the defaults of the one with this name."""
    if not isinstance(method, Method):
        method = METHODS[checks.choice("method", method, METHODS)]()
    own = vars(type(method))  # registering comes before the decorator, too early to check this
    if "name" in own and not getattr(own.get("__dataclass_params__"), "frozen", False):
        raise TypeError(f"the method {method.name!r} must be a frozen dataclass: add @dataclass(frozen=True)")
    return method
