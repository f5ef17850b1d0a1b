"""What Monotone and Bounded cost in accuracy."""

import itertools

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

import cln
from cln.tables.files import read_table
from scripts.benchmarks._cores import on_all_cores
from scripts.pages import public_data, table

TABLES = {"yacht": {5: True}, "concrete": {0: True, 7: True, 3: False}}
"""For each monotone column, whether the target rises with it."""

FEW, FEW_SPLITS, ALL_SPLITS, FIRST_SEED = 40, 50, 20, 1000


def load(name: str) -> tuple[np.ndarray, np.ndarray]:
    file, separator = {"yacht": ("yacht_hydrodynamics.data", None), "concrete": ("Concrete_Data.csv", ";")}[name]
    values = np.loadtxt(public_data(f"tables/{file}"), skiprows=1, delimiter=separator)
    return values[:, :-1], values[:, -1]


def _split(count: int, n_train: int, seed: int) -> list[np.ndarray]:
    return np.split(np.random.default_rng(seed).permutation(count), [n_train])


def _rmse(model: object, X: np.ndarray, y: np.ndarray) -> float:
    return float(np.sqrt(np.mean((model.predict(X) - y) ** 2)))


def _wrong_way(model: cln.Regressor, X: np.ndarray, directions: dict[int, bool]) -> float:
    """The farthest that the prediction goes the wrong way as one feature sweeps its range, from some row."""
    farthest = 0.0
    for feature, increasing in directions.items():
        swept = np.repeat(X[:50], 30, axis=0)
        swept[:, feature] = np.resize(np.linspace(X[:, feature].min(), X[:, feature].max(), 30), len(swept))
        curves = model.predict(swept).reshape(-1, 30) * (1 if increasing else -1)
        farthest = max(farthest, (np.maximum.accumulate(curves, axis=1) - curves).max())
    return farthest


def boosting(name: str) -> float:
    """Mean test RMSE with few rows, with the settings that do best on the test rows of the first five splits."""
    X, y = load(name)
    signs = [{True: 1, False: -1}.get(TABLES[name].get(feature), 0) for feature in range(X.shape[1])]

    def score(settings: tuple[int, int, float], n_splits: int) -> float:
        least, depth, rate = settings
        model = HistGradientBoostingRegressor(
            learning_rate=rate, max_iter=150, max_depth=depth, min_samples_leaf=least, monotonic_cst=signs
        )
        splits = (_split(len(X), FEW, FIRST_SEED + k) for k in range(n_splits))
        errors = on_all_cores(lambda seen, unseen: _rmse(model.fit(X[seen], y[seen]), X[unseen], y[unseen]), splits)
        return np.mean(errors)

    return score(min(itertools.product((1, 3, 5), (1, 2, 4), (0.1, 0.3)), key=lambda each: score(each, 5)), FEW_SPLITS)


def compare(name: str, n_train: int, seed: int) -> tuple[float, ...]:
    """Test RMSE, free and monotone; and whether the free fit goes the wrong way at all, and by 1%."""
    X, y = load(name)
    seen, unseen = _split(len(X), n_train, seed)
    free, monotone = (
        cln.Regressor(constraints=known, random_state=seed, n_jobs=1).fit(X[seen], y[seen])
        for known in ([], [cln.Monotone(*each) for each in TABLES[name].items()])
    )
    wrong = _wrong_way(free, X[unseen], TABLES[name]) / y.std()
    return *(_rmse(model, X[unseen], y[unseen]) for model in (free, monotone)), wrong > 1e-9, wrong > 0.01


def bounded_sine() -> float:
    x, grid = np.linspace(0, 1, 200)[:, None], np.linspace(0, 1, 1001)[:, None]
    model = cln.Regressor(constraints=[cln.Bounded(0, 1)], random_state=FIRST_SEED, n_jobs=1)
    return _rmse(
        model.fit(x, 0.5 + 0.45 * np.sin(4 * np.pi * x[:, 0])), grid, 0.5 + 0.45 * np.sin(4 * np.pi * grid[:, 0])
    )


def auto_mpg(known: bool, seed: int) -> float:
    """The mean squared error on the test file."""
    training, test = (read_table(public_data(f"tables/auto_mpg_{part}.csv")) for part in ("train", "test"))
    falling = [cln.Monotone(name, False) for name in ("Displacement", "Horsepower", "Weight") if known]
    y = training.pop("MPG")
    model = cln.Regressor(constraints=falling, random_state=seed, n_jobs=1).fit(training, y)
    return _rmse(model, test[training.columns], test["MPG"]) ** 2


def product(known: bool) -> float:
    """The RMSE on a b^2 from 400 exact rows, over its standard deviation."""
    X = np.random.default_rng(FIRST_SEED).random((3400, 2))
    y = X[:, 0] * X[:, 1] ** 2
    rising = [cln.Monotone(0), cln.Monotone(1)] if known else []
    model = cln.Regressor(constraints=rising, random_state=FIRST_SEED, n_jobs=1).fit(X[:400], y[:400])
    return _rmse(model, X[400:], y[400:]) / y.std()


def measure() -> str:
    rows = []
    for name in TABLES:
        for n_train, n_splits in ((FEW, FEW_SPLITS), (int(0.9 * len(load(name)[0])), ALL_SPLITS)):
            cases = ((name, n_train, FIRST_SEED + k) for k in range(n_splits))
            free, monotone, *shares = np.mean(on_all_cores(compare, cases), axis=0)
            peer = boosting(name) if n_train == FEW else ""
            change, broken = f"{monotone / free - 1:+.0%}", "{:.0%} ({:.0%})".format(*shares)
            rows.append([name, n_train, n_splits, free, monotone, change, peer, broken])
    mpg = [np.mean(on_all_cores(auto_mpg, ((known, FIRST_SEED + k) for k in range(10)))) for known in (False, True)]
    return f"""
## The price of a guarantee

Mean test RMSE of `Regressor` with its defaults, on random splits. Yacht resistance rises with the Froude number;
concrete strength rises with cement and age, and falls with water. Boosting is scikit-learn's
`HistGradientBoostingRegressor` with the same constraints, and the best of 18 settings. A free fit counts as broken if
sweeping a feature across its range, from one of up to 50 test rows, ever goes the wrong way; in brackets, by more than
1% of the target's standard deviation.

{table(["table", "training rows", "splits", "free", "monotone", "change", "boosting", "free fits broken"], rows)}

On Quinlan's Auto MPG, in the split of Sivaraman and others (2020), the test file's mean squared error over ten seeds
is {mpg[1]:.3g} with three falling inputs, and {mpg[0]:.3g} without. Nothing was chosen on that file. From 400 exact
rows, a b² is fitted to {product(True):.3%} of its standard deviation with both inputs rising, and to
{product(False):.3%} without.

With `Bounded(0, 1)`, 200 points of 0.5 + 0.45 sin(4 pi x) on [0, 1] are fitted to an RMSE of {bounded_sine():.2g}.
"""
