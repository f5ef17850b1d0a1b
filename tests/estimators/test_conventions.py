import pickle

import numpy as np
import pytest
from joblib import parallel_config
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import cln

# The whole recipe, on nets that are quick to train.
QUICK = {"hidden": 8, "method": "lbfgs", "max_epochs": 20, "n_networks": 2, "n_jobs": 1}
X = np.random.default_rng(0).normal(size=(40, 2))
y = X[:, 0] * X[:, 1]


@parametrize_with_checks([cln.Regressor(**QUICK), cln.Classifier(**QUICK)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", [cln.Regressor, cln.Classifier])
def test_column_names_are_checked(kind):
    check_dataframe_column_names_consistency(kind.__name__, kind(ridge=1.0, **QUICK))


def test_a_grid_search_scores_alike_alone_on_threads_and_in_processes():
    pipeline = make_pipeline(StandardScaler(), cln.Regressor(random_state=0, **QUICK | {"n_jobs": None}))
    scores = []
    for backend, n_jobs in (("threading", 1), ("threading", 2), ("loky", 2)):
        with parallel_config(backend):
            search = GridSearchCV(pipeline, {"regressor__ridge": [100.0, 0.01]}, cv=2, n_jobs=n_jobs).fit(X, y)
        assert search.best_params_ == {"regressor__ridge": 0.01}
        scores.append(search.cv_results_["mean_test_score"].tolist())
    assert scores[0] == scores[1] == scores[2]


def test_threads_row_order_and_the_unit_of_weight_change_no_bit():
    def predictions(rows, weight, n_jobs):
        model = cln.Regressor(random_state=0, **QUICK | {"n_jobs": n_jobs}).fit(X[rows], y[rows], weight)
        return pickle.loads(pickle.dumps(model)).predict(X).tolist()

    assert predictions(slice(None), None, 1) == predictions(slice(None, None, -1), np.full(40, 1e3), 2)
