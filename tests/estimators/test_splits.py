import numpy as np
import pytest
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit

import cln
from cln.estimators.fitting.replicates import find_specimens
from cln.estimators.fitting.rows import N_FOLDS, merged
from cln.estimators.fitting.splits import default_splits

SMALL = {"hidden": 6, "n_networks": 2, "random_state": 0}


def folds_of(y, are_classes, groups=None):
    rows = merged(np.arange(len(y), dtype=float)[:, None], y, np.ones(len(y)))
    splits = default_splits(
        rows, None if groups is None else groups[rows.source], are_classes, np.random.default_rng(0)
    )
    folds = np.full(len(y), -1)
    for k in range(splits.count):
        folds[rows.source[splits.held_out(k)]] = k
        assert sorted([*splits.training(k), *splits.held_out(k)]) == list(range(len(y)))
    return folds


@pytest.mark.parametrize("sizes", [(3, 2), (1, 1, 1, 1, 1), (50, 2, 4), (27, 33)])
def test_each_class_and_all_rows_are_spread_evenly(sizes):
    labels = np.arange(len(sizes)).repeat(sizes)
    folds = folds_of(np.eye(len(sizes))[labels], True)
    for some in [folds, *(folds[labels == k] for k in range(len(sizes)))]:
        assert np.ptp(np.bincount(some, minlength=N_FOLDS)) <= 1


def test_each_range_of_a_target_is_spread_evenly():
    y = np.random.default_rng(0).random(100)
    assert (np.sort(folds_of(y[:, None], False)[np.argsort(y)].reshape(10, 10)) == np.arange(N_FOLDS).repeat(2)).all()


@pytest.mark.parametrize("n_groups", [2, 5, 17])
def test_a_group_stays_in_one_fold(n_groups):
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.arange(60) % n_groups)
    folds = folds_of(rng.random((60, 1)), False, groups)
    assert len(set(zip(groups, folds, strict=True))) == n_groups
    assert len(set(folds)) == min(n_groups, N_FOLDS)


@pytest.mark.parametrize("jitter", [0.0, 0.02])
def test_replicates_are_found(jitter):
    rng = np.random.default_rng(0)
    which = rng.integers(30, size=200)
    found = find_specimens(rng.normal(size=(30, 4))[which] + jitter * rng.normal(size=(200, 4)))
    assert len(set(zip(which, found, strict=True))) == len(set(found)) == len(set(which))


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: rng.random((300, 1)),
        lambda rng: rng.lognormal(0, 3, (300, 2)),
        lambda rng: np.eye(40)[rng.integers(40, size=300)],
        lambda rng: rng.integers(3, size=(300, 2)) * 1.5,
    ],
)
def test_plain_rows_labels_and_a_few_settings_are_no_replicates(make):
    assert len(set(find_specimens(make(np.random.default_rng(0))))) == 300


def specimens():
    """The target belongs to the specimen, and the inputs tell only which one that is."""
    rng = np.random.default_rng(0)
    which = np.repeat(np.arange(30), 8)
    X = rng.normal(size=(30, 4))[which] + 0.2 * rng.normal(size=(240, 4))
    return X, rng.normal(size=30)[which] + 0.05 * rng.normal(size=240), which


def test_groups_and_splitters_give_an_honest_score():
    X, y, which = specimens()
    assert cln.Regressor(random_state=0).fit(X, y).held_out_["r2"] > 0.6
    named = cln.Regressor(random_state=0).fit(X, y, groups=[f"s{k}" for k in which]).held_out_
    assert named["r2"] < 0.2
    assert (named["split"], named["rows"]) == ("5 folds that keep each of 30 groups whole", 240)
    split = cln.Regressor(cv=GroupKFold(3), random_state=0).fit(X, y, groups=which).held_out_
    assert split["r2"] < 0.2
    assert split["split"] == "3 splits by GroupKFold"


@pytest.mark.parametrize(("cv", "rows"), [(4, 80), (TimeSeriesSplit(3), 60), ([(range(50), range(70, 80))], 10)])
@pytest.mark.parametrize("ridge", ["auto", 0.1])
def test_any_splitter_scores_the_rows_that_it_holds_out(cv, rows, ridge):
    X = np.random.default_rng(0).normal(size=(80, 2))
    held = cln.Regressor(cv=cv, ridge=ridge, **SMALL).fit(X, X[:, 0] - X[:, 1]).held_out_
    assert held["rows"] == rows
    assert held["r2"] > 0.95


def test_the_score_of_noise_is_not_flattered_by_the_search():
    tables = np.random.default_rng(0).normal(size=(8, 25, 5))
    assert np.mean([cln.Regressor(random_state=0).fit(t[:, 1:], t[:, 0]).held_out_["r2"] for t in tables]) < 0.0


@pytest.mark.parametrize(
    ("settings", "groups", "message"),
    [
        ({}, [1] * 10, "only one value"),
        ({}, [1, 2], "one value for each of 10 rows"),
        ({"cv": [(range(6), range(5, 10))]}, None, "also holds out"),
        ({"cv": iter(())}, None, "no splits"),
        ({"cv": KFold(20)}, None, "n_splits=20"),
    ],
)
def test_splits_that_cannot_work_are_refused(settings, groups, message):
    with pytest.raises(ValueError, match=message):
        cln.Regressor(**settings).fit(np.arange(10.0)[:, None], np.arange(10.0), groups=groups)
