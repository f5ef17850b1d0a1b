"""A layer of sine units with random frequencies: a network that stands for a Gaussian process (Rahimi and Recht).

Only the frequencies' scale for each input and the output weights are fitted, both by the evidence. Trained layers
make do with a few units, and so do worse on a very smooth function of few inputs, and miss a fast cycle.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, special
from scipy.linalg import lapack
from scipy.stats import qmc

from cln._typing import Floats
from cln.estimators.fitting.evidence import State
from cln.estimators.fitting.learner import Limits
from cln.estimators.fitting.rows import evenly
from cln.estimators.fitting.task import Task
from cln.models.network import Network
from cln.networks.mlp import MLP

UNITS = 256  # for each output
MAX_INPUTS = 12  # beyond this, so few units cannot stand for the process
MAX_OUTPUTS = 4
MAX_ROWS = 5000
_ROWS_FOR_SCALES = 300
_LOG_SCALES = (math.log(1e-3), math.log(300.0))
_LOG_RATIOS = (math.log(1e-12), math.log(1e3))
_RATIOS = np.logspace(-18, 3, 43)
_FIRST_SCALES = np.geomspace(0.3, 30.0, 7)
_FIRST_RATIOS = (1e-1, 1e-4, 1e-9)
_ROWS_FOR_ALL_STARTS = 100
_MAX_STEPS = 30
_REACH = 6.0  # deviations: the density there is 1e-8 of its peak
_FIXED = math.inf  # as a ridge, it marks weights that are not trained


@dataclass(frozen=True)
class Fourier:
    """Takes the place of a `Learner`. Its one round is exact."""

    n_inputs: int
    n_outputs: int
    is_frozen: bool = False
    """Whether to keep the frequencies."""

    rounds = 1
    epochs = 1
    is_linear = False

    def __str__(self) -> str:
        return "random Fourier features"

    @property
    def architecture(self) -> MLP:
        return MLP([self.n_inputs, UNITS * self.n_outputs, self.n_outputs], "sine")

    def round_cost(self, n_rows: int) -> float:
        return self.n_outputs * (_MAX_STEPS * min(n_rows, _ROWS_FOR_SCALES) ** 3 + 4.0 * n_rows * UNITS**2)

    def start(self, task: Task, rng: np.random.Generator) -> State:
        mlp = self.architecture
        return State(
            Network(mlp, np.zeros(mlp.n_weights)), np.full(mlp.n_weights, _FIXED), np.ones(self.n_outputs), 1.0
        )

    def advance(self, task: Task, state: State, limits: Limits, rng: np.random.Generator) -> State:
        mlp = self.architecture
        weights = state.network.weights.copy()
        ridge = state.ridge.copy()
        first, last = mlp.split(weights)
        objective = 0.0
        for k, units, X, y, weight in self._outputs(task):
            ridges = mlp.split(ridge)[1][k, 1:][units]
            variances = 1.0 / ridges
            if not self.is_frozen:
                earlier = (
                    np.sqrt(np.average(first[units, 1:] ** 2, axis=0, weights=variances)) if variances.any() else None
                )
                first[units], variances = _random_units(_best_scales(X, y, weight, earlier), rng)
            solution = _solve(first[units], variances, X, y, weight)
            last[k, 0] = solution.bias
            if task.growth is not None and task.growth[k]:  # Duan's smearing, from the geometric mean to the mean
                exponents = task.growth[k] * solution.residuals
                last[k, 0] += special.logsumexp(exponents, b=weight / weight.sum()) / task.growth[k]
            last[k, 1:][units] = solution.weights
            mlp.split(ridge)[1][k, 0] = 0.0
            ridges[:] = solution.ridge / solution.spreads**2
            objective += solution.objective
        return state._replace(network=Network(mlp, weights), ridge=ridge, curve=np.append(state.curve, objective))

    def uncertainty(self, task: Task, state: State, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        first, last = self.architecture.split(state.network.weights)
        draws = np.zeros((count, *last.shape))
        variances = np.ones(self.n_outputs)
        for k, units, X, y, weight in self._outputs(task):
            solution = _solve(first[units], 1.0 / self.architecture.split(state.ridge)[1][k, 1:][units], X, y, weight)
            variances[k] = solution.noise
            prior = rng.standard_normal((count, UNITS))
            kept = np.sqrt(solution.ridge / (solution.values**2 + solution.ridge))
            errors = prior - (prior @ solution.directions.T * (1.0 - kept)) @ solution.directions
            errors *= solution.spreads * math.sqrt(solution.noise / solution.ridge)
            draws[:, k, 1:][:, units] = errors
            draws[:, k, 0] = -errors @ solution.means
        return np.hstack([np.zeros((count, first.size)), draws.reshape(count, -1)]), variances

    def _outputs(self, task: Task) -> list[tuple[int, slice, Floats, Floats, Floats]]:
        """Each output, with its own units, and the rows that know it."""
        rows = task.rows
        return [
            (k, slice(k * UNITS, (k + 1) * UNITS), rows.X[known], rows.y[known, k], rows.weight[known])
            for k, known in enumerate(task.known.T)
            if known.any()
        ]


def _random_units(scales: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """A sine and a cosine for each of some normal frequencies, (UNITS, 1 + inputs); and their weights' prior variances.

    Exact data calls on frequencies five deviations out, which plain draws would never reach. So the radii are drawn
    evenly, and each is weighted by its density.
    """
    n_inputs = len(scales)
    points = qmc.Sobol(1 + n_inputs, rng=rng).random(UNITS // 2).clip(1e-9, 1.0 - 1e-9)
    usual = math.sqrt(n_inputs - 1)
    least = max(usual - _REACH / 3, 0.0)
    radii = least + (usual + _REACH - least) * points[:, 0]
    directions = special.ndtri(points[:, 1:])
    frequencies = scales * directions * (radii / np.linalg.norm(directions, axis=1))[:, None]
    variances = radii ** (n_inputs - 1) * np.exp(-0.5 * radii**2)
    return np.c_[np.tile([0.0, 0.5 * math.pi], UNITS // 2), frequencies.repeat(2, axis=0)], variances.repeat(2)


def _best_scales(X: Floats, y: Floats, weight: Floats, earlier: Floats | None) -> Floats:
    """(inputs,): the inverse lengths at which a Gaussian kernel has the greatest evidence."""
    chosen = evenly(len(X), _ROWS_FOR_SCALES)
    data = X[chosen], y[chosen] - y[chosen].mean(), weight[chosen]
    n_inputs = X.shape[1]

    def value(logs: Floats) -> float:
        return _negative_evidence(logs, *data, with_gradient=False)[0]

    if earlier is None:
        scales = [np.full(n_inputs, scale / math.sqrt(n_inputs)) for scale in _FIRST_SCALES]
    else:
        scales = [earlier]
    # The evidence often has one peak for a smooth trend with noise, and another for an exact fit: start near each.
    starts = [min((np.log(np.append(each, ratio)) for each in scales), key=value) for ratio in _FIRST_RATIOS]
    if len(chosen) > _ROWS_FOR_ALL_STARTS:
        starts = [min(starts, key=value)]
    bounds = [*[_LOG_SCALES] * n_inputs, _LOG_RATIOS]
    options = {"maxfun": _MAX_STEPS, "ftol": 1e-4}
    results = [
        optimize.minimize(_negative_evidence, start, data, "L-BFGS-B", jac=True, bounds=bounds, options=options)
        for start in starts
    ]
    return np.exp(min(results, key=lambda result: result.fun).x[:-1])


def _negative_evidence(
    logs: Floats, X: Floats, y: Floats, weight: Floats, with_gradient: bool = True
) -> tuple[float, Floats]:
    """By row, at the best amplitude; and its gradient. `logs` are of the scales and of noise over amplitude."""
    n = len(X)
    points = X * np.exp(logs[:-1])
    halves = 0.5 * np.square(points).sum(axis=1)
    kernel = np.exp(np.maximum(points @ points.T - halves - halves[:, None], -50.0))
    noise = math.exp(logs[-1]) / weight
    upper, failed = lapack.dpotrf(kernel + np.diag(noise))
    if failed:
        return 1e3, np.zeros(len(logs))
    solved = lapack.dpotrs(upper, y)[0]
    fit = max(float(y @ solved), 1e-300)
    value = 0.5 * math.log(fit) + float(np.log(upper.diagonal()).mean())
    if not with_gradient:
        return value, np.empty(0)
    root = lapack.dtrtri(upper)[0]
    by_kernel = root @ root.T / n - np.outer(solved, solved / fit)
    by_noise = 0.5 * by_kernel.diagonal() @ noise
    by_kernel *= kernel
    by_scales = ((by_kernel @ points) * points).sum(axis=0) - by_kernel.sum(axis=1) @ np.square(points)
    return value, np.append(by_scales, by_noise)


class _Solution(NamedTuple):
    bias: float
    weights: Floats
    ridge: float
    noise: float
    objective: float
    residuals: Floats
    spreads: Floats
    """The prior standard deviations of the weights, up to a factor."""
    means: Floats
    """Of the units' values."""
    values: Floats
    directions: Floats
    """With `values`, the singular value decomposition of the centred and weighted units' values."""


def _solve(units: Floats, variances: Floats, X: Floats, y: Floats, weight: Floats) -> _Solution:
    """Ridge regression on the units' values, with the ridge of greatest evidence."""
    spreads = np.sqrt(variances / variances.mean())
    features = np.sin(X @ units[:, 1:].T + units[:, 0])
    means = np.average(features, axis=0, weights=weight)
    mean = float(np.average(y, weights=weight))
    system = np.sqrt(weight)[:, None] * np.c_[(features - means) * spreads, y - mean]
    if len(system) > 1 + UNITS:
        system = np.linalg.qr(system, mode="r")
    left, values, directions = linalg.svd(system[:, :-1], full_matrices=False)
    projected = left.T @ system[:, -1]
    rest = np.square(system[:, -1] - left @ projected).sum()
    ridges = UNITS / 2 * _RATIOS[:, None]
    fits = rest + (projected**2 * ridges / (values**2 + ridges)).sum(axis=1) + 1e-300
    freedom = max(len(y) - 1, 1)
    best = np.argmin(freedom * np.log(fits) + np.log1p(values**2 / ridges).sum(axis=1))
    ridge = float(ridges[best, 0])
    weights = spreads * ((projected * values / (values**2 + ridge)) @ directions)
    bias = mean - means @ weights
    residuals = y - features @ weights - bias
    noise = fits[best] / freedom
    return _Solution(bias, weights, ridge, noise, 0.5 * fits[best], residuals, spreads, means, values, directions)
