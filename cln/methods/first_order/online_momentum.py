"""Backpropagation with momentum, one pattern at a time."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cln._jit.closures import Closure
from cln._jit.random import Stream, new_stream, shuffle
from cln._typing import Integers
from cln.methods.first_order.momentum import Momentum
from cln.methods.first_order.online import SGD_EPOCH, MomentumState, across_copies, across_units, fits_across_units
from cln.methods.first_order.rates import natural_rate
from cln.methods.method import LOSS, MAX_ERROR, PASSES, RUNNING, STEP, Context, Iterate, Stepper, evaluate_loss
from cln.networks.activations import ACTIVATIONS
from cln.networks.mlp import MLP


@dataclass(frozen=True)
class OnlineMomentum(Momentum):
    """Stochastic gradient descent with momentum, one pattern at a time.

    With G one pattern's gradient, ``dw = -rate * G + momentum * last_dw``. An epoch visits each pattern once and then
    evaluates the loss, so it counts as two passes.

    Parameters
    ----------
    rate : float or None, default=None
        The learning rate. None takes ``0.05 * patterns`` over the loss's greatest curvature at the start.
    momentum : float, default=0.7
        In [0, 1).
    shuffle : bool, default=True
        Whether each epoch takes the patterns in a new random order.

    Examples
    --------
    >>> X = np.linspace(-1, 1, 20)
    >>> method = cln.methods.OnlineMomentum(rate=0.05)
    >>> cln.train(cln.MLP([1, 4, 1]), X, X**2, method, target_max_error=0.1).reached_target
    True
    """

    name = "momentum-online"
    dtypes = ("float64",)
    momentum: float = 0.7
    shuffle: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._flag("shuffle")

    def start(self, context: Context) -> Stepper:
        problem = context.network_objective.problem
        batch = context.network_objective.batch
        rate = self.rate or 0.05 * batch.n_patterns * natural_rate(context)
        state = MomentumState(rate, self.momentum, np.zeros(context.n_weights))
        batch = batch._replace(penalty=batch.penalty / batch.n_patterns)
        alike = problem.gains is None and problem.loss.treats_outputs_alike
        if isinstance(problem.architecture, MLP) and alike and fits_across_units(batch.net):
            sgd_epoch = across_units(batch, state, ACTIVATIONS[problem.architecture.activation].kernels())
        else:
            sgd_epoch = across_copies(batch, state)
        order = np.arange(batch.n_patterns)
        stream = new_stream(context.rng)
        step = _step(_Online(sgd_epoch, self.shuffle, order, stream))
        arrays = {"velocity": state.velocity, "order": order, "stream": stream}
        return Stepper(step, arrays, {"order": lambda saved: np.sort(saved) == np.arange(len(saved))})


class _Online(NamedTuple):
    sgd_epoch: Closure
    shuffle: bool
    order: Integers
    stream: Stream


@STEP.implement
def _step(online: _Online, iterate: Iterate) -> int:
    order = online.order
    if online.shuffle:
        shuffle(online.stream, order)
    SGD_EPOCH.call(online.sgd_epoch, order, iterate.weights)
    iterate.record[PASSES] += 1.0
    iterate.record[LOSS], iterate.record[MAX_ERROR] = evaluate_loss(iterate, iterate.weights, iterate.gradient[:0])
    return RUNNING
