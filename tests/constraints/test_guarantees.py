"""Monotone and Bounded hold for every input, after any fit."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import lsq_linear

import cln
from cln import Bounded, Monotone
from cln.networks.activations import ACTIVATIONS

METHODS = ["lm", "lmam", "olmam", "aleco", "lbfgs"]
MONOTONE = [name for name, each in ACTIVATIONS.items() if each.monotone]


def far_and_near(X, rng, count=300):
    """Random inputs at every scale out to 100 times the data's range."""
    reach = np.ptp(X, axis=0) * 10.0 ** rng.uniform(-1, 2, (count, 1))
    return X.mean(axis=0) + reach * rng.uniform(-1, 1, (count, X.shape[1]))


def assert_obeys(network, constraints, X, rng):
    points = far_and_near(X, rng)
    outputs = network.predict(points)
    for each in constraints:
        own = outputs[:, each.output or 0]
        if isinstance(each, Bounded):
            assert (each.sides[0] <= own).all()
            assert (own <= each.sides[1]).all()
        else:
            later = points.copy()
            later[:, each.feature] += np.abs(far_and_near(X, rng) - X.mean(axis=0))[:, each.feature]
            rise = (network.predict(later)[:, each.output or 0] - own) * (1 if each.increasing else -1)
            assert rise.min() >= -1e-13 * np.abs(network.weights).sum()


def sample(seed=0, n=80):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n, 2))
    return X, X[:, 0] ** 3 + np.sin(3 * X[:, 1])


@settings(max_examples=200)
@given(
    hidden=st.lists(st.integers(3, 6), max_size=3),
    activation=st.sampled_from(MONOTONE),
    output=st.sampled_from(["linear", "logistic", "softmax"]),
    directions=st.dictionaries(st.tuples(st.integers(0, 2), st.integers(0, 1)), st.booleans(), min_size=1),
    sides=st.sampled_from([None, (0.2, 0.7), (-2, 3), (0.1, None), (None, 0.5)]),
    method=st.sampled_from(METHODS),
    epochs=st.sampled_from([0, 1, 3, 20]),
    start=st.sampled_from(["suited", "uniform", "continued"]),
    seed=st.integers(0, 1000),
)
def test_any_fit_obeys_on_data_that_contradicts(
    hidden, activation, output, directions, sides, method, epochs, start, seed
):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(30, 3)) * 10.0 ** rng.uniform(-1, 1, 3)
    y = rng.normal(size=(30, 2))
    constraints = [Monotone(feature, up, k) for (feature, k), up in directions.items() if output != "softmax" or k]
    for each in constraints:
        y[:, each.output] -= (1 if each.increasing else -1) * X[:, each.feature] / X[:, each.feature].std()
    if sides and output != "softmax":
        constraints.append(Bounded(*sides, output=0))
    model = cln.MLP([3, *hidden, 2], activation, output)
    init = ("uniform", 2.0) if start == "uniform" else None
    if start == "continued":
        model = cln.train(model, X, y, max_epochs=10, seed=seed).network
    run = cln.train(model, X, y, method, constraints=constraints, max_epochs=epochs, init=init, seed=seed)
    assert_obeys(run.network, constraints, X, rng)
    assert [each.violation for each in run.constraints] == [0.0] * len(constraints)


@pytest.mark.parametrize("activation", sorted(set(ACTIVATIONS) - set(MONOTONE)))
def test_other_activations_are_refused(activation):
    with pytest.raises(ValueError, match=f'needs a monotone activation.*not "{activation}"'):
        cln.train(cln.MLP([2, 3, 1], activation), *sample(), constraints=[Monotone(0)])


def relative_error(activation, hidden, curve):
    """The RMSE of a monotone fit on [-1, 1], over the curve's standard deviation."""
    x = np.linspace(-1, 1, 100)
    run = cln.train(cln.MLP([1, *hidden, 1], activation), x, curve(x), constraints=[Monotone(0)], max_epochs=200)
    return np.sqrt(2 * run.loss / len(x)) / curve(x).std()


def s_shape(x):
    return np.tanh(5 * x)


@pytest.mark.parametrize("activation", MONOTONE)
@pytest.mark.parametrize(
    ("hidden", "curve"),
    [([16], lambda x: np.log(x + 1.2)), ([16], lambda x: np.exp(2 * x)), ([16], lambda x: x**3), ([12, 12], s_shape)],
    ids=["concave", "convex", "cubic", "S-shaped"],
)
def test_rising_curves_of_each_shape_are_fitted(activation, hidden, curve):
    assert relative_error(activation, hidden, curve) < 0.05


@pytest.mark.parametrize("activation", ["relu", "softplus"])
def test_one_layer_of_convex_units_cannot_follow_an_s_shape(activation):
    assert relative_error(activation, [16], s_shape) > 0.15


@pytest.mark.parametrize("method", ["lm", "lbfgs"])
def test_a_linear_net_reaches_the_bounded_least_squares_solution(method):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(60, 8)) @ rng.normal(size=(8, 8))
    y = X @ rng.normal(size=8) + rng.normal(size=60)
    run = cln.train(cln.MLP([8, 1]), X, y, method, constraints=[Monotone(i) for i in range(7)])
    limits = [-np.inf, *[0.0] * 7, -np.inf], np.inf
    expected = lsq_linear(np.column_stack([np.ones(60), X]), y, limits, method="bvls")
    assert (expected.x == 0.0).any()
    np.testing.assert_allclose(run.network.weights, expected.x, atol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_more_weights_than_patterns_reach_the_bounded_least_squares_solution(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(12, 40))
    y = rng.normal(size=12)
    run = cln.train(cln.MLP([40, 1]), X, y, ridge=0.01, constraints=[Monotone(i) for i in range(40)], seed=seed)
    design = np.r_[np.c_[np.ones(12), X], 0.1 * np.eye(41)[1:]]
    limits = ([-np.inf, *[0.0] * 40], np.inf)
    expected = lsq_linear(design, np.r_[y, np.zeros(40)], limits, method="bvls", tol=1e-14)
    assert (run.stop, (expected.x == 0.0).sum() > 10) == ("converged", True)
    np.testing.assert_allclose(run.network.weights, expected.x, atol=1e-6)


@pytest.mark.parametrize("hidden", [[8], [8, 4]])
@pytest.mark.parametrize("method", ["lm", "lbfgs"])
def test_other_features_stay_free(method, hidden):
    X, y = sample()
    run = cln.train(cln.MLP([2, *hidden, 1]), X, y, method, constraints=[Monotone(0)], max_epochs=500)
    assert run.max_error < 0.05


def test_each_output_keeps_its_own_directions():
    X, _ = sample()
    y = np.column_stack([np.tanh(X[:, 0] + X[:, 1]), np.tanh(X[:, 0] - X[:, 1]), X[:, 0] ** 2])
    constraints = [Monotone(0, output=0), Monotone(1, output=0), Monotone(0, output=1), Monotone(1, False, 1)]
    run = cln.train(cln.MLP([2, 9, 3]), X, y, constraints=constraints, max_epochs=100)
    assert run.max_error < 0.02
    assert_obeys(run.network, constraints, X, np.random.default_rng(0))


def test_ordered_classes():
    x = np.linspace(-1, 1, 60)[:, None]
    labels = np.digitize(x[:, 0], [-0.3, 0.4])
    constraints = [Monotone(0, False, output=0), Monotone(0, output=2)]
    mlp = cln.MLP([1, 4, 3], output="softmax")
    run = cln.train(mlp, x, np.eye(3)[labels], loss="cross-entropy", constraints=constraints, max_epochs=40)
    assert (run.network.predict(x).argmax(axis=1) == labels).all()
    assert_obeys(run.network, constraints, x, np.random.default_rng(0))


@pytest.mark.parametrize("architecture", [cln.MLP([1, 10, 1]), cln.RBF(1, 8)])
def test_a_bounded_net_fits_close_to_its_bounds_and_is_saved_with_them(architecture, tmp_path):
    x = np.linspace(0, 1, 100)[:, None]
    y = 0.5 + 0.45 * np.sin(4 * np.pi * x)
    run = cln.train(architecture, x, y, constraints=[Bounded(0, 1)], max_epochs=200)
    cln.save(run, tmp_path / "run.h5")
    loaded = cln.load(tmp_path / "run.h5")
    assert loaded.constraints == run.constraints == (("Bounded(low=0.0, high=1.0)", 0.0, True),)
    assert loaded.network.architecture.output_range == (0.0, 1.0)
    assert np.sqrt(np.mean((loaded.network.predict(x) - y) ** 2)) < 0.01
    assert_obeys(loaded.network, [Bounded(0, 1)], x, np.random.default_rng(0))


@pytest.mark.parametrize("hidden", [[6], [6, 5, 4]])
def test_a_network_that_obeys_is_continued_unchanged_whichever_way_its_units_face(hidden):
    X, y = sample()
    mlp = cln.MLP([2, *hidden, 1])
    constraints = [Monotone(0), Bounded(-3, 3)]
    network = cln.train(mlp, X, y, constraints=constraints, max_epochs=30).network
    layers = mlp.split(network.weights)
    for depth in range(len(hidden)):
        layers[depth][::2] *= -1.0
        layers[depth + 1][:, 1::2] *= -1.0
    again = cln.train(network, X, y, constraints=constraints, max_epochs=0).network
    np.testing.assert_array_equal(again.weights, network.weights)


@pytest.mark.parametrize("constraint", [Monotone(0), Bounded(-3, 3), Bounded(-3), Bounded(high=3)])
def test_a_free_network_keeps_its_function_where_that_is_allowed(constraint):
    X, y = sample()
    free = cln.train(cln.MLP([2, 10, 1]), X, y, ridge=1e-3, max_epochs=100).network
    assert constraint.violation(free.architecture, free.weights) > 0.0
    continued = cln.train(free, X, np.zeros(len(X)), constraints=[constraint], max_epochs=0).network
    assert np.abs(continued.predict(X) - free.predict(X)).max() < 0.05


@pytest.mark.parametrize("method", ["lm", "lmam", "olmam"])
def test_the_dual_form_takes_the_same_steps(method):
    """Repeating the patterns at a share of the weight is the same problem, but too large for the dual form."""
    X, y = sample(n=12)
    start = cln.train(cln.MLP([2, 10, 1]), X, y, constraints=[Monotone(1), cln.Through([0, 0], 0.0)], max_epochs=0)
    options = {"method": method, "ridge": 1e-2, "constraints": [Monotone(1), cln.Through([0, 0], 0.0)], "max_epochs": 6}
    dual = cln.train(start.network, X, y, **options)
    dense = cln.train(start.network, np.tile(X, (4, 1)), np.tile(y, 4), sample_weight=np.full(48, 0.25), **options)
    assert (dual.network.weights == 0.0).any()
    np.testing.assert_allclose(dual.network.weights, dense.network.weights, atol=1e-6)


@pytest.mark.parametrize(("low", "high", "level", "swing"), [(0, 1e6, 5, 1), (0, None, 5e-3, 1e-3), (0, 1e3, 300, 2)])
def test_bounds_far_from_the_datas_scale_do_not_spoil_the_fit(low, high, level, swing):
    x = np.linspace(0, 1, 50)
    run = cln.train(
        cln.MLP([1, 8, 1]), x, level + swing * np.sin(7 * x), constraints=[Bounded(low, high)], max_epochs=200
    )
    assert run.max_error < 0.02 * swing


def test_wide_bounds_leave_values_far_inside_alone():
    X, y = sample()
    free, bounded = (
        cln.train(cln.MLP([2, 6, 1]), X, y, "lbfgs", ridge=0.1, constraints=each, max_epochs=10)
        for each in ([], [Bounded(-120, 180)])
    )
    np.testing.assert_allclose(bounded.network.weights, free.network.weights, atol=1e-9)
    z = np.linspace(-9, 9, 50)
    squash = cln.MLP([1, 1], output_range=(-2, 3))
    expected = -2 + np.logaddexp(0, z + 2) - np.logaddexp(0, z - 3)
    np.testing.assert_allclose(cln.Network(squash, [0, 1]).predict(z)[:, 0], expected, atol=1e-14)
