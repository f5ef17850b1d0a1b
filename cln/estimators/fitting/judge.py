"""Comparing predictions of held-out rows."""

import copy
import math

import numpy as np

from cln._typing import Floats, Integers
from cln.estimators.fitting.repeats import distinct_rows
from cln.estimators.fitting.task import Task

_MIN_CLUSTERS = 3
_MAX_EXPONENT = 100.0


class Judge:
    """For the rows of `task`, each held out by its `split`. The errors of rows in one cluster may go together."""

    def __init__(self, task: Task, split: Integers, clusters: Integers, n_observations: int) -> None:
        self.task = task
        self.split = split
        self.shares = task.rows.weight / task.rows.weight.sum()
        self._clusters = clusters
        # Laplace's rule of succession: n rows without a mistake do not justify more certainty than 1 - 1 / (n + 2).
        self._doubt = 1.0 / (n_observations + 2)
        self._pure_errors = self._least_losses()

    def without(self, split: int) -> "Judge":
        """One that does not look at the rows of this split."""
        other = copy.copy(self)
        other.shares = np.where(self.split == split, 0.0, self.shares)
        other.shares /= other.shares.sum()
        return other

    def row_losses(self, outputs: Floats) -> Floats:
        """(rows, outputs or more), above the pure error. A logged target adds its plain squared error."""
        task = self.task
        losses = task.losses(outputs, self._doubt) - self._pure_errors
        if task.growth is None:
            return losses
        logged = task.growth > 0.0
        logarithms = np.array([outputs, task.filled_targets])[:, :, logged] * task.growth[logged]
        values = np.exp(np.minimum(logarithms - logarithms[1].max(axis=0), _MAX_EXPONENT))
        return np.c_[losses, np.square(values[0] - values[1]) * task.known[:, logged]]

    def total(self, row_losses: Floats) -> float:
        """Their mean. Over several targets it is the geometric mean, so that each counts."""
        means = self.shares @ row_losses
        if self.task.loss.is_for_classes or len(means) == 1:
            value = max(float(means.sum()), 1e-30)
        else:
            value = math.exp(np.log(np.maximum(means, 1e-30)).mean())
        return value if math.isfinite(value) else math.inf

    def loss(self, outputs: Floats) -> float:
        return self.total(self.row_losses(outputs))

    def excess(self, outputs: Floats, reference: Floats) -> float:
        """How many standard errors the loss of `outputs` is above that of `reference`."""
        losses = self.row_losses(reference)
        units = 1.0 if self.task.loss.is_for_classes else np.maximum(self.shares @ losses, 1e-30)
        return self.standard_errors(((self.row_losses(outputs) - losses) / units).sum(axis=1))

    def standard_errors(self, values: Floats) -> float:
        """The mean of values (rows,) over its standard error."""
        mean = float(self.shares @ values)
        parts = self.shares * (values - mean) / np.sqrt(self.task.rows.observations)
        if np.count_nonzero(np.bincount(self._clusters, self.shares)) >= _MIN_CLUSTERS:
            parts = np.bincount(self._clusters, parts)
        return mean / max(float(np.linalg.norm(parts)), 1e-300)

    def _least_losses(self) -> Floats | float:
        """The losses that no model can avoid, since one input has several outcomes."""
        task = self.task
        rows = task.rows
        if rows.observations.max() == 1 or not task.fits_mean or not task.known.all():
            return 0.0
        group = distinct_rows(np.c_[rows.X, self.split])[1]
        sums = np.column_stack([np.bincount(group, rows.weight * column) for column in rows.y.T])
        best = (sums / np.bincount(group, rows.weight)[:, None])[group]
        if task.loss.is_for_classes:
            best += self._doubt * (1.0 - 2.0 * best)
        return task.losses(best, self._doubt)
