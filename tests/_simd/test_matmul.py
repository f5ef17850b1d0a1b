"""The blocked products and the transpose, against NumPy, at every size where their blocking changes."""

import itertools

import numpy as np
import pytest

from cln._jit.compiler import kernel
from cln._jit.pointers import at
from cln._jit.precision import DTYPES
from cln._simd.matmul import affine, gemm_nt, gemm_tn
from cln._simd.tiles import WIDTH, transpose
from cln._simd.vector import LANES
from tests.processes import run_python

UNTOUCHED = 7.0
COUNTS = [LANES, 2 * LANES, 3 * LANES, 4 * LANES, WIDTH]


@kernel
def products(weights, rows, deltas, forward, backward, dots, count):
    units, fan_in = weights.shape
    affine(at(weights, 0), at(rows, 0), fan_in, at(forward, 0), units, count)
    gemm_tn(at(weights, 0), fan_in, at(deltas, 0), units, at(backward, 0), fan_in, count)
    gemm_nt(at(deltas, 0), units, at(rows, 0), fan_in, at(dots, 0), dots.shape[1], count)


@kernel
def transpose_corner(source, height, width, target):
    transpose(at(source, 0), source.shape[1], height, width, at(target, 0), target.shape[1])


def assert_corner(actual, corner):
    expected = np.full_like(actual, UNTOUCHED)
    expected[: corner.shape[0], : corner.shape[1]] = corner
    assert np.array_equal(actual, expected)


@pytest.mark.parametrize("dtype", DTYPES)
def test_products_are_exact_on_whole_numbers_and_write_nothing_else(dtype):
    rng, sizes = np.random.default_rng(0), [*range(1, 15), 44, 47]
    for units, fan_in, count in itertools.product(sizes, sizes, COUNTS):
        shapes = (units, fan_in), (fan_in, WIDTH), (units, WIDTH)
        weights, rows, deltas = (rng.integers(-9, 10, shape).astype(dtype) for shape in shapes)
        rows[0] = 1.0
        forward, backward = np.full((2, 50, WIDTH), UNTOUCHED, dtype)
        dots = np.full((50, WIDTH), UNTOUCHED)
        products(weights, rows, deltas, forward, backward, dots, count)
        assert_corner(forward, weights @ rows[:, :count])
        assert_corner(backward, weights.T @ deltas[:, :count])
        assert_corner(dots, UNTOUCHED + deltas[:, :count] @ rows[:, :count].T)


@pytest.mark.parametrize("dtype", DTYPES)
def test_transpose_fills_its_corner_only(dtype):
    for height, width, step in itertools.product(range(1, 11), range(1, 11), [13, WIDTH]):
        source, target = np.arange(10.0 * step).reshape(10, step), np.full((12, 11), UNTOUCHED, dtype)
        transpose_corner(source, height, width, target)
        assert_corner(target, source[:height, :width].T)


def test_the_layout_can_be_forced():
    code = "from cln._simd.tiles import LANES, WIDTH; print(LANES, WIDTH)"
    assert run_python(code, env={"CLN_LANES": "16"}) == "16 144"
