"""Training candidates on the same splits, and dropping those that fall behind."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from cln._typing import Floats
from cln.estimators.fitting.candidates import FEW_ROWS, Model
from cln.estimators.fitting.evidence import State
from cln.estimators.fitting.judge import Judge
from cln.estimators.fitting.learner import Limits, UnmetError
from cln.estimators.fitting.splits import Splits
from cln.estimators.fitting.task import Task
from cln.estimators.fitting.workers import Workers
from cln.models.network import Network

ROUNDS_AT_ONCE = 4
_ENOUGH_HELD_OUT = 160  # rows, which tell a root mean square to about 6%
_PATIENCE = 6  # rounds
_GAIN = 0.99
_STILL_USEFUL = 1.5  # times the least loss: a mean of two errors as unlike as that can still beat both
_NO_LIMIT = 2**40


@dataclass(eq=False)
class Track:
    """One network of a model, on one set of rows. `states[r]` is the network after r rounds."""

    model: Model
    task: Task
    rng: np.random.Generator
    states: list[State] = field(default_factory=list)

    def extend(self, rounds: int, workers: Workers, n_jobs: int | None, max_epochs: int | None) -> State:
        """Train until it has had so many rounds, and return the state then. Without time, a round changes nothing."""
        if not self.states:
            self.states.append(self.model.start(self.task, self.rng))
        while len(self.states) <= rounds:
            state = self.states[-1]
            epochs = (max_epochs or _NO_LIMIT) - len(state.curve)
            seconds = workers.seconds_left
            if not len(state.curve) and not seconds:  # no network is left at its random start
                state = self.model.advance(self.task, state, Limits(min(epochs, 5), None, n_jobs), self.rng)
            elif seconds and epochs > 0:
                state = self.model.advance(self.task, state, Limits(epochs, seconds, n_jobs), self.rng)
            self.states.append(state)
        return self.states[rounds]


@dataclass(eq=False)
class Entry:
    """A model's tracks, one for each split of the race, and their held-out outputs and loss after each round."""

    model: Model
    tracks: list[Track]
    outputs: list[Floats] = field(default_factory=list)
    row_losses: list[Floats] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    is_running: bool = True

    @property
    def best_round(self) -> int:
        return int(np.argmin(self.losses)) + 1

    @property
    def best_outputs(self) -> Floats:
        return self.outputs[self.best_round - 1]

    @property
    def best_networks(self) -> list[Network]:
        return [track.states[self.best_round].network for track in self.tracks]


class Race:
    """It uses as many of the splits as hold out enough rows. `held_rows` are those, split by split."""

    def __init__(
        self,
        task: Task,
        splits: Splits,
        workers: Workers,
        seed: int,
        max_epochs: int | None = None,
        enough: int = _ENOUGH_HELD_OUT,
    ) -> None:
        self.task = task
        self.splits = splits
        self.workers = workers
        self.max_epochs = max_epochs
        self.n_splits = splits.enough_for(enough if task.rows.y.size > FEW_ROWS else FEW_ROWS)
        self.entries: list[Entry] = []
        self._rng = np.random.default_rng(seed)
        self._training: dict[int, Task] = {}
        self._held_X = [task.rows.X[splits.held_out(k)] for k in range(self.n_splits)]
        self.held_rows = np.concatenate([splits.held_out(k) for k in range(self.n_splits)])
        split = np.arange(self.n_splits).repeat([len(X) for X in self._held_X])
        clusters = task.rows.specimen if splits.groups is None else splits.groups
        held = task.where(self.held_rows)
        self.judge = Judge(held, split, clusters[self.held_rows], int(task.rows.observations.sum()))

    def new_track(self, model: Model, split: int) -> Track:
        if split not in self._training:
            self._training[split] = self.task.where(self.splits.training(split))
        return Track(model, self._training[split], self._rng.spawn(1)[0])

    def enter(self, models: Sequence[Model]) -> None:
        known = [entry.model for entry in self.entries]
        for model in models:
            if model not in known:
                self.entries.append(Entry(model, [self.new_track(model, k) for k in range(self.n_splits)]))

    def run(self, rounds: int = _NO_LIMIT) -> None:
        """Until each entry has had so many rounds, has stopped gaining, or is too far behind."""
        until = 0
        while until < rounds and any(entry.is_running for entry in self.entries):
            until = min(until + ROUNDS_AT_ONCE, rounds)
            for entry in [each for each in self.entries if each.is_running]:
                if self.workers.seconds_left or not any(each.losses for each in self.entries):
                    self._extend(entry, min(until, entry.model.rounds))
                else:
                    entry.is_running = False
            self.entries = [entry for entry in self.entries if entry.losses]
            least = min(min(entry.losses) for entry in self.entries)
            for entry in self.entries:
                entry.is_running &= _is_worth_more(entry, least)

    def _extend(self, entry: Entry, rounds: int) -> None:
        new = range(len(entry.losses) + 1, rounds + 1)

        def extend(split: int, n_jobs: int | None) -> list[Floats]:
            track = entry.tracks[split]
            track.extend(rounds, self.workers, n_jobs, self.max_epochs)
            return [track.states[each].network.predict(self._held_X[split], n_jobs) for each in new]

        try:
            by_split = self.workers.map(extend, range(self.n_splits), entry.model.round_cost(len(self.task.rows.X)))
        except UnmetError:
            if entry is self.entries[0]:
                raise
            entry.is_running = False
            entry.losses.clear()
            return
        for parts in zip(*by_split, strict=True):
            entry.outputs.append(np.vstack(parts))
            entry.row_losses.append(self.judge.row_losses(entry.outputs[-1]))
            entry.losses.append(self.judge.total(entry.row_losses[-1]))


def _is_worth_more(entry: Entry, least: float) -> bool:
    losses = np.minimum.accumulate(entry.losses)
    if len(losses) >= entry.model.rounds:
        return False
    if len(losses) <= ROUNDS_AT_ONCE:
        return True
    if len(losses) > _PATIENCE and losses[-1] > _GAIN * losses[-1 - _PATIENCE]:
        return False
    pace = losses[-1] / losses[-1 - ROUNDS_AT_ONCE]
    return bool(losses[-1] * pace**2 <= _STILL_USEFUL * least)
