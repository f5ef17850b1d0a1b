"""Training one network in rounds, between which its regularisation is learnt by MacKay's evidence framework."""

import dataclasses
import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cln._jit.threads import team_of, threads
from cln._typing import Floats, Integers
from cln.estimators.fitting.rows import evenly
from cln.estimators.fitting.task import Task
from cln.methods.first_order.adam import Adam
from cln.methods.lm import LM, DampedMethod
from cln.methods.method import Method
from cln.models.network import Network
from cln.networks.architecture import Architecture
from cln.networks.layout import FAN_IN, OFFSET, UNITS
from cln.networks.mlp import MLP
from cln.objectives import laplace
from cln.objectives.problem import NetworkObjective, Problem, pattern_cost
from cln.objectives.standardization import Standardization
from cln.training.start import Start
from cln.training.trainer import StopRules, Trainer

# On scaled data, weights of about 1 and a tenth of the variance as noise are the ordinary things to start from.
_FIRST_NOISE = 0.1
_BIAS_PRECISION = 0.1  # a unit may be centred three standard deviations out
_OUTPUT_BIAS_PRECISION = 1e-4  # all but free
_PRECISIONS = (1e-4, 1e8)
_MIN_NOISE = 1e-11  # below it, rounding spoils the posterior
_MAX_NOISE_FALL = 3.0  # in one round, so that the fit goes from smooth to sharp
_RATE_FALL = 0.5
_WARMUP = 0.1
_CHEAP = 1e7  # multiply-adds
_KRONECKER_ROWS = 4096
_MAX_PATTERNS_FOR_INIT = 4096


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


class Limits(NamedTuple):
    """On one round."""

    epochs: int
    seconds: float | None = None
    n_jobs: int | None = 1


@dataclass(frozen=True)
class Learner:
    """A kind of network, and how it is trained."""

    architecture: Architecture
    method: Method
    epochs: int
    """In one round."""
    rounds: int
    """The most that are worth their time."""
    pooling: float = 0.0
    """How many weights' worth of evidence it takes to move an input's precision from the common one."""
    steepness: float = 0.0
    """If not 0, each first unit starts as a step of this slope in one input, at the value of a random row."""
    cycles: tuple[tuple[int, float], ...] = ()
    """Inputs and frequencies, for each of which two sine units start as a sine and a cosine."""
    sparsity: float = 1.0
    """How many times more than chance an input must explain to be kept."""
    first_noise: float = _FIRST_NOISE
    anneals: bool = False
    """Whether a round is one cycle of Adam's schedule, in float32, with a lower rate than the last."""
    ridge: float | None = None
    """If given, it is not learnt."""
    is_frozen: bool = False
    """Whether rounds keep the regularisation that they are given."""

    def __str__(self) -> str:
        shape = self.architecture
        if not isinstance(shape, MLP):
            return type(shape).__name__
        if len(shape.layers) == 2:
            return "linear" if self.pooling else "sparse linear"
        return f"{'-'.join(map(str, shape.layers))} {'steep ' if self.steepness else ''}{shape.activation}"

    @property
    def is_linear(self) -> bool:
        return isinstance(self.architecture, MLP) and len(self.architecture.layers) == 2

    def round_cost(self, n_rows: int) -> float:
        """About how many multiply-adds a round takes."""
        cost: float = n_rows * pattern_cost(self.architecture)
        if isinstance(self.method, DampedMethod):
            cost += exact_cost(self.architecture, n_rows)
        return self.epochs * cost

    def start(self, task: Task, rng: np.random.Generator) -> State:
        """Random weights that meet the constraints, if any can be found."""
        architecture = self.architecture
        n_outputs = architecture.n_outputs
        noise = 1.0 if task.loss.is_for_classes else self.first_noise
        if self.ridge is None:
            ridge = noise * _first_precisions(architecture, self.steepness)
        else:
            ridge = self.ridge * architecture.penalised()
        state = State(Network(architecture, np.ones(architecture.n_weights)), ridge, np.ones(n_outputs), noise)
        some = task.where(evenly(len(task.rows.X), _MAX_PATTERNS_FOR_INIT)).problem(architecture, ridge, state.balance)
        model = architecture.suited_to(some.y)
        weights = model.initial_weights(some.X, some.y, rng)
        if self.steepness:
            _make_steep(model, weights, some.X, self.steepness, rng)
        if self.cycles:
            _make_cyclic(model, weights, ridge, self.cycles)
        if not task.constraints:
            return state._replace(network=Network(model, weights))
        return self._train(task, state, model, weights, Limits(0), rng)

    def advance(self, task: Task, state: State, limits: Limits, rng: np.random.Generator) -> State:
        """One round: learn the regularisation from the last, if there was one, and train."""
        if len(state.curve) and self.ridge is None and not self.is_frozen:
            state = _reestimated(task, state, self._posterior(task, state).determined, self.pooling, self.sparsity)
        limits = limits._replace(epochs=min(limits.epochs, self.epochs))
        return self._train(task, state, state.network, state.network.weights, limits, rng)

    def uncertainty(self, task: Task, state: State, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Draws (count, n_weights) of the weights' errors, and each output's noise variance."""
        posterior = self._posterior(task, state)
        variances = np.maximum(_noise_variances(task, state.network, posterior.determined.sum()), _MIN_NOISE)
        noise = state.noise
        if self.ridge is not None:  # the evidence's best for this ridge, which is not 0 even if the fit is exact
            squares = (task.rows.weight @ task.losses(state.network.predict(task.rows.X, 1)) / state.balance).sum()
            squares += state.ridge @ state.network.weights**2
            noise = max(squares / (task.rows.observations @ task.known).sum(), _MIN_NOISE)
        return math.sqrt(noise) * posterior.sample(count, rng), variances

    def _posterior(self, task: Task, state: State) -> laplace.Posterior:
        """Exact where that costs no more than a few epochs."""
        n_rows = len(task.rows.X)
        affordable = max(10 * self.round_cost(n_rows) / self.epochs, _CHEAP)
        return _posterior(
            task, state, isinstance(self.method, DampedMethod) or exact_cost(self.architecture, n_rows) <= affordable
        )

    def _train(
        self,
        task: Task,
        state: State,
        model: Architecture | Network,
        weights: Floats,
        limits: Limits,
        rng: np.random.Generator,
    ) -> State:
        method = self.method
        if type(method) is LM and len(state.curve):
            method = dataclasses.replace(method, damping=state.damping)
        if self.anneals:
            assert isinstance(method, Adam)
            epochs = max(limits.epochs, 1)
            rate = method.rate * _RATE_FALL ** (len(state.curve) / self.epochs)
            method = dataclasses.replace(method, rate=rate, warmup_epochs=_WARMUP * epochs, decay_epochs=epochs)
        start = Start(model, None, method)
        if task.constraints or start.architecture.output_range is not None:
            from cln.constraints._solver.start import ConstrainedStart  # a free fit need not wait for this import

            start = ConstrainedStart(start, task.constraints, False, task.loss)
        problem = start.suit_limits(task.problem(start.architecture, state.ridge, state.balance))
        problem = problem.in_precision("float32" if self.anneals else "float64")
        method.check_size(problem)
        with threads(limits.n_jobs, method.parallel_cost(problem)) as team:
            objective = NetworkObjective(problem, team)
            make_trainer = functools.partial(Trainer, objective, rng=rng)
            rules = StopRules(limits.epochs, limits.seconds)
            trainer, report, _ = start.prepare(make_trainer, objective, Standardization(problem), weights, rules)
            run = report(trainer.run())
        if run.stop == "diverged":
            raise ValueError(f'training by "{method.name}" {run.reason}')
        unmet = " and ".join(each.name for each in run.constraints if not each.holds)
        if unmet:
            raise UnmetError(
                f"the fit could not meet {unmet}: check that they agree, add hidden units or raise tolerance="
            )
        damping = float(trainer.stepper.state.get("damping", [state.damping])[0])
        curve = np.concatenate([state.curve, run.history["loss"]])
        return state._replace(network=run.network, curve=curve, damping=max(damping, _MIN_NOISE * LM.damping))


class UnmetError(ValueError):
    """No weights were found that meet the constraints."""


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


def _first_precisions(architecture: Architecture, steepness: float = 0.0) -> Floats:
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


def _make_steep(mlp: Architecture, weights: Floats, X: Floats, steepness: float, rng: np.random.Generator) -> None:
    assert isinstance(mlp, MLP)
    first = mlp.split(weights)[0]
    inputs = np.resize(rng.permutation(mlp.n_inputs), len(first))
    slopes = steepness * rng.choice([-1.0, 1.0], len(first))
    first[:] = 0.0
    first[np.arange(len(first)), 1 + inputs] = slopes
    first[:, 0] = -slopes * X[rng.integers(len(X), size=len(first)), inputs]


def _make_cyclic(mlp: Architecture, weights: Floats, ridge: Floats, cycles: tuple[tuple[int, float], ...]) -> None:
    assert isinstance(mlp, MLP)
    first = mlp.split(weights)[0]
    for place, (feature, frequency) in enumerate(cycles):
        pair = first[2 * place : 2 * place + 2]
        pair[:] = 0.0
        pair[:, 0] = 0.0, 0.5 * math.pi
        pair[:, 1 + feature] = frequency
        mlp.split(ridge)[0][:, 1 + feature] /= frequency**2


def _reestimated(task: Task, state: State, determined: Floats, pooling: float, sparsity: float) -> State:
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
    least = np.maximum(state.noise * state.balance / fall, _MIN_NOISE)
    variances = np.maximum(_noise_variances(task, state.network, determined.sum()), least)
    noise = _typical(variances)
    return state._replace(ridge=noise * precisions, noise=noise, balance=variances / noise)


def _typical(variances: Floats) -> float:
    return float(variances[0] if len(variances) == 1 else np.exp(np.log(variances).mean()))


def _noise_variances(task: Task, network: Network, determined: float) -> Floats:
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


def _posterior(task: Task, state: State, is_exact: bool) -> laplace.Posterior:
    architecture = state.network.architecture
    weights = state.network.weights
    columns = _columns(architecture)
    # A given ridge leaves the biases free, and a posterior needs some prior for each weight.
    ridge = np.where(state.ridge > 0.0, state.ridge, max(state.ridge.max(), _MIN_NOISE) * _BIAS_PRECISION)
    by_column = np.empty(columns.max() + 1)
    by_column[columns] = ridge
    problem = task.problem(architecture, ridge, state.balance)
    if not is_exact:
        problem = _sampled(problem)
    objective = NetworkObjective(problem, team_of(1))
    if is_exact and problem.y.size >= len(weights):
        return laplace.Primal(objective.curvature, weights, ridge, columns)
    factors = laplace.jacobian_factors(objective.batch, problem.loss.weigh(), weights)
    if is_exact:
        return laplace.Dual(factors, by_column)
    return laplace.Kronecker(factors, by_column, int(task.known.sum()))


def _sampled(problem: Problem) -> Problem:
    """On enough rows to estimate the Kronecker factors, weighted to stand for all."""
    chosen = evenly(len(problem.X), max(_KRONECKER_ROWS // problem.y.shape[1], 256))
    some = Problem.checked(problem.architecture, problem.X[chosen], problem.y[chosen])
    weight = problem.sample_weight[chosen] * (len(problem.X) / len(chosen))
    missing = None if problem.missing is None else problem.missing[chosen]
    return dataclasses.replace(problem, X=some.X, y=some.y, sample_weight=weight, missing=missing)
