"""The default `Regressor` on exact simulators, beside a Gaussian process and kriging."""

import time
import warnings
from collections import Counter

import numpy as np
from scipy.stats import gmean, norm
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cln
from scripts.benchmarks._cores import on_all_cores
from scripts.benchmarks._simulators import FURTHER, SIMULATORS, STANDARD
from scripts.benchmarks._timing import one_core
from scripts.pages import table

SEEDS = range(3000, 3010)  # the defaults were chosen on lower ones
RESTARTS = 3


def gaussian_process(n_inputs: int, restarts: int, length: float = 1.0) -> object:
    kernel = ConstantKernel(1.0, (1e-3, 1e6)) * RBF(np.full(n_inputs, length), (1e-2, 1e5)) + WhiteKernel(
        1e-3, (1e-11, 1.0)
    )
    process = GaussianProcessRegressor(kernel, normalize_y=True, n_restarts_optimizer=restarts, random_state=0)
    return make_pipeline(StandardScaler(), process)


def _error(model: object, name: str) -> float:
    X, y = SIMULATORS[name].design(2000, 0)
    return float(np.sqrt(np.mean((model.predict(X).ravel() - y) ** 2)) / y.std())


def _trial(name: str, runs: int, seed: int) -> tuple[list[float], Counter]:
    X, y = SIMULATORS[name].design(runs, seed)
    model = cln.Regressor(random_state=seed, n_jobs=1).fit(X, y)
    plain = cln.Regressor(random_state=seed, n_jobs=1, target_transform=None).fit(X, y)
    processes = [
        gaussian_process(X.shape[1], RESTARTS * (length == 1.0), length).fit(X, y) for length in (1.0, 3.0, 10.0, 30.0)
    ]
    process = max(processes, key=lambda each: each[-1].log_marginal_likelihood_value_)
    errors = [_error(each, name) for each in (model, plain, process)]
    new, truth = SIMULATORS[name].design(2000, 0)
    low, high = model.predict_interval(new)
    chosen = Counter(dict(zip(model.search_["model"], model.search_["networks"].tolist(), strict=True)))
    return [*errors, np.mean((low <= truth) & (truth <= high))], chosen


def _accuracy(cases: list[tuple[str, int]]) -> list[list]:
    rows = []
    for name, runs in cases:
        figures, chosen = zip(*on_all_cores(_trial, ((name, runs, seed) for seed in SEEDS)), strict=True)
        ours, plain, theirs, coverage = np.mean(figures, axis=0).tolist()
        commonest = sum(chosen, Counter()).most_common(1)[0][0]
        rows.append([f"{name}, {runs}", ours, theirs, ours / theirs, plain / theirs, coverage, commonest])
    ratios, plain_ratios, coverages = np.array([row[3:6] for row in rows]).T
    return [*rows, ["**mean**", "", "", gmean(ratios), gmean(plain_ratios), coverages.mean(), ""]]


def _seconds(work: object, *arguments: object) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def _kriging(X: np.ndarray, y: np.ndarray) -> None:
    from smt.surrogate_models import KRG

    model = KRG(print_global=False)
    model.set_training_values(X, y)
    model.train()


def _speeds() -> list[list]:
    model = cln.Regressor(random_state=0, n_jobs=1)
    designs = [SIMULATORS[name].design(runs, SEEDS[0]) for name, runs in STANDARD]
    for design in (designs[0], SIMULATORS["Branin"].design(500, 0)):  # loads the kernels
        model.fit(*design)
    ours, theirs = (sum(_seconds(fit, *design) for design in designs) for fit in (model.fit, _kriging))
    rows = [["the eight cases", "SMT's kriging", ours, theirs, theirs / ours, "", ""]]
    for name in ("borehole", "wing weight", "piston", "OTL circuit", "Friedman 1"):
        X, y = SIMULATORS[name].design(1000, SEEDS[0])
        peer = gaussian_process(X.shape[1], 0)
        ours, theirs = (_seconds(each.fit, X, y) for each in (model, peer))
        rows.append(
            [f"{name}, 1,000", "the process", ours, theirs, theirs / ours, _error(model, name), _error(peer, name)]
        )
    return rows


def runs_to_optimum(seed: int) -> float:
    """How many runs after the first 10 expected improvement takes to bring Branin to 0.41; infinity if over 30."""
    branin = SIMULATORS["Branin"]
    X, y = branin.design(10, seed)
    rng = np.random.default_rng(seed)
    for count in range(1, 31):
        points = rng.uniform(branin.low, branin.high, (10_000, 2))
        mean, std = cln.Regressor(random_state=seed, n_jobs=1).fit(X, y).predict(points, return_std=True)
        z = (y.min() - mean) / std
        point = points[np.argmax(std * (z * norm.cdf(z) + norm.pdf(z)))]
        X = np.vstack([X, point])
        y = np.append(y, branin.function(*point))
        if y[-1] <= 0.41:
            return count
    return np.inf


def measure() -> str:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with one_core():
            speeds = _speeds()
        accuracy = _accuracy(STANDARD) + _accuracy(FURTHER)
        counts = on_all_cores(runs_to_optimum, zip(SEEDS))
    header = ["function, runs", "cln", "process", "ratio", "with no logarithms", "90% intervals cover", "most chosen"]
    return f"""
## Surrogates

Test RMSE over the target's standard deviation, as a mean of {len(SEEDS)} Latin hypercubes. The Gaussian process is
scikit-learn's, on standardised data: a constant times an RBF kernel with a length for each input, plus noise; the
likeliest of four starting lengths and {RESTARTS} random restarts.
"With no logarithms" is the ratio for `target_transform=None`: most of these functions are near
power laws, and a process would gain from logarithms too. Means of ratios are geometric. The defaults were chosen on
other designs of the same functions.

{table(header, accuracy)}

Seconds for a fit on one core, and its error as above. Here the process has one start.

{table(["function, runs", "peer", "cln", "peer's", "lead", "cln's error", "peer's error"], speeds)}

Expected improvement on Branin, from 10 runs and choosing among 10,000 random points, reaches 0.41 within 30 more in
{np.isfinite(counts).sum()} of {len(SEEDS)} seeds, after a median of {np.median(counts):g}.
"""
