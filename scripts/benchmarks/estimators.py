"""Fitting and predicting beside scikit-learn's MLP."""

import time
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

import cln
from scripts.benchmarks._tables import FILES, load, splits
from scripts.benchmarks._timing import best_seconds, seconds_each
from scripts.pages import table

ALPHA = 0.1
SHAPES = {  # rows, columns, outputs, hidden layers
    "30 outputs": (400, 10, 30, (50,)),
    "30 classes": (600, 10, 30, (50,)),
    "two hidden layers": (400, 10, 1, (30, 30)),
    "80 rows, 2,000 columns": (80, 2000, 1, (50,)),
}


def _peer(iterations: int = 1000, kind: type = MLPRegressor, hidden: tuple[int, ...] = (50,)) -> MLPRegressor:
    return kind(
        hidden_layer_sizes=hidden, activation="tanh", solver="lbfgs", alpha=ALPHA, max_iter=iterations, random_state=0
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


def _other_shape(name: str) -> list[object]:
    n_rows, n_columns, n_outputs, hidden = SHAPES[name]
    rng = np.random.default_rng(2027)
    causes = rng.normal(size=(n_rows + 1000, 10))
    X = causes @ rng.normal(size=(10, n_columns)) / 10**0.5 + 0.1 * rng.normal(size=(len(causes), n_columns))
    y = scale(np.tanh(causes @ rng.normal(size=(10, 10)) / 3) @ rng.normal(size=(10, n_outputs)))
    y = (y + 0.1 * rng.normal(size=y.shape)).squeeze()
    own, other = cln.Regressor, MLPRegressor
    if "classes" in name:
        own, other, y = cln.Classifier, MLPClassifier, y.argmax(axis=1)
    model, peer = own(hidden, random_state=0), _peer(kind=other, hidden=hidden)
    ours = _seconds(lambda: model.fit(X[:n_rows], y[:n_rows]))
    with threadpool_limits(1):
        theirs = _seconds(lambda: peer.fit(X[:n_rows], y[:n_rows]))
    return [name, theirs, ours, ours / theirs, *(each.score(X[n_rows:], y[n_rows:]) for each in (peer, model))]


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
    return [
        f"{n_rows:,}, {'DataFrame' if named else 'array'}",
        *(1e3 * each for each in times),
        *(times[0] / t for t in times[1:]),
    ]


def measure() -> str:
    cln.Regressor(max_epochs=2).fit(*load("kin8nm"))  # loads the kernels
    cln.train(cln.MLP([8, 50, 1]), *load("kin8nm"), "lbfgs", max_epochs=2)
    cln.Classifier(max_epochs=2).fit(np.eye(9), np.arange(9) % 3)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        fitting = [_fitting(name) for name in FILES]
        shapes = [_other_shape(name) for name in SHAPES]
        predicting = [_predicting(n_rows, named) for n_rows in (1, 1_000_000) for named in (False, True)]
    theirs, ours = (sum(row[column] for row in fitting) for column in (1, 2))
    fitting.append(["all six", theirs, ours, ours / theirs, "", "", ""])
    header = ["data", "scikit-learn", "`Regressor`", "ratio", "`train` to its loss", "lead", "seeds that reach it"]
    return f"""
## Estimators

Seconds on the first published split. scikit-learn fits one net (tanh, 50 units, L-BFGS, alpha {ALPHA}, 1000 iterations)
to scaled data. `cln.Regressor()` runs its whole search, validates, and calibrates its error bars.
`cln.train` with "lbfgs" minimises the
peer's own loss until it is as low as the peer's last; its time is the median of five seeds.

{table(header, fitting)}

The same on generated tables of other shapes, with the score (R² or accuracy) on 1,000 new rows.

{table(["shape", "scikit-learn", "cln", "ratio", "its score", "cln's score"], shapes)}

Milliseconds for `predict` with 8-50-1 nets. cln's time includes scaling, and scikit-learn's does not.

{table(["rows", "scikit-learn", "one network", "eight", "lead with one", "with eight"], predicting)}
"""
