"""A learning rate that suits the problem, for the methods whose sources leave it to the user."""

import numpy as np

from cln.kernels.objective import evaluate_at
from cln.methods.method import PASSES, Task

_ROUNDS = 3


def natural_rate(task: Task) -> float:
    """One over the loss's greatest curvature at the start, by a few rounds of power iteration."""
    search, moved = task.search, np.empty(task.n_weights)
    direction, curvature = search.gradient, 0.0
    with np.errstate(all="ignore"):
        for _ in range(_ROUNDS):
            nudge = 1e-6 * direction / np.sqrt((direction * direction).sum())
            evaluate_at(search.evaluate, search.weights + nudge, moved)
            direction = 1e6 * (moved - search.gradient)
            curvature = max(curvature, float(np.sqrt((direction * direction).sum())))
    search.record[PASSES] += _ROUNDS
    return 1.0 / curvature if curvature > 0.0 else 1.0
