"""The compiled loop that runs every method on every objective."""

import math
from typing import NamedTuple

from cln._jit.closures import Closure
from cln._jit.compiler import inner, kernel
from cln._linalg.vectors import copy
from cln._typing import Floats, Integers
from cln.methods.method import DIVERGED, LOSS, MAX_ERROR, RUNNING, STEP, UNFINISHED, VALIDATION_LOSS, Iterate, refresh
from cln.objectives.objective import EVALUATE

# Why the loop stopped, besides what a step returns.
TARGET_LOSS, TARGET_ERROR, NO_IMPROVEMENT, EPOCH_LIMIT, TIME_LIMIT, CALLBACK = range(UNFINISHED + 1, UNFINISHED + 7)

EPOCHS, BEST_EPOCH = range(2)


class StopState(NamedTuple):
    """What the loop checks and keeps."""

    target_loss: float
    target_max_error: float
    is_estimated: bool
    """Whether the record only estimates the loss and the largest error."""
    patience: int
    """Epochs to wait for a lower validation loss; 0 if there is no validation."""
    validate: Closure
    """NO_CLOSURE if there is no validation."""
    counters: Integers
    best_loss: Floats
    best_weights: Floats
    last_weights: Floats


@inner
def _validate(iterate: Iterate, stop_state: StopState) -> None:
    if stop_state.patience:
        loss, _ = EVALUATE.call(stop_state.validate, iterate.weights, iterate.gradient[:0])
        iterate.record[VALIDATION_LOSS] = loss
        if loss < stop_state.best_loss[0] or stop_state.counters[EPOCHS] == 0:
            stop_state.best_loss[0] = loss
            stop_state.counters[BEST_EPOCH] = stop_state.counters[EPOCHS]
            copy(stop_state.best_weights, iterate.weights)


@inner(forceinline=True)
def _check_stop(iterate: Iterate, stop_state: StopState) -> int:
    loss = iterate.record[LOSS]
    max_error = iterate.record[MAX_ERROR]
    if stop_state.is_estimated and (loss <= stop_state.target_loss or max_error <= stop_state.target_max_error):
        loss, max_error = EVALUATE.call(iterate.evaluate, iterate.weights, iterate.gradient[:0])
    if not math.isfinite(loss):
        return DIVERGED
    if loss <= stop_state.target_loss:
        return TARGET_LOSS
    if max_error <= stop_state.target_max_error:
        return TARGET_ERROR
    if 0 < stop_state.patience <= stop_state.counters[EPOCHS] - stop_state.counters[BEST_EPOCH]:
        return NO_IMPROVEMENT
    return RUNNING


@kernel
def advance(step: Closure, iterate: Iterate, stop_state: StopState, history: Floats, until: int) -> int:
    """Run until epoch `until` or a stop rule, and return the status. Each epoch's record goes to `history`."""
    if stop_state.counters[EPOCHS] == 0 and stop_state.best_loss[0] == math.inf:
        _validate(iterate, stop_state)
    status = _check_stop(iterate, stop_state)
    while status == RUNNING and stop_state.counters[EPOCHS] < until:
        copy(stop_state.last_weights, iterate.weights)
        status = STEP.call(step, iterate)
        if status != RUNNING:
            break
        if not math.isfinite(iterate.record[LOSS]):
            copy(iterate.weights, stop_state.last_weights)
            refresh(iterate)
            return DIVERGED
        stop_state.counters[EPOCHS] += 1
        _validate(iterate, stop_state)
        copy(history[stop_state.counters[EPOCHS] - 1], iterate.record)
        status = _check_stop(iterate, stop_state)
    return status
