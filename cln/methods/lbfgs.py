"""Limited-memory BFGS."""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from cln.kernels.compiler import Floats, Integers, inner
from cln.kernels.vectors import add_scaled, copy, dot, normalise, scale
from cln.methods.line_search import search_line
from cln.methods.method import CONVERGED, DIVERGED, RUNNING, STEP, Method, Search, Stepper, Task
from cln.methods.trial import Trial, accept, new_trial


@dataclass(frozen=True)
class LBFGS(Method):
    """Quasi-Newton steps from the last `memory` changes of the weights and the gradient. An epoch is a line search."""

    name: ClassVar[str] = "lbfgs"
    memory: int = 20

    def __post_init__(self) -> None:
        self._whole("memory")

    def start(self, task: Task) -> Stepper:
        n, memory = task.n_weights, self.memory
        pairs, overlaps, stored = np.zeros((memory, 2, n)), np.zeros(memory), np.zeros(1, np.int64)
        step = _step(_LBFGS(pairs, overlaps, stored, np.empty(memory), np.empty(n), new_trial(n)))
        return Stepper(step, {"pairs": pairs, "overlaps": overlaps, "stored": stored})


class _LBFGS(NamedTuple):
    pairs: Floats
    """A ring of (change of weights, change of gradient)."""
    overlaps: Floats
    """Each pair's dot product."""
    stored: Integers
    """How many pairs have been added since the memory was last cleared."""
    shares: Floats
    direction: Floats
    trial: Trial


@inner
def _aim(lbfgs: _LBFGS, gradient: Floats) -> None:
    """The two-loop recursion. With no memory, a unit step downhill."""
    pairs, direction, stored, memory = lbfgs.pairs, lbfgs.direction, lbfgs.stored[0], len(lbfgs.pairs)
    copy(direction, gradient)
    scale(direction, -1.0)
    if stored == 0:
        normalise(direction)
        return
    oldest, newest = max(0, stored - memory), (stored - 1) % memory
    for age in range(stored - 1, oldest - 1, -1):
        k = age % memory
        lbfgs.shares[k] = dot(pairs[k, 0], direction) / lbfgs.overlaps[k]
        add_scaled(direction, -lbfgs.shares[k], pairs[k, 1])
    scale(direction, lbfgs.overlaps[newest] / dot(pairs[newest, 1], pairs[newest, 1]))
    for age in range(oldest, stored):
        k = age % memory
        add_scaled(direction, lbfgs.shares[k] - dot(pairs[k, 1], direction) / lbfgs.overlaps[k], pairs[k, 0])


@STEP.implement
def _step(lbfgs: _LBFGS, search: Search) -> int:
    direction, trial = lbfgs.direction, lbfgs.trial
    while True:
        _aim(lbfgs, search.gradient)
        slope = dot(search.gradient, direction)
        length = search_line(trial, search, direction, 1.0, 0.9) if slope < 0.0 else 0.0
        if length > 0.0:
            break
        if lbfgs.stored[0] == 0:
            return CONVERGED if math.isfinite(slope) else DIVERGED
        lbfgs.stored[0] = 0  # the memory misleads; try straight downhill before giving up

    overlap = length * (dot(trial.gradient, direction) - slope)
    if overlap > 0.0:
        k = lbfgs.stored[0] % len(lbfgs.pairs)
        copy(lbfgs.pairs[k, 0], direction)
        scale(lbfgs.pairs[k, 0], length)
        copy(lbfgs.pairs[k, 1], trial.gradient)
        add_scaled(lbfgs.pairs[k, 1], -1.0, search.gradient)
        lbfgs.overlaps[k] = overlap
        lbfgs.stored[0] += 1
    accept(trial, search)
    return RUNNING
