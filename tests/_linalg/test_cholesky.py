"""The factor and its solves against NumPy's, at sizes on each side of a block's and a strip's."""

import numpy as np
import pytest

from cln._jit.compiler import kernel
from cln._linalg.cholesky import factor, unwhiten, whiten, whiten_columns, whiten_rows
from cln._simd.blocks import new_strip

SIZES = [1, 2, 3, 5, 8, 9, 12, 13, 23, 24, 25, 33, 48, 77]


@kernel
def factor_at(matrix, strip):
    return factor(matrix, strip)


@kernel
def solve_at(lower, vector, rows, columns, strip):
    whiten(lower, vector)
    unwhiten(lower, vector)
    whiten_rows(lower, rows, strip)
    whiten_columns(lower, columns, strip)


def positive_definite(n):
    roots = np.random.default_rng(n).normal(size=(n, n + 3))
    return roots @ roots.T


def spoilt_strip(n):
    strip = new_strip(n)
    strip[:] = np.nan
    return strip


@pytest.mark.parametrize("n", SIZES)
def test_the_factor_is_numpys_and_leaves_the_upper_triangle(n):
    matrix = positive_definite(n)
    expected = np.linalg.cholesky(matrix)
    upper = np.triu_indices(n, 1)
    matrix[upper] = expected[upper] = np.nan
    assert factor_at(matrix, spoilt_strip(n))
    np.testing.assert_allclose(matrix, expected, atol=1e-11)


@pytest.mark.parametrize("place", [0, 4, 5, 20, 52])
@pytest.mark.parametrize("pivot", [0.0, -1.0, np.nan])
def test_a_pivot_that_is_not_positive_is_reported(place, pivot):
    matrix = positive_definite(53)
    matrix[place, place] = pivot
    assert not factor_at(matrix, new_strip(53))


@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize("count", [1, 24, 31])
def test_the_solves_are_numpys(n, count):
    matrix = positive_definite(n)
    lower = np.linalg.cholesky(matrix)
    given = np.random.default_rng(0).normal(size=(count, n + 2))
    vector, rows, columns = given[0, :n].copy(), given.copy(), given[:, :n].T.copy()
    solve_at(lower, vector, rows, columns, spoilt_strip(n))
    whitened = np.linalg.solve(lower, given[:, :n].T)
    np.testing.assert_allclose(vector, np.linalg.solve(matrix, given[0, :n]), atol=1e-10)
    np.testing.assert_allclose(rows, np.hstack([whitened.T, given[:, n:]]), atol=1e-10)
    np.testing.assert_allclose(columns, whitened, atol=1e-10)
