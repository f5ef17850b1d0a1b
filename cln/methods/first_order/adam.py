"""Adam on mini-batches, with decoupled weight decay."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cln._jit.closures import Closure
from cln._jit.compiler import inner
from cln._jit.pointers import at
from cln._jit.random import Stream, new_stream, shuffle
from cln._linalg.vectors import copy
from cln._simd.vector import LANES, at_least, at_most, fma, if_less, load, no_unroll, sqrt, store
from cln._typing import Floats, Integers
from cln.methods.method import (
    LOSS,
    MAX_ERROR,
    OWN_COLUMNS,
    PASSES,
    RUNNING,
    SCHEDULE_ENDED,
    STEP,
    UNFINISHED,
    Context,
    Iterate,
    Method,
    Stepper,
)
from cln.objectives.gradient import MINI_BATCH
from cln.objectives.problem import Problem, pattern_cost
from cln.objectives.ridge import add_ridge

_COST_BETWEEN_PAUSES = 1_000_000_000  # multiply-adds: under 0.1 s
_UPDATE_COST = 40  # of one weight, in multiply-adds
_TINY = 1e-150  # keeps the moments of a dead unit from decaying to subnormal numbers, which are slow

# The rows of `_Adam.vectors`.
_WEIGHTS, _MEAN, _MEAN_SQUARE, _GRADIENT, _PENALTY, _DECAY, _LOW, _HIGH = range(8)


@dataclass(frozen=True)
class Adam(Method):
    """Adam (Kingma and Ba, 2015) on mini-batches, with decoupled weight decay (Loshchilov and Hutter, 2019).

    An epoch takes the patterns in a new random order, and one step for each batch. With G the gradient of the batch's
    loss and of its share of the ridge, over `batch_size`, step t is::

        m = beta1 * m + (1 - beta1) * G
        v = beta2 * v + (1 - beta2) * G**2
        dw = -rate * (m / (1 - beta1**t) / (sqrt(v / (1 - beta2**t)) + epsilon) + weight_decay * w)

    Under `Monotone`, a weight that would change its sign stops at zero. The history's "loss" and "max_error" are
    gathered from the batches while the weights move, and it adds "rate", that of the epoch's last step.

    Parameters
    ----------
    rate : float, default=0.01
        The learning rate, or its peak under a schedule.
    batch_size : int, default=128
        Patterns in a batch. The last batch has those that are left.
    weight_decay : float, default=0.0
        It leaves out biases, centres and widths. Unlike a ridge, it is no part of the loss.
    warmup_epochs : float, default=0.0
        The rate rises linearly from zero over this many epochs.
    decay_epochs : int or None, default=None
        After the warm-up, the rate falls along half a cosine, to zero at the end of this epoch. Training stops there.
        None keeps it constant.
    beta1 : float, default=0.9
        In [0, 1).
    beta2 : float, default=0.999
        In [0, 1).
    epsilon : float, default=1e-8
        Gradients far smaller than this move no weight.

    Examples
    --------
    >>> X = np.linspace(-1, 1, 2000)
    >>> method = cln.methods.Adam(rate=0.03, warmup_epochs=2, decay_epochs=50)
    >>> run = cln.train(cln.MLP([1, 16, 1]), X, X**2, method)
    >>> run.stop, run.epochs, run.max_error < 0.1
    ('schedule', 50, True)
    """

    name = "adam"
    columns = ("rate",)
    upholds = ("signs",)
    uses_mini_batches = True
    rate: float = 0.01
    batch_size: int = 128
    weight_decay: float = 0.0
    warmup_epochs: float = 0.0
    decay_epochs: int | None = None
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8

    def __post_init__(self) -> None:
        self._number("rate")
        self._integer("batch_size")
        self._number("weight_decay", low_allowed=True)
        if self.decay_epochs is not None:
            self._integer("decay_epochs")
        self._number("warmup_epochs", high=self.decay_epochs or math.inf, low_allowed=True)
        self._number("beta1", high=1.0, low_allowed=True)
        self._number("beta2", high=1.0, low_allowed=True)
        self._number("epsilon")

    def parallel_cost(self, problem: Problem) -> float:
        return min(self.batch_size, len(problem.X)) * pattern_cost(problem.architecture)

    def start(self, context: Context) -> Stepper:
        objective = context.network_objective
        problem = objective.problem
        n_patterns = len(problem.X)
        batch_size = min(self.batch_size, n_patterns)
        n_batches = math.ceil(n_patterns / batch_size)
        step_cost = self.parallel_cost(problem) + _UPDATE_COST * context.n_weights
        schedule = _Schedule(self.rate, self.warmup_epochs * n_batches, (self.decay_epochs or math.inf) * n_batches)
        adam = _Adam(
            mini_batch=objective.mini_batch(batch_size),
            batch_size=batch_size,
            steps_between_pauses=math.ceil(_COST_BETWEEN_PAUSES / step_cost),
            schedule=schedule,
            beta1=self.beta1,
            beta2=self.beta2,
            epsilon=self.epsilon,
            vectors=self._new_vectors(context),
            steps=np.zeros(1, np.int64),
            running=np.zeros(2),
            order=np.arange(n_patterns),
            stream=new_stream(context.rng),
        )
        state: dict[str, Any] = {
            "weights": adam.vectors[_WEIGHTS],
            "moments": adam.vectors[_MEAN : _MEAN_SQUARE + 1],
            "steps": adam.steps,
            "running": adam.running,
            "order": adam.order,
            "stream": adam.stream,
        }
        checks = {"steps": lambda steps: steps < 2**62, "order": lambda order: np.sort(order) == np.arange(len(order))}
        return Stepper(_step(adam), state, checks)

    def _new_vectors(self, context: Context) -> Floats:
        problem = context.network_objective.problem
        n = context.n_weights
        vectors = np.zeros((_HIGH + 1, math.ceil(n / LANES) * LANES))
        vectors[_PENALTY, :n] = problem.penalty()
        vectors[_DECAY, :n] = self.weight_decay * problem.architecture.penalised()
        vectors[_LOW:, :n] = [[-math.inf], [math.inf]] if context.feasible is None else context.feasible.limits
        return vectors


class _Schedule(NamedTuple):
    peak: float
    warmup_steps: float
    last_step: float
    """Infinite if the rate does not decay."""


class _Adam(NamedTuple):
    mini_batch: Closure
    batch_size: int
    steps_between_pauses: int
    schedule: _Schedule
    beta1: float
    beta2: float
    epsilon: float
    vectors: Floats
    """Rows padded to a multiple of LANES. The weights here reach the iterate only at the end of an epoch."""
    steps: Integers
    """(1,): how many have been taken, which also tells the place in the epoch."""
    running: Floats
    """The epoch's loss and largest error so far."""
    order: Integers
    stream: Stream


@inner(forceinline=True)
def _rate_after(schedule: _Schedule, steps: int) -> float:
    """The rate of the step that follows this many."""
    if steps < schedule.warmup_steps:
        return schedule.peak * min((steps + 1) / schedule.warmup_steps, 1.0)
    progress = (steps - schedule.warmup_steps) / (schedule.last_step - schedule.warmup_steps)
    return schedule.peak * 0.5 * (1.0 + math.cos(math.pi * progress))


@inner(forceinline=True)
def _update(adam: _Adam, rate: float, ridge_share: float) -> None:
    """Take step number `adam.steps`, from the gradient in `adam.vectors`."""
    vectors = adam.vectors
    weights = at(vectors[_WEIGHTS], 0)
    means = at(vectors[_MEAN], 0)
    mean_squares = at(vectors[_MEAN_SQUARE], 0)
    # The bias corrections are folded into the rate and epsilon, which leaves one division for each weight.
    root = math.sqrt(1.0 - adam.beta2 ** float(adam.steps[0]))
    corrected_rate = rate * root / (1.0 - adam.beta1 ** float(adam.steps[0]))
    per_pattern = 1.0 / adam.batch_size
    for i in range(0, vectors.shape[1], LANES):
        no_unroll()
        weight = load(weights, i)
        ridge = ridge_share * load(at(vectors[_PENALTY], 0), i)
        slope = per_pattern * fma(ridge, weight, load(at(vectors[_GRADIENT], 0), i))
        mean = fma(adam.beta1, load(means, i), (1.0 - adam.beta1) * slope)
        mean_square = fma(adam.beta2, load(mean_squares, i), fma((1.0 - adam.beta2) * slope, slope, _TINY * _TINY))
        store(means, i, if_less(abs(mean), _TINY, 0.0, mean))
        store(mean_squares, i, mean_square)
        weight = fma(-rate * load(at(vectors[_DECAY], 0), i), weight, weight)
        weight = fma(-corrected_rate, mean / (sqrt(mean_square) + adam.epsilon * root), weight)
        weight = at_least(weight, load(at(vectors[_LOW], 0), i))
        store(weights, i, at_most(weight, load(at(vectors[_HIGH], 0), i)))


@STEP.implement
def _step(adam: _Adam, iterate: Iterate) -> int:
    n_patterns = len(adam.order)
    n_batches = (n_patterns + adam.batch_size - 1) // adam.batch_size
    weights = adam.vectors[_WEIGHTS, : len(iterate.weights)]
    gradient = adam.vectors[_GRADIENT, : len(weights)]
    running = adam.running
    if adam.steps[0] >= adam.schedule.last_step:
        return SCHEDULE_ENDED
    first_batch = adam.steps[0] % n_batches
    if first_batch == 0:
        copy(weights, iterate.weights)
        shuffle(adam.stream, adam.order)
        running[0] = 0.0
        running[1] = 0.0
    for batch in range(first_batch, n_batches):
        if batch - first_batch == adam.steps_between_pauses:
            return UNFINISHED
        rest = adam.order[batch * adam.batch_size :]
        size = min(adam.batch_size, len(rest))
        loss, max_error = MINI_BATCH.call(adam.mini_batch, rest, size, weights, gradient)
        running[0] += loss
        running[1] = max(running[1], max_error)
        rate = _rate_after(adam.schedule, adam.steps[0])
        adam.steps[0] += 1
        _update(adam, rate, size / n_patterns)
    copy(iterate.weights, weights)
    iterate.record[LOSS] = running[0] + add_ridge(adam.vectors[_PENALTY], weights, gradient[:0])
    iterate.record[MAX_ERROR] = running[1]
    iterate.record[PASSES] += 1.0
    iterate.record[OWN_COLUMNS] = _rate_after(adam.schedule, adam.steps[0] - 1)
    return RUNNING
