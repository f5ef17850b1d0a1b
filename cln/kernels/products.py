"""The two matrix products on tiles, blocked so that their running sums stay in registers.

They replace BLAS, which is slower on matrices this small and whose results depend on its thread count.
"""

from numba import types

from cln.kernels.compiler import inner, linked
from cln.kernels.simd import (
    LANES,
    POINTER,
    REGISTER,
    Pointer,
    add_totals,
    at,
    fma,
    load,
    load_narrow,
    registers,
    registers_narrow,
    rolled,
    spread,
    spread_narrow,
    store,
    total,
)
from cln.kernels.tiles import WIDTH, fill_row, row

_INT = types.int64


@inner(forceinline=True)
def _combine_block(
    n_out: int, weights: Pointer, steps: tuple[int, int], rows: Pointer, inputs: range, out: Pointer, count: int
) -> None:
    (out_step, in_step), sums = steps, registers()
    for p in range(0, count, LANES):
        for u in range(n_out):
            sums[u] = spread(weights[u * out_step] if inputs.start else 0.0)
        for i in inputs:
            rolled()
            x = load(rows, i * WIDTH + p)
            for u in range(n_out):
                sums[u] = fma(weights[u * out_step + i * in_step], x, sums[u])
        for u in range(n_out):
            store(out, u * WIDTH + p, sums[u])


@inner(forceinline=True)
def _accumulate(n_in: int, weights: Pointer, step: int, rows: Pointer, out: Pointer, count: int) -> None:
    factors = registers()
    for i in range(n_in):
        factors[i] = spread(weights[i * step])
    for p in range(0, count, LANES):
        rolled()
        running = load(out, p)
        for i in range(n_in):
            running = fma(factors[i], load(rows, i * WIDTH + p), running)
        store(out, p, running)


@inner(forceinline=True)
def _combine_one(weights: Pointer, step: int, rows: Pointer, inputs: range, out: Pointer, count: int) -> None:
    """A single sum is one long chain of additions, so this goes a few rows at a time."""
    fill_row(out, weights[0] if inputs.start else 0.0, count)
    i = inputs.start
    while i < inputs.stop:
        if inputs.stop - i >= 4:
            _accumulate(4, at(weights, i * step), step, row(rows, i), out, count)
            i += 4
        else:
            _accumulate(1, at(weights, i * step), step, row(rows, i), out, count)
            i += 1


@linked(types.none(POINTER, _INT, _INT, POINTER, _INT, _INT, POINTER, _INT, _INT))
def _combine(
    weights: Pointer,
    out_step: int,
    in_step: int,
    rows: Pointer,
    first: int,
    n_in: int,
    out: Pointer,
    n_out: int,
    count: int,
) -> None:
    steps, inputs = (out_step, in_step), range(first, n_in)
    while n_out > 0:
        size = n_out if n_out <= 6 else 6 if n_out > 9 else 4  # blocks under 4 cannot keep the FMA units busy
        if size == 6:
            _combine_block(6, weights, steps, rows, inputs, out, count)
        elif size == 5:
            _combine_block(5, weights, steps, rows, inputs, out, count)
        elif size == 4:
            _combine_block(4, weights, steps, rows, inputs, out, count)
        elif size >= 2:
            size = 2
            _combine_block(2, weights, steps, rows, inputs, out, count)
        else:
            _combine_one(weights, in_step, rows, inputs, out, count)
        weights, out, n_out = at(weights, size * out_step), row(out, size), n_out - size


@inner(forceinline=True)
def combine(
    weights: Pointer, out_step: int, in_step: int, rows: Pointer, n_in: int, out: Pointer, n_out: int, count: int
) -> None:
    """out[u] = sum over i of weights[u * out_step + i * in_step] * rows[i], on `count` columns."""
    _combine(weights, out_step, in_step, rows, 0, n_in, out, n_out, count)


@inner(forceinline=True)
def net_inputs(weights: Pointer, rows: Pointer, fan_in: int, out: Pointer, units: int, count: int) -> None:
    """The same for a layer's rows of weights, bias first. It does not read the first of `rows`, which is ones."""
    _combine(weights, fan_in, 1, rows, 1, fan_in, out, units, count)


@inner(forceinline=True)
def _dots_block(n_left: int, n_right: int, left: Pointer, right: Pointer, out: Pointer, step: int, count: int) -> None:
    sums = registers_narrow()
    for index in range(4 * n_left):
        sums[index] = spread_narrow(0.0)
    for p in range(0, count, REGISTER):
        rolled()
        for j in range(n_right):
            x = load_narrow(right, j * WIDTH + p)
            for i in range(n_left):
                sums[4 * i + j] = fma(load_narrow(left, i * WIDTH + p), x, sums[4 * i + j])
    for i in range(n_left):
        if n_right == 4:
            add_totals(at(out, i * step), sums[4 * i], sums[4 * i + 1], sums[4 * i + 2], sums[4 * i + 3])
        else:
            for j in range(n_right):
                out[i * step + j] += total(sums[4 * i + j])


@inner(forceinline=True)
def _dots_strip(n_right: int, left: Pointer, n_left: int, right: Pointer, out: Pointer, step: int, count: int) -> None:
    while n_left >= 3 and n_left != 4:
        _dots_block(3, n_right, left, right, out, step, count)
        left, out, n_left = row(left, 3), at(out, 3 * step), n_left - 3
    while n_left >= 2:
        _dots_block(2, n_right, left, right, out, step, count)
        left, out, n_left = row(left, 2), at(out, 2 * step), n_left - 2
    if n_left:
        _dots_block(1, n_right, left, right, out, step, count)


PANEL = 12  # rows of the left side that stay in the first-level cache while the right side streams past


@linked(types.none(POINTER, _INT, POINTER, _INT, POINTER, _INT, _INT))
def add_dots(left: Pointer, n_left: int, right: Pointer, n_right: int, out: Pointer, step: int, count: int) -> None:
    """out[i * step + j] += the dot product of left[i] and right[j] over `count` columns."""
    for first in range(0, n_left, PANEL):
        panel, height, j = row(left, first), min(PANEL, n_left - first), 0
        while j < n_right:
            rest, corner = n_right - j, at(out, first * step + j)
            if rest >= 4 and rest != 5 and rest != 6 and rest != 9:
                _dots_strip(4, panel, height, row(right, j), corner, step, count)
                j += 4
            elif rest >= 3:
                _dots_strip(3, panel, height, row(right, j), corner, step, count)
                j += 3
            elif rest == 2:
                _dots_strip(2, panel, height, row(right, j), corner, step, count)
                j += 2
            else:
                _dots_strip(1, panel, height, row(right, j), corner, step, count)
                j += 1
