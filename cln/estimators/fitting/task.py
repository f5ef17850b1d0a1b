"""What one network is asked to fit."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from cln._properties import cached_property
from cln._typing import Floats
from cln.constraints import Constraint
from cln.estimators.fitting.deviance import deviance
from cln.estimators.fitting.rows import Rows
from cln.losses import Loss
from cln.networks.architecture import Architecture
from cln.objectives.problem import Problem

_GROSS = 20.0  # times the median loss: the square of a normal error of three standard deviations


@dataclass(frozen=True, eq=False)
class Task:
    """Rows, a loss and constraints, all in the networks' units."""

    rows: Rows
    loss: Loss
    output: str
    constraints: tuple[Constraint, ...] = ()
    fits_mean: bool = True
    """False for a loss, such as Huber's, that is meant to leave some rows far from the fit."""
    growth: Floats | None = None
    """(outputs,): if any target is logged, the scale of each logarithm, and 0 for the others."""

    def where(self, chosen: np.ndarray) -> "Task":
        return dataclasses.replace(self, rows=self.rows.where(chosen))

    @cached_property
    def known(self) -> np.ndarray:
        """(rows, outputs): which targets are known."""
        return ~np.isnan(self.rows.y)

    @property
    def filled_targets(self) -> Floats:
        """With 0, which is about their mean, for those that are not known."""
        return self._arrays[1]

    @cached_property
    def _arrays(self) -> tuple[Floats, Floats]:
        """X and y as kernels take them."""
        arrays = np.ascontiguousarray(self.rows.X).view(), np.ascontiguousarray(np.where(self.known, self.rows.y, 0.0))
        for array in arrays:
            array.setflags(write=False)
        return arrays

    def problem(self, architecture: Architecture, ridge: Floats, balance: Floats) -> Problem:
        """With a `ridge` for each weight, and each output's loss divided by its `balance`."""
        loss = self.loss
        missing = None if self.known.all() else ~self.known
        if missing is not None or (balance != 1.0).any():
            ones = np.ones(len(balance))
            loss = (deviance(0.0 * ones) if loss.is_quadratic else loss).rescaled(ones, balance)
        return Problem(architecture, *self._arrays, self.rows.weight, loss, ridge, missing=missing)

    def losses(self, outputs: Floats, doubt: float = 0.0) -> Floats:
        """(rows, outputs): twice the loss, which for squared error is its square; 0 where the target is not known."""
        values = 2.0 * self.loss.values(outputs, np.where(self.known, self.rows.y, outputs), doubt) * self.known
        if not self.fits_mean:  # or gross errors would hide all else
            values = np.minimum(values, _GROSS * np.quantile(values, 0.8, axis=0))
        return values

    @property
    def has_only_shape_constraints(self) -> bool:
        """Whether a flat net would obey, so that dropping units or inputs can break nothing."""
        return all(each.allows_flat for each in self.constraints)
