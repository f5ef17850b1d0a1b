"""Fitting and predicting beside scikit-learn's MLP."""

import time
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

import cln
from scripts.benchmarks._tables import FILES, load, splits
from scripts.benchmarks._timing import best_seconds, seconds_each
from scripts.pages import table

ALPHA = 0.1


def _peer(iterations: int = 1000) -> MLPRegressor:
    return MLPRegressor(
        hidden_layer_sizes=(50,), activation="tanh", solver="lbfgs", alpha=ALPHA, max_iter=iterations, random_state=0
    )


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _fitting(name: str) -> list:
    X, y, _, _ = next(splits(*load(name)))
    ours = _seconds(lambda: cln.Regressor(random_state=0).fit(X, y))
    X, y, peer = scale(X), scale(y), _peer()
    with threadpool_limits(1):  # a second BLAS thread slows it at these sizes
        theirs = _seconds(lambda: peer.fit(X, y))
    # Its loss is the same as cln's with ridge=alpha, over the number of rows.
    mlp, target = cln.MLP([X.shape[1], 50, 1]), peer.loss_ * len(y)
    runs = [
        cln.train(mlp, X, y, "lbfgs", ridge=ALPHA, target_loss=target, max_epochs=20_000, seed=seed)
        for seed in range(5)
    ]
    to_loss = float(np.median([run.seconds if run.reached_target else np.inf for run in runs]))
    return [name, theirs, ours, ours / theirs, to_loss, theirs / to_loss, f"{sum(r.reached_target for r in runs)}/5"]


def _predicting(n_rows: int, named: bool) -> list[object]:
    X = np.random.default_rng(0).normal(size=(max(n_rows, 100), 8))
    X = pd.DataFrame(X, columns=list("abcdefgh")) if named else X
    y, rows = np.arange(100.0), X[:n_rows]
    models = [_peer(5), *(cln.Regressor(ridge=ALPHA, max_epochs=5, n_networks=count) for count in (1, 8))]
    times = []
    for model in models:
        predict = model.fit(X[:100], y).predict
        if n_rows == 1:
            times.append(seconds_each(lambda count: [predict(rows) for _ in range(count)]))  # noqa: B023
        else:
            times.append(best_seconds(lambda: predict(rows), 2))  # noqa: B023
    return [f"{n_rows:,}, {'DataFrame' if named else 'array'}", *(1e3 * each for each in times), times[0] / times[1]]


def measure() -> str:
    cln.Regressor(max_epochs=2).fit(*load("kin8nm"))  # loads the kernels
    cln.train(cln.MLP([8, 50, 1]), *load("kin8nm"), "lbfgs", max_epochs=2)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        fitting = [_fitting(name) for name in FILES]
        predicting = [_predicting(n_rows, named) for n_rows in (1, 1_000_000) for named in (False, True)]
    theirs, ours = (sum(row[column] for row in fitting) for column in (1, 2))
    fitting.append(["all five", theirs, ours, ours / theirs, "", "", ""])
    header = ["data", "scikit-learn", "`Regressor`", "ratio", "`train` to its loss", "lead", "seeds that reach it"]
    return f"""
## Estimators

Seconds on the first published split. scikit-learn fits one net (tanh, 50 units, L-BFGS, alpha {ALPHA}, 1000 iterations)
to scaled data. `cln.Regressor()` runs its whole search and then trains eight. `cln.train` with "lbfgs" minimises the
peer's own loss until it is as low as the peer's last; its time is the median of five seeds.

{table(header, fitting)}

Milliseconds for `predict` with 8-50-1 nets. cln's time includes scaling, and scikit-learn's does not.

{table(["rows", "scikit-learn", "one network", "the default eight", "lead with one"], predicting)}
"""
