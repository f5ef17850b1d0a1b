"""One fit, from the user's rows to the networks and all that is known about them."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cln._typing import Floats
from cln.estimators.error_bars import ErrorBars
from cln.estimators.fitting import calibration
from cln.estimators.fitting.candidates import Model, Settings, candidates, plain
from cln.estimators.fitting.clipping import clipped
from cln.estimators.fitting.evidence import State
from cln.estimators.fitting.fourier import Fourier
from cln.estimators.fitting.given import Given
from cln.estimators.fitting.held_out import held_out, scores
from cln.estimators.fitting.members import CONTINUED, Member, continued_members, trained, validated_members
from cln.estimators.fitting.mixing import mean_outputs, mixture
from cln.estimators.fitting.pilot import pilot
from cln.estimators.fitting.price import contradiction
from cln.estimators.fitting.race import Race, Track
from cln.estimators.fitting.repeats import distinct_rows
from cln.estimators.fitting.task import Task
from cln.estimators.fitting.transforms import fixed_encoding
from cln.estimators.fitting.workers import Workers
from cln.estimators.scaling import Encoding

_RIDGE_TO_INTERPOLATE = 1e-3
_NETWORKS = 8
_MAX_COST_FOR_ALL = 2e10  # multiply-adds, about a second. Half as many networks still give 6/7 of the gain


@dataclass
class Result:
    """`task` is the one that the members were trained on. The rest is empty where no rows were held out."""

    encoding: Encoding
    task: Task
    members: list[Member]
    error_bars: ErrorBars | None = None
    held_out: dict[str, Any] = field(default_factory=dict)
    held_out_values: tuple[Floats, Floats, Floats] | None = None
    """The actual targets, the predictions and the linear baseline's, in the user's units."""
    search: dict[str, np.ndarray] = field(default_factory=dict)
    set_aside: np.ndarray | None = None
    """(rows, outputs): the gross errors."""
    contradiction: str | None = None


def fit(given: Given, settings: Settings, workers: Workers, rng: np.random.Generator) -> Result:
    """Afresh."""
    seed = int(rng.integers(2**31))
    if settings.ridge is None and (not given.splits or _is_truth_table(given)):
        return _direct(given, dataclasses.replace(settings, ridge=_RIDGE_TO_INTERPOLATE), workers, seed)
    return _validated(given, settings, workers, seed) if given.splits else _direct(given, settings, workers, seed)


def continue_fit(
    given: Given,
    encoding: Encoding,
    states: Sequence[State],
    settings: Settings,
    workers: Workers,
    rng: np.random.Generator,
) -> Result:
    """From these states, whose regularisation stays unless a ridge is given."""
    task = given.task(encoding)
    jobs = []
    for state, own in zip(states, rng.spawn(len(states)), strict=True):
        architecture = state.network.architecture
        model: Model = Fourier(architecture.n_inputs, architecture.n_outputs, is_frozen=True)
        if np.isfinite(state.ridge).all():
            model = dataclasses.replace(plain(task, settings, architecture), is_frozen=True)
            if settings.ridge is not None:
                state = state._replace(ridge=settings.ridge * architecture.penalised())
        jobs.append((Track(model, task, own, [state]), 1))
    with workers.stage("training", 1.0):
        return _with_plain_bars(Result(encoding, task, trained(jobs, workers, None)), workers, int(rng.integers(2**31)))


def _direct(given: Given, settings: Settings, workers: Workers, seed: int) -> Result:
    """With a fixed ridge, on all rows at once."""
    encoding = fixed_encoding(given)
    count = settings.n_networks or _NETWORKS

    def attempt(task: Task) -> Result:
        jobs = [(Track(plain(task, settings), task, rng), 1) for rng in np.random.default_rng(seed).spawn(count)]
        return Result(encoding, task, trained(jobs, workers, None))

    with workers.stage("training", 1.0):
        return _with_plain_bars(clipped(attempt, given.task(encoding)), workers, seed)


def _with_plain_bars(result: Result, workers: Workers, seed: int) -> Result:
    if not result.task.loss.is_for_classes:
        result.error_bars = calibration.error_bars(result.members, None, workers, seed)
    return result


def _validated(given: Given, settings: Settings, workers: Workers, seed: int) -> Result:
    before_all_rows = None if settings.max_epochs is None else max(int(settings.max_epochs / (1.0 + CONTINUED)), 1)
    free = None
    set_aside = None
    if settings.ridge is None and (given.loss.is_quadratic or given.loss.is_for_classes):
        with workers.stage("trying transforms", 0.25):
            given, (encoding, free, _), set_aside = pilot(given, settings, workers, seed, before_all_rows)
    else:
        encoding = fixed_encoding(given)

    def attempt(task: Task) -> Result:
        race = free if free and not task.constraints else Race(task, given.splits, workers, seed, before_all_rows)
        return _raced(given, encoding, race, free, settings, seed)

    return dataclasses.replace(clipped(attempt, given.task(encoding)), set_aside=set_aside)


def _raced(given: Given, encoding: Encoding, race: Race, free: Race | None, settings: Settings, seed: int) -> Result:
    task = race.task
    workers = race.workers
    result = Result(encoding, task, [])
    with workers.stage("trying networks", 0.55):
        race.enter(candidates(task, settings))
        race.run()
        picks = mixture(race.entries, race.judge, settings.n_networks or _NETWORKS)
        cost = sum(rounds * entry.model.round_cost(len(task.rows.X)) for entry, rounds in picks)
        if settings.n_networks is None and cost > _MAX_COST_FOR_ALL:
            picks = mixture(race.entries, race.judge, _NETWORKS // 2)
        mixed = mean_outputs(picks)
        if task.constraints and free is not None:
            result.contradiction = contradiction(race, mixed, free, settings)
    with workers.stage("validating", 0.8):
        members = validated_members(race, picks)
        held = held_out(race, picks, members, seed)
    with workers.stage("training on all rows", 0.95):
        result.members = continued_members(members, task, settings, workers, seed)
    with workers.stage("calibrating", 1.0):
        if not task.loss.is_for_classes:
            gap_factors = np.where(given.has_gap[held.rows], 1.0 / given.gap_weight, 1.0)
            held = held._replace(variances=held.variances * gap_factors[:, None])
            bars = calibration.error_bars(result.members, held, workers, seed)
            indicators = len(given.columns.numeric) + np.arange(len(given.columns.with_missing))
            result.error_bars = bars._replace(gap_inputs=indicators, gap_factor=1.0 / given.gap_weight)
        elif task.has_only_shape_constraints and settings.ridge is None:
            factor = calibration.sharpening(race.judge, mixed)
            held = held._replace(outputs=calibration.sharpened(held.outputs, factor, task.output))
            for member in result.members:
                network = member.state.network
                network.weights[:] *= network.architecture.output_factors(
                    np.full(network.architecture.n_outputs, factor)
                )
    actual = given.rows.y[held.rows]
    result.held_out_values = actual, encoding.decode(held.outputs), encoding.decode(held.baseline)
    ours, linear = (
        scores(actual, each, given.rows.weight[held.rows], given.loss, task.output)
        for each in result.held_out_values[1:]
    )
    n_rows = int(given.rows.observations[np.unique(held.rows)].sum())
    result.held_out = {"split": given.splits.description, "rows": n_rows, **ours, "linear": linear}
    result.search = {
        "model": np.array([str(entry.model) for entry in race.entries], object),
        "epochs": np.array([len(entry.tracks[0].states[entry.best_round].curve) for entry in race.entries]),
        "loss": np.array([min(entry.losses) for entry in race.entries]),
        "networks": np.array([sum(pick.entry is entry for pick in picks) for entry in race.entries]),
    }
    return result


def _is_truth_table(given: Given) -> bool:
    """Whether it gives one class to every combination of some flags and labels: then there is no new row to predict."""
    rows = given.rows
    columns = given.columns
    if len(np.unique(rows.y[:10_000])) > 2 or len(columns.names) > 64 or np.isnan(rows.X).any():
        return False
    levels = {j: len(distinct_rows(rows.X[:, columns.owners == j])[0]) for j in np.unique(columns.owners).tolist()}
    if any(count > 2 and j not in columns.categories for j, count in levels.items()):
        return False
    n_inputs = len(distinct_rows(rows.X)[0])
    has_several_columns = sum(count > 1 for count in levels.values()) > 1
    is_complete = n_inputs == math.prod(levels.values())
    has_one_outcome_each = n_inputs == len(distinct_rows(np.c_[rows.X, rows.y])[0])
    return has_several_columns and is_complete and has_one_outcome_each
