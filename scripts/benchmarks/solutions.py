"""Expected seconds to solve the constrained-learning paper's tasks, beside SciPy and scikit-learn."""

import contextlib
import itertools
import math
import time
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.neural_network import MLPClassifier

import cln
from cln.methods import LM, LMAM, RPROP, OnlineMomentum
from cln.studies.problems import Problem, built_in_problem
from scripts.benchmarks._timing import one_core
from scripts.pages import table

BUDGET_SECONDS = 1.0
FIRST_SEED = 70_000

# Chosen on other seeds.
BEST = {
    "multiplexer": OnlineMomentum(rate=0.3, momentum=0.5),
    "encoder": RPROP(initial_step=0.5),
    "parity-4": LM(),
    "cancer3": LM(),
    "two-spirals": LMAM(step=0.1),
}

Attempt = Callable[[Problem, int], bool]


class _Solved(Exception):
    pass


def _check(outputs: np.ndarray, y: np.ndarray) -> None:
    if np.abs(outputs - y).max() <= 0.4:
        raise _Solved


def _solves(search: Callable[[], object]) -> bool:
    with contextlib.suppress(_Solved):
        search()
        return False
    return True


def _scipy(task: Problem, seed: int, cross_entropy: bool, ridge: float) -> bool:
    mlp, X, y = cln.MLP(task.network["layers"]), np.column_stack([np.ones(len(task.X)), task.X]), task.y

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        first, second = mlp.split(weights)
        hidden = expit(X @ first.T)
        z = hidden @ second[:, 1:].T + second[:, 0]
        outputs = expit(z)
        _check(outputs, y)
        delta = outputs - y
        if cross_entropy:
            loss = np.logaddexp(0, z).sum() - np.vdot(y, z)
        else:
            loss, delta = 0.5 * np.vdot(delta, delta), delta * outputs * (1 - outputs)
        inner = delta @ second[:, 1:] * hidden * (1 - hidden)
        gradient = np.concatenate([inner.T @ X, np.column_stack([delta.sum(axis=0), delta.T @ hidden])], axis=None)
        return loss + 0.5 * ridge * weights @ weights, gradient + ridge * weights

    start = np.random.default_rng(seed).uniform(-0.5, 0.5, mlp.n_weights)
    options = {"maxiter": task.training["max_epochs"]}
    return _solves(lambda: minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options))


class _Watched(MLPClassifier):
    """With the paper's initial weights and stop rule, at no extra pass."""

    def _init_coef(self, fan_in, fan_out, dtype):
        return self._random_state.uniform(-0.5, 0.5, (fan_in, fan_out)), self._random_state.uniform(-0.5, 0.5, fan_out)

    def _backprop(self, X, y, sample_weight, activations, *buffers):
        result = super()._backprop(X, y, sample_weight, activations, *buffers)
        _check(activations[-1], y)
        return result


def _sklearn(task: Problem, seed: int, **settings: object) -> bool:
    epochs, hidden = task.training["max_epochs"], task.network["layers"][1]
    model = _Watched(hidden, "logistic", batch_size=len(task.X), shuffle=False, max_iter=epochs, random_state=seed)
    model.set_params(n_iter_no_change=epochs, tol=1e-8, **settings)
    return _solves(lambda: model.fit(task.X, task.y.squeeze()))


def _cln(task: Problem, seed: int, method: cln.methods.Method) -> bool:
    mlp = cln.MLP(task.network["layers"], "logistic", "logistic")
    return cln.train(
        mlp, task.X, task.y, method, loss="cross-entropy", seed=seed, n_jobs=1, **task.training
    ).reached_target


PEERS: dict[str, dict[str, Attempt]] = {
    "SciPy": {
        f"{'cross-entropy' if entropy else 'squared'}, ridge {ridge:g}": partial(
            _scipy, cross_entropy=entropy, ridge=ridge
        )
        for entropy, ridge in [(False, 1e-4), (True, 0.0), (True, 1e-3), (True, 1e-2)]
    },
    "scikit-learn": {
        **{f"L-BFGS, alpha {alpha:g}": partial(_sklearn, solver="lbfgs", alpha=alpha) for alpha in (1e-3, 1e-2)},
        **{f"Adam, rate {rate:g}": partial(_sklearn, learning_rate_init=rate) for rate in (0.03, 0.1, 0.3)},
    },
}


def _milliseconds(attempt: Attempt, task: Problem, seed: int, budget: float) -> float:
    """All the time spent, failures included, over the number of solutions."""
    solved, started = 0, time.perf_counter()
    for trial in itertools.count(seed):
        solved += attempt(task, trial)
        if (spent := time.perf_counter() - started) > budget:
            break
    return 1e3 * spent / solved if solved else math.inf


def _row(name: str) -> list[object]:
    task, ours = built_in_problem(name), partial(_cln, method=BEST[name])
    ours(task, 0)
    cells, times = [], []
    for settings in PEERS.values():
        best = min(settings, key=lambda each: _milliseconds(settings[each], task, 0, 0.5 * BUDGET_SECONDS))
        times.append(_milliseconds(settings[best], task, FIRST_SEED, 3 * BUDGET_SECONDS))
        cells.append(f"{times[-1]:,.1f} ({best})" if times[-1] < math.inf else "no solution")
    own = _milliseconds(ours, task, FIRST_SEED, 2 * BUDGET_SECONDS)
    lead = min(times) / own if min(times) < math.inf else f"over {3e3 * BUDGET_SECONDS / own:.0f}"
    return [name, *cells, f"{own:.2f} ({BEST[name].name})", lead]


def measure() -> str:
    with one_core(), warnings.catch_warnings(action="ignore"):
        rows = [_row(name) for name in BEST]
    return f"""
## Time to a solution

Expected milliseconds to meet the 40-20-40 criterion, failures counted, with the protocol of
[the paper's tables](reproduction.md), on one core. SciPy is L-BFGS-B with a NumPy gradient. Each peer runs for
{3 * BUDGET_SECONDS:g} s with the best of four or five settings on that task;
cln runs for {2 * BUDGET_SECONDS:g} s with cross-entropy. All settings were chosen on
other seeds.

{table(["task", *PEERS, "cln", "lead over the best"], rows)}
"""
