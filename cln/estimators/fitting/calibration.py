"""Making error bars and class probabilities agree with what happened on held-out rows."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from scipy import optimize, special

from cln._typing import Floats
from cln.estimators.error_bars import NORMAL_SCORES, ErrorBars
from cln.estimators.fitting.candidates import Settings, learner
from cln.estimators.fitting.deviance import deviance
from cln.estimators.fitting.held_out import HeldOut
from cln.estimators.fitting.importance import relevant_inputs
from cln.estimators.fitting.judge import Judge
from cln.estimators.fitting.members import Member, uncertainties
from cln.estimators.fitting.race import Race
from cln.estimators.fitting.rows import N_FOLDS, evenly
from cln.estimators.fitting.splits import default_splits
from cln.estimators.fitting.task import Task
from cln.estimators.fitting.workers import Workers
from cln.models.network import Network
from cln.networks.mlp import MLP

_MIN_ROWS_FOR_UNEVEN = 50
_MAX_ROWS_FOR_UNEVEN = 5000
_UNITS = 6
_ROUNDS = 8
_PRIOR_ROWS = 20  # that the normal distribution counts as: fewer errors than this show nothing of a 5% tail
_MAX_TEMPERATURE = 4.0


def error_bars(members: Sequence[Member], held: HeldOut | None, workers: Workers, seed: int) -> ErrorBars:
    """Those of the Laplace approximation, corrected by the held-out errors if there are any."""
    draws, noises = zip(*uncertainties(members, workers, seed), strict=True)
    noise = np.mean(noises, axis=0)
    quantiles = np.tile(NORMAL_SCORES, (len(noise), 1))
    bars = ErrorBars(list(draws), noise, np.ones(len(noise)), [], np.empty(0, np.int64), quantiles)
    if held is None:
        return bars
    rows = held.task.rows
    scores = (rows.y - held.outputs) / np.sqrt(held.variances)
    shares = rows.weight[:, None] * held.task.known
    factor = np.nansum(shares * scores**2, axis=0) / np.maximum(shares.sum(axis=0), 1e-300)
    bars = bars._replace(factor=np.where(factor > 0.0, factor, 1.0))
    scores /= np.sqrt(bars.factor)
    if len(scores) >= _MIN_ROWS_FOR_UNEVEN and workers.seconds_left:
        bars = bars._replace(correction_inputs=relevant_inputs([each.state.network for each in members], rows.X)[0])
        features = np.c_[rows.X[:, bars.correction_inputs], held.outputs]
        corrections, logarithms = _corrections(held, features, scores, workers, seed)
        bars = bars._replace(corrections=corrections)
        scores *= np.exp(-0.5 * logarithms)
    found = [_quantiles(scores[known, k], rows.weight[known]) for k, known in enumerate(held.task.known.T)]
    return bars._replace(quantiles=np.array(found))


def _corrections(
    held: HeldOut, features: Floats, scores: Floats, workers: Workers, seed: int
) -> tuple[list[Network], Floats]:
    """Networks for the logarithm of the scores' mean square, and their outputs, held out where they can be.

    There are none unless they beat a constant.
    """
    chosen = evenly(len(scores), _MAX_ROWS_FOR_UNEVEN)
    rows = held.task.rows._replace(X=features, y=np.log(np.maximum(scores**2, 1e-6))).where(chosen)
    task = Task(rows._replace(specimen=np.arange(len(chosen))), deviance(np.ones(scores.shape[1])), "linear")
    is_by_split = len(np.unique(held.split)) >= N_FOLDS  # so that groups stay whole
    splits = default_splits(
        task.rows, (held.split if is_by_split else held.task.rows.specimen)[chosen], False, np.random.default_rng(seed)
    )
    if not splits:
        return [], np.zeros(1)
    race = Race(task, splits, workers, seed, enough=_MAX_ROWS_FOR_UNEVEN // 2)
    mlp = MLP([features.shape[1], _UNITS, scores.shape[1]])
    race.enter([dataclasses.replace(learner(task, Settings(), mlp, pooling=1.0), first_noise=2.0)])  # a chi-square's
    race.run(_ROUNDS)
    (entry,) = race.entries
    if race.judge.excess(np.zeros_like(entry.best_outputs), entry.best_outputs) <= 1.0:
        return [], np.zeros(1)
    networks = entry.best_networks
    logarithms = np.mean([network.predict(features, 1) for network in networks], axis=0)
    logarithms[chosen[race.held_rows]] = entry.best_outputs
    return networks, logarithms


def _quantiles(scores: Floats, weight: Floats) -> Floats:
    """At NORMAL_SCORES. The k-th of n scores is the quantile k / (n + 1); beyond them the tails go on as they ended."""
    if not len(scores):
        return NORMAL_SCORES
    order = np.argsort(scores)
    shares = weight[order] / weight.mean()
    places = special.ndtri((np.cumsum(shares) - 0.5 * shares + 0.5) / (len(scores) + 1))
    found = np.interp(NORMAL_SCORES, places, scores[order])
    ends = NORMAL_SCORES.clip(places[0], places[-1])
    found += (NORMAL_SCORES - ends) * np.maximum(found / np.where(ends == 0.0, np.inf, ends), 1.0)
    return found + (NORMAL_SCORES - found) * _PRIOR_ROWS / (len(scores) + _PRIOR_ROWS)


def sharpening(judge: Judge, probabilities: Floats) -> float:
    """What to multiply the logits by (temperature scaling); 1 unless the held-out rows show a need."""

    def scaled(log_factor: float) -> Floats:
        return sharpened(probabilities, np.exp(log_factor), judge.task.output)

    reach = np.log(_MAX_TEMPERATURE)
    best = optimize.minimize_scalar(
        lambda each: judge.loss(scaled(each)), bounds=(-reach, reach), options={"xatol": 0.01}
    ).x
    return float(np.exp(best)) if judge.excess(probabilities, scaled(best)) > 1.0 else 1.0


def sharpened(probabilities: Floats, factor: float, output: str) -> Floats:
    """With their logits multiplied by `factor`."""
    safe = probabilities.clip(1e-300, 1.0 - 1e-16)
    if output == "softmax":
        return special.softmax(factor * np.log(safe), axis=1)
    return special.expit(factor * special.logit(safe))
