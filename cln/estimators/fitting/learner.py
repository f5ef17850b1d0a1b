"""Training one network in rounds, between which its regularisation is learnt."""

import dataclasses
import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cln._jit.threads import threads
from cln._typing import Floats
from cln.estimators.fitting.evidence import (
    MIN_NOISE,
    State,
    exact_cost,
    first_precisions,
    noise_variances,
    posterior,
    reestimated,
)
from cln.estimators.fitting.rows import evenly
from cln.estimators.fitting.task import Task
from cln.methods.first_order.adam import Adam
from cln.methods.lm import LM, DampedMethod
from cln.methods.method import Method
from cln.models.network import Network
from cln.networks.architecture import Architecture
from cln.networks.mlp import MLP
from cln.objectives import laplace
from cln.objectives.problem import NetworkObjective, pattern_cost
from cln.objectives.standardization import Standardization
from cln.training.start import Start
from cln.training.trainer import StopRules, Trainer

# On scaled data, weights of about 1 and a tenth of the variance as noise are the ordinary things to start from.
_FIRST_NOISE = 0.1
_RATE_FALL = 0.5
_WARMUP = 0.1
_CHEAP = 1e7  # multiply-adds
_MAX_PATTERNS_FOR_INIT = 4096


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
            ridge = noise * first_precisions(architecture, self.steepness)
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
            state = reestimated(task, state, self._posterior(task, state).determined, self.pooling, self.sparsity)
        limits = limits._replace(epochs=min(limits.epochs, self.epochs))
        return self._train(task, state, state.network, state.network.weights, limits, rng)

    def uncertainty(self, task: Task, state: State, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Draws (count, n_weights) of the weights' errors, and each output's noise variance."""
        found = self._posterior(task, state)
        variances = np.maximum(noise_variances(task, state.network, found.determined.sum()), MIN_NOISE)
        noise = state.noise
        if self.ridge is not None:  # the evidence's best for this ridge, which is not 0 even if the fit is exact
            squares = (task.rows.weight @ task.losses(state.network.predict(task.rows.X, 1)) / state.balance).sum()
            squares += state.ridge @ state.network.weights**2
            noise = max(squares / (task.rows.observations @ task.known).sum(), MIN_NOISE)
        return math.sqrt(noise) * found.sample(count, rng), variances

    def _posterior(self, task: Task, state: State) -> laplace.Posterior:
        """Exact where that costs no more than a few epochs."""
        n_rows = len(task.rows.X)
        affordable = max(10 * self.round_cost(n_rows) / self.epochs, _CHEAP)
        is_exact = isinstance(self.method, DampedMethod) or exact_cost(self.architecture, n_rows) <= affordable
        return posterior(task, state, is_exact)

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
        return state._replace(network=run.network, curve=curve, damping=max(damping, MIN_NOISE * LM.damping))


class UnmetError(ValueError):
    """No weights were found that meet the constraints."""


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
