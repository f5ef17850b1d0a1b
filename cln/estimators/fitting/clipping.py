"""Training on clipped targets, where that leaves the minimum of a robust loss unchanged.

Where a loss is linear, moving a target changes it by a constant. But a huge target would still set the size of the
initial weights, and its loss would hide all progress from the stop rules.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from cln.estimators.fitting.task import Task
from cln.losses import Loss

if TYPE_CHECKING:
    from cln.estimators.fitting.fit import Result

_LIMIT = 100.0  # standard deviations: far beyond ordinary noise, yet it costs the loss only two digits


def clipped(fit: Callable[[Task], Result], task: Task) -> Result:
    """`fit` on clipped targets. If the fit follows one halfway, it was no gross error: fit the given ones."""
    rows = task.rows
    far = np.abs(rows.y) > _LIMIT
    if not task.fits_mean and far.any() and _has_linear_tails(task.loss, rows.y.shape[1]):
        result = fit(dataclasses.replace(task, rows=rows._replace(y=rows.y.clip(-_LIMIT, _LIMIT))))
        outputs = np.mean([member.state.network.predict(rows.X, 1) for member in result.members], axis=0)
        if np.abs(outputs[far]).max() < _LIMIT / 2:
            return result
    return fit(task)


def _has_linear_tails(loss: Loss, n_outputs: int) -> bool:
    errors = np.outer([0.5, -0.5, 1.0, -1.0, 1.5, -1.5], np.full(n_outputs, _LIMIT))
    near, middle, far = np.split(loss.values(errors, np.zeros(1), 0.0), 3)
    return np.allclose(near + far, 2.0 * middle)
