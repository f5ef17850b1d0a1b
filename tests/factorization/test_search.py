"""The default method, with no shapes given."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import convolve2d

from cln import factorize
from cln.factorization import splitting_tolerance
from tests.factorization.planted import TABLE_5, TABLE_5_FACTORS, expand, mismatch, relative_error, with_noise

generators = st.integers(0, 2**32).map(np.random.default_rng)
bivariate = st.tuples(st.integers(2, 4), st.integers(2, 4))
irreducible = st.sampled_from([(2, 1), (1, 2)]) | bivariate


def assert_recovered(planted, accuracy=1e-9):
    coefficients = expand(planted)
    result = factorize(coefficients)
    assert mismatch(result.factors, planted) < accuracy
    assert relative_error(result.factors, coefficients) < 1e-12


def test_table_5():
    result = factorize(TABLE_5)
    np.testing.assert_allclose(result.factors, TABLE_5_FACTORS, rtol=0, atol=1e-12)
    np.testing.assert_allclose(result.product(), TABLE_5, rtol=1e-14)
    assert result.shapes == [(2, 2), (2, 2)]
    assert result.error < 1e-14


@pytest.mark.parametrize("degree", range(1, 9))
def test_random_pairs(degree):
    for planted in np.random.default_rng(degree).standard_normal((10, 2, degree + 1, degree + 1)):
        assert_recovered(planted)


@pytest.mark.parametrize("degree", range(1, 7))
def test_noisy_pairs(degree):
    rng = np.random.default_rng(degree)
    for planted in rng.standard_normal((10, 2, degree + 1, degree + 1)):
        noisy = with_noise(expand(planted), 1e-3, rng)
        result = factorize(noisy, tol=2e-3)
        assert result.error == pytest.approx(relative_error(result.factors, noisy))
        assert result.error <= 2e-3
        assert len(result.factors) > 2 or (mismatch(result.factors, planted) < 0.05 and result.error <= 1e-3)


@given(generators, st.lists(irreducible, min_size=1, max_size=4))
def test_any_number_of_unequal_factors(rng, shapes):
    assert_recovered([rng.standard_normal(shape) for shape in shapes])


@given(generators, st.lists(st.tuples(irreducible, st.integers(1, 3)), min_size=1, max_size=2))
def test_repeated_factors(rng, powers):
    assert_recovered([factor for shape, power in powers for factor in [rng.standard_normal(shape)] * power], 1e-8)


@given(generators, st.lists(st.tuples(irreducible, st.integers(1, 2)), min_size=1, max_size=2))
def test_noisy_repeated_factors(rng, powers):
    planted = [factor for shape, power in powers for factor in [rng.standard_normal(shape)] * power]
    noisy = with_noise(expand(planted), 1e-7, rng)
    result = factorize(noisy, tol=2e-7)
    assert len(result.factors) >= len(planted)
    assert relative_error(result.factors, noisy) <= 2e-7


@given(generators, st.lists(irreducible, min_size=1, max_size=3))
def test_zero_constant_terms(rng, shapes):
    planted = [rng.standard_normal(shape) for shape in shapes]
    for factor in planted:
        factor[0, 0] = 0.0
    assert_recovered(planted)


@given(generators, irreducible, st.lists(irreducible, max_size=2))
def test_conjugate_factors_stay_together(rng, shape, others):
    real, imaginary = rng.standard_normal((2, *shape))
    pair = convolve2d(real, real) + convolve2d(imaginary, imaginary)
    assert_recovered([pair, *(rng.standard_normal(other) for other in others)])


@given(
    generators, st.lists(bivariate, min_size=2, max_size=3), st.floats(-6, 6), st.floats(-6, 6), st.integers(-90, 90)
)
def test_badly_scaled_coefficients(rng, shapes, slope1, slope2, exponent):
    def scales(f):
        return 10 ** np.add.outer(slope1 * np.arange(f.shape[0]), slope2 * np.arange(f.shape[1]))

    planted = [rng.standard_normal(shape) for shape in shapes]
    coefficients = expand(planted) * scales(expand(planted)) * 10.0**exponent
    result = factorize(coefficients)
    levelled = [factor / scales(factor) for factor in result.factors]
    assert mismatch([factor / np.abs(factor).max() for factor in levelled], planted) < 1e-9
    assert result.error < 1e-12


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_extreme_overall_scale(scale):
    first, second = factorize(TABLE_5 * scale).factors
    np.testing.assert_allclose([first / scale, second], TABLE_5_FACTORS, atol=1e-12)


def test_rounding_left_by_cancellation_is_not_taken_for_steepness():
    planted = [np.array([[1.0, 2], [3, 0]]), np.array([[2.0, -1], [1, 0]]), np.array([[1.0, 1], [-1, 0]])]
    coefficients = expand(planted)
    coefficients[coefficients == 0] = 1e-17
    assert mismatch(factorize(coefficients).factors, planted) < 1e-12


@pytest.mark.parametrize(
    ("coefficients", "factors"),
    [
        ([[3]], [[[3]]]),
        ([[0, 0], [0, 3]], [[[0, 3]], [[0], [1]]]),
        ([[1, 0, 1]], [[[1, 0, 1]]]),
        ([[2], [6], [6], [2]], [[[2], [2]], [[1], [1]], [[1], [1]]]),
        ([[1, 0, 0, 0, -1]], [[[1, -1]], [[1, 1]], [[1, 0, 1]]]),
        ([[0, 0, -1], [0, 0, 0], [1, 0, 0]], [[[0, -1], [1, 0]], [[0, 1], [1, 0]]]),
        ([[1, 1, 0], [2, 2, 0], [0, 0, 0]], [[[1, 1]], [[1], [2]]]),
    ],
)
def test_small_cases_in_standard_form(coefficients, factors):
    for found, expected in zip(factorize(coefficients).factors, factors, strict=True):
        np.testing.assert_allclose(found, np.array(expected, float), atol=1e-13, strict=True)


@given(generators, st.lists(irreducible, min_size=2, max_size=3))
def test_order_and_scale_do_not_depend_on_the_search(rng, shapes):
    coefficients = expand([rng.standard_normal(shape) for shape in shapes])
    found = factorize(coefficients)
    again = factorize(with_noise(coefficients, 1e-13, rng), shapes=found.shapes, seed=1)
    assert [factor[0, 0] for factor in found.factors[1:]] == [1.0] * (len(shapes) - 1)
    for a, b in zip(found.factors, again.factors, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-5)


@pytest.mark.parametrize("shape", [(2, 2), (3, 3), (2, 5), (6, 5)])
def test_an_irreducible_input_comes_back_whole_and_splits_at_the_named_tolerance(shape):
    coefficients = np.random.default_rng(0).standard_normal(shape)
    result, tol = factorize(coefficients), splitting_tolerance(coefficients)
    np.testing.assert_array_equal(result.factors, [coefficients])
    assert result.error == 0.0
    assert len(factorize(coefficients, tol=tol).factors) > 1
    assert len(factorize(coefficients, tol=0.85 * tol).factors) == 1


def test_tolerance_chooses_the_number_of_factors_and_error_breaks_ties():
    # Wu and Zeng, The Numerical Factorization of Polynomials (doi:10.1007/s10208-015-9289-1), Example 1.
    coefficients = [[0.0, 0.47619, 0.571429], [0.555556, 1.38095, 0.857143], [0.833333, 1.0, 0.0]]
    assert [len(factorize(coefficients, tol=tol).factors) for tol in (1e-7, 7e-7, 1e-5)] == [1, 2, 3]
    rivals = [[(2, 1), (2, 3)], [(1, 2), (3, 2)], [(2, 2), (2, 2)]]
    least = min(factorize(coefficients, shapes).error for shapes in rivals)
    assert factorize(coefficients, tol=7e-7).error == pytest.approx(least, rel=1e-4)


@pytest.mark.parametrize("seed", [8, 12, 16, 17])
def test_a_false_split_of_a_noisy_product_does_not_block_the_true_ones(seed):
    rng = np.random.default_rng([8, seed])
    found = factorize(with_noise(expand(rng.standard_normal((8, 2, 2))), 1e-3, rng), tol=2e-3)
    assert len(found.factors) >= 8 and found.error <= 2e-3


def test_a_large_separable_polynomial_needs_no_null_space(monkeypatch):
    monkeypatch.setattr("cln.factorization.ruppert.Ruppert", None)
    found = factorize(np.outer(np.poly(np.linspace(-2, 3, 7)), np.poly(np.linspace(-3, 1.5, 6))))
    assert found.shapes == [(1, 2)] * 6 + [(2, 1)] * 7 and found.error < 1e-12
