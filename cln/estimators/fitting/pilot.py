"""Short free fits that settle the transforms, which targets to set aside, and the weight of rows with gaps."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cln._typing import Floats
from cln.estimators.fitting.candidates import FEW_ROWS, MANY_ROWS, Settings, candidates
from cln.estimators.fitting.given import Given
from cln.estimators.fitting.gross import MIN_ROWS, gross_errors
from cln.estimators.fitting.importance import relevant_inputs
from cln.estimators.fitting.race import ROUNDS_AT_ONCE, Race
from cln.estimators.fitting.transforms import Trial, best_transforms, fixed_encoding
from cln.estimators.fitting.workers import Workers
from cln.estimators.scaling import Encoding

_MAX_PASSES = 3  # each can uncover errors that larger ones hid
_ROUNDS = 2 * ROUNDS_AT_ONCE
_BEYOND_SCATTER = 8.0
_NOISY = 0.01  # of the variance
_WORTH_WEIGHING = 0.25


class Pilot(NamedTuple):
    given: Given
    """Without the targets that were set aside."""
    trial: Trial
    set_aside: np.ndarray
    """(rows, outputs), of the rows that were given."""


def pilot(given: Given, settings: Settings, workers: Workers, seed: int, max_epochs: int | None) -> Pilot:
    """Clean data takes one pass. Suspect targets are left out of the next, which then judges them."""

    def run(cleaned: Given, encoding: Encoding) -> Trial:
        task = dataclasses.replace(cleaned, constraints=()).task(encoding)
        race = Race(task, cleaned.splits, workers, seed, max_epochs)
        models = candidates(task, settings)
        race.enter(models[:1])
        race.run(_ROUNDS if len(task.rows.X) <= MANY_ROWS else ROUNDS_AT_ONCE)
        return Trial(encoding, race, models[1:2])

    def without(set_aside: np.ndarray, gap_weight: float) -> Pilot:
        cleaned = given.with_rows(given.rows._replace(y=np.where(set_aside, np.nan, given.rows.y)))
        cleaned = dataclasses.replace(cleaned, gap_weight=gap_weight)
        return Pilot(cleaned, best_transforms(cleaned, functools.partial(run, cleaned)), set_aside)

    given, plain = _with_enough_splits(given, run)
    first = Pilot(
        given, best_transforms(given, functools.partial(run, given), plain), np.zeros(given.rows.y.shape, bool)
    )
    if given.loss_setting != "auto" or given.loss.is_for_classes:
        return first
    has_gap = given.has_gap
    if has_gap.any() and (rough := _gap_weight(_errors(given, first)[0], has_gap)) < _WORTH_WEIGHING:
        # The first pass was spoilt by those rows, so it understates how much better the others are.
        second = without(first.set_aside, rough)
        first = without(first.set_aside, _gap_weight(_errors(given, second)[0], has_gap))

    weight = first.given.gap_weight
    settled = first
    for _ in range(_MAX_PASSES):
        suspects = settled.set_aside | _gross(given, settled, ~has_gap, only_suspect=True)
        if (suspects == settled.set_aside).all():
            break
        tried = without(suspects, weight)
        confirmed = suspects & _gross(given, tried, ~has_gap, only_suspect=False)
        if not (confirmed & ~settled.set_aside).any():
            break
        settled = tried if (confirmed == suspects).all() else without(confirmed, weight)
    return settled


def _with_enough_splits(given: Given, run: Callable[[Given, Encoding], Trial]) -> tuple[Given, Trial | None]:
    """Noisy data needs more held-out rows to tell fits apart. Return the plain trial too, if it still serves."""
    splits = given.splits
    trial = run(given, fixed_encoding(given))
    wanted = splits.enough_for(FEW_ROWS)
    if wanted <= trial.race.n_splits or min(trial.race.entries[0].losses) < _NOISY:
        return given, trial
    return dataclasses.replace(given, splits=dataclasses.replace(splits, least=wanted)), None


def _errors(given: Given, current: Pilot) -> tuple[Floats, Floats]:
    """For all rows: the errors, held out where they can be; and the inputs that matter, weighted by how much."""
    encoding, race, _ = current.trial
    entry = race.entries[0]
    networks = entry.best_networks
    X = encoding.encode_inputs(given.rows.X)
    outputs = np.mean([network.predict(X, 1) for network in networks], axis=0)
    kept = np.flatnonzero(~(current.set_aside | np.isnan(given.rows.y)).all(axis=1))
    outputs[kept[race.held_rows]] = entry.best_outputs
    chosen, relevance = relevant_inputs(networks, X)
    return _encoded(given, encoding) - outputs, X[:, chosen] * relevance


def _encoded(given: Given, encoding: Encoding) -> Floats:
    """The targets. One that was set aside may have no logarithm."""
    y = given.rows.y
    return encoding.encode_targets(np.where(encoding.is_logged & (y <= 0.0), np.finfo(float).tiny, y))


def _gross(given: Given, current: Pilot, is_whole: np.ndarray, only_suspect: bool) -> np.ndarray:
    """(rows, outputs), by the fit of `current`. A row that lacks an input, or was observed often, is never one."""
    errors, points = _errors(given, current)
    y = _encoded(given, current.trial.encoding)
    gross = np.zeros(y.shape, bool)
    for k in range(y.shape[1]):
        rows = np.flatnonzero(is_whole & ~np.isnan(y[:, k]))
        gross[rows, k] = gross_errors(points[rows], y[rows, k], errors[rows, k], only_suspect)
    # Near zero, a logarithm makes a small miss look huge. A low value pulls the fit little, so it may stay.
    encoding = current.trial.encoding
    missed_by = encoding.decode(y - errors) - given.rows.y
    span = np.fmax.reduce(given.rows.y) - np.fmin.reduce(given.rows.y)
    gross &= ~(encoding.is_logged & (missed_by > 0.0) & (missed_by < span * MIN_ROWS / len(y)))
    if not only_suspect:  # where the folds' networks disagree, as in a corner, they cannot overrule a reading
        X = encoding.encode_inputs(given.rows.X)
        scatter = np.std([network.predict(X, 1) for network in current.trial.race.entries[0].best_networks], axis=0)
        gross &= np.abs(errors) > _BEYOND_SCATTER * scatter
    return gross & (given.rows.observations == 1)[:, None]


def _gap_weight(errors: Floats, has_gap: np.ndarray) -> float:
    """A row that lacks an input that matters is as good as noisier, and should weigh less in proportion."""
    whole, lacking = (np.square(errors[rows][~np.isnan(errors[rows])]) for rows in (~has_gap, has_gap))
    if len(whole) < len(lacking) or not lacking.any():
        return 1.0
    return float(np.clip(whole.mean() / lacking.mean(), 1e-12, 1.0))
