import itertools

import numpy as np
import pandas as pd
import pytest

import cln
from cln.estimators.fitting import wild
from cln.estimators.fitting.deviance import deviance
from cln.estimators.fitting.fourier import Fourier
from cln.estimators.fitting.gross import gross_errors
from cln.estimators.fitting.rows import merged
from cln.estimators.fitting.task import Task

SMALL = {"hidden": 8, "activation": "tanh", "n_networks": 2, "random_state": 0}
RNG = np.random.default_rng(7)
X, NEW, NOISE = RNG.random((200, 2)), RNG.uniform(0.02, 0.98, (500, 2)), 0.02 * RNG.normal(size=200)


def wave(X):
    return np.sin(4 * X[:, 0]) + X[:, 1]


def error(model, X=NEW, truth=wave):
    return np.sqrt(np.mean((model.predict(X) - truth(X)) ** 2))


@pytest.mark.parametrize(("count", "value"), [(1, -9999), (1, 1e30), (3, 400.0), (30, -200)])
def test_wild_inputs_are_read_as_missing(count, value):
    dirty = X.copy()
    dirty[:count, 0] = value
    with pytest.warns(UserWarning, match="column 0: taking .* as missing"):
        assert error(cln.Regressor(**SMALL).fit(dirty, wave(X) + NOISE)) < 0.02


@pytest.mark.parametrize("errors", [[1e9], [-9999], [2, -2, 3, 5, -1.5], [1e6, 3, 3, 3], [2.0] * 14], ids=str)
def test_gross_errors_are_set_aside_and_named(errors):
    y = pd.Series(wave(X) + NOISE, range(100, 300), name="lift")
    y.iloc[: len(errors)] += errors
    with pytest.warns(UserWarning, match="'lift': setting aside .* at row 100"):
        model = cln.Regressor(**SMALL).fit(pd.DataFrame(X, y.index), y)
    assert model.set_aside_.tolist() == list(range(len(errors)))
    assert error(model) < 0.02
    assert not len(model.set_params(loss="squared").fit(X, y).set_aside_)


def test_a_code_lasts_into_prediction_and_export(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    dirty = np.where(np.arange(400).reshape(200, 2) % 7 == 0, 0.5, X)
    y = np.where(np.arange(200) % 9 == 0, 0.5, wave(X))
    cln.save(cln.Regressor(missing_values=0.5, **SMALL).fit(dirty, y), tmp_path / "m.h5")
    model = cln.load(tmp_path / "m.h5")
    gaps = np.where(dirty == 0.5, np.nan, dirty)
    expected = cln.Regressor(**SMALL).fit(gaps, np.where(y == 0.5, np.nan, y)).predict(gaps)
    assert np.array_equal(model.predict(dirty), expected)
    (exported,) = onnxruntime.InferenceSession(model.to_onnx().SerializeToString()).run(None, {"X": dirty})
    np.testing.assert_allclose(exported[:, 0], expected, atol=1e-9)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, n: rng.normal(size=n),
        lambda rng, n: rng.lognormal(0, 1, n),
        lambda rng, n: 10 ** rng.uniform(-6, 6, n),
        lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.3),
        lambda rng, n: rng.integers(-1, 100, n) * 1.0,
        lambda rng, n: 10.0 ** rng.integers(12, size=n),
    ],
)
def test_ordinary_columns_seldom_have_wild_values(draw):
    rng = np.random.default_rng(0)
    assert np.mean([any(map(len, wild.unreadable(draw(rng, n)))) for n in [30, 300] * 100]) <= 0.05


def test_a_far_run_whose_target_is_far_too_is_kept():
    x = np.r_[np.linspace(0, 1, 40), 100.0][:, None]
    assert cln.Regressor(**SMALL).fit(x, 3 * x[:, 0] + 1).predict([[100.0]]) == pytest.approx(301, rel=0.01)


def test_errors_on_a_peak_at_a_step_or_in_noisy_parts_are_not_gross():
    on_peak = np.linalg.norm(X - 0.5, axis=1) < 0.08
    step = 1.0 * (X[:, 0] > 0.5)
    noisy = NOISE * (1 + 60 * X[:, 0] ** 6)
    at_step = (2 * step - 1) * (np.arange(200) == np.abs(X[:, 0] - 0.5).argmin()) * 0.9
    for y, errors in ((on_peak + NOISE, on_peak + NOISE), (step + NOISE, at_step + NOISE), (noisy, noisy)):
        assert (np.abs(errors) > 0.5).any()
        assert not gross_errors(X, y, errors, only_suspect=False).any()


def power(X):
    return 3.0 * X[:, 0] ** 1.5 / np.sqrt(X[:, 1])


@pytest.fixture(scope="module")
def logged():
    known = [cln.Monotone(0), cln.Bounded(1e-9, 1e9), cln.Through([[1.0, 4.0]], [1.5])]
    return cln.Regressor(constraints=known, **SMALL).fit(10 ** (4 * X - 2), power(10 ** (4 * X - 2)) * np.exp(NOISE))


def test_constraints_and_slopes_hold_in_the_users_units_under_logarithms(logged):
    new = 10 ** (4 * NEW - 2)
    assert logged.log_targets_.all() and logged.input_knees_.all()
    assert sum("logarithmic" in note for note in logged.notes_) == 2
    assert np.abs(logged.predict(new) / power(new) - 1).max() < 0.05
    assert logged.predict([[1.0, 4.0]]) == pytest.approx(1.5, rel=1e-6)
    slopes = (logged.predict(new * [1 + 1e-6, 1]) - logged.predict(new * [1 - 1e-6, 1])) / (2e-6 * new[:, 0])
    np.testing.assert_allclose(logged.input_jacobian(new)[:, 0, 0], slopes, rtol=1e-5)
    assert np.median(logged.predict(new, return_std=True)[1] / power(new)) == pytest.approx(0.02, rel=0.3)
    with pytest.warns(UserWarning, match="far beyond"):
        sweep = logged.predict(np.c_[np.sinh(np.linspace(-60, 60, 500)), np.ones(500)])
    assert (np.diff(sweep) >= -1e-12 * sweep[1:]).all()
    assert 1e-9 <= sweep.min() < sweep.max() <= 1e9


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-9), (np.float32, 1e-3)])
def test_logarithms_are_exported(logged, dtype, tolerance):
    onnxruntime = pytest.importorskip("onnxruntime")
    new = np.vstack([10 ** (4 * NEW - 2), [0.0, -3.0]])
    session = onnxruntime.InferenceSession(logged.to_onnx(dtype=dtype).SerializeToString())
    np.testing.assert_allclose(session.run(None, {"X": new.astype(dtype)})[0][:, 0], logged.predict(new), tolerance)


def test_a_slope_holds_on_a_logged_input_and_keeps_the_target_plain():
    x = 10 ** (5 * X[:, :1])
    model = cln.Regressor(constraints=[cln.Slope([[100.0]], 0, 0.012)], **SMALL).fit(x, 1 + np.log(x[:, 0]))
    assert model.input_knees_.all() and not model.log_targets_.any()
    assert model.input_jacobian([[100.0]]).item() == pytest.approx(0.012, rel=1e-5)


def test_random_features_of_a_logged_target_give_its_mean_too():
    y = 0.8 * np.random.default_rng(0).normal(size=(200, 1))
    task = Task(merged(X, y, np.ones(200)), deviance(np.ones(1)), "linear", growth=np.ones(1))
    model, rng = Fourier(2, 1), np.random.default_rng(0)
    network = model.advance(task, model.start(task, rng), None, rng).network
    assert np.exp(network.predict(X)).mean() == pytest.approx(np.exp(y).mean(), rel=0.02)


def test_a_logged_target_is_predicted_by_its_mean():
    rng = np.random.default_rng(0)
    x = rng.random((3000, 1))
    y = np.exp(6 * x[:, 0] + (0.2 + x[:, 0]) * rng.normal(size=3000))
    grid = np.array([0.1, 0.5, 0.9])
    predicted = cln.Regressor(target_transform="log", **SMALL).fit(x, y).predict(grid[:, None])
    assert predicted == pytest.approx(np.exp(6 * grid + 0.5 * (0.2 + grid) ** 2), rel=0.15)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"target_transform": "sqrt"}, "target_transform must be"),
        ({"target_transform": "log", "constraints": [cln.Slope([[0.5, 0.5]], 0, 1.0)]}, "logged target"),
        ({"target_transform": "log", "constraints": [cln.Through([[0.5, 0.5]], 0.0)]}, "logged target"),
        ({"target_transform": "log", "loss": cln.losses.Huber(0.1)}, "logged target"),
        ({"max_seconds": 0}, "max_seconds"),
        ({"missing_values": "none"}, "missing_values"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        cln.Regressor(**settings).fit(X, 2 + wave(X))


@pytest.mark.parametrize(
    "settings", [{}, SMALL | {"constraints": [cln.Monotone(1, output=0)]}, {"ridge": 1e-3}], ids=str
)
def test_rows_that_lack_some_targets_serve_the_others(settings):
    def both(X):
        return np.c_[wave(X), X[:, 0] * X[:, 1]]

    y = both(X)
    y[::2, 0] = y[1::2, 1] = y[0] = np.nan
    assert error(cln.Regressor(**{"random_state": 0} | settings).fit(X, y), truth=both) < 0.02


def test_idle_columns_have_no_importance():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((150, 30))).add_prefix("x").assign(kind=rng.choice(["a", "b"], 150))
    y = 2 * table.x3 + np.sqrt(1 / 3) * (table.kind == "a") + 4 * (table.x7 - 0.5) ** 2
    importances = pd.Series(cln.Regressor(random_state=0).fit(table, y).feature_importances_, table.columns)
    variances = np.array([1 / 3, 1 / 12, 4 / 45])
    assert importances.sum() == pytest.approx(1.0)
    assert importances[["x3", "kind", "x7"]].tolist() == pytest.approx(variances / variances.sum(), abs=0.05)


def test_a_fast_cycle_among_other_inputs_is_fitted():
    def cycle(X):
        return np.sin(70 * X[:, 0]) + X[:, 1]

    assert error(cln.Regressor(random_state=0).fit(X, cycle(X) + NOISE), truth=cycle) < 0.05


@pytest.mark.parametrize("bits", [3, 6])
def test_a_complete_truth_table_is_fitted(bits):
    table = pd.DataFrame(itertools.product(*[(0, 1)] * bits, "abc")).add_prefix("x")
    y = (table.iloc[:, :-1].sum(axis=1) + (table.iloc[:, -1] == "b")) % 2
    assert cln.Classifier(random_state=0).fit(table, y).score(table, y) == 1.0


def test_only_the_knowledge_that_the_data_contradict_is_named():
    y = X[:, 0] + X[:, 1] ** 2 + NOISE
    with pytest.warns(UserWarning, match=r"contradict Monotone\(1, increasing=False\): .* is \d+\.?\d* times"):
        cln.Regressor(constraints=[cln.Monotone(0), cln.Monotone(1, False)], **SMALL).fit(X, y)
    assert cln.Regressor(constraints=[cln.Monotone(0), cln.Monotone(1)], **SMALL).fit(X, y).notes_ == []


def test_with_no_time_a_fit_is_short_but_whole():
    model = cln.Regressor(constraints=[cln.Monotone(1)], max_seconds=1e-9, random_state=0).fit(X, wave(X))
    assert model.n_iter_ <= 5
    assert model.score(NEW, wave(NEW)) > 0.5
    assert model.input_jacobian(NEW)[:, 0, 1].min() >= 0.0
    assert np.isfinite(model.predict_interval(NEW)).all()


def test_a_default_fit_continues_and_says_when_it_cannot():
    model = cln.Regressor(random_state=0).fit(X[:30], wave(X[:30])).set_params(warm_start=True)
    before = error(model)
    assert error(model.fit(X, wave(X))) < before
    with pytest.warns(UserWarning, match="starts afresh"):
        model.set_params(constraints=[cln.Monotone(1)]).fit(X[:30], wave(X[:30]))
    assert model.input_jacobian(NEW)[:, 0, 1].min() >= 0.0


def test_one_bar_shows_the_whole_fit(monkeypatch, capsys):
    monkeypatch.setattr("cln.estimators.fitting.workers.is_watched", lambda: True)
    monkeypatch.setattr("cln.estimators.fitting.workers.QUIET_SECONDS", 0.0)
    cln.Regressor(**SMALL).fit(X, wave(X))
    shown = capsys.readouterr().err
    assert "trying transforms" in shown and "\n" not in shown
