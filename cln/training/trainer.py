"""Driving the compiled loop in short chunks, so that Python can see the clock, Ctrl-C and its callers."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

import cln._checks as checks
from cln._fork import call_between_forks
from cln._jit.blas_threads import serial_blas
from cln._jit.closures import NO_CLOSURE, Closure
from cln._jit.threads import report_load
from cln._typing import Floats
from cln.methods.feasible import Feasible
from cln.methods.method import (
    LOSS,
    MAX_ERROR,
    PASSES,
    RECORD,
    RUNNING,
    UNFINISHED,
    Context,
    Iterate,
    Method,
    resolution_of,
)
from cln.objectives.objective import Objective, evaluate_at
from cln.training.loop import BEST_EPOCH, CALLBACK, EPOCH_LIMIT, EPOCHS, TIME_LIMIT, StopState, advance

_CHUNK_SECONDS = 0.1
_CHUNK_GROWTH = 64

Observer = Callable[["Trainer"], bool | None]
"""Called between chunks. Returning True stops the run."""


@dataclass(frozen=True)
class StopRules:
    """The arguments of `cln.train` that end a run."""

    max_epochs: int = 1000
    max_seconds: float | None = None
    target_loss: float | None = None
    target_max_error: float | None = None
    patience: int = 50

    def __post_init__(self) -> None:
        if isinstance(self.max_epochs, float) and self.max_epochs % 1 == 0:  # such as 1e6
            object.__setattr__(self, "max_epochs", int(self.max_epochs))
        checks.integer("max_epochs", self.max_epochs, minimum=0)
        checks.integer("patience", self.patience)
        for name in ("max_seconds", "target_loss", "target_max_error"):
            value = getattr(self, name)
            if value is not None and value != math.inf:
                checks.number(name, value, low_allowed=True)

    def reached(self, loss: float, max_error: float) -> bool:
        return math.isfinite(loss) and (
            loss <= _target(self.target_loss) or max_error <= _target(self.target_max_error)
        )


def _target(value: float | None) -> float:
    return -math.inf if value is None else float(value)


class Trainer:
    """One method on one objective, from `weights`: `Trainer(objective, weights, LM(), StopRules()).run().weights`."""

    _loop_is_compiled = False

    def __init__(
        self,
        objective: Objective,
        weights: Floats,
        method: Method,
        rules: StopRules,
        rng: np.random.Generator | None = None,
        validate: Closure | None = None,
        feasible: Feasible | None = None,
    ) -> None:
        self.method = method
        self.rules = rules
        self.validating = validate is not None
        self.status = RUNNING
        self.seconds = 0.0
        self.columns = (*RECORD, *method.columns)
        self._history = np.empty((0, len(self.columns)))
        gradient = np.empty(0 if method.uses_mini_batches else len(weights))
        record = np.zeros(len(self.columns))
        iterate = Iterate(method.evaluator(objective), weights.copy(), gradient, record, resolution_of(objective))
        iterate.record[LOSS], iterate.record[MAX_ERROR] = evaluate_at(
            iterate.evaluate, iterate.weights, iterate.gradient
        )
        iterate.record[PASSES] = 1
        with self._blas():
            self.stepper = method.start(Context(objective, iterate, rng or np.random.default_rng(0), feasible))
        self.iterate = iterate
        self._stop_state = StopState(
            _target(rules.target_loss),
            _target(rules.target_max_error),
            method.uses_mini_batches,
            min(int(rules.patience), 2**62) if self.validating else 0,
            NO_CLOSURE if validate is None else validate,
            np.zeros(2, np.int64),
            np.array([np.inf]),
            weights.copy(),
            weights.copy(),
        )

    @property
    def weights(self) -> Floats:
        return self.iterate.weights

    @property
    def loss(self) -> float:
        return self.loss_and_max_error()[0]

    def loss_and_max_error(self) -> tuple[float, float]:
        """At `weights`. After mini-batches this takes a forward pass, which the history's estimates do not."""
        iterate = self.iterate
        if self.method.uses_mini_batches and self.epochs:
            return evaluate_at(iterate.evaluate, iterate.weights, iterate.gradient)
        return float(iterate.record[LOSS]), float(iterate.record[MAX_ERROR])

    @property
    def epochs(self) -> int:
        return int(self._stop_state.counters[EPOCHS])

    @property
    def history(self) -> Floats:
        """(epochs, columns)."""
        return self._history[: self.epochs]

    @property
    def best(self) -> tuple[int, Floats]:
        """The epoch with the least validation loss, and its weights."""
        return int(self._stop_state.counters[BEST_EPOCH]), self._stop_state.best_weights

    def run(self, observers: Sequence[Observer] = (), every_epoch: bool = False) -> "Trainer":
        """Train until a rule or an observer says stop. Where the chunks end does not change the result."""
        self.status = RUNNING
        with self._blas():
            if not Trainer._loop_is_compiled:  # so that compiling is not counted as training
                self._advance(0)
                Trainer._loop_is_compiled = True
            chunk = 1
            while self.status == RUNNING:
                spent, maybe_busy = self._run_chunk(chunk, observers)
                if maybe_busy:  # a long chunk on busy cores could take many times as long as planned
                    chunk = 1
                elif not every_epoch:
                    allowance = min(_CHUNK_SECONDS, 0.5 * self._seconds_left)
                    chunk = max(1, int(chunk * min(_CHUNK_GROWTH, allowance / (spent + 1e-9))))
        return self

    def _run_chunk(self, epochs: int, observers: Sequence[Observer]) -> tuple[float, bool]:
        """Return the seconds that the compiled loop took, and whether other work may have the cores."""
        before = self.epochs
        started = time.perf_counter()
        busy = time.thread_time()
        until = min(before + epochs, int(self.rules.max_epochs))
        self.status = self._advance(until if self._seconds_left > 0 else 0)
        spent = time.perf_counter() - started
        maybe_busy = report_load(spent, time.thread_time() - busy)
        asked_to_stop = [observer(self) for observer in observers if self.epochs > before]
        self.seconds += time.perf_counter() - started
        if self.status == RUNNING:
            if any(asked_to_stop):
                self.status = CALLBACK
            elif self.epochs >= self.rules.max_epochs:
                self.status = EPOCH_LIMIT
            elif self._seconds_left <= 0:
                self.status = TIME_LIMIT
        return spent, maybe_busy

    @property
    def _seconds_left(self) -> float:
        return math.inf if self.rules.max_seconds is None else self.rules.max_seconds - self.seconds

    def state(self) -> dict[str, Any]:
        """With the history, all that resuming needs. These are the live arrays."""
        iterate = self.iterate
        stop_state = self._stop_state
        return {
            **{name: getattr(iterate, name) for name in ("weights", "gradient", "record")},
            **{name: getattr(stop_state, name) for name in ("counters", "best_loss", "best_weights")},
            **{f"method_{name}": array for name, array in self.stepper.state.items()},
        }

    def restore(self, state: dict[str, Any], history: Floats, seconds: float) -> None:
        """Take over a saved `state`, which `cln.training.resuming` has checked."""
        for name, array in self.state().items():
            array[...] = state[name]
        self._history = history.copy()
        self.seconds = seconds

    def _advance(self, until: int) -> int:
        if until > len(self._history):
            grown = np.empty((min(max(4 * until, 1024), self.rules.max_epochs), len(self.columns)))
            grown[: self.epochs] = self.history
            self._history = grown
        arguments = self.stepper.step, self.iterate, self._stop_state, self._history, until
        status = UNFINISHED
        while status == UNFINISHED:
            status = call_between_forks(advance, *arguments) if self.method.uses_blas else advance(*arguments)
        return status

    def _blas(self) -> Any:
        return serial_blas() if self.method.uses_blas else nullcontext()
