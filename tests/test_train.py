import itertools

import numpy as np
import pytest

import cln
from cln.methods import METHODS

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (60, 2))
Y = (1 + X[:, 0]) * (0.5 - X[:, 1])
MLP = cln.MLP([2, 5, 1])
GRADIENT_METHODS = [name for name, kind in METHODS.items() if "evolution" not in kind.__module__]
ARCHITECTURES = [MLP, cln.MLP([2, 4, 3, 1], "gaussian"), cln.RBF(2, 6), cln.SigmaPi([(2, 1), (2, 2)])]


@pytest.mark.parametrize(
    ("method", "architecture"),
    [pair for pair in itertools.product(GRADIENT_METHODS, ARCHITECTURES) if pair[0] != "escape" or pair[1] is MLP],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_every_method_fits_every_architecture_and_reports_the_truth(method, architecture):
    method = {"aleco": cln.methods.ALECO(0.01), "escape": cln.methods.Escape(0.01)}.get(method, method)
    options = {"ridge": 1e-3, "sample_weight": np.linspace(0.5, 1.5, len(X))}
    run = cln.train(architecture, X, Y, method, max_epochs=400, **options)
    assert run.loss < 0.05 * 0.5 * len(Y) * Y.var()
    assert run.loss == run.network.loss_and_gradient(X, Y, **options)[0]
    assert run.loss == run.history["loss"][-1] or run.method.uses_mini_batches
    assert run.max_error == np.abs(run.network.predict(X)[:, 0] - Y).max()
    assert {len(column) for column in run.history.values()} == {run.epochs}
    assert run.passes > run.epochs


@pytest.mark.parametrize("method", ["lm", "lbfgs", "cg-pr"])
def test_the_minimum_is_that_of_the_stated_loss(method):
    weights = np.linspace(0.5, 2, len(X))
    run = cln.train(cln.MLP([2, 1]), X, Y, method, ridge=3.0, sample_weight=weights)
    design = np.column_stack([np.ones(len(X)), X])
    expected = np.linalg.solve(design.T * weights @ design + np.diag([0, 3, 3]), design.T * weights @ Y)
    np.testing.assert_allclose(run.network.weights, expected, atol=1e-7)
    assert run.stop == "converged"


@pytest.mark.parametrize(("x_scale", "y_scale"), [(1e3, 1e6), (1e-3, 1e-6), (50.0, 1.0), (1e-4, 1e4)])
@pytest.mark.parametrize("architecture", [MLP, cln.MLP([2, 30, 1]), cln.RBF(2, 6)])
def test_unscaled_data_is_fitted(architecture, x_scale, y_scale):
    run = cln.train(architecture, (X + 5) * x_scale, (Y + 10) * y_scale, max_epochs=300)
    assert run.max_error < 0.1 * y_scale


@pytest.mark.parametrize(("x_scale", "y_scale"), [(1.0, 1e-12), (1.0, 1e12), (1e9, 1e-20), (1e-9, 1.0)])
@pytest.mark.parametrize("method", ["lm", "olmam", "lbfgs"])
def test_extreme_units_do_not_look_like_convergence(method, x_scale, y_scale):
    assert cln.train(MLP, X * x_scale, Y * y_scale, method, max_epochs=300).max_error < 0.05 * y_scale


def test_a_tiny_output_range_does_not_look_like_convergence():
    assert cln.train(cln.MLP([2, 5, 1], output_range=(-5e-12, 5e-12)), X, Y * 1e-12).max_error < 5e-14


@pytest.mark.parametrize(("rule", "column"), [("target_loss", "loss"), ("target_max_error", "max_error")])
def test_a_target_stops_at_the_first_epoch_that_meets_it(rule, column):
    run = cln.train(MLP, X, Y, "lbfgs", **{rule: 0.2})
    assert (run.reached_target, run.stop) == (True, rule)
    assert run.history[column][-1] <= 0.2 < run.history[column][:-1].min()
    assert cln.train(run.network, X, Y, **{rule: 0.2}).epochs == 0


def test_limits_stop_without_claiming_success():
    for options, epochs in [({"max_epochs": 0}, 0), ({"max_epochs": 7.0}, 7), ({"max_seconds": 0}, 0)]:
        run = cln.train(MLP, X, Y, target_loss=1e-30, **options)
        assert (run.epochs, run.reached_target, run.stop) == (epochs, False, *options)
    assert cln.train(MLP, X, Y, "aleco", max_epochs=10**12, max_seconds=0.02).stop == "max_seconds"


def test_validation_returns_the_best_weights():
    noisy = Y + RNG.normal(0, 0.5, len(Y))
    run = cln.train(cln.MLP([2, 12, 1]), X[:30], noisy[:30], "lbfgs", validation=(X[30:], noisy[30:]), patience=20)
    best = run.history["validation_loss"].argmin()
    assert (run.stop, run.epochs) == ("validation", best + 1 + 20)
    assert run.network.loss_and_gradient(X[30:], noisy[30:])[0] == run.history["validation_loss"][best]
    assert run.loss == run.history["loss"][best]


def test_a_callback_sees_every_epoch_can_stop_and_changes_nothing():
    seen = []
    run = cln.train(MLP, X, Y, callback=lambda run: seen.append(run) or run.epochs == 5)
    assert ([each.epochs for each in seen], run.stop) == ([1, 2, 3, 4, 5], "callback")
    for each in seen:
        np.testing.assert_array_equal(
            each.network.weights, cln.train(MLP, X, Y, max_epochs=each.epochs).network.weights
        )


def test_only_true_from_a_callback_stops():
    assert cln.train(MLP, X, Y, max_epochs=3, callback=lambda run: run.loss).epochs == 3
    assert cln.train(MLP, X, Y, max_epochs=3, callback=lambda run: run.history["loss"][-1] > 0).epochs == 1


def test_a_network_is_continued_and_left_as_it_was():
    first = cln.train(MLP, X, Y, max_epochs=3)
    before = first.network.weights.copy()
    assert cln.train(first.network, X, Y, max_epochs=3).history["loss"][0] < first.loss
    np.testing.assert_array_equal(first.network.weights, before)


@pytest.mark.parametrize("method", GRADIENT_METHODS)
def test_overflow_is_reported_as_divergence(method):
    run = cln.train(cln.MLP([1, 2, 1]), [[0], [1], [2]], [0, 1e200, -1e200], method, target_max_error=1e300)
    assert (run.stop, run.reached_target) == ("diverged", False)
    assert np.isfinite(run.network.weights).all()


def test_divergence_says_when_and_keeps_the_last_finite_weights():
    run = cln.train(MLP, X, Y, cln.methods.Momentum(rate=1e6))
    assert run.reason.startswith(f"diverged: numbers overflowed after epoch {run.epochs}")
    assert run.loss == run.history["loss"][-1] == run.network.loss_and_gradient(X, Y)[0] < np.inf


@pytest.mark.parametrize("method", GRADIENT_METHODS)
@pytest.mark.parametrize("weights", [np.zeros(7), np.ones(7)], ids=["no gradient", "twin units"])
def test_singular_problems_end_with_a_reason(method, weights):
    run = cln.train(cln.Network(cln.MLP([1, 2, 1]), weights), [0, 0], [-1, 1], method, max_epochs=30)
    assert run.stop in ("converged", "max_epochs")
    assert np.isfinite(run.loss)


def test_lm_finds_the_papers_factors_although_their_scale_is_free():
    factors = [1, 0.5, 1, 2, 1, 1, 3, 0.5]
    product = cln.Network(cln.SigmaPi([(2, 2), (2, 2)]), factors)
    assert cln.train(product.architecture, X, product.predict(X), target_max_error=1e-10).reached_target


def test_seeds_decide_the_run_and_numpys_generator_is_untouched():
    state = np.random.get_state()[1].copy(), np.random.get_state()[2]
    runs = [cln.train(MLP, X, Y, "momentum-online", max_epochs=5, seed=seed) for seed in (0, 1, 0)]
    assert runs[0].loss == runs[2].loss != runs[1].loss
    np.testing.assert_equal(np.random.get_state()[1:3], state)


def test_any_type_and_layout_of_array_gives_the_same_run():
    exact = X.astype(np.float32)
    forms = [exact, exact.tolist(), np.asfortranarray(exact, float), np.repeat(exact, 2, axis=0)[::2]]
    assert len({cln.train(MLP, form, Y, max_epochs=3).loss for form in forms}) == 1


def spoil(array, value):
    array = array.copy()
    array[3] = value
    return array


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": spoil(X, np.nan)}, r"X contains NaN at index \[3, 0\]"),
        ({"y": spoil(Y, np.inf)}, "y contains infinity"),
        ({"X": np.empty((0, 2)), "y": []}, "X is empty"),
        ({"X": X[:, 0]}, r"X must have shape \(patterns, 2\)"),
        ({"X": [[1, 2], [3]]}, "X must be a dense, rectangular"),
        ({"X": X + 1j}, "X must be .* real numbers"),
        ({"X": np.ma.masked_less(X, 0)}, "X has masked values"),
        ({"y": ["a"] * len(Y)}, "y must be .* real numbers"),
        ({"y": Y[1:]}, "y has 59 rows"),
        ({"y": X}, r"y must have shape \(patterns, 1\)"),
        ({"sample_weight": -np.ones(len(X))}, "sample_weight must not be negative"),
        ({"sample_weight": [1]}, "sample_weight must have shape"),
        ({"validation": (X, spoil(Y, np.nan))}, "validation y contains NaN"),
        ({"validation": X}, "validation must be a pair"),
        ({"method": "newton"}, "method must be one of .*'lm'"),
        ({"loss": "hinge"}, "loss must be one of"),
        ({"loss": "cross-entropy"}, 'needs output="logistic"'),
        ({"model": cln.MLP([2, 1], output="logistic"), "loss": "cross-entropy"}, r"y must lie in \[0, 1\]"),
        ({"model": cln.MLP([2, 2], output="softmax"), "y": X**2, "loss": "cross-entropy"}, "row of y must sum to 1"),
        ({"model": cln.MLP([2, 9, 1000]), "y": np.tile(X, 500), "method": "olmam"}, 'at most 10000 weights.*"lbfgs"'),
        ({"model": cln.MLP([2, 3000, 1]), "method": "escape"}, "at most 1000 units"),
        ({"model": cln.RBF(2, 3), "X": X * 1e-200}, "X spreads over"),
        ({"model": cln.SigmaPi([(3, 3)]), "X": X * 1e200}, "X reaches"),
        ({"ridge": -1}, "ridge must be"),
        ({"max_epochs": 1.5}, "max_epochs must be"),
        ({"target_loss": np.nan}, "target_loss must be"),
        ({"init": "xavier"}, "init must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        cln.train(**{"model": MLP, "X": X, "y": Y} | arguments)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: cln.MLP([3]), "layers"),
        (lambda: cln.MLP([3, 0, 1]), "layers"),
        (lambda: cln.MLP([10**5, 10**5]), "at most 10,000,000 weights"),
        (lambda: cln.MLP([3, 1], "rectifier"), "activation"),
        (lambda: cln.MLP([3, 1], output="softmax"), "two outputs"),
        (lambda: cln.MLP([3, 1], output_range=(1, 0)), "output_range"),
        (lambda: cln.MLP([3, 1], output_range=(np.nan, 0)), "output_range"),
        (lambda: cln.RBF(2, 3, metric=[[1, 2], [2, 1]]), "positive definite"),
        (lambda: cln.SigmaPi([2, 2]), "shapes"),
        (lambda: cln.Network(MLP, [1.0]), "weights must have shape"),
        (lambda: cln.Network(cln.RBF(1, 1), [0, 0, 1, 1]), "width"),
        (lambda: cln.Network(MLP, np.ones(21)).predict([[1, np.nan]]), "X contains NaN"),
        (lambda: cln.methods.ALECO(xi=1), "xi"),
        (lambda: cln.methods.RPROP(backtrack="no"), "backtrack must be True or False"),
        (lambda: cln.MLP([3, [4, 4], 1]), "layers"),
        (lambda: cln.Network(cln.MLP([2, 2500, 1]), np.ones(10_001)).gauss_newton(X, Y), "at most 10000 weights"),
        (lambda: cln.train(cln.MLP([2, 3], output="softmax"), X, np.arange(60) % 3), "a column for each class"),
    ],
)
def test_bad_networks_and_settings_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()
