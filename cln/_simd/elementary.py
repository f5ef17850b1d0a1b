"""exp, logistic, tanh, log, sin and cos on `Vec`, without branches. The first three are within 4 ulp, and keep NaN.

Those three come in two halves. A loop over each half is a fifth faster than one over both, whose chain of dependent
instructions is too long for the processor to overlap.

sin and cos are within 4 ulp + 1e-32 |x| for |x| <= 1e14. Beyond, where floats are over 0.01 apart, they are right for
some argument within 4 ulp of x. NaN and infinity give NaN. In float32 they are rounded from float64.
"""

import math

from cln._jit.compiler import inner
from cln._jit.precision import by_precision, pick
from cln._simd.vector import Vec, as_float64, at_least, at_most, bits_as_exponent, exponent_as_bits, fma, rounded_like

_LN2 = 0.6931471805599453
_LN2_SHORT = 0.693145751953125  # its multiples are exact
_LN2_REST = 1.4286068203094173e-06
_PI_SHORT = 3.1415926218032837  # likewise for the first two parts of pi
_PI_MIDDLE = 3.1786509424591713e-08
_PI_LAST = 1.2246467991473532e-16
_ROUNDER = 1.5 * 2.0**52  # adding it leaves a number's nearest integer in the lowest bits
_ROUNDER_FLOAT32 = 1.5 * 2.0**23

Reduced = tuple[Vec, Vec]


@inner(forceinline=True)
def _reduce(x: Vec, sign: float, low: float, high: float, shift: float) -> Reduced:
    """Return (s, r) with exp(sign x) = s exp(sign r) 2**shift and |r| <= ln(2) / 2, for x in [low, high]."""
    x = at_most(at_least(x, low), high)
    offset = pick(x, _ROUNDER + 1023.0, _ROUNDER_FLOAT32 + 127.0) - shift  # with the exponent's bias
    shifted = fma(x, sign / _LN2, offset)
    k = shifted - offset
    return bits_as_exponent(shifted), fma(k, -sign * _LN2_REST, fma(k, -sign * _LN2_SHORT, x))


@inner(forceinline=True)
def _odd_and_even_float64(r: Vec) -> tuple[Vec, Vec]:
    """(p, q) with exp(r) = (q + p) / (q - p): p / q is the minimax fit to tanh(r / 2), within 6e-18."""
    square = r * r
    p = fma(r * square, fma(square, 6.608863600720359e-05, 0.027774839850802223), r)
    return p, fma(square, fma(square, 0.0019835394696043826, 0.22221634636826823), 2.0)


@inner(forceinline=True)
def _odd_and_even_float32(r: Vec) -> tuple[Vec, Vec]:
    """Likewise, within 3e-9."""
    square = r * r
    return r, fma(square, fma(square, -0.00276668891, 0.166666251), 2.0)


_odd_and_even = by_precision(_odd_and_even_float64, _odd_and_even_float32)


@inner(forceinline=True)
def begin_exp(x: Vec) -> Reduced:
    return _reduce(x, 1.0, pick(x, -708.4, -87.4), pick(x, 710.2, 89.2), 1.0)  # the limits give exactly 0 and infinity


@inner(forceinline=True)
def finish_exp(half_scale: Vec, r: Vec) -> Vec:
    p, q = _odd_and_even(r)
    return half_scale * fma(p / (q - p), 4.0, 2.0)


@inner(forceinline=True)
def begin_logistic(x: Vec) -> Reduced:
    return _reduce(x, -1.0, pick(x, -709.7, -88.7), pick(x, 709.0, 88.0), 0.0)


@inner(forceinline=True)
def finish_logistic(scale: Vec, r: Vec) -> Vec:
    p, q = _odd_and_even(r)
    above = q + p
    return above / fma(scale, q - p, above)


@inner(forceinline=True)
def begin_tanh(x: Vec) -> Reduced:
    return _reduce(x + x, 1.0, -40.0, 40.0, 0.0)


@inner(forceinline=True)
def finish_tanh(scale: Vec, r: Vec) -> Vec:
    p, q = _odd_and_even(r)
    less = scale - 1.0
    more = scale + 1.0
    return fma(less, q, more * p) / fma(more, q, less * p)


@inner(forceinline=True)
def exp(x: Vec) -> Vec:
    return finish_exp(*begin_exp(x))


@inner(forceinline=True)
def logistic(x: Vec) -> Vec:
    return finish_logistic(*begin_logistic(x))


@inner(forceinline=True)
def log1p(x: Vec) -> Vec:
    """log(1 + x) for a finite x >= 0."""
    biased = exponent_as_bits(fma(x, 2.0**0.5, 2.0**0.5))
    power = bits_as_exponent(biased)
    k = biased - pick(x, 2.0**52 + 1023.0, 2.0**23 + 127.0)
    s = (x + (1.0 - power)) / (x + (1.0 + power))  # 1 + x = 2**k (1 + s) / (1 - s)
    square = s * s
    degree = pick(x, 21, 9)
    series = fma(square, 2.0 / degree, 2.0 / (degree - 2))
    for odd in range(degree - 4, 0, -2):
        series = fma(square, series, 2.0 / odd)
    return fma(k, _LN2, s * series)


@inner(forceinline=True)
def softplus(x: Vec) -> Vec:
    """log(1 + exp(x)), whose slope is `logistic`."""
    return at_least(x, 0.0) + log1p(exp(-abs(x)))


@inner(forceinline=True)
def _nearest_integer(x: Vec) -> Vec:
    return (x + _ROUNDER) - _ROUNDER


@inner(forceinline=True)
def _reduced_sine(x: Vec, turns: Vec, count: Vec) -> Vec:
    """(-1)^count sin(x - turns pi), where that angle is at most pi / 2 in size."""
    r = fma(turns, -_PI_LAST, fma(turns, -_PI_MIDDLE, fma(turns, -_PI_SHORT, x)))
    r = at_most(at_least(r, -1.6), 1.6)  # past 1e14, `turns` may not be the nearest multiple
    r *= fma(abs(fma(_nearest_integer(0.5 * count), -2.0, count)), -2.0, 1.0)
    square = r * r
    series = fma(square, -1.0 / (20 * 21), 1.0)
    for odd in range(19, 1, -2):
        series = fma(square * (-1.0 / (odd * (odd - 1))), series, 1.0)
    return at_most(at_least(r * series, -1.0), 1.0)


@inner(forceinline=True)
def sin(x: Vec) -> Vec:
    angle = as_float64(x)
    turns = _nearest_integer(angle * (1.0 / math.pi))
    return rounded_like(_reduced_sine(angle, turns, turns), x)


@inner(forceinline=True)
def cos(x: Vec) -> Vec:
    angle = as_float64(x)
    count = _nearest_integer(fma(angle, 1.0 / math.pi, 0.5))
    return rounded_like(_reduced_sine(angle, count - 0.5, count), x)
