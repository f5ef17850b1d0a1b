"""Choosing which of a race's entries to average, and after how many rounds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cln._typing import Floats
from cln.estimators.fitting.judge import Judge
from cln.estimators.fitting.race import Entry

_WORTH_MIXING = 3.0  # times the least loss: the gain from a worse one is within chance


class Pick(NamedTuple):
    entry: Entry
    rounds: int

    @property
    def outputs(self) -> Floats:
        return self.entry.outputs[self.rounds - 1]


def mean_outputs(picks: Sequence[Pick]) -> Floats:
    return np.mean([pick.outputs for pick in picks], axis=0)


def mixture(entries: Sequence[Entry], judge: Judge, count: int) -> list[Pick]:
    """So many picks, with repeats, whose mean does best. Linear ones come last, and are preferred."""
    picks = [Pick(entry, 1 + int(np.argmin(list(map(judge.total, entry.row_losses))))) for entry in entries]
    curved = [pick for pick in picks if not pick.entry.model.is_linear]
    linear = [pick for pick in picks if pick.entry.model.is_linear]
    chosen = _greedy(curved or linear, judge, count)
    if curved and linear:
        simplest = _first_as_good([[pick] for pick in linear], judge)
        chosen = _first_as_good([chosen[:size] + simplest * (count - size) for size in range(count + 1)], judge)
    return sorted(chosen, key=(curved + linear).index)


def _greedy(picks: list[Pick], judge: Judge, count: int) -> list[Pick]:
    """Caruana's ensemble selection: add whichever lowers the mean's loss most."""
    losses = [judge.loss(pick.outputs) for pick in picks]
    picks = [pick for pick, loss in zip(picks, losses, strict=True) if loss <= _WORTH_MIXING * min(losses)]
    chosen: list[Pick] = []
    total: Floats | float = 0.0
    for size in range(1, count + 1):
        chosen.append(min(picks, key=lambda pick: judge.loss((total + pick.outputs) / size)))
        total = total + chosen[-1].outputs
    return chosen


def _first_as_good(mixtures: list[list[Pick]], judge: Judge) -> list[Pick]:
    """The one-standard-error rule: the first whose loss may exceed the least by chance alone."""
    outputs = list(map(mean_outputs, mixtures))
    best = min(outputs, key=judge.loss)
    return next(
        each for each, own in zip(mixtures, outputs, strict=True) if own is best or judge.excess(own, best) <= 1.0
    )
