import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeCV

import cln
from cln.estimators.fitting.evidence import State
from cln.estimators.fitting.members import Member, _without_stuck
from cln.estimators.fitting.rows import merged
from cln.estimators.fitting.task import Task
from cln.tables.proben1 import read_proben1

XOR = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]]), np.array([0, 1, 1, 0])
QUICK = {"hidden": 6, "ridge": 0.01, "n_networks": 2, "max_epochs": 30, "random_state": 0}
BOTH = pytest.mark.parametrize("kind", [cln.Regressor, cln.Classifier])


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


def same_weights(a, b):
    return all(np.array_equal(p.weights, q.weights) for p, q in zip(a.networks_, b.networks_, strict=True))


def test_defaults_learn_a_clean_surface_closely():
    X = np.random.default_rng(0).uniform(-1, 1, (300, 2))
    y = 1e6 + 1e3 * np.sin(3 * X[:, 0]) * X[:, 1]
    model = cln.Regressor(random_state=0).fit(X[:120] * [1e-5, 1e5], y[:120])
    assert rmse(model.predict(X[120:] * [1e-5, 1e5]), y[120:]) < 0.03 * y.std()


@pytest.mark.parametrize(("signal", "noise", "copies"), [(0.0, 1.0, 1), (0.0, 1.0, 3), (1.0, 0.05, 1)])
def test_defaults_on_thirty_rows_match_the_mean_or_ridge_regression(signal, noise, copies):
    errors = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(500, 6))
        y = signal * X.sum(axis=1) + noise * rng.normal(size=500)
        model = cln.Regressor(random_state=seed).fit(np.tile(X[:30], (copies, 1)), np.tile(y[:30], copies))
        predictions = model.predict(X[30:]), RidgeCV(np.logspace(-4, 4)).fit(X[:30], y[:30]).predict(X[30:])
        errors.append([rmse(each, y[30:]) for each in (*predictions, y[:30].mean())])
    ours, *peers = np.mean(errors, axis=0)
    assert ours < 1.1 * min(peers)


@pytest.mark.parametrize("copies", [1, 25])
def test_defaults_learn_a_truth_table(copies):
    model = cln.Classifier(random_state=0).fit(np.tile(XOR[0], (copies, 1)), np.tile(XOR[1], copies))
    assert model.predict(XOR[0]).tolist() == [0, 1, 1, 0]


@BOTH
def test_warm_start_runs_the_stated_epochs_each_time_and_a_plain_refit_starts_afresh(kind):
    warm = kind(max_epochs=3, warm_start=True, random_state=0)
    first = warm.fit(*XOR).loss_curves_[0]
    assert (warm.n_iter_, len(first)) == (3, 3)
    second = warm.fit(*XOR).loss_curves_[0]
    assert (warm.n_iter_, len(second)) == (3, 3)
    assert second[0] < first[-1]
    assert same_weights(warm.set_params(warm_start=False).fit(*XOR), kind(max_epochs=3, random_state=0).fit(*XOR))


def test_a_refused_fit_leaves_the_model_as_it_was():
    model = cln.Regressor(warm_start=True, **QUICK).fit(*XOR)
    before = model.predict(XOR[0])
    with pytest.raises(ValueError, match="number and shape cannot change"):
        model.set_params(hidden=7).fit(*XOR)
    with pytest.raises(ValueError, match="method must be one of"):
        model.set_params(warm_start=False, method="guess").fit(np.eye(4), 100 * XOR[1])
    assert np.array_equal(model.predict(XOR[0]), before)


def test_text_labels_are_validated_like_numbers():
    X, text = np.random.default_rng(0).normal(size=(20, 3)), ["M", "R"] * 10
    by_text, by_number = (cln.Classifier(5, random_state=0, max_epochs=10).fit(X, y) for y in (text, [0, 1] * 10))
    assert len(by_text.search_["loss"]) > 1
    assert same_weights(by_text, by_number)
    assert by_text.predict(X).tolist() == [text[k] for k in by_number.predict(X)]


def test_a_constant_column_or_target_has_scale_one_and_no_effect():
    model = cln.Regressor(random_state=0).fit([[0, 5], [1, 5], [2, 5]], [0, 1, 2])
    assert model.input_scaling_.scale[1] == 1.0
    assert model.predict([[1, 6]]) == model.predict([[1, 5]]) == pytest.approx([1.0], abs=0.01)
    flat = cln.Regressor(random_state=0).fit(np.arange(12.0)[:, None], np.full(12, 0.1))
    assert flat.predict([[3.5], [40.0]]) == pytest.approx([0.1, 0.1], abs=1e-6)


def test_card1_has_a_constant_column(public_data):
    (X, y), _, (X_test, y_test) = read_proben1(public_data / "proben1/card1.dt")
    assert (np.ptp(X, axis=0) == 0).any()
    assert cln.Classifier(**QUICK | {"ridge": 10.0}).fit(X, y[:, 0]).score(X_test, y_test[:, 0]) > 0.8


def test_huge_targets_are_scaled_and_divergence_is_named():
    model = cln.Regressor(random_state=0).fit([[0], [1], [2]], [0, 1e200, -1e200])
    assert model.predict([[1]]) == pytest.approx([1e200], rel=0.05)
    with pytest.raises(ValueError, match="diverged"):
        cln.Regressor(method=cln.methods.Momentum(rate=1e6)).fit(*XOR)


@pytest.mark.parametrize(
    "settings", [{"architecture": "rbf", "hidden": 12}, {"hidden": (6, 6), "method": "lm"}, {"method": "cg-pr"}]
)
def test_other_architectures_and_methods_fit_several_outputs(settings):
    X = np.random.default_rng(0).uniform(-1, 1, (80, 2))
    y = np.column_stack([X[:, 0] * X[:, 1], 100 * X[:, 0] ** 2])
    model = cln.Regressor(**QUICK | {"max_epochs": 200} | settings).fit(X, y)
    assert model.predict(X).shape == (80, 2)
    assert model.score(X, y) > 0.95


def test_the_search_suits_a_method_that_needs_hidden_units():
    X = np.linspace(-1, 1, 20)[:, None]
    model = cln.Regressor(3, method="escape", max_epochs=50, n_networks=2, random_state=0).fit(X, X[:, 0])
    assert all(len(network.architecture.layers) == 3 for network in model.networks_)
    assert model.score(X, X[:, 0]) > 0.9


def test_the_score_is_that_of_the_given_method():
    X = np.random.default_rng(0).uniform(-1, 1, (600, 2))
    y = np.sin(4 * X[:, 0]) * X[:, 1]
    model = cln.Regressor(4, method="rprop", max_epochs=40, random_state=0).fit(X[:100], y[:100])
    assert 0.8 < model.held_out_["rmse"] / rmse(model.predict(X[100:]), y[100:]) < 2.0


def test_a_large_table_is_fitted_alike_on_any_threads():
    X = np.random.default_rng(0).uniform(-1, 1, (3000, 30))
    y = np.abs(X[:, 0]) + X[:, 1] * X[:, 2]
    one, two = (cln.Regressor(20, "relu", random_state=0, n_jobs=jobs).fit(X[:2500], y[:2500]) for jobs in (1, 2))
    assert np.array_equal(one.predict(X, return_std=True), two.predict(X, return_std=True))
    assert one.score(X[2500:], y[2500:]) > 0.98


def test_a_stuck_network_gives_up_its_place():
    task = Task(merged(XOR[0], XOR[0][:, :1], np.ones(4)), cln.losses.Squared(), "linear")
    states = [State(cln.Network(cln.MLP([2, 1]), [bias, 1, 0]), None, None, 1.0) for bias in (0.02, 0.01, 0.5, 0.5)]
    members = [Member(model, task, state) for model, state in zip("aaab", states, strict=True)]
    assert [each.state.network.weights[0] for each in _without_stuck(members)] == [0.02, 0.01, 0.01, 0.5]


def test_class_weights_set_the_odds():
    X, y = np.zeros((40, 1)), ["a"] * 30 + ["b"] * 10
    for class_weight, expected in ((None, 0.25), ("balanced", 0.5), ({"b": 9.0}, 0.75)):
        model = cln.Classifier(class_weight=class_weight, **QUICK).fit(X, y)
        assert model.predict_proba([[0.0]])[0, 1] == pytest.approx(expected, abs=1e-3)


def mixed_table(n=90):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"kind": rng.choice(["a", "b"], n), "u": rng.normal(50, 10, n), "v": rng.normal(0, 1e-2, n)})
    return X, X["u"] + 1e3 * X["v"] + 20 * (X["kind"] == "b")


@pytest.mark.parametrize("n_classes", [None, 2, 3])
def test_derivatives_are_in_the_users_units(n_classes):
    X, y = mixed_table()
    model = (cln.Classifier if n_classes else cln.Regressor)(**QUICK)
    model.fit(X, pd.qcut(y, n_classes, labels=False) if n_classes else y)
    output, jacobian = model.predict_proba if n_classes else model.predict, model.input_jacobian(X)
    assert np.isnan(jacobian[:, :, 0]).all()
    for j, name, step in ((1, "u", 1e-4), (2, "v", 1e-7)):
        above, below = (output(X.assign(**{name: X[name] + each})) for each in (step, -step))
        np.testing.assert_allclose(jacobian[:, :, j], (above - below).reshape(90, -1) / (2 * step), 1e-4, 1e-6)


def test_a_prediction_is_the_mean_of_the_networks():
    rng = np.random.default_rng(0)
    X, known = rng.normal(size=(5001, 3)), [cln.Bounded(-1, 1, 1)]
    model = cln.Regressor(constraints=known, **QUICK).fit(X[:50], X[:50, :2])
    linear = cln.MLP([3, 2], output_range=model.networks_[0].architecture.output_range)
    model.networks_ += [cln.Network(linear, rng.normal(size=8)) for _ in range(3)]
    mean = np.mean([network.predict(model.network_inputs(X)) for network in model.networks_], axis=0)
    shift, scale = model.output_scaling_
    np.testing.assert_allclose(model.predict(X), mean * scale + shift, atol=1e-14)


def test_a_wide_table_reaches_a_minimum_of_the_full_loss():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(12, 3)) @ rng.normal(size=(3, 60)) + 1e-3 * rng.normal(size=(12, 60)), rng.normal(size=12)
    model = cln.Regressor(constraints=[cln.Bounded(-9, 9)], **QUICK | {"ridge": 0.3, "max_epochs": 3000}).fit(X, y)
    inputs, targets = model.network_inputs(X), model.output_scaling_.apply(y[:, None])
    for network, curve in zip(model.networks_, model.loss_curves_, strict=True):
        loss, gradient = network.loss_and_gradient(inputs, targets, ridge=0.3)
        assert loss == pytest.approx(curve[-1])
        assert np.abs(gradient).max() < 1e-5


def test_text_and_gaps_are_learnt_and_novelties_are_reported():
    X, y = mixed_table()
    X.loc[:9, "v"], y[:10] = np.nan, X["u"][:10] + 200
    model = cln.Regressor(**QUICK).fit(X, y)
    assert model.score(X, y) > 0.99
    with pytest.warns(UserWarning, match="'kind': taking 'c'"):
        a, b, c = model.predict(pd.DataFrame({"kind": ["a", "b", "c"], "u": 50.0, "v": 0.0}))
    assert a < c < b
    with pytest.warns(UserWarning, match="missing values in 'u'"):
        assert np.isfinite(model.predict(X.assign(u=np.nan))).all()


@pytest.mark.parametrize("cell", ["1.2.3", "0,98"])
def test_numbers_with_a_typo_do_not_become_labels(cell):
    X = pd.DataFrame({"a": ["1.5", "2", cell, "4"]})
    with pytest.raises(ValueError, match=f"column 'a' holds numbers, but .*{cell}"):
        cln.Regressor(**QUICK).fit(X, [1, 2, 3, 4])
    assert len(cln.Regressor(**QUICK).fit(X.astype("category"), [1, 2, 3, 4]).columns_.categories[0]) == 4


def test_a_column_of_names_is_not_learnt():
    X, y = mixed_table()
    named = X.assign(name=[f"row {k}" for k in range(90)])
    assert same_weights(cln.Regressor(**QUICK).fit(named, y), cln.Regressor(**QUICK).fit(X, y))


@pytest.mark.parametrize("labels", [[False, True], [2**60, 2**60 + 1]])
def test_labels_that_floats_would_change_are_known_without_their_type(labels):
    X = pd.DataFrame({"kind": labels * 10})
    model = cln.Regressor(**QUICK).fit(X.astype("category"), [0, 1] * 10)
    assert model.predict(X[:2]) == pytest.approx([0, 1], abs=0.01)


def test_labels_that_are_left_out_are_reported():
    X = pd.DataFrame({"town": [f"town {k % 201}x" for k in range(602)]})
    with pytest.warns(UserWarning, match="201 repeated labels, and only the 200 commonest"):
        model = cln.Regressor(**QUICK | {"max_epochs": 1}).fit(X, np.arange(602))
    assert set(X.town) - set(model.columns_.categories[0]) == {"town 200x"}


def test_too_many_rows_times_labels_are_refused():
    X = pd.DataFrame({f"t{j}": pd.Categorical(np.arange(130_000) % 200) for j in range(10)})
    with pytest.raises(ValueError, match=r"not 130,000 x 2,000: use fewer rows.*'t0'"):
        cln.Regressor().fit(X, np.zeros(len(X)))


def test_only_the_ratios_of_weights_matter():
    X, y = np.tile(XOR[0], (2, 1)), np.tile(XOR[1], 2)
    assert same_weights(*(cln.Regressor(**QUICK).fit(X, y, np.full(8, each)) for each in (1.0, 1e308)))


def test_targets_that_are_no_plain_numbers_are_refused():
    for y, message in ((np.ma.masked_all(4), "all NaN"), (pd.date_range("2020", periods=4), "datetime")):
        with pytest.raises(ValueError, match=message):
            cln.Regressor(**QUICK).fit(XOR[0], y)


def test_guarantees_survive_the_search_the_mean_and_a_file(tmp_path):
    X, y = mixed_table()
    known = [cln.Monotone("u", increasing=False), cln.Bounded(40.1, 70.3)]
    cln.save(cln.Regressor(6, constraints=known, random_state=0, max_epochs=10).fit(X, y), tmp_path / "model.h5")
    model = cln.load(tmp_path / "model.h5")
    for v in (-10.0, 0.0, 10.0):
        predictions = model.predict(pd.DataFrame({"kind": "a", "u": np.linspace(-5e3, 5e3, 500), "v": v}))
        assert 40.1 <= predictions.min() <= predictions.max() <= 70.3
        assert np.diff(predictions).max() <= 1e-12
    assert list(map(str, model.constraints)) == list(map(str, known))


def test_a_point_is_met_although_a_linear_model_would_suit_the_data():
    X, y = mixed_table()
    points = pd.DataFrame({"v": 0.0, "u": [40.0, 50.0, 60.0], "kind": "a"})
    model = cln.Regressor(6, constraints=[cln.Through(points, [40, 55, 60])], random_state=0, max_epochs=10).fit(X, y)
    assert model.predict(points[X.columns]) == pytest.approx([40, 55, 60], abs=1e-6)


@pytest.mark.parametrize(
    ("X", "y", "settings", "message"),
    [
        (pd.DataFrame({"a": 0, "b": [0, np.inf]}), [0, 1], {}, "column 'b' contains infinity"),
        (np.zeros((3003, 1)), np.arange(3003) // 3, {}, "1,001 classes.*Regressor"),
        (pd.DataFrame(np.eye(2), columns=[1, 2]), [0, 1], {"constraints": [cln.Monotone(1)]}, "names of text"),
        ([[0], [1]], ["a", None], {}, "NaN or None at row 1"),
        ([[0], [1]], ["a", "a"], {}, "only one class, 'a'"),
        (pd.DataFrame({"day": pd.date_range("2020", periods=2)}), [0, 1], {}, "column 'day' has type datetime"),
        ([[0], [1]], [0, 1], {"ridge": -1}, "ridge"),
        ([[0], [1]], [0, 1], {"architecture": "rbf", "hidden": (3, 3)}, "one hidden layer"),
    ],
)
def test_bad_input_is_refused_by_cause(X, y, settings, message):
    with pytest.raises(ValueError, match=message):
        cln.Classifier(**settings).fit(X, y)
