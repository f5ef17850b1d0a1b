"""What a loss is, to the passes over the data and to the estimators."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from numba import types

import cln._checks as checks
from cln._jit.closures import Closure, Interface
from cln._jit.precision import ROWS
from cln._linalg.vectors import MATRIX
from cln._settings import Settings, from_tree, register
from cln._typing import Floats
from cln.networks.architecture import Architecture

MEASURE = Interface(types.UniTuple(types.float64, 2)(MATRIX, types.boolean, ROWS, ROWS, ROWS, types.int64))
"""(ranges, softmax, targets, scratch, deltas, count) -> (loss, largest error), from the pre-activations in `scratch`.

It writes the derivatives by those to `deltas`, which may be the same rows, and may change the rows of outputs.
The row of sample weights follows `targets`.
"""
HESSIAN_PRODUCT = Interface(types.none(MATRIX, types.boolean, ROWS, ROWS, ROWS, types.int64))
"""(ranges, softmax, targets, scratch, q, count): after `apply_links`, write -H q as the rows of derivatives, where H is
the loss's Hessian in the pre-activations. The outputs are linear, plain logistic or softmax."""

LOSSES: dict[str, type["Loss"]] = {}
"""Every loss, by name."""


class Loss(Settings, ABC):
    """The base of all losses. A subclass is a frozen dataclass, and one with a `name` enters `LOSSES`.

    To add a loss that depends on the error alone, subclass `ErrorLoss`.

    Attributes
    ----------
    name : str
        What `loss=` calls it.
    is_quadratic : bool
        Whether it is half the squared error, so that least squares minimises it.
    is_for_classes : bool
        Whether its targets are probabilities.
    is_curved : bool
        Whether it is known to be nowhere linear, so that its curvature limits a step.

    Examples
    --------
    >>> cln.losses.LOSSES["huber"]()
    Huber(delta=1.0)
    """

    name: ClassVar[str]
    is_quadratic: ClassVar[bool] = False
    is_for_classes: ClassVar[bool] = False
    is_curved: ClassVar[bool] = True

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            register(LOSSES, cls.name, cls, "loss")

    @abstractmethod
    def measure(self, dtype: str = "float64") -> Closure:
        """A closure of MEASURE, for rows of this precision."""

    @abstractmethod
    def weigh(self, dtype: str = "float64") -> Closure:
        """A closure of WEIGH, for rows of this precision."""

    def hessian_product(self) -> Closure:
        """A closure of HESSIAN_PRODUCT."""
        raise ValueError(f'Clusters and "escape" need a loss\'s second derivative, which {self!r} does not give')

    @abstractmethod
    def values(self, outputs: Floats, y: Floats, doubt: float) -> Floats:
        """(rows, outputs): the loss of held-out predictions. `doubt` is the chance that a class label is wrong."""

    def check(self, name: str, y: Floats, architecture: Architecture) -> None:
        """Refuse targets, called `name`, or an output function that it cannot take."""

    def size(self, units: Floats) -> Floats:
        """How many times larger it is for errors of these sizes, one or one for each output, than for errors of 1."""
        return units * units

    def rescaled(self, units: Floats, divisors: Floats) -> Self:
        """The loss of errors that are measured in `units`, over `divisors`, which are about `size(units)`."""
        return self

    @property
    def treats_outputs_alike(self) -> bool:
        """Whether it is the same function for every output."""
        return True


def as_loss(loss: "str | Loss | Mapping[str, Any]") -> Loss:
    """The loss itself, or the one that a name or a table of its name and settings stands for."""
    if isinstance(loss, str) or not isinstance(loss, Loss | Mapping):
        return LOSSES[checks.choice("loss", loss, LOSSES)]()
    return loss if isinstance(loss, Loss) else from_tree(LOSSES, "loss", loss)
