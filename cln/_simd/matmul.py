"""Matrix products on tiles, blocked so that their running sums stay in registers.

They replace BLAS, which is slower on matrices this small and whose results depend on its thread count.
"""

from numba import types

from cln._jit.compiler import inner, linked
from cln._jit.pointers import POINTER, Pointer, at
from cln._jit.precision import ROWS, by_precision, pick
from cln._simd.shuffles import add_totals, total
from cln._simd.tiles import WIDTH, column, row
from cln._simd.vector import (
    LANES,
    REGISTER,
    broadcast,
    broadcast_narrow,
    fma,
    load,
    load_narrow,
    no_unroll,
    registers,
    registers_narrow,
    store,
)

_INT = types.int64


@inner(forceinline=True)
def _product_block(
    n_out: int,
    n_lanes: int,
    weights: Pointer,
    steps: tuple[int, int],
    rows: Pointer,
    inputs: range,
    out: Pointer,
    count: int,
) -> None:
    """`n_out` rows, `n_lanes` Vec at a time."""
    out_step, in_step = steps
    sums = registers(out)
    for start in range(0, count, n_lanes * LANES):
        for place in range(n_lanes * n_out):
            sums[place] = broadcast(weights[place % n_out * out_step] if inputs.start else 0.0, out)
        for i in inputs:
            no_unroll()
            for lane in range(n_lanes):
                x = load(row(rows, i), column(start, lane, count))
                for u in range(n_out):
                    sums[lane * n_out + u] = fma(weights[u * out_step + i * in_step], x, sums[lane * n_out + u])
        for lane in range(n_lanes):
            for u in range(n_out):
                store(row(out, u), column(start, lane, count), sums[lane * n_out + u])


_LONG_SUM = 40  # terms from which six rows at once, which read less, are faster than four, which finish sooner


@inner(forceinline=True)
def _blocked_product(
    n_lanes: tuple[int, int, int],
    weights: Pointer,
    steps: tuple[int, int],
    rows: Pointer,
    inputs: range,
    out: Pointer,
    n_out: int,
    count: int,
) -> None:
    """`n_lanes` is for blocks of four or six rows, of two, and of one."""
    while n_out > 0:
        if n_out >= 6 and n_out != 8 and inputs.stop >= _LONG_SUM:
            size = 6
            _product_block(6, n_lanes[0], weights, steps, rows, inputs, out, count)
        elif n_out >= 4:
            size = 4
            _product_block(4, n_lanes[0], weights, steps, rows, inputs, out, count)
        elif n_out >= 2:  # fewer rows take more columns, to keep the FMA units busy
            size = 2
            _product_block(2, n_lanes[1], weights, steps, rows, inputs, out, count)
        else:
            size = 1
            _product_block(1, n_lanes[2], weights, steps, rows, inputs, out, count)
        weights = at(weights, size * steps[0])
        out = row(out, size)
        n_out -= size


@inner(forceinline=True)
def _product_float64(
    weights: Pointer, steps: tuple[int, int], rows: Pointer, inputs: range, out: Pointer, n_out: int, count: int
) -> None:
    _blocked_product((1, 2, 3), weights, steps, rows, inputs, out, n_out, count)


@inner(forceinline=True)
def _product_float32(
    weights: Pointer, steps: tuple[int, int], rows: Pointer, inputs: range, out: Pointer, n_out: int, count: int
) -> None:
    """A Vec is one register, so a block takes more of them: three where they divide the row and registers allow."""
    if LANES == 16 and count % (3 * LANES) == 0:
        _blocked_product((3, 3, 5), weights, steps, rows, inputs, out, n_out, count)
    else:
        _blocked_product((2, 4, 4), weights, steps, rows, inputs, out, n_out, count)


_product = by_precision(_product_float64, _product_float32)


@linked(types.none(ROWS, ROWS, _INT, ROWS, _INT, _INT))
def affine(weights: Pointer, rows: Pointer, fan_in: int, out: Pointer, units: int, count: int) -> None:
    """out[u] = sum over i of weights[u * fan_in + i] * rows[i], on `count` columns. The first row is taken as ones."""
    _product(weights, (fan_in, 1), rows, range(1, fan_in), out, units, count)


@linked(types.none(ROWS, _INT, ROWS, _INT, ROWS, _INT, _INT))
def gemm_tn(weights: Pointer, step: int, rows: Pointer, n_in: int, out: Pointer, n_out: int, count: int) -> None:
    """out[u] = sum over i of weights[i * step + u] * rows[i], on `count` columns: the product by the transpose."""
    _product(weights, (1, step), rows, range(n_in), out, n_out, count)


@inner(forceinline=True)
def _dots_block(n_left: int, n_right: int, left: Pointer, right: Pointer, out: Pointer, step: int, count: int) -> None:
    sums = registers_narrow(left)
    size = n_left * n_right
    register = pick(left, REGISTER, LANES)
    halves = LANES // register if size <= 4 else 1  # a few sums are each split in two, to keep the FMA units busy
    for place in range(halves * size):
        sums[place] = broadcast_narrow(0.0, left)
    for start in range(0, count, halves * register):
        no_unroll()
        for half in range(halves):
            p = start + half * register
            for j in range(n_right):
                x = load_narrow(right, j * WIDTH + p)
                for i in range(n_left):
                    place = half * size + i * n_right + j
                    sums[place] = fma(load_narrow(left, i * WIDTH + p), x, sums[place])
    if halves == 2:
        for place in range(size):
            sums[place] += sums[size + place]
    for i in range(n_left):
        if n_right == 4:
            add_totals(at(out, i * step), sums[4 * i], sums[4 * i + 1], sums[4 * i + 2], sums[4 * i + 3])
        else:
            for j in range(n_right):
                out[i * step + j] += total(sums[i * n_right + j])


@inner(forceinline=True)
def _dots_strip(n_right: int, left: Pointer, n_left: int, right: Pointer, out: Pointer, step: int, count: int) -> None:
    while n_left >= 3 and n_left != 4:
        _dots_block(3, n_right, left, right, out, step, count)
        left = row(left, 3)
        out = at(out, 3 * step)
        n_left -= 3
    while n_left >= 2:
        _dots_block(2, n_right, left, right, out, step, count)
        left = row(left, 2)
        out = at(out, 2 * step)
        n_left -= 2
    if n_left:
        _dots_block(1, n_right, left, right, out, step, count)


PANEL = 12  # rows of the left side that stay in the first-level cache while the right side streams past


@linked(types.none(ROWS, _INT, ROWS, _INT, POINTER, _INT, _INT))
def gemm_nt(left: Pointer, n_left: int, right: Pointer, n_right: int, out: Pointer, step: int, count: int) -> None:
    """out[i * step + j] += the dot product of left[i] and right[j] over `count` columns. `out` is always float64."""
    panel_rows = pick(left, PANEL, 2 * PANEL)
    for first in range(0, n_left, panel_rows):
        panel = row(left, first)
        height = min(panel_rows, n_left - first)
        j = 0
        while j < n_right:
            rest = n_right - j
            corner = at(out, first * step + j)
            if rest >= 4 and rest != 6:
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
