"""Noticing knowledge that the data contradict."""

import dataclasses
import math

import numpy as np

from cln._text import listed
from cln._typing import Floats
from cln.constraints import Constraint
from cln.estimators.fitting.candidates import Settings, candidates
from cln.estimators.fitting.race import ROUNDS_AT_ONCE, Race

_CLEARLY = 3.0  # standard errors
_MIN_SHARE = 0.01  # of what a constant would lose: on exact data, any constraint costs something
_MAX_TO_TELL_APART = 6


def contradiction(race: Race, outputs: Floats, free: Race, settings: Settings) -> str | None:
    """What the constraints of `race`, whose best held-out outputs are given, cost beside the `free` race, if much."""
    judge = free.judge
    best = free.entries[0].best_outputs
    constant = judge.loss(np.broadcast_to(judge.shares @ judge.task.filled_targets, best.shape))
    ours = judge.loss(outputs)
    theirs = judge.loss(best)
    if ours - theirs <= _MIN_SHARE * constant or judge.excess(outputs, best) <= _CLEARLY:
        return None
    culprits = list(race.task.constraints)
    if 1 < len(culprits) <= _MAX_TO_TELL_APART:
        culprits = [each for each in culprits if _loss_alone(race, each, settings) > 0.5 * (ours + theirs)] or culprits
    if race.task.loss.is_for_classes:
        price = f"the held-out log loss is {ours / theirs:.3g} times that of a free fit"
    else:
        price = f"the held-out error is {math.sqrt(ours / theirs):.3g} times that of a free fit"
    return f"the data contradict {listed(culprits)}: it holds, but {price}. Check its direction and its values"


def _loss_alone(race: Race, constraint: Constraint, settings: Settings) -> float:
    task = dataclasses.replace(race.task, constraints=(constraint,))
    alone = Race(task, race.splits, race.workers, 0, race.max_epochs)
    alone.enter(candidates(task, settings)[:1])
    alone.run(2 * ROUNDS_AT_ONCE)
    return min(alone.entries[0].losses)
