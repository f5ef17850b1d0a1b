"""What the user has given one fit, in the user's units, and the tasks that different transforms make of it."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cln._typing import Floats
from cln.constraints import Constraint
from cln.constraints.units import Units
from cln.estimators.columns import Columns
from cln.estimators.fitting.deviance import deviance
from cln.estimators.fitting.rows import Rows
from cln.estimators.fitting.splits import Splits
from cln.estimators.fitting.task import Task
from cln.estimators.scaling import Encoding, Scaling, logged, warped
from cln.losses import Loss, Quantile


@dataclass(frozen=True, eq=False)
class Given:
    """`rows` hold the matrix of `columns`."""

    columns: Columns
    rows: Rows
    splits: Splits
    output: str
    output_names: Sequence[Any]
    loss: Loss
    loss_setting: str | Loss
    """As the user gave it: "auto", a name or an instance."""
    target_transform: str | None
    constraints: tuple[Constraint, ...]
    expand: Callable[[Any], Floats]
    """Rows in the user's form to the matrix."""
    gap_weight: float = 1.0
    """What the weight of a row that lacks a number is multiplied by, in training."""

    @property
    def has_gap(self) -> np.ndarray:
        """(rows,): whether each lacks a number."""
        return np.count_nonzero(np.isnan(self.rows.X[:, : len(self.columns.numeric)]), axis=1) > 0

    def with_rows(self, rows: Rows) -> "Given":
        """Less any that are left with no target."""
        kept = rows.has_target
        return dataclasses.replace(self, rows=rows.where(kept), splits=self.splits.where(kept))

    def encoding(self, knees: Floats, is_logged: np.ndarray) -> Encoding:
        rows = self.rows
        if self.loss.is_for_classes:
            outputs = Scaling(np.zeros(len(is_logged)), np.ones(len(is_logged)))
        else:
            outputs = (Scaling.of if self.loss.is_quadratic else Scaling.robust)(logged(rows.y, is_logged), rows.weight)
        return Encoding(knees, Scaling.of_inputs(warped(rows.X, knees), rows.weight), is_logged, outputs)

    def task(self, encoding: Encoding) -> Task:
        rows = self.rows._replace(X=encoding.encode_inputs(self.rows.X), y=encoding.encode_targets(self.rows.y))
        if self.gap_weight != 1.0:
            rows = rows._replace(weight=np.where(self.has_gap, self.gap_weight, 1.0) * rows.weight)
        fits_mean = self.loss.is_quadratic or self.loss.is_for_classes
        growth = encoding.outputs.scale * encoding.is_logged if fits_mean and encoding.is_logged.any() else None
        return Task(
            rows, self._scaled_loss(encoding), self.output, self.scaled_constraints(encoding), fits_mean, growth
        )

    def scaled_constraints(self, encoding: Encoding) -> tuple[Constraint, ...]:
        """Raises ValueError if one cannot hold under this encoding."""
        units = Units(
            self.columns.names,
            {j: (i, float(encoding.inputs.scale[i])) for i, j in enumerate(self.columns.numeric)},
            lambda X: encoding.encode_inputs(self.expand(X)),
            self.output_names,
            *encoding.outputs,
            encoding.is_logged,
            encoding.warp_slopes,
        )
        return tuple(filter(None, (each.scaled(units) for each in self.constraints)))

    def _scaled_loss(self, encoding: Encoding) -> Loss:
        """A name has its defaults on the scaled targets, and an instance has its settings in the user's units."""
        loss = self.loss
        scale = encoding.outputs.scale
        if loss.is_quadratic and encoding.is_logged.any():
            return deviance(scale * encoding.is_logged)
        if isinstance(self.loss_setting, str) or loss.is_quadratic or loss.is_for_classes:
            return loss
        if encoding.is_logged.any() and not isinstance(loss, Quantile):
            raise ValueError(
                f"{loss!r} has settings in the target's units, so it cannot take a logged target: give its name"
            )
        # A scaled error of 1 then costs 1/2 on average, as if squared, so the ridge means the same in any units.
        divisors = loss.values(np.array([scale, -scale]), np.zeros(1), 0.0).sum(axis=0)
        if not (np.isfinite(divisors) & (divisors >= np.finfo(float).tiny)).all():
            raise ValueError(f"{loss!r} is zero or infinite for errors of the targets' size, {scale}: change the units")
        return loss.rescaled(scale, divisors)
