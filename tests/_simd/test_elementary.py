import mpmath
import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st

from cln._jit.compiler import kernel
from cln._jit.pointers import at
from cln._simd import elementary
from cln._simd.vector import LANES, load, store

EXACT = {
    "exp": mpmath.exp,
    "logistic": lambda x: 1 / (1 + mpmath.exp(-x)),
    "tanh": mpmath.tanh,
    "softplus": lambda x: mpmath.log1p(mpmath.exp(x)),
    "sin": mpmath.sin,
    "cos": mpmath.cos,
}
WAVES = ("sin", "cos")


@kernel
def fill(x, out):
    for p in range(0, len(x), LANES):
        lanes = load(at(x, 0), p)
        store(at(out[0], 0), p, elementary.exp(lanes))
        store(at(out[1], 0), p, elementary.logistic(lanes))
        store(at(out[2], 0), p, elementary.finish_tanh(*elementary.begin_tanh(lanes)))
        store(at(out[3], 0), p, elementary.softplus(lanes))
        store(at(out[4], 0), p, elementary.sin(lanes))
        store(at(out[5], 0), p, elementary.cos(lanes))


def compute(name, x, dtype=float):
    padded = np.resize(np.array(x, dtype), -(-len(x) // LANES) * LANES)
    out = np.empty((len(EXACT), len(padded)), dtype)
    fill(padded, out)
    return out[list(EXACT).index(name), : len(x)]


def assert_within_4_ulp(name, points):
    with mpmath.workdps(40):
        for x, value in zip(points, compute(name, points), strict=True):
            exact = EXACT[name](mpmath.mpf(x))
            if name in WAVES:  # cln holds pi to 32 digits
                assert abs(value - exact) <= 4 * np.spacing(abs(float(exact))) + 1e-32 * abs(x), x
            elif abs(exact) > np.finfo(float).max:
                assert value == np.inf
            elif abs(exact) > 1e-300:
                assert abs(value - exact) <= 4 * np.spacing(abs(float(exact))), x
            else:
                assert abs(value) <= 1e-300


@pytest.mark.parametrize("name", EXACT)
def test_accuracy_over_the_whole_range(name):
    rng = np.random.default_rng(0)
    seams = np.log(2) * np.arange(-40, 40) / 4
    spread = [rng.uniform(-reach, reach, 1000) for reach in (1e-6, 0.7, 5, 40, 750)]
    assert_within_4_ulp(name, np.concatenate([*spread, seams, [709.5, 709.78, 709.79, -690.0, 1e3, -1e3, 1e-299]]))


@pytest.mark.parametrize("name", EXACT)
@given(st.lists(st.floats(-1e6, 1e6), min_size=1))
def test_accuracy_at_awkward_points(name, points):
    assert_within_4_ulp(name, points)


@pytest.mark.parametrize(
    ("name", "limits"), {"exp": (0, np.inf), "logistic": (0, 1), "tanh": (-1, 1), "softplus": (0, np.inf)}.items()
)
def test_nan_stays_and_infinities_give_the_limits(name, limits):
    np.testing.assert_array_equal(compute(name, [np.nan, -np.inf, np.inf, -1e308]), [np.nan, *limits, limits[0]])


@pytest.mark.parametrize("name", WAVES)
def test_waves_at_large_angles_and_at_their_zeros_and_peaks(name):
    rng = np.random.default_rng(0)
    angles = rng.choice([-1, 1], 1000) * 10 ** rng.uniform(0, 14, 1000)
    quarters = np.concatenate([np.arange(-50, 50), np.round(angles / 2)])
    assert_within_4_ulp(name, np.concatenate([angles, quarters * np.pi / 2]))


@pytest.mark.parametrize("name", WAVES)
def test_waves_at_huge_angles_are_bounded_and_right_for_a_nearby_angle(name):
    angles = np.concatenate([np.geomspace(1e14, 1e17, 1000), np.geomspace(1e17, 1e308, 200), [1.79e308]])
    angles = np.concatenate([angles, -angles])
    values = compute(name, angles)
    exact = np.array([float(EXACT[name](x)) for x in angles])
    assert (abs(values) <= 1).all()
    assert (abs(values - exact) <= 4 * np.spacing(abs(angles))).all()


@pytest.mark.parametrize("name", WAVES)
def test_waves_of_nan_and_infinity_are_nan(name):
    assert np.isnan(compute(name, [np.nan, np.inf, -np.inf])).all()


IN_FLOAT64 = {
    "exp": np.exp,
    "logistic": scipy.special.expit,
    "tanh": np.tanh,
    "softplus": lambda x: np.logaddexp(0, x),
    "sin": np.sin,
    "cos": np.cos,
}


@pytest.mark.parametrize("name", EXACT)
def test_float32_is_within_4_ulp(name):
    low, high = np.array([1e-30, 1e6], np.float32).view(np.int32)
    sizes = np.arange(low, high, 997, np.int32).view(np.float32)  # evenly through the floats
    x = np.concatenate([sizes, -sizes, np.linspace(-3, 3, 10**6, dtype=np.float32)])
    values = compute(name, x, np.float32)
    with np.errstate(over="ignore"):
        exact = IN_FLOAT64[name](x.astype(float))
        rounded = exact.astype(np.float32)
    tiny = np.abs(exact) < 1e-37
    huge = np.isinf(rounded)
    ordinary = ~tiny & ~huge
    assert (np.abs(values[ordinary] - exact[ordinary]) / np.spacing(np.abs(rounded[ordinary]))).max() <= 4
    assert (np.abs(values[tiny]) <= 1.1e-37).all()
    assert (values[huge] == np.inf).all()


@pytest.mark.parametrize("name", EXACT)
def test_float32_treats_nan_and_infinities_as_float64_does(name):
    x = [np.nan, -np.inf, np.inf]
    np.testing.assert_array_equal(compute(name, x, np.float32), compute(name, x))
