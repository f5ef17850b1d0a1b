"""Backpropagation with momentum, one pattern at a time."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from cln.kernels.compiler import Floats, Integers
from cln.kernels.gradient import Batch
from cln.kernels.pattern import new_pattern_scratch, pattern_gradient
from cln.kernels.random import Stream, below, new_stream
from cln.kernels.simd import at
from cln.methods.method import LOSS, MAX_ERROR, PASSES, RUNNING, STEP, Search, Stepper, Task, probe
from cln.methods.momentum import Inertia, Momentum, coast
from cln.methods.rates import natural_rate


@dataclass(frozen=True)
class OnlineMomentum(Momentum):
    """`Momentum`'s update after every pattern. An epoch shows each once, and then measures the loss: two passes.

    rate: for one pattern's gradient. None takes a twentieth of one over a pattern's mean curvature at the start.
    shuffle: show the patterns in a new random order each epoch.
    """

    name: ClassVar[str] = "momentum-online"
    momentum: float = 0.7
    shuffle: bool = True

    def start(self, task: Task) -> Stepper:
        batch = task.network_objective.batch
        rate = self.rate or 0.05 * batch.n_patterns * natural_rate(task)
        velocity, order, stream = np.zeros(task.n_weights), np.arange(batch.n_patterns), new_stream(task.rng)
        share_of_ridge = batch._replace(penalty=batch.penalty / batch.n_patterns)
        scratch = new_pattern_scratch(batch)
        data = _Online(
            Inertia(rate, self.momentum, velocity), share_of_ridge, bool(self.shuffle), order, stream, scratch
        )
        return Stepper(_step(data), {"velocity": velocity, "order": order, "stream": stream})


class _Online(NamedTuple):
    inertia: Inertia
    batch: Batch
    shuffle: bool
    order: Integers
    stream: Stream
    scratch: Floats


@STEP.implement
def _step(online: _Online, search: Search) -> int:
    order = online.order
    for shown in range(len(order)):
        if online.shuffle:
            pick = shown + below(online.stream, len(order) - shown)
            order[shown], order[pick] = order[pick], order[shown]
        pattern_gradient(online.batch, order[shown], search.weights, at(online.scratch, 0), search.gradient)
        coast(online.inertia, search.gradient, search.weights)
    search.record[PASSES] += 1.0
    search.record[LOSS], search.record[MAX_ERROR] = probe(search, search.weights, search.gradient[:0])
    return RUNNING
