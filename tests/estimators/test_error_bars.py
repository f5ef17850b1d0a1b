import pickle
import warnings

import numpy as np
import pandas as pd
import pytest

import cln
from cln.estimators.fitting.fourier import _negative_evidence
from cln.persistence import load_predictor

RNG = np.random.default_rng(0)
X, NEW = RNG.random((400, 2)), RNG.random((4000, 2))


def wave(X):
    return np.sin(4 * X[:, 0]) + X[:, 1]


def covered(model, X, y, confidence=0.9):
    low, high = model.predict_interval(X, confidence)
    return (low <= y) & (y <= high)


@pytest.fixture(scope="module")
def uneven():
    return cln.Regressor(random_state=0).fit(
        X, wave(X) + (0.03 + 0.3 * X[:, 1]) * np.random.default_rng(1).normal(size=400)
    )


def test_error_bars_follow_uneven_noise(uneven):
    noise = 0.03 + 0.3 * NEW[:, 1]
    y = wave(NEW) + noise * np.random.default_rng(2).normal(size=len(NEW))
    assert np.median(np.abs(np.log(uneven.predict(NEW, return_std=True)[1] / noise))) < 0.25
    for half in (NEW[:, 1] < 0.5, NEW[:, 1] > 0.5):
        assert covered(uneven, NEW[half], y[half]).mean() == pytest.approx(0.9, abs=0.06)
    assert covered(uneven, NEW, y, 0.5).mean() == pytest.approx(0.5, abs=0.08)


def test_intervals_nest_and_hold_the_prediction(uneven):
    lows, highs = zip(*(uneven.predict_interval(NEW[:50], c) for c in (0.01, 0.5, 0.99, 1 - 1e-9)), strict=True)
    assert (np.diff([*lows[::-1], uneven.predict(NEW[:50]), *highs], axis=0) >= 0.0).all()
    with pytest.raises(ValueError, match="confidence"):
        uneven.predict_interval(NEW, 90)


def test_error_bars_survive_a_file_and_a_pickle(uneven, tmp_path):
    cln.save(uneven, tmp_path / "m.h5")
    for other in (cln.load(tmp_path / "m.h5"), load_predictor(tmp_path / "m.h5"), pickle.loads(pickle.dumps(uneven))):
        assert np.array_equal(other.predict_interval(NEW), uneven.predict_interval(NEW))
        assert np.array_equal(other.outside(2 * NEW), uneven.outside(2 * NEW))


def test_error_bars_widen_in_a_gap():
    x = np.r_[np.linspace(0, 1, 40), np.linspace(2, 3, 40)][:, None]
    model = cln.Regressor(random_state=0).fit(x, np.sin(5 * x[:, 0]) + 0.01 * np.random.default_rng(0).normal(size=80))
    among, between = model.predict([[0.5], [1.5]], return_std=True)[1]
    assert 0.006 < among < 0.02 < between


def test_three_rows_leave_doubt_between_them():
    at, between = (
        cln.Regressor(random_state=0).fit([[0], [1], [4]], [0, 3, 1]).predict([[1], [2.5]], return_std=True)[1]
    )
    assert between > 0.2 > at


def test_rows_that_lack_an_input_count_in_the_score_and_get_wider_bars(tmp_path):
    def gapped(X):
        return np.where((np.arange(len(X)) % 5 == 0)[:, None] & [True, False], np.nan, X)

    rng = np.random.default_rng(4)
    y, truth = (wave(each) + 0.02 * rng.normal(size=len(each)) for each in (X, NEW))
    cln.save(cln.Regressor(random_state=0).fit(gapped(X), y), tmp_path / "m.h5")
    model = cln.load(tmp_path / "m.h5")
    assert model.held_out_["rmse"] == pytest.approx(np.std(model.predict(gapped(NEW)) - truth), rel=0.2)
    is_covered = covered(model, gapped(NEW), truth)
    assert is_covered[::5].mean() > 0.8
    assert is_covered[1::5].mean() == pytest.approx(0.9, abs=0.06)
    assert np.median(model.predict(NEW, return_std=True)[1]) == pytest.approx(0.02, rel=0.25)


def test_skewed_noise_keeps_the_mean_and_skews_the_interval():
    noise = 0.2 * np.random.default_rng(3).lognormal(size=400)
    model = cln.Regressor(random_state=0).fit(X, wave(X) + noise)
    assert not len(model.set_aside_)
    assert np.mean(model.predict(X) - wave(X)) == pytest.approx(noise.mean(), abs=0.02)
    low, high = model.predict_interval(NEW) - model.predict(NEW)
    assert np.median(high) > -1.5 * np.median(low)


def test_intervals_stay_inside_bounds_for_each_target():
    y = np.clip(np.c_[wave(X), X[:, 0]] + 0.2 * np.random.default_rng(0).normal(size=(400, 2)), 0.0, 1.0)[:100]
    model = cln.Regressor(5, constraints=[cln.Bounded(0, 1, 0)], random_state=0).fit(X[:100], y)
    low, high = model.predict_interval(NEW, 0.99)
    assert low.shape == (4000, 2)
    assert low[:, 0].min() >= 0.0 > low[:, 1].min()
    assert high[:, 0].max() <= 1.0 < high[:, 1].max()


@pytest.mark.parametrize(
    "settings", [{"ridge": 0.01}, {"architecture": "rbf", "hidden": 10}, {"loss": "huber"}], ids=str
)
def test_other_settings_have_error_bars_too(settings):
    model = cln.Regressor(random_state=0, n_networks=2, **settings)
    model.fit(X[:200], wave(X[:200]) + 0.1 * np.random.default_rng(0).normal(size=200))
    assert np.median(model.predict(NEW, return_std=True)[1]) == pytest.approx(0.1, rel=0.25)


def test_a_model_of_format_1_says_that_it_has_none():
    model = cln.load(__file__.replace("estimators/test_error_bars.py", "stored/1/regressor.h5"))
    row = pd.DataFrame(
        {name: [model.columns_.categories.get(j, [0.0])[0]] for j, name in enumerate(model.columns_.names)}
    )
    for method in (model.predict_interval, model.outside):
        with pytest.raises(ValueError, match="fit it again"):
            method(row)


def test_probabilities_are_calibrated():
    rng = np.random.default_rng(0)
    chance, new_chance = (1 / (1 + np.exp(3 - 3 * wave(each))) for each in (X, NEW))
    model = cln.Classifier(random_state=0).fit(X, rng.random(400) < chance)
    predicted = model.predict_proba(NEW)[:, 1]
    for _, part in pd.DataFrame({"p": predicted, "true": new_chance}).groupby(pd.qcut(predicted, 5), observed=True):
        assert part["p"].mean() == pytest.approx(part["true"].mean(), abs=0.08)


@pytest.mark.parametrize("kind", [cln.Regressor, cln.Classifier])
def test_rows_beyond_the_data_are_told(kind):
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 0] + 0.05 * X[:, 1], "kind": ["u", "v"] * 200})
    model = kind(2, ridge=0.1, max_epochs=5, random_state=0).fit(table, X[:, 0] > 0.5)
    assert not model.outside(table).any()
    rows = [(1.02, 1.04, "u"), (1.5, 1.5, "u"), (0.1, 0.9, "u"), (0.5, 0.52, "w"), (np.nan, 0.52, "v")]
    assert model.outside(pd.DataFrame(rows, columns=table.columns)).tolist() == [False, True, True, True, True]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.predict(table.assign(b=1.5))
        model.predict(table.assign(b=340.0))
    assert [str(each.message)[:48] for each in caught] == ["predicting far beyond the data, as in column 'b'"]
    assert caught[0].filename == __file__


def test_the_gaussian_evidence_and_its_gradient():
    logs, points, y, weight = np.log([2.0, 0.5, 0.01]), X[:20], wave(X[:20]), np.linspace(0.5, 2, 20)

    def plain(logs):
        squares = np.square((points[:, None] - points) * np.exp(logs[:2])).sum(axis=2)
        kernel = np.exp(-0.5 * squares) + np.diag(np.exp(logs[2]) / weight)
        return 0.5 * np.log(y @ np.linalg.solve(kernel, y)) + 0.5 * np.linalg.slogdet(kernel)[1] / 20

    value, gradient = _negative_evidence(logs, points, y, weight)
    assert value == pytest.approx(plain(logs))
    assert gradient == pytest.approx([(plain(logs + h) - plain(logs - h)) / 2e-6 for h in 1e-6 * np.eye(3)], abs=1e-6)
