"""A point that a method tries before it moves there."""

from typing import NamedTuple

import numpy as np

from cln.kernels.compiler import Floats, inner
from cln.kernels.vectors import add_scaled, copy
from cln.methods.method import LOSS, MAX_ERROR, Search, probe


class Trial(NamedTuple):
    weights: Floats
    gradient: Floats
    result: Floats
    """The loss and the largest error."""


def new_trial(n_weights: int) -> Trial:
    return Trial(np.empty(n_weights), np.empty(n_weights), np.empty(2))


@inner
def attempt(trial: Trial, search: Search, length: float, direction: Floats) -> float:
    """Evaluate weights + length * direction, and return its loss."""
    copy(trial.weights, search.weights)
    add_scaled(trial.weights, length, direction)
    trial.result[0], trial.result[1] = probe(search, trial.weights, trial.gradient)
    return trial.result[0]


@inner
def accept(trial: Trial, search: Search) -> None:
    """Move to the point last attempted."""
    copy(search.weights, trial.weights)
    copy(search.gradient, trial.gradient)
    search.record[LOSS], search.record[MAX_ERROR] = trial.result[0], trial.result[1]
