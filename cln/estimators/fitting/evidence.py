"""MacKay's evidence framework: a network's prior precisions and noise, from its Laplace posterior."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from cln._jit.threads import team_of
from cln._typing import Floats, Integers
from cln.estimators.fitting.rows import evenly
from cln.estimators.fitting.task import Task
from cln.methods.lm import LM
from cln.models.network import Network
from cln.networks.architecture import Architecture
from cln.networks.layout import FAN_IN, OFFSET, UNITS
from cln.networks.mlp import MLP
from cln.objectives import laplace
from cln.objectives.problem import NetworkObjective

_BIAS_PRECISION = 0.1  # a unit may be centred three standard deviations out
_OUTPUT_BIAS_PRECISION = 1e-4  # all but free
_PRECISIONS = (1e-4, 1e8)
MIN_NOISE = 1e-11  # below it, rounding spoils the posterior
_MAX_NOISE_FALL = 3.0  # in one round, so that the fit goes from smooth to sharp
_KRONECKER_ROWS = 4096


class State(NamedTuple):
    """A network after some rounds. It was last trained to minimise sum(loss / balance) + sum(ridge * weights^2) / 2."""

    network: Network
    ridge: Floats
    """(n_weights,)"""
    balance: Floats
    """(outputs,): each output's noise variance over `noise`."""
    noise: float
    """The noise variance; 1 for classes. The weights' prior precisions are ridge / noise."""
    curve: Floats = np.empty(0)
    """The objective by epoch."""
    damping: float = LM.damping


def exact_cost(architecture: Architecture, n_rows: int) -> float:
    """Multiply-adds to form and factor the Gauss-Newton matrix, or its dual form if that is smaller."""
    n_weights = architecture.n_weights
    residuals = n_rows * architecture.n_outputs
    if residuals >= n_weights:
        return n_weights**2 * (residuals + n_weights / 3) / 2
    units, fan_ins = architecture.layout().blocks[:, [UNITS, FAN_IN]].sum(axis=0).tolist()
    return (residuals**2 * (units + residuals / 3) + n_rows**2 * fan_ins) / 2


@functools.lru_cache(64)
def _groups(architecture: Architecture) -> Integers:
    """(n_weights,): which share a precision. 0 is for biases; then come an MLP's inputs, and then the later blocks."""
    blocks = architecture.layout().blocks
    first = np.tile(np.arange(blocks[0, FAN_IN]), blocks[0, UNITS])
    later = np.arange(blocks[0, FAN_IN], blocks[0, FAN_IN] + len(blocks) - 1).repeat(
        blocks[1:, UNITS] * blocks[1:, FAN_IN]
    )
    return np.concatenate([first, later]) * (architecture.penalised() > 0.0)


def first_precisions(architecture: Architecture, steepness: float = 0.0) -> Floats:
    blocks = architecture.layout().blocks
    precisions = np.where(_groups(architecture) > 0, 1.0, _BIAS_PRECISION)
    precisions[blocks[-1, OFFSET] :: blocks[-1, FAN_IN]] = _OUTPUT_BIAS_PRECISION
    if isinstance(architecture, MLP) and len(blocks) > 1:
        first = architecture.split(precisions)[0]
        if steepness:
            first[:, 0] = 1.0 / steepness**2
            first[:, 1:] = min(architecture.n_inputs / steepness**2, 1.0)
        else:  # so that a unit's input has a standard deviation of at most 2
            first[:, 1:] = max(architecture.n_inputs / 4, 1.0)
    return precisions


def reestimated(task: Task, state: State, determined: Floats, pooling: float, sparsity: float) -> State:
    """MacKay's updates: a group's precision is its determined weights over their sum of squares, and so the noise's."""
    architecture = state.network.architecture
    groups = _groups(architecture)
    columns = _columns(architecture)
    counts = np.bincount(groups, (determined / np.bincount(columns))[columns]).clip(1e-9)
    squares = np.bincount(groups, state.network.weights**2) + 1e-30
    inputs = slice(1, architecture.layout().blocks[0, FAN_IN])
    if pooling and len(counts[inputs]):
        squares[inputs] += pooling * squares[inputs].sum() / counts[inputs].sum()
        counts[inputs] += pooling
    counts[inputs] *= sparsity
    precisions = state.ridge / state.noise
    halfway = np.sqrt(precisions * (counts / squares)[groups]).clip(*_PRECISIONS)  # whole steps would overshoot
    precisions = np.where(groups > 0, halfway, precisions)
    if task.loss.is_for_classes:
        return state._replace(ridge=precisions)
    fall = _MAX_NOISE_FALL ** (1 + (len(task.rows.X) > 2 * determined.sum()))  # twice as fast while rows are to spare
    least = np.maximum(state.noise * state.balance / fall, MIN_NOISE)
    variances = np.maximum(noise_variances(task, state.network, determined.sum()), least)
    noise = _typical(variances)
    return state._replace(ridge=noise * precisions, noise=noise, balance=variances / noise)


def _typical(variances: Floats) -> float:
    return float(variances[0] if len(variances) == 1 else np.exp(np.log(variances).mean()))


def noise_variances(task: Task, network: Network, determined: float) -> Floats:
    """(outputs,): the residuals' squares over their degrees of freedom. A specimen's replicates count as one."""
    rows = task.rows
    outputs = network.predict(rows.X, 1)
    weight = rows.weight[:, None] * task.known
    _, specimen = np.unique(rows.specimen, return_inverse=True)
    if specimen.max() + 1 < len(specimen) and task.fits_mean:
        errors = weight * np.where(task.known, outputs - rows.y, 0.0)
        sums, totals = (np.column_stack([np.bincount(specimen, each) for each in part.T]) for part in (errors, weight))
        squares = (sums**2 / np.maximum(totals, np.finfo(float).tiny)).sum(axis=0)
        counts = np.count_nonzero(totals, axis=0)
    else:
        squares = (weight * task.losses(outputs)).sum(axis=0)
        counts = rows.observations @ task.known
    return squares / np.maximum(counts * (1.0 - determined / counts.sum()), 0.1)


_columns = functools.lru_cache(64)(lambda architecture: laplace.columns_of(architecture.layout().blocks))


def posterior(task: Task, state: State, is_exact: bool) -> laplace.Posterior:
    architecture = state.network.architecture
    weights = state.network.weights
    columns = _columns(architecture)
    # A given ridge leaves the biases free, and a posterior needs some prior for each weight.
    ridge = np.where(state.ridge > 0.0, state.ridge, max(state.ridge.max(), MIN_NOISE) * _BIAS_PRECISION)
    by_column = np.empty(columns.max() + 1)
    by_column[columns] = ridge
    problem = (task if is_exact else _sampled(task)).problem(architecture, ridge, state.balance)
    objective = NetworkObjective(problem, team_of(1))
    if is_exact and problem.y.size >= len(weights):
        return laplace.Primal(objective.curvature, weights, ridge, columns)
    factors = laplace.jacobian_factors(objective.batch, problem.loss.weigh(), weights)
    if is_exact:
        return laplace.Dual(factors, by_column)
    return laplace.Kronecker(factors, by_column, int(task.known.sum()))


def _sampled(task: Task) -> Task:
    """On enough rows to estimate the Kronecker factors, weighted to stand for all."""
    n_rows, n_outputs = task.rows.y.shape
    rows = task.rows.where(evenly(n_rows, max(_KRONECKER_ROWS // n_outputs, 256)))
    return dataclasses.replace(task, rows=rows._replace(weight=rows.weight * (n_rows / len(rows.X))))
