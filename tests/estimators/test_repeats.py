import itertools

import numpy as np
import pandas as pd
import pytest

import cln
from cln.estimators.fitting.repeats import as_counts, find_repeats
from cln.estimators.fitting.rows import N_FOLDS, merged

SMALL = {"hidden": 8, "n_networks": 2, "random_state": 0}
PLANTS = pd.DataFrame({"plant": list("abcd")})
RATES = np.array([0.30, 0.34, 0.34, 0.30])


@pytest.mark.parametrize("kind", [cln.Classifier, cln.Regressor])
@pytest.mark.parametrize("size", [25_000, 10**9])
def test_a_table_of_counts_gives_its_rates(kind, size):
    counts = np.rint(size * np.r_[RATES, 1 - RATES])
    model = kind(**SMALL).fit(pd.concat([PLANTS] * 2), np.repeat([1, 0], 4), counts)
    found = model.predict_proba(PLANTS)[:, 1] if kind is cln.Classifier else model.predict(PLANTS)
    assert found == pytest.approx(RATES, abs=0.004)


def test_small_effects_of_a_number_are_found_beneath_much_noise():
    rng = np.random.default_rng(0)
    dose = rng.integers(5, size=100_000)
    y = np.array([1.0, 1.2, 1.1, 0.9, 1.0])[dose] + rng.choice([-3, 3], len(dose))
    found = cln.Regressor(random_state=0).fit(dose[:, None], y).predict(np.arange(5)[:, None])
    assert found == pytest.approx(np.bincount(dose, y) / np.bincount(dose), abs=0.02)


def test_repeats_and_counts_give_one_model():
    rng = np.random.default_rng(1)
    X, y, counts = rng.normal(size=(9, 2)), rng.normal(size=9), rng.integers(5_000, 15_000, 9)
    weighted = cln.Regressor(**SMALL).fit(X, y, counts).predict(X)
    assert weighted == pytest.approx(y, abs=0.01)
    assert cln.Regressor(**SMALL).fit(X.repeat(counts, axis=0), y.repeat(counts)).predict(X) == pytest.approx(weighted)


def test_a_label_that_is_counted_twice_is_learnt():
    X, y = pd.DataFrame({"plant": [f"plant {k}x" for k in range(15)]}), np.arange(15.0) % 4
    assert cln.Regressor(**SMALL).fit(X, y, 1000 + np.arange(15)).predict(X) == pytest.approx(y, abs=0.02)


@pytest.mark.parametrize("copies", [2, 5])
@pytest.mark.parametrize("levels", [None, 2])
def test_a_pasted_table_gives_the_model_of_one_copy(copies, levels):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(40, 4)) if levels is None else rng.integers(levels, size=(40, 4))
    once, pasted = (cln.Regressor(**SMALL).fit(t[:, 1:], t[:, 0]) for t in (table, np.tile(table, (copies, 1))))
    assert pasted.predict(table[:, 1:]) == pytest.approx(once.predict(table[:, 1:]), abs=1e-6)


def test_copies_and_weights_of_measurements_are_no_evidence():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(40, 3))
    for copies in (np.tile(table, (5, 1))[:-3], np.tile(table, (50, 1)), table[rng.integers(20, size=25)]):
        assert find_repeats(copies[:, 1:], copies[:, :1]).observations.max() == 1
    assert find_repeats(table[:, 1:], table[:, :1] > 0, rng.integers(1000, 9000, 40)).observations.max() == 1
    assert as_counts(np.full(40, 1e3)) is None and as_counts(1e6 * rng.random(40)) is None


def test_a_repeated_truth_table_is_learnt():
    X = np.array(list(itertools.product([0, 1], repeat=3)) * 10)
    assert cln.Classifier(random_state=0).fit(X, X.sum(axis=1) % 2).score(X, X.sum(axis=1) % 2) == 1


def test_a_repeat_is_a_weight_and_a_frequent_row_reaches_every_fold():
    X = np.repeat([1.0, 2.0, np.nan, 4.0], [1, 3, 2, 100])[:, None]
    rows = merged(X, np.zeros((106, 1)), np.ones(106))
    assert rows.weight.sum() == pytest.approx(rows.observations.sum())
    totals = pd.Series(rows.weight).groupby(rows.X[:, 0], dropna=False).sum()
    assert list(totals / totals.min()) == pytest.approx([1, 3, 100, 2])
    assert sorted(rows.folds(False, np.random.default_rng(0))[rows.X[:, 0] == 4.0]) == list(range(N_FOLDS))
