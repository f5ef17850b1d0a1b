import dataclasses

import numpy as np
import pytest
from sklearn.base import clone

import cln
from cln.losses import LOSSES, Huber, Quantile
from cln.networks.activations import ACTIVATIONS

QUICK = {"hidden": 4, "ridge": 0.01, "n_networks": 2, "max_epochs": 60, "random_state": 0}
SEARCHED = {"hidden": 8, "n_networks": 2, "random_state": 0}
X = np.random.default_rng(0).uniform(-1, 1, (200, 2))
Y = np.sin(2 * X[:, 0]) + X[:, 1] ** 2
NOISY = Y + np.random.default_rng(1).normal(0, 0.05, len(Y))
FOR_NUMBERS = [name for name, kind in LOSSES.items() if not kind.is_for_classes]


def rmse(model):
    return np.sqrt(np.mean((model.predict(X) - Y) ** 2))


@pytest.mark.parametrize("error", [30.0, 1e12])
@pytest.mark.parametrize(("loss", "limit"), [(Huber(0.1), 0.05), ("huber", 0.2), ("quantile", 0.05)], ids=str)
def test_gross_errors_do_little_harm(loss, limit, error):
    y = NOISY + error * (np.arange(len(Y)) % 20 == 0)
    assert rmse(cln.Regressor(loss=loss, **SEARCHED).fit(X, y)) < limit
    assert rmse(cln.Regressor(**QUICK).fit(X, y)) > 1.0


@pytest.mark.parametrize("loss", ["huber", Quantile(0.9)], ids=str)
def test_large_targets_that_the_inputs_explain_are_not_taken_for_gross_errors(loss):
    is_on = np.arange(len(Y)) % 8 == 0
    inputs = np.c_[X, is_on]
    model = cln.Regressor(loss=loss, **SEARCHED).fit(inputs, NOISY + 1e4 * is_on)
    assert model.predict(inputs[is_on]) == pytest.approx(1e4, rel=0.01)


@pytest.mark.parametrize("loss_in", [lambda unit: Huber(0.1 * unit), lambda _: "huber", lambda _: Quantile(0.9)])
def test_the_units_do_not_matter(loss_in):
    small, large = (
        cln.Regressor(loss=loss_in(unit), **QUICK).fit(X, unit * NOISY).predict(X) / unit for unit in (2**-20, 2**20)
    )
    np.testing.assert_allclose(small, large, atol=1e-9)


def test_delta_is_in_the_units_of_each_target():
    y = np.r_[np.linspace(-1, 1, 90), np.full(10, 50.0)]
    model = cln.Regressor(loss=Huber(100.0), **QUICK).fit(np.zeros((100, 1)), np.c_[y, 1e4 * y])
    assert model.predict([[0.0]])[0] / [1, 1e4] == pytest.approx([y.mean(), np.median(y)], abs=0.02)


@pytest.mark.parametrize("growth", [0.0, 0.9])
def test_a_quantile_leaves_its_share_of_new_targets_below(growth):
    rng = np.random.default_rng(2)
    x = rng.uniform(-1, 1, 21_000)
    y = 100 * np.sin(2 * x) + 30 * (1 + growth * x) * rng.normal(size=len(x))
    model = cln.Regressor(loss=Quantile(0.9), **SEARCHED).fit(x[:1000, None], y[:1000])
    below = y[1000:] < model.predict(x[1000:, None])
    assert [below[x[1000:] < 0].mean(), below[x[1000:] > 0].mean()] == pytest.approx([0.9, 0.9], abs=0.04)


@pytest.mark.parametrize(
    "settings",
    [{"activation": name} for name in ACTIVATIONS]
    + [{"loss": loss} for loss in [*FOR_NUMBERS, Huber(0.1), Quantile(0.7)]],
    ids=str,
)
class TestEach:
    def test_saving_cloning_and_warm_start(self, settings, tmp_path):
        model = cln.Regressor(warm_start=True, **QUICK | settings).fit(X, Y)
        assert model.score(X, Y) > 0.9
        cln.save(model, tmp_path / "model.h5")
        loaded = cln.load(tmp_path / "model.h5")
        assert loaded.get_params() == model.get_params()
        assert np.array_equal(clone(loaded).fit(X, Y).predict(X), loaded.predict(X))
        before = model.loss_curves_[0][-1]
        assert np.array_equal(loaded.fit(X, Y).predict(X), model.fit(X, Y).predict(X))
        assert model.loss_curves_[0].max(initial=0.0) <= before * (1 + 1e-9)

    def test_constraints_hold_or_are_refused(self, settings):
        constraints = [cln.Bounded(-0.5, 1.5), cln.Through([[0.0, 0.0]], [0.25])]
        model = cln.Regressor(constraints=constraints, **QUICK | settings).fit(X, Y)
        assert model.predict([[0.0, 0.0]]) == pytest.approx(0.25, abs=1e-5)
        assert np.abs(model.predict(100 * X) - 0.5).max() <= 1.0
        model.set_params(constraints=[cln.Monotone(1)])
        if model.activation == "auto" or ACTIVATIONS[model.activation].monotone:
            assert model.fit(X, Y).input_jacobian(3 * X)[:, 0, 1].min() >= 0.0
        else:
            with pytest.raises(ValueError, match=model.activation):
                model.fit(X, Y)

    def test_a_wide_table_with_two_targets(self, settings):
        rng = np.random.default_rng(0)
        wide = X[:40] @ rng.normal(size=(2, 80))
        y = X[:40] * [1, 3]
        assert cln.Regressor(**SEARCHED | settings).fit(wide[:30], y[:30]).score(wide[30:], y[30:]) > 0.9

    @pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-11), (np.float32, 1e-3)])
    def test_onnxruntime_agrees(self, settings, dtype, tolerance):
        onnxruntime = pytest.importorskip("onnxruntime")
        model = cln.Regressor(**QUICK | settings | {"hidden": (4, 3)}).fit(X, Y)
        session = onnxruntime.InferenceSession(model.to_onnx(dtype=dtype).SerializeToString())
        rows = np.vstack([X, 30 * X])
        (found,) = session.run(None, {"X": rows.astype(dtype)})
        np.testing.assert_allclose(found[:, 0], model.predict(rows), tolerance, tolerance)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_classifier_takes_each_activation(activation):
    labels = np.digitize(Y, [0.0, 0.8])
    assert cln.Classifier(activation=activation, **QUICK).fit(X, labels).score(X, labels) > 0.9


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_for_the_other_task_is_refused(name):
    kind = cln.Regressor if LOSSES[name].is_for_classes else cln.Classifier
    with pytest.raises(ValueError, match=r"cannot take the loss .* it can take"):
        kind(loss=name).fit(X, Y > 0)


def test_what_cannot_work_is_refused(tmp_path):
    @dataclasses.dataclass(frozen=True)
    class Nameless(Huber):
        pass

    with pytest.raises(ValueError, match="its own `name`"):
        cln.save(cln.Regressor(loss=Nameless(), **QUICK).fit(X, Y), tmp_path / "model.h5")
    with pytest.raises(ValueError, match="change the units"):
        cln.Regressor(loss=Huber(1e200)).fit(X, 1e200 * Y)
    with pytest.raises(ValueError, match="nor their activation"):
        cln.Regressor(warm_start=True, **QUICK).fit(X, Y).set_params(activation="relu").fit(X, Y)
