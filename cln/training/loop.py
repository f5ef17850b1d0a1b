"""The compiled loop that runs every method on every objective."""

import math
from typing import NamedTuple

from cln.kernels.closures import Closure
from cln.kernels.compiler import Floats, Integers, inner, kernel
from cln.kernels.objective import EVALUATE
from cln.kernels.vectors import copy
from cln.methods.method import DIVERGED, LOSS, MAX_ERROR, RUNNING, STEP, VALIDATION_LOSS, Search, refresh

# Why the loop stopped, besides what a step returns.
TARGET_LOSS, TARGET_ERROR, NO_IMPROVEMENT, EPOCH_LIMIT, TIME_LIMIT, CALLBACK = range(DIVERGED + 1, DIVERGED + 7)

EPOCHS, BEST_EPOCH = range(2)


class Watch(NamedTuple):
    """What the loop checks and keeps."""

    target_loss: float
    target_max_error: float
    patience: int
    """Epochs to wait for a lower validation loss; 0 if there is no validation."""
    validate: Closure
    counters: Integers
    best_loss: Floats
    best_weights: Floats
    last_weights: Floats


@inner
def _validate(search: Search, watch: Watch) -> None:
    if watch.patience:
        loss = search.record[VALIDATION_LOSS] = EVALUATE.call(watch.validate, search.weights, search.gradient[:0])[0]
        if loss < watch.best_loss[0] or watch.counters[EPOCHS] == 0:
            watch.best_loss[0], watch.counters[BEST_EPOCH] = loss, watch.counters[EPOCHS]
            copy(watch.best_weights, search.weights)


@inner
def _verdict(record: Floats, watch: Watch) -> int:
    if not math.isfinite(record[LOSS]):
        return DIVERGED
    if record[LOSS] <= watch.target_loss:
        return TARGET_LOSS
    if record[MAX_ERROR] <= watch.target_max_error:
        return TARGET_ERROR
    if 0 < watch.patience <= watch.counters[EPOCHS] - watch.counters[BEST_EPOCH]:
        return NO_IMPROVEMENT
    return RUNNING


@kernel
def advance(step: Closure, search: Search, watch: Watch, history: Floats, until: int) -> int:
    """Run until epoch `until` or a stop rule, and return the status. Each epoch's record goes to `history`."""
    if watch.counters[EPOCHS] == 0:
        _validate(search, watch)
    status = _verdict(search.record, watch)
    while status == RUNNING and watch.counters[EPOCHS] < until:
        copy(watch.last_weights, search.weights)
        status = STEP.call(step, search)
        if status != RUNNING:
            break
        if not math.isfinite(search.record[LOSS]):
            copy(search.weights, watch.last_weights)
            refresh(search)
            return DIVERGED
        watch.counters[EPOCHS] += 1
        _validate(search, watch)
        copy(history[watch.counters[EPOCHS] - 1], search.record)
        status = _verdict(search.record, watch)
    return status
