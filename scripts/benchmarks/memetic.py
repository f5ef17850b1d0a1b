"""The memetic trainer beside pycma and multi-start LM, in equal CPU time. It takes about seven minutes."""

import itertools
import math
import time
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

import cln
from cln.methods import Memetic
from cln.studies.problems import built_in_problem
from scripts.pages import table

SEEDS = range(11)
EVALUATIONS = 20_000
LM_EPOCHS = 500
NOISE = 0.1


class Case(NamedTuple):
    name: str
    architecture: Any
    ridge: float
    noisy: bool = False


CASES = [
    Case("RBF, 8 units", cln.RBF(2, 8), 1e-6),
    Case("RBF, 16 units", cln.RBF(2, 16), 1e-6),
    Case("tanh, 8 units", cln.MLP([2, 8, 1]), 1e-6),
    Case("RBF, 16 units, noisy", cln.RBF(2, 16), 1e-6, noisy=True),
    Case("the same, ridge 0.01", cln.RBF(2, 16), 1e-2, noisy=True),
]


def _data(case: Case, seed: int) -> tuple[np.ndarray, np.ndarray]:
    if not case.noisy:
        mesh = built_in_problem("sin-mesh")
        return mesh.X, mesh.y[:, 0]
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 2 * np.pi, (100, 2))
    return X, np.sin(X).prod(axis=1) + rng.normal(0, NOISE, len(X))


def _cma(case: Case, X: np.ndarray, y: np.ndarray, seed: int) -> cln.Network:
    """From cln's initial weights, with widths as logarithms, and a population twice as large after each stop."""
    import cma

    architecture, penalty = case.architecture, case.ridge * case.architecture.penalised()
    is_width = np.zeros(architecture.n_weights, bool)
    architecture.split(is_width)[0][:, -1] = radial = isinstance(architecture, cln.RBF)
    n_hidden = architecture.split(penalty)[0].size

    def losses(points: np.ndarray) -> np.ndarray:
        units, outputs = points[:, :n_hidden].reshape(len(points), -1, 3), points[:, n_hidden:]
        a, b, c = (units[..., gene, None] for gene in range(3))
        if radial:
            values = np.exp(((X[:, 0] - a) ** 2 + (X[:, 1] - b) ** 2) * -np.exp(-2 * c))
        else:
            values = np.tanh(a + b * X[:, 0] + c * X[:, 1])
        errors = outputs[:, :1] + (outputs[:, None, 1:] @ values)[:, 0] - y
        return 0.5 * ((errors**2).sum(axis=1) + points**2 @ penalty)

    rng, used, results, size = np.random.default_rng(seed), 0, [], 4 + int(3 * math.log(architecture.n_weights))
    while used < EVALUATIONS:
        start = architecture.initial_weights(X, y[:, None], rng)
        start[is_width] = np.log(start[is_width])
        options = {"seed": int(rng.integers(1, 2**31)), "verbose": -9, "popsize": size << len(results)}
        search = cma.CMAEvolutionStrategy(start, 0.2, options)
        while used < EVALUATIONS and not search.stop():
            points = search.ask()
            search.tell(points, losses(np.array(points)).tolist())
            used += len(points)
        results.append((search.result.fbest, np.array(search.result.xbest)))
    best = min(results, key=lambda result: result[0])[1]
    best[is_width] = np.exp(best[is_width])
    return cln.Network(architecture, best)


def _multi_start(case: Case, X: np.ndarray, y: np.ndarray, seed: int, seconds: float) -> cln.Network:
    deadline, runs = time.process_time() + seconds, []
    while time.process_time() < deadline:
        start = 10**6 * seed + len(runs)
        runs.append(cln.train(case.architecture, X, y, ridge=case.ridge, max_epochs=LM_EPOCHS, seed=start, n_jobs=1))
    return min(runs, key=lambda run: run.loss).network


def _memetic(case: Case, X: np.ndarray, y: np.ndarray, seed: int, seconds: float) -> cln.Network:
    deadline = time.process_time() + seconds
    limits = {"max_epochs": 10**9, "callback": lambda _: time.process_time() >= deadline}
    return cln.train(case.architecture, X, y, Memetic(), ridge=case.ridge, seed=seed, n_jobs=1, **limits).network


def _trial(case: Case, seed: int) -> np.ndarray:
    """For pycma, multi-start LM and the memetic trainer: (seconds, training error, loss, error on a grid)."""
    X, y = _data(case, seed)
    started = time.process_time()
    nets = [_cma(case, X, y, seed)]
    seconds = time.process_time() - started
    nets += [method(case, X, y, seed, seconds) for method in (_multi_start, _memetic)]
    grid, rows = np.array(list(itertools.product(np.linspace(0, 2 * np.pi, 41), repeat=2))), []
    for net in nets:
        error = np.mean((net.predict(X)[:, 0] - y) ** 2)
        loss = 0.5 * (len(X) * error + case.ridge * net.weights**2 @ case.architecture.penalised())
        rows.append([seconds, error, loss, np.mean((net.predict(grid)[:, 0] - np.sin(grid).prod(axis=1)) ** 2)])
    return np.array(rows).T


def measure() -> str:
    import cma  # noqa: F401  (so that importing is not counted)

    fits, predictions = [], []
    with threadpool_limits(1):
        for case in CASES:
            for warm_up in (_multi_start, _memetic):
                warm_up(case, *_data(case, 0), 0, 0.01)
            trials = np.array([_trial(case, seed) for seed in SEEDS])
            (seconds, *_), errors, _, unseen = np.median(trials, axis=0)
            ratios = trials[:, 2, 2] / trials[:, 2, 1]
            record = f"{(ratios < 0.99).sum()} / {(abs(ratios - 1) <= 0.01).sum()} / {(ratios > 1.01).sum()}"
            fits.append([case.name, seconds, *(f"{each:.2e}" for each in errors), errors[0] / errors[2], record])
            predictions.append([case.name, *(f"{each:.2e}" for each in unseen)])
    methods = ["pycma", "multi-start LM", "memetic"]
    return f"""
## The memetic trainer

Mean squared training error on sin x sin y, as a median over {len(SEEDS)} seeds that no setting was tuned on. Each
method has the CPU time that pycma takes for {EVALUATIONS:,} evaluations, with a whole population's losses in one NumPy
call. Multi-start LM repeats `cln.train` for {LM_EPOCHS} epochs and keeps the least loss. The patterns are the 10 x 10
mesh or, where noisy, 100 scattered points with noise of deviation {NOISE}. The ridge is 1e-6 unless stated. The last
column counts the seeds on which the memetic trainer's loss, ridge included, is lower than multi-start LM's, within 1%
of it, or higher.

{table(["net", "seconds", *methods, "pycma / memetic", "wins / ties / losses"], fits)}

The same nets' mean squared error against the true function, on a 41 x 41 grid:

{table(["net", *methods], predictions)}
"""
