"""The final networks. Each first trains without one split's rows, which gives the scores, and then continues on all."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cln._typing import Floats
from cln.estimators.fitting.candidates import Model, Settings
from cln.estimators.fitting.evidence import State
from cln.estimators.fitting.mixing import Pick
from cln.estimators.fitting.race import Race, Track
from cln.estimators.fitting.task import Task
from cln.estimators.fitting.workers import Workers
from cln.networks.mlp import MLP

CONTINUED = 1 / 3  # rounds on all rows, for each round before: as many as it takes to reach the same fit, and some
_STUCK = 100.0  # times the median loss: ten times the error, which outweighs all the rest in a mean of eight
_DRAWS = 200  # in all, which tell a standard deviation to 5%
_MAX_DRAWN_WEIGHTS = 100_000  # for one network


class Member(NamedTuple):
    model: Model
    task: Task
    state: State
    split: int = -1
    """The one whose held-out rows it has not seen, if any."""
    rounds: int = 0


def validated_members(race: Race, mixture: list[Pick]) -> list[Member]:
    """One for each of the mixture, on successive splits. The race has trained some of them already."""
    jobs: list[tuple[Track, int, int]] = []
    for place, (entry, rounds) in enumerate(mixture):
        split = place % race.splits.count
        is_raced = split < race.n_splits and all(track is not entry.tracks[split] for track, _, _ in jobs)
        jobs.append((entry.tracks[split] if is_raced else race.new_track(entry.model, split), split, rounds))

    def train(job: tuple[Track, int, int], n_jobs: int | None) -> Member:
        track, split, rounds = job
        return Member(
            track.model, track.task, track.extend(rounds, race.workers, n_jobs, race.max_epochs), split, rounds
        )

    return race.workers.map(train, jobs, max(entry.model.round_cost(len(race.task.rows.X)) for entry, _ in mixture))


def continued_members(
    members: list[Member], task: Task, settings: Settings, workers: Workers, seed: int
) -> list[Member]:
    """The members, trained on all rows."""
    jobs = []
    for member, rng in zip(members, np.random.default_rng(seed).spawn(len(members)), strict=True):
        unseen = 1.0 - len(member.task.rows.X) / len(task.rows.X)
        jobs.append((Track(member.model, task, rng, [member.state]), math.ceil(max(CONTINUED, unseen) * member.rounds)))
    return _without_stuck(trained(jobs, workers, settings.max_epochs))


def _without_stuck(members: list[Member]) -> list[Member]:
    """A network that is stuck far above the others of its kind would spoil the mean. The best takes its place."""
    if members[0].task.loss.is_for_classes:  # where classes are separable, losses differ widely and harmlessly
        return members
    losses = [
        float(each.task.rows.weight @ each.task.losses(each.state.network.predict(each.task.rows.X, 1)).sum(axis=1))
        for each in members
    ]
    kept = []
    for member, loss in zip(members, losses, strict=True):
        alike = sorted((k for k, each in enumerate(members) if each.model == member.model), key=losses.__getitem__)
        is_stuck = loss > _STUCK * losses[alike[(len(alike) - 1) // 2]]
        kept.append(members[alike[0]] if is_stuck else member)
    return kept


def trained(jobs: list[tuple[Track, int]], workers: Workers, max_epochs: int | None) -> list[Member]:
    """Give each track so many rounds."""

    def train(job: tuple[Track, int], n_jobs: int | None) -> Member:
        track, rounds = job
        state = track.extend(rounds, workers, n_jobs, max_epochs)
        _clear_constants(track.task, state)
        return Member(track.model, track.task, state)

    return workers.map(train, jobs, max(track.model.round_cost(len(track.task.rows.X)) for track, _ in jobs))


def uncertainties(members: Sequence[Member], workers: Workers, seed: int) -> list[tuple[Floats, Floats]]:
    """For each member, draws of its weights' errors, and its outputs' noise variances."""
    rngs = np.random.default_rng(seed).spawn(len(members))

    def draw(place: int, _: int | None) -> tuple[Floats, Floats]:
        model, task, state, *_rest = members[place]
        count = min(math.ceil(_DRAWS / len(members)), max(_MAX_DRAWN_WEIGHTS // len(state.network.weights), 2))
        return model.uncertainty(task, state, count, rngs[place])

    return workers.map(draw, range(len(members)), 0.0)


def _clear_constants(task: Task, state: State) -> None:
    """The data say nothing of a constant input. A constant target has no scale, so any residue could dwarf it."""
    mlp = state.network.architecture
    if isinstance(mlp, MLP) and task.has_only_shape_constraints:
        matrices = mlp.split(state.network.weights)
        matrices[0][:, 1:][:, ~task.rows.X.any(axis=0)] = 0.0
        matrices[-1][~np.nan_to_num(task.rows.y).any(axis=0) & np.isinf(mlp.limits()).all(axis=1)] = 0.0
