"""Hidden activations and their slopes. A new one needs a row in ACTIVATIONS and a branch in each function."""

from typing import NamedTuple

from numba import types

from cln.kernels.compiler import linked
from cln.kernels.elementary import exp, logistic, tanh
from cln.kernels.simd import LANES, POINTER, Pointer, fma, load, store
from cln.kernels.tiles import WIDTH

_LOGISTIC, _TANH, _GAUSSIAN = range(3)


class Activation(NamedTuple):
    code: int
    gain: float
    """The spread of net inputs over which it is interesting, for initial weights."""
    monotone: bool
    """If so, its slope follows from its value, which may then overwrite the net input."""


ACTIVATIONS = {
    "logistic": Activation(_LOGISTIC, gain=2.0, monotone=True),
    "tanh": Activation(_TANH, gain=1.0, monotone=True),
    "gaussian": Activation(_GAUSSIAN, gain=0.7, monotone=False),
}


@linked(types.none(types.int64, POINTER, POINTER, types.int64, types.int64))
def activate(code: int, sums: Pointer, values: Pointer, n_rows: int, count: int) -> None:
    """values = f(sums), on `count` columns of `n_rows` rows."""
    for start in range(0, n_rows * WIDTH, WIDTH):
        for p in range(start, start + count, LANES):
            z = load(sums, p)
            if code == _LOGISTIC:
                store(values, p, logistic(z))
            elif code == _TANH:
                store(values, p, tanh(z))
            else:
                store(values, p, exp(-z * z))


@linked(types.none(types.int64, POINTER, POINTER, POINTER, types.int64, types.int64))
def apply_slopes(code: int, sums: Pointer, values: Pointer, deltas: Pointer, n_rows: int, count: int) -> None:
    """deltas *= f'(sums)"""
    for start in range(0, n_rows * WIDTH, WIDTH):
        for p in range(start, start + count, LANES):
            a = load(values, p)
            if code == _LOGISTIC:
                slope = fma(-a, a, a)
            elif code == _TANH:
                slope = fma(-a, a, 1.0)
            else:
                slope = -2.0 * a * load(sums, p)
            store(deltas, p, load(deltas, p) * slope)
