"""Predictions of rows by networks that had not yet seen them, and the scores that these give."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cln._typing import Floats, Integers
from cln.estimators.error_bars import weight_variances
from cln.estimators.fitting.candidates import Settings, linear
from cln.estimators.fitting.members import Member, uncertainties
from cln.estimators.fitting.mixing import Pick, mixture
from cln.estimators.fitting.race import Race
from cln.estimators.fitting.task import Task
from cln.losses import Loss, Quantile

_BASELINE_ROUNDS = 6


class HeldOut(NamedTuple):
    """The held-out rows of each split in turn. The arrays have a row for each, in the networks' units."""

    task: Task
    rows: Integers
    split: Integers
    outputs: Floats
    variances: Floats
    """As the Laplace approximation has them; 0 for classes."""
    baseline: Floats
    """The outputs of a free linear model."""


def held_out(race: Race, picks: Sequence[Pick], members: Sequence[Member], seed: int) -> HeldOut:
    """A split of the race is predicted by the mixture that the other splits choose; any other, by its members."""
    counts = [(each, 1) for each in members if each.split >= race.n_splits]
    for k in range(race.n_splits):
        # Chosen on the rows that it is scored on, a mixture would look better than it is.
        own = mixture(race.entries, race.judge.without(k), len(picks)) if race.n_splits > 1 else picks
        for (entry, rounds), count in Counter(own).items():
            counts.append((Member(entry.model, entry.tracks[k].task, entry.tracks[k].states[rounds], k), count))
    splits = sorted({member.split for member, _ in counts})
    parts = list(map(race.splits.held_out, splits))
    rows = np.concatenate(parts)
    split = np.repeat(splits, list(map(len, parts)))
    task = race.task.where(rows)
    outputs, variances, totals = np.zeros((3, *task.rows.y.shape))
    errors = None if task.loss.is_for_classes else uncertainties([each for each, _ in counts], race.workers, seed)
    for place, (member, count) in enumerate(counts):
        is_own = split == member.split
        X = task.rows.X[is_own]
        outputs[is_own] += count * member.state.network.predict(X, 1)
        totals[is_own] += count
        if errors is not None:
            draws, noise = errors[place]
            variances[is_own] += count * (weight_variances(member.state.network, draws, X) + noise)
    outputs /= totals
    variances /= totals
    if errors is not None:
        variances /= _share_left(task, split, outputs, counts, members)
    return HeldOut(task, rows, split, outputs, variances, _baseline(race, splits))


def _share_left(
    task: Task, split: Integers, outputs: Floats, counts: list[tuple[Member, int]], members: Sequence[Member]
) -> Floats:
    """(outputs,): the share of the held-out squared error that a mean of all the members would have too.

    A mean of m networks has 1 / m of their scatter, and fewer networks predict a held-out row than a new one.
    """
    scatters = []
    shortfall = np.zeros(len(split))
    for k in np.unique(split):
        shares = np.array([count for member, count in counts if member.split == k])
        shortfall[split == k] = np.square(shares / shares.sum()).sum() - 1.0 / len(members)
        own = [each.state.network for each in (*members, *(member for member, _ in counts)) if each.split == k]
        networks = list({id(network): network for network in own}.values())
        if len(networks) > 1:
            X = task.rows.X[split == k]
            scatters.append(np.var([network.predict(X, 1) for network in networks], axis=0, ddof=1))
    if not scatters:
        return np.ones(outputs.shape[1])
    squares = np.nansum(np.square(task.rows.y - outputs), axis=0) / np.maximum(task.known.sum(axis=0), 1)
    averaged_out = np.vstack(scatters).mean(axis=0) * shortfall.mean() / np.maximum(squares, 1e-300)
    return np.clip(1.0 - averaged_out, 0.5, 1.0)


def _baseline(race: Race, splits: list[int]) -> Floats:
    free = dataclasses.replace(race.task, constraints=())
    model = linear(free, Settings())
    tracks = [race.new_track(model, split) for split in splits]

    def predict(place: int, n_jobs: int | None) -> Floats:
        track = tracks[place]
        track.task = dataclasses.replace(track.task, constraints=())
        network = track.extend(_BASELINE_ROUNDS, race.workers, n_jobs, None).network
        return network.predict(free.rows.X[race.splits.held_out(splits[place])], n_jobs)

    return np.vstack(race.workers.map(predict, range(len(splits)), model.round_cost(len(free.rows.X))))


def scores(actual: Floats, predicted: Floats, weight: Floats, loss: Loss, output: str) -> dict[str, Any]:
    """In the user's units. For several targets each score is an array."""
    if loss.is_for_classes:
        if output == "softmax":
            is_right = predicted.argmax(axis=1) == actual.argmax(axis=1)
            chances = (predicted * actual).sum(axis=1, keepdims=True)
        else:
            is_right = ((predicted > 0.5) == (actual > 0.5)).all(axis=1)
            chances = np.where(actual > 0.5, predicted, 1.0 - predicted)
        surprise = -np.log(np.maximum(chances, np.finfo(float).eps)).sum(axis=1)
        return {
            "accuracy": float(np.average(is_right, weights=weight)),
            "log_loss": float(np.average(surprise, weights=weight)),
        }
    each = [_target_scores(y, mean, weight, loss) for y, mean in zip(actual.T, predicted.T, strict=True)]
    return each[0] if len(each) == 1 else {name: np.array([one[name] for one in each]) for name in each[0]}


def _target_scores(y: Floats, predicted: Floats, weight: Floats, loss: Loss) -> dict[str, float]:
    known = ~np.isnan(y)
    size = float(np.abs(y[known]).max(initial=0.0)) or 1.0  # a unit in which squares neither overflow nor vanish
    actual = y[known] / size
    errors = actual - predicted[known] / size
    with np.errstate(all="ignore"):  # a target may have no held-out value
        shares = weight[known] / weight[known].sum() if known.any() else weight[:0]
        blank = 0.0 if known.any() else np.nan
        if isinstance(loss, Quantile):  # it is meant to miss the mean, so RMSE would misjudge it
            pinball = shares @ np.maximum(loss.quantile * errors, (loss.quantile - 1.0) * errors)
            return {
                "pinball_loss": float(size * pinball + blank),
                "share_below": float(shares @ (errors <= 0.0) + blank),
            }
        square = shares @ errors**2 + blank
        variance = shares @ np.square(actual - shares @ actual)
        found = {
            "rmse": float(size * np.sqrt(square)),
            "r2": float(1.0 - square / variance if variance > 1e-30 else square < 1e-30),
        }
    if not loss.is_quadratic:  # gross errors in the held-out rows dominate the others
        found["median_error"] = size * float(np.median(np.abs(errors))) if known.any() else np.nan
    return found
