"""Choosing logarithms of inputs and targets, by short races of one model."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cln._typing import Floats
from cln.estimators.fitting.candidates import FEW_ROWS, Model
from cln.estimators.fitting.given import Given
from cln.estimators.fitting.race import Race
from cln.estimators.fitting.rows import evenly
from cln.estimators.scaling import Encoding

_DECADE = 10.0
_MIN_RATIO = 1.5  # over a shorter range, a logarithm is all but straight
_MIN_DISTINCT = 4
_MAX_ROWS = 10_000
_ABOUT_EQUAL = 1.1  # mean squares: a twentieth in the error
_A_TOSS_UP = 0.5  # standard errors
_DECISIVE = 3.0
_ROUNDS_TO_SETTLE = 20
_CLEAR_GAIN = 0.1  # in log likelihood a row: as much as a tenth less error


class Trial(NamedTuple):
    """An encoding, and a race of one model under it."""

    encoding: Encoding
    race: Race
    reserves: list[Model]
    """For a close call, which one network that is stuck could decide."""

    @property
    def outputs(self) -> Floats:
        return min(self.race.entries, key=lambda entry: min(entry.losses)).best_outputs


def fixed_encoding(given: Given) -> Encoding:
    """With no transform but one that the user has asked for."""
    is_logged = np.full(given.rows.y.shape[1], given.target_transform == "log")
    if is_logged.any() and np.nanmin(given.rows.y) <= 0.0:
        raise ValueError(f'target_transform="log" needs positive targets, and one is {np.nanmin(given.rows.y):g}')
    return given.encoding(np.zeros(given.rows.X.shape[1]), is_logged)


def best_transforms(given: Given, run: Callable[[Encoding], Trial], known: Trial | None = None) -> Trial:
    """Inputs that span decades may be logged. With a logged target all positive ones may be, as a power law asks.

    `known` is the trial of the fixed encoding, if that has been run.
    """
    fixed = fixed_encoding(given)
    if not all(each.is_about_outputs for each in given.constraints):
        return known or run(fixed)
    X = given.rows.X[evenly(len(given.rows.X), _MAX_ROWS)]
    decades = _knees(X)
    low = np.fmin.reduce(X)
    is_positive = (
        (low > 0.0) & (np.fmax.reduce(X) / _MIN_RATIO > low) & ((low < X) & (np.fmax.reduce(X) > X)).any(axis=0)
    )
    powers = np.where(is_positive, low / _DECADE, decades)

    def best_inputs(is_logged: np.ndarray) -> Trial:
        plain = known if known and is_logged is fixed.is_logged else run(given.encoding(fixed.knees, is_logged))
        knees = powers if is_logged.any() else decades
        if not knees.any():
            return plain
        warped = run(given.encoding(knees, is_logged))
        judge = plain.race.judge
        is_large = judge.loss(plain.outputs) > _ABOUT_EQUAL * judge.loss(warped.outputs)
        return warped if judge.excess(plain.outputs, warped.outputs) > (1.0 if is_large else 2.0) else plain

    plain = best_inputs(fixed.is_logged)
    loggable = _loggable(given)
    if not loggable.any():
        return plain
    logged = best_inputs(loggable)
    is_logged = _logs_that_help(given, plain, logged)
    if is_logged.any() and given.rows.y.size <= FEW_ROWS and not _is_decisive(given, plain, logged):
        for trial in (plain, logged):  # an early lead often fades
            trial.race.enter(trial.reserves)
            trial.race.run(_ROUNDS_TO_SETTLE)
        is_logged = _logs_that_help(given, plain, logged)
    if (is_logged == loggable).all():
        return logged
    return best_inputs(is_logged) if is_logged.any() else plain


def _knees(X: Floats) -> Floats:
    """(inputs,): where a column that spans decades is to turn from straight to logarithmic; 0 for any other."""
    knees = np.zeros(X.shape[1])
    for j, column in enumerate(X.T):
        sizes = np.unique(np.abs(column[np.nan_to_num(column) != 0.0]))
        if len(sizes) >= _MIN_DISTINCT and sizes[-1] / _DECADE > sizes[(len(sizes) - 1) // 2]:
            # Where the values cross zero, the smallest sizes are no finer in scale than the usual ones.
            crosses_zero = np.nanmin(column) < 0.0 < np.nanmax(column)
            knees[j] = sizes[len(sizes) // (2 if crosses_zero else 50)]
    return knees


def _loggable(given: Given) -> np.ndarray:
    """(outputs,): the targets that are positive, vary enough, and whose constraints would hold for a logarithm."""
    y = given.rows.y
    loggable = np.zeros(y.shape[1], bool)
    if given.target_transform == "auto" and given.loss.is_quadratic:
        low = np.fmin.reduce(y)
        loggable = (low > 0.0) & (np.fmax.reduce(y) / _MIN_RATIO > low)
    if loggable.any() and given.constraints:
        try:
            given.scaled_constraints(given.encoding(np.zeros(given.rows.X.shape[1]), loggable))
        except ValueError:
            loggable[:] = False
    return loggable


def _logs_that_help(given: Given, plain: Trial, logged: Trial) -> np.ndarray:
    return np.array(
        [can and _log_is_better(given, plain, logged, k) for k, can in enumerate(logged.encoding.is_logged)]
    )


def _is_decisive(given: Given, plain: Trial, logged: Trial) -> bool:
    """Whether the logarithms have cut the error to a small part."""
    y = given.rows.y[plain.race.held_rows]
    errors = [
        np.nansum(np.abs(each.encoding.decode(each.outputs) - y) / plain.encoding.outputs.scale)
        for each in (plain, logged)
    ]
    return bool(errors[0] > _DECISIVE * errors[1])


def _log_is_better(given: Given, plain: Trial, logged: Trial, output: int) -> bool:
    """If its squared error is likely less; or is not clearly more, and its errors are clearly relative ones."""
    race = plain.race
    y = given.rows.y[race.held_rows, output]
    known = ~np.isnan(y)
    if not known.any():
        return False
    unit = plain.encoding.outputs.scale[output]
    first, second = (each.encoding.decode(each.outputs)[:, output] for each in (plain, logged))
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        squares = np.where(known, np.square((np.array([first, second]) - y) / unit), 0.0)
        relative = np.where(known, np.square(np.log(second / y)), 0.0)
        excess = race.judge.standard_errors(squares[1] - squares[0])
        variances = squares[0, known].mean(), relative[known].mean()
        plain_surprise = np.log(variances[0]) + squares[0] / variances[0]
        logged_surprise = np.log(variances[1]) + relative / variances[1] + 2.0 * np.log(y / unit)
        gain = (plain_surprise - logged_surprise)[known].mean() / 2.0
    is_as_good = excess < _A_TOSS_UP or squares[1].sum() < _ABOUT_EQUAL * squares[0].sum()
    return bool(excess < -1.0 or (is_as_good and gain > _CLEAR_GAIN))
