"""Test errors of the estimators' defaults, beside published figures and scikit-learn. It takes several minutes."""

import warnings

import numpy as np
from scipy.stats import norm
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import cln
from cln.tables.files import read_table
from cln.tables.proben1 import read_proben1
from scripts.benchmarks._cores import on_all_cores
from scripts.benchmarks._tables import FILES, Split, load, splits
from scripts.pages import public_data, table

# The tuned dropout of Gal's 2018 rerun of Gal and Ghahramani (2016), with 50 hidden units.
DROPOUT = {"yacht": 0.67, "energy": 0.54, "concrete": 4.82, "red wine": 0.62, "kin8nm": 0.08, "power": ""}
# The test negative log likelihood of deep ensembles, from Lakshminarayanan and others (2017).
ENSEMBLES = {"yacht": 1.18, "energy": 1.38, "concrete": 3.06, "red wine": 0.94, "kin8nm": -1.20, "power": 2.79}
# The least mean test error among the linear, pivot and no-shortcut nets of Prechelt (1994).
PROBEN1 = {"cancer1": 1.38, "cancer2": 4.52, "cancer3": 3.37, "card1": 13.37, "diabetes1": 24.10, "glass1": 32.70}
LABELLED = {"sonar": ("sonar.all-data", "label"), "penguins": ("penguins.csv", "species")}
SEEDS = 10


def _split_errors(seed: int, split: Split) -> list[float]:
    X, y, X_test, y_test = split
    models = (
        cln.Regressor(random_state=seed, n_jobs=1),
        make_pipeline(StandardScaler(), RidgeCV(np.logspace(-4, 4, 33))),
    )
    predictions = [*(model.fit(X, y).predict(X_test) for model in models), np.full(len(y_test), y.mean())]
    return [root_mean_squared_error(y_test, each) for each in predictions]


def regression_errors(X: np.ndarray, y: np.ndarray, n_training: int | None = None) -> np.ndarray:
    """(splits, 3): the test RMSE of cln, of ridge regression and of the mean."""
    return np.array(on_all_cores(_split_errors, enumerate(splits(X, y, n_training))))


def _split_scores(seed: int, split: Split) -> list[float]:
    X, y, X_test, y_test = split
    model = cln.Regressor(random_state=seed, n_jobs=1).fit(X, y)
    mean, std = model.predict(X_test, return_std=True)
    low, high = model.predict_interval(X_test)
    coverage = np.mean((low <= y_test) & (y_test <= high))
    return [
        root_mean_squared_error(y_test, mean),
        -norm.logpdf(y_test, mean, std).mean(),
        coverage,
        model.held_out_["rmse"],
    ]


def published_row(name: str) -> list[object]:
    scores = np.array(on_all_cores(_split_scores, enumerate(splits(*load(name)))))
    rmse, nll, coverage, held_out = scores.mean(axis=0).tolist()
    spread = scores[:, 0].std(ddof=1) / len(scores) ** 0.5
    return [name, f"{rmse:.4g}", f"{spread:.2g}", DROPOUT[name], held_out, nll, ENSEMBLES[name], coverage]


def scarce_rows() -> list[list[object]]:
    cases = {f"{name}, 30 rows": (*load(name), 30) for name in FILES}
    X, _ = load("concrete")
    noise = np.random.default_rng(2027).normal(size=len(X))
    cases |= {"noise, 30 rows": (X, noise, 30), "noise, 300 rows": (X, noise, 300)}
    means = {name: regression_errors(*case).mean(axis=0).tolist() for name, case in cases.items()}
    return [[name, *errors, errors[0] / min(errors[1:])] for name, errors in means.items()]


def labelled_split(name: str, seed: int) -> Split:
    if name in PROBEN1:
        training, validation, test = read_proben1(public_data(f"proben1/{name}.dt"))
        X, y = (np.vstack(parts) for parts in zip(training, validation, strict=True))
        return X, y.argmax(axis=1), test[0], test[1].argmax(axis=1)
    file, target = LABELLED[name]
    X = read_table(public_data(f"tables/{file}"))
    y = X.pop(target)
    X_fit, X_test, y_fit, y_test = train_test_split(X, y, test_size=0.25, stratify=y, random_state=seed)
    return X_fit, y_fit, X_test, y_test


def _class_scores(name: str, seed: int) -> list[float]:
    text = (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number"))
    encode = [make_column_transformer(text, remainder=SimpleImputer())] if name == "penguins" else []
    X, y, X_test, y_test = labelled_split(name, seed)
    peers = LogisticRegression(max_iter=1000), MLPClassifier(random_state=seed)
    models = [
        cln.Classifier(random_state=seed, n_jobs=1),
        *(make_pipeline(*encode, StandardScaler(), p) for p in peers),
    ]
    losses = [log_loss(y_test, each.fit(X, y).predict_proba(X_test), labels=each.classes_) for each in models]
    return [100.0 * (1.0 - models[0].score(X_test, y_test)), *losses]


def classification_row(name: str) -> list:
    """The mean test error in percent of cln, then the log loss of cln, logistic regression and scikit-learn's MLP."""
    seeds = range(100, 100 + SEEDS)  # the first ones were seen while the defaults were being chosen
    return np.mean(on_all_cores(_class_scores, ((name, seed) for seed in seeds)), axis=0).tolist()


def classification_rows() -> list[list[object]]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", ".*taken as the mean|.*not learnt")
        scores = {name: classification_row(name) for name in [*PROBEN1, *LABELLED]}
    rows = [[name, PROBEN1.get(name, ""), *each] for name, each in scores.items()]
    error, losses = sum(scores[name][0] for name in PROBEN1), np.sum(list(scores.values()), axis=0)[1:].tolist()
    return [*rows, ["sum (errors: PROBEN1 only)", sum(PROBEN1.values()), error, *(f"{each:.3f}" for each in losses)]]


def measure() -> str:
    header = ["data", "report's best, %", "cln, %", "log loss: cln", "logistic regression", "scikit-learn's MLP"]
    published = ["data", "RMSE", "standard error", "dropout", "`held_out_`", "NLL", "ensembles", "90% intervals cover"]
    return f"""
## Accuracy with no tuning

`cln.Regressor()` on the 20 published splits of six UCI tables. The test RMSE stands beside Gal's 2018 figures for
tuned dropout, and the model's own held-out RMSE. The test negative log likelihood (NLL), from `return_std`, stands
beside that of deep ensembles (Lakshminarayanan and others, 2017).
The defaults were chosen on other splits of these tables.

{table(published, map(published_row, FILES))}

With few rows, or a target of pure noise (on the concrete inputs): the mean RMSE of 20 splits, tested on all other rows.

{table(["data", "cln", "ridge regression", "the mean", "cln over the better"], scarce_rows())}

`cln.Classifier()`, as a mean of {SEEDS} seeds. PROBEN1 files are fitted on their training and validation parts, and
stand beside the best net for each in Prechelt's report. Sonar and penguins hold out a quarter. The peers have their
defaults and standardised inputs.

{table(header, classification_rows())}

The data are by Gerritsma, Onnink and Versluis (yacht); Tsanas and Xifara (energy); Yeh (concrete); Cortez and others
(wine); DELVE (kin8nm); Tufekci and Kaya (power);
Gorman and Sejnowski (sonar); Gorman, Williams and Fraser (penguins); and Wolberg (cancer).
"""
