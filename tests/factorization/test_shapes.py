"""Given shapes, stable cascades and the paper's method."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import least_squares, minimize

from cln import SigmaPi, factorize
from cln.factorization.constrained import learn
from tests.factorization.planted import (
    TABLE_5,
    TABLE_5_FACTORS,
    expand,
    mismatch,
    relative_error,
    stable_section,
    with_noise,
)

generators = st.integers(0, 2**32).map(np.random.default_rng)
any_shapes = st.lists(st.tuples(st.integers(1, 4), st.integers(1, 4)), min_size=1, max_size=3)


@given(generators, any_shapes, st.sampled_from([0.0, 1e-6, 1e-3]))
def test_given_shapes_fit_at_least_as_well_as_the_planted_factors(rng, shapes, noise):
    coefficients = with_noise(expand([rng.standard_normal(shape) for shape in shapes]), noise, rng)
    result = factorize(coefficients, shapes)
    assert result.shapes == shapes
    assert result.error == pytest.approx(relative_error(result.factors, coefficients), abs=1e-15)
    assert result.error <= noise + 1e-12


@pytest.mark.parametrize("shapes", [[(2, 2), (2, 2)], [(3, 2), (2, 3)], [(2, 1), (2, 1), (2, 1), (2, 1)]])
def test_far_from_any_product_it_matches_many_starts_of_scipy(shapes):
    rng, net = np.random.default_rng(1), SigmaPi(shapes)
    coefficients = rng.standard_normal(expand([np.ones(shape) for shape in shapes]).shape)
    coefficients[[0, -1], 0] = 3.0
    runs = [
        least_squares(lambda w: (expand(net.split(w)) - coefficients).ravel(), start, max_nfev=40)
        for start in rng.standard_normal((5, net.n_weights))
    ]
    result = factorize(coefficients, shapes)
    assert result.error == pytest.approx(relative_error(result.factors, coefficients))
    assert 0.01 < result.error <= 1.0001 * min(relative_error(net.split(run.x), coefficients) for run in runs)


def test_a_rank_one_fit_is_the_svd():
    coefficients = np.random.default_rng(2).standard_normal((5, 4))
    values = np.linalg.svdvals(coefficients)
    expected = np.linalg.norm(values[1:]) / np.linalg.norm(values)
    assert factorize(coefficients, [(5, 1), (1, 4)]).error == pytest.approx(expected)


def test_shapes_may_use_or_ignore_trailing_zeros():
    coefficients = np.pad(TABLE_5, ((0, 1), (0, 1)))
    assert factorize(coefficients, [(2, 2), (2, 2)]).error < 1e-14
    assert relative_error(factorize(coefficients, [(3, 2), (2, 3)]).factors, coefficients) < 1e-14


def test_published_examples(public_data):
    cases = json.loads((public_data / "polynomials.json").read_text())["cases"]
    for case, limit in zip(cases, [1e-12, 1.84e-6, 8.61e-7, 1.75e-6, 2.15e-3], strict=True):
        result = factorize(case["coeffs"], [np.shape(factor) for factor in case["reference_factors"]])
        assert np.linalg.norm(expand(result.factors) - case["coeffs"]) <= limit


def assert_stable(sections):
    """Zeros in z2 as z1 goes round the unit circle, and in z1 at z2 = 0, must all lie outside the circle."""
    z1 = np.exp(1j * np.linspace(0, np.pi, 181))
    for (constant, b), (a, c) in sections:
        assert abs(a) < abs(constant)
        assert (np.abs(b + c * z1) < np.abs(constant + a * z1)).all()


@given(generators, st.integers(1, 4), st.sampled_from([-7.0, 1.0]))
def test_planted_cascades(rng, count, gain):
    planted = [stable_section(rng) for _ in range(count)]
    result = factorize(gain * expand(planted), stable=True)
    assert mismatch(result.factors, planted) < 1e-9
    assert result.error < 1e-13


@given(generators, st.integers(1, 4), st.integers(1, 4))
def test_sections_are_stable_whatever_the_input(rng, rows, columns):
    coefficients = rng.standard_normal((rows, columns))
    result = factorize(coefficients, stable=True)
    side = max(rows, columns, 2)
    assert result.shapes == [(2, 2)] * (side - 1)
    assert_stable(result.factors)
    square = np.pad(coefficients, ((0, side - rows), (0, side - columns)))
    assert result.error == pytest.approx(relative_error(result.factors, square), abs=1e-14)


@pytest.mark.parametrize("section", [[[1, 0], [1, 0]], [[1, 0.5], [0.5, 0]], [[1, 0], [0, -1]]])
def test_a_zero_on_the_boundary_is_moved_off_it(section):
    result = factorize(expand([np.array(section, float), np.array([[1, 0.2], [0.3, 0.1]])]), stable=True)
    assert_stable(result.factors)
    assert 0 < result.error < 1e-5


def test_the_stable_fit_of_table_5_matches_slsqp():
    def error(w):
        return relative_error([w[0] * np.append(1, w[1:4]).reshape(2, 2), np.append(1, w[4:]).reshape(2, 2)], TABLE_5)

    def margins(w):
        b, a, c = w[1:].reshape(2, 3).T
        return np.concatenate([1 + c + a + b, 1 + c - a - b, 1 - c + a - b, 1 - c - a + b])

    starts = np.random.default_rng(0).uniform(0, 0.3, (5, 7))
    best = min(minimize(error, start, constraints={"type": "ineq", "fun": margins}).fun for start in starts)
    assert factorize(TABLE_5, stable=True).error == pytest.approx(best, rel=1e-4)


def test_the_papers_method_finds_table_5():
    results = [factorize(TABLE_5, method="constrained", seed=seed) for seed in range(100)]
    assert sum(np.abs(np.array(result.factors) - TABLE_5_FACTORS).max() < 1e-6 for result in results) >= 95


def test_case_1_needs_no_restoring_step_on_an_exact_product():
    runs = [learn(TABLE_5 / np.linalg.norm(TABLE_5), [(2, 2), (2, 2)], seed) for seed in range(100)]
    found = [run.network.architecture.split(run.network.weights) for run in runs]
    assert sum(mismatch(factors, TABLE_5_FACTORS) < 1e-7 for factors in found) >= 95


@pytest.mark.parametrize("noise", [1e-6, 1e-3, 1e-2])
def test_the_papers_method_on_noisy_table_5(noise):
    for seed in range(10):
        noisy = with_noise(TABLE_5, noise, np.random.default_rng(seed))
        assert factorize(noisy, method="constrained", seed=seed).error <= 2 * factorize(noisy, [(2, 2), (2, 2)]).error


def test_the_papers_method_takes_shapes():
    rng = np.random.default_rng(0)
    planted = [rng.standard_normal((3, 1)), rng.standard_normal((2, 2))]
    results = [factorize(expand(planted), [(3, 1), (2, 2)], method="constrained", seed=seed) for seed in range(5)]
    assert min(mismatch(result.factors, planted) for result in results) < 1e-9
