"""Delimited UTF-8 text: where its cells are, the numbers in them, and which of them are equal.

`text` is bytes that end in PADDING, so that many can be read at once from anywhere before it. Cell j of a row is
`text[edges[row, j] : edges[row, j + 1] - 1]`.
Positions are unsigned, since Numba tests a signed index for a negative value on every use.
"""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from llvmlite import ir
from numba import int64 as signed
from numba import types
from numba import uint64 as unsigned
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from cln.kernels.compiler import Floats, Integers, compiled_call, inner, kernel

Bytes = NDArray[np.uint8]
Edges = NDArray[np.uint32]

OPEN_QUOTE = -1
_SPAN = 32
PADDING = b"\n" * (_SPAN + 1)
_TAB, _LINE_FEED, _SPACE, _QUOTE, _PLUS, _COMMA, _MINUS, _POINT, _ZERO, _E = b'\t\n "+,-.0e'
_ONE: Any = np.uint64(1)
_ROWS_AT_ONCE = 128  # a column at a time suits the branch predictor, and a few rows at a time the cache

_MOST_POWER = 250  # beyond it a product's lower half may underflow
_EXACT_POWERS = [Fraction(10) ** power for power in range(-_MOST_POWER, _MOST_POWER + 1)]
_POWERS = np.array([(float(exact), float(exact - Fraction(float(exact)))) for exact in _EXACT_POWERS])
_TENS = 10 ** np.arange(20, dtype=np.uint64)
_EACH_BYTE = 0x0101010101010101


def _load(context: Any, builder: Any, values: Any, kind: Any) -> Any:
    text, at = values[:2]
    start = builder.gep(context.make_array(_TEXT)(context, builder, text).data, [at])
    return builder.load(builder.bitcast(start, kind.as_pointer()), align=1)


def _emit_matches(context: Any, builder: Any, values: Any) -> Any:
    byte = values[2]
    span, places = ir.VectorType(byte.type, _SPAN), ir.VectorType(ir.IntType(32), _SPAN)
    first = builder.insert_element(span(None), byte, ir.IntType(32)(0))
    repeated = builder.shuffle_vector(first, first, places(None))
    equal = builder.icmp_unsigned("==", _load(context, builder, values, span), repeated)
    return builder.bitcast(equal, ir.IntType(_SPAN))


_TEXT = types.uint8[::1]
_matches = compiled_call(types.uint32(_TEXT, unsigned, types.uint8), _emit_matches)
"""_matches(text, at, byte) has a bit for each of the _SPAN bytes from `at`, set where it equals `byte`."""
_word = compiled_call(unsigned(_TEXT, unsigned), lambda context, builder, v: _load(context, builder, v, v[1].type))
"""_word(text, at) holds eight bytes, the first lowest."""
_fma = compiled_call(types.float64(*[types.float64] * 3), lambda _, builder, values: builder.fma(*values))


@kernel
def count_lines(text: Bytes) -> int:
    count = 0
    for at in range(len(text)):
        count += text[at] == _LINE_FEED
    return count


@kernel
def split(text: Bytes, separator: int, fewest: int, edges: Edges, lines: Integers) -> tuple[int, int]:
    """Fill `edges` (rows, width + 1), and `lines` (rows,) counted from 0, for the rows that are not empty.

    Returns their number, and 0. Or it stops at a row that has under `fewest` cells, text beyond `width` cells or an
    OPEN_QUOTE, and returns its number and its count of cells. A `separator` of space means any run of blanks.
    """
    width, end = edges.shape[1] - 1, unsigned(len(text) - _SPAN)
    also = _TAB if separator == _SPACE else separator
    at, row, line = unsigned(0), 0, 0
    while at < end:
        edges[row, 0], lines[row] = at, line
        count = filled = 0
        while True:
            while text[at] <= _SPACE and text[at] != _LINE_FEED and (text[at] != separator or separator == _SPACE):
                at += _ONE
            start = at
            if text[at] == _QUOTE:
                at, breaks = _past_quotes(text, at, end)
                line += breaks
                # A quote that is never closed would swallow the rows down to the next one that opens.
                if at == end or (breaks and text[at] > _SPACE and text[at] != separator):
                    return row, OPEN_QUOTE
            at = _next(text, at, separator, also)
            if at > start or separator != _SPACE:
                count += 1
                if at > start and (text[start] != _QUOTE or _has_content(text, start, at)):
                    filled = count
                if count <= width:
                    edges[row, count] = at + _ONE
            at += _ONE
            if text[at - _ONE] == _LINE_FEED:
                break
        line += 1
        if filled:
            if count < fewest or filled > width:
                return row, count
            for j in range(count, width):
                edges[row, j + 1] = edges[row, count]
            row += 1
    return row, 0


@inner(forceinline=True)
def _next(text: Bytes, at: int, first: int, second: int) -> int:
    """The position of the next of these two bytes, or else of the line's end."""
    while True:
        found = _matches(text, at, first) | _matches(text, at, second) | _matches(text, at, _LINE_FEED)
        if found:
            return at + unsigned(trailing_zeros(found))
        at += unsigned(_SPAN)


@inner(forceinline=True)
def _past_quotes(text: Bytes, at: int, end: int) -> tuple[int, int]:
    """The position after the closing quote, and the line feeds before it. A doubled quote closes and opens again."""
    breaks = 0
    while text[at] == _QUOTE:
        at = _next(text, at + _ONE, _QUOTE, _QUOTE)
        while text[at] == _LINE_FEED and at + _ONE < end:
            at, breaks = _next(text, at + _ONE, _QUOTE, _QUOTE), breaks + 1
        at += _ONE
    return at, breaks


@inner(forceinline=True)
def _has_content(text: Bytes, start: int, stop: int) -> bool:
    quotes = 0
    while start < stop and (text[start] <= _SPACE or text[start] == _QUOTE):
        quotes += text[start] == _QUOTE
        start += _ONE
    return start < stop or quotes > 2


@kernel
def read_numbers(text: Bytes, edges: Edges, columns: Integers, values: Floats, marks: Integers) -> None:
    """Fill `values` (columns, rows) with each cell that is a bare number, correctly rounded, and the others with NaN.

    `marks` (columns, 2) starts at 0. For the point and for the comma it becomes 1 if such a number has that mark, and 2
    if there it cannot be a thousands separator.
    """
    for first in range(0, len(edges), _ROWS_AT_ONCE):
        for k in range(len(columns)):
            j = unsigned(columns[k])
            for row in range(unsigned(first), unsigned(min(first + _ROWS_AT_ONCE, len(edges)))):
                value, mark, weight = _number(text, unsigned(edges[row, j]), unsigned(edges[row, j + _ONE]) - _ONE)
                values[k, row] = value
                if weight > marks[k, mark] and not math.isnan(value):
                    marks[k, mark] = weight


@inner(forceinline=True)
def _number(text: Bytes, at: int, stop: int) -> tuple[float, int, int]:
    while at < stop and text[at] <= _SPACE:
        at += _ONE
    while at < stop and text[stop - _ONE] <= _SPACE:
        stop -= _ONE
    if at < stop and text[at] == _QUOTE and text[stop - _ONE] == _QUOTE:
        at, stop = at + _ONE, stop - _ONE
    if at >= stop:
        return np.nan, 0, 0
    sign, start = _sign(text, at)
    at, digits = _digits(text, start, unsigned(0))
    n_whole, n_decimals, mark, weight = signed(at - start), 0, 0, 0
    if at < stop and (text[at] == _POINT or text[at] == _COMMA):
        mark = signed(text[at] == _COMMA)
        at, digits = _digits(text, at + _ONE, digits)
        n_decimals = signed(at - start) - n_whole - 1
        weight = 1 if n_decimals == 3 and 1 <= n_whole <= 3 and text[start] != _ZERO and at == stop else 2
    power = -n_decimals
    if at + _ONE < stop and (text[at] | 32) == _E:
        direction, exponent_start = _sign(text, at + _ONE)
        at, exponent = _digits(text, exponent_start, unsigned(0))
        power += direction * signed(min(exponent, unsigned(10**9))) if at > exponent_start else 10**9
    may_be_code = (n_whole >= 3) & (text[start] == _ZERO)
    if at != stop or n_whole + n_decimals == 0 or abs(power) > _MOST_POWER or may_be_code:
        return np.nan, 0, 0
    return sign * _rounded(digits, power), mark, weight


@inner(forceinline=True)
def _sign(text: Bytes, at: int) -> tuple[int, int]:
    return 1 - 2 * (text[at] == _MINUS), at + unsigned((text[at] == _MINUS) | (text[at] == _PLUS))


@inner(forceinline=True)
def _digits(text: Bytes, at: int, value: int) -> tuple[int, int]:
    """Append the digits from `at` to `value`, up to eight in a step. It stops early rather than overflow."""
    while True:
        word = _word(text, at) ^ unsigned(_ZERO * _EACH_BYTE)
        over_nine = (word | (word + unsigned(118 * _EACH_BYTE))) & (unsigned(_EACH_BYTE) << unsigned(7))
        count = trailing_zeros(over_nine) >> unsigned(3)
        if count == 0 or value >= _TENS[unsigned(19) - count]:
            return at, value
        word <<= unsigned(64) - unsigned(8) * count
        # Neighbours are joined into numbers of two digits, then four, then eight.
        word = (word * unsigned(10) + (word >> unsigned(8))) & unsigned(0x00FF00FF00FF00FF)
        word = (word * unsigned(100) + (word >> unsigned(16))) & unsigned(0x0000FFFF0000FFFF)
        word = (word * unsigned(10000) + (word >> unsigned(32))) & unsigned(0xFFFFFFFF)
        at, value = at + count, value * _TENS[count] + word
        if count < 8:
            return at, value


@inner(forceinline=True)
def _rounded(digits: int, power: int) -> float:
    """The float nearest to digits * 10**power, from a product good to 100 bits; NaN if that is too near a tie."""
    high = float(digits)
    low = float(signed(digits - unsigned(high)))
    scale, scale_low = _POWERS[unsigned(power + _MOST_POWER), 0], _POWERS[unsigned(power + _MOST_POWER), 1]
    product = high * scale
    rest, doubt = _fma(high, scale, -product) + (high * scale_low + low * scale), product * 2.0**-98
    nearest = product + (rest + doubt)
    return nearest if nearest == product + (rest - doubt) else np.nan


@kernel
def number_distinct(text: Bytes, starts: Edges, stops: Edges, slots: Edges, codes: Integers, firsts: Integers) -> int:
    """Give equal cells one code, in order of appearance, and note the first cell with each. Returns how many there are.

    `slots` is a hash table of zeros, whose length is a power of two above the number of cells.
    """
    count, mask = 0, unsigned(len(slots) - 1)
    for cell in range(len(starts)):
        spelling = text[starts[cell] : stops[cell]]
        slot = _hash(spelling) & mask
        while slots[slot]:
            other = firsts[slots[slot] - 1]
            if _equal(spelling, text[starts[other] : stops[other]]):
                break
            slot = (slot + _ONE) & mask
        if not slots[slot]:
            firsts[count] = cell
            count += 1
            slots[slot] = count
        codes[cell] = slots[slot] - 1
    return count


@inner(forceinline=True)
def _hash(spelling: Bytes) -> int:
    """FNV-1a, with the better mixed high bits folded down."""
    mixed = unsigned(14695981039346656037)
    for k in range(len(spelling)):
        mixed = (mixed ^ unsigned(spelling[k])) * unsigned(1099511628211)
    return mixed ^ (mixed >> unsigned(32))


@inner(forceinline=True)
def _equal(a: Bytes, b: Bytes) -> bool:
    k = 0
    while k < min(len(a), len(b)) and a[k] == b[k]:
        k += 1
    return k == len(a) == len(b)
