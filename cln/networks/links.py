"""Link functions, from an output's pre-activation z to its value, and their derivatives.

An output is linear, or mapped into its range by the logistic function (two close limits) or by a softplus at each
limit; or all outputs share a softmax.
`scratch` holds a row for each output of pre-activations, then of outputs, then of derivatives.
"""

import math

from numba import types

from cln._jit.closures import Closure, Interface
from cln._jit.compiler import inner, linked
from cln._jit.pointers import Pointer
from cln._jit.precision import ROWS
from cln._linalg.vectors import MATRIX
from cln._simd.elementary import exp, log1p, logistic, softplus
from cln._simd.rows import exp_rows, logistic_rows
from cln._simd.tiles import WIDTH, copy_rows, fill_row, row
from cln._simd.vector import LANES, at_least, at_most, broadcast, fma, load, no_unroll, store
from cln._typing import Floats
from cln.networks.layout import Net, backpropagate

_INT = types.int64
_FLAG = types.boolean

WEIGH = Interface(types.none(_INT, _INT, ROWS, ROWS, _INT))
"""(output, n_outputs, targets, scratch, count): turn that output's row of slopes into the row d for which d d',
summed over the outputs, is a loss's Gauss-Newton matrix in the pre-activations."""

MAX_LOGISTIC_WIDTH = 4.0
"""Over a wider range the logistic function's slope would exceed 1, and undo a ridge on the output weights."""


@inner(forceinline=True)
def apply_link(low: float, high: float, preactivations: Pointer, outputs: Pointer, count: int) -> None:
    if high - low <= MAX_LOGISTIC_WIDTH:
        logistic_rows(preactivations, outputs, 1, count)
        if low != 0.0 or high != 1.0:
            for p in range(0, count, LANES):
                no_unroll()
                store(outputs, p, at_most(fma(load(outputs, p), high - low, low), high))
    elif low > -math.inf and high < math.inf:
        for p in range(0, count, LANES):  # low + softplus(z - low) - softplus(z - high), without the cancellation
            no_unroll()
            z = load(preactivations, p)
            rounding = log1p(exp(-abs(z - low))) - log1p(exp(-abs(z - high)))
            store(outputs, p, at_most(at_least(z, low), high) + rounding)
    elif low > -math.inf or high < math.inf:
        sign, limit = (1.0, low) if low > -math.inf else (-1.0, high)
        for p in range(0, count, LANES):
            no_unroll()
            store(outputs, p, fma(softplus(sign * load(preactivations, p)), sign, limit))
    else:
        copy_rows(outputs, preactivations, 1, count)


@linked(types.none(MATRIX, _FLAG, ROWS, _INT))
def apply_links(ranges: Floats, softmax: bool, scratch: Pointer, count: int) -> None:
    """Turn pre-activations into outputs. Softmax also shifts them so that each pattern's largest is zero."""
    n_outputs = len(ranges)
    outputs = row(scratch, n_outputs)
    if softmax:
        _softmax(scratch, outputs, n_outputs, count)
        return
    for k in range(n_outputs):
        apply_link(ranges[k, 0], ranges[k, 1], row(scratch, k), row(outputs, k), count)


@inner(forceinline=True)
def _softmax(preactivations: Pointer, outputs: Pointer, n_outputs: int, count: int) -> None:
    for column in range(0, count, LANES):
        top = load(preactivations, column)
        for p in range(column, n_outputs * WIDTH, WIDTH):
            no_unroll()
            top = at_least(load(preactivations, p), top)
        for p in range(column, n_outputs * WIDTH, WIDTH):
            no_unroll()
            store(preactivations, p, load(preactivations, p) - top)
    exp_rows(preactivations, outputs, n_outputs, count)
    for column in range(0, count, LANES):
        mass = broadcast(0.0, outputs)
        for p in range(column, n_outputs * WIDTH, WIDTH):
            no_unroll()
            mass += load(outputs, p)
        share = 1.0 / mass
        for p in range(column, n_outputs * WIDTH, WIDTH):
            no_unroll()
            store(outputs, p, load(outputs, p) * share)


@inner(forceinline=True)
def link_slopes(
    low: float, high: float, softmax: bool, preactivations: Pointer, outputs: Pointer, out: Pointer, count: int
) -> None:
    """The slope of one link; `out` may be `preactivations`. For softmax, `softmax_vjp` finishes the job."""
    if softmax:
        copy_rows(out, outputs, 1, count)
    elif high - low <= MAX_LOGISTIC_WIDTH:
        per_span = 1.0 / (high - low)
        for p in range(0, count, LANES):
            no_unroll()
            y = load(outputs, p)
            store(out, p, (y - low) * ((high - y) * per_span))
    elif low > -math.inf and high < math.inf:
        overlap = 1.0 - math.exp(low - high)
        for p in range(0, count, LANES):
            no_unroll()
            z = load(preactivations, p)
            store(out, p, overlap * logistic(z - low) * logistic(-(z - high)))
    elif low > -math.inf or high < math.inf:
        sign = 1.0 if low > -math.inf else -1.0
        for p in range(0, count, LANES):
            no_unroll()
            store(out, p, logistic(sign * load(preactivations, p)))
    else:
        fill_row(out, 1.0, count)


@inner(forceinline=True)
def softmax_vjp(outputs: Pointer, deltas: Pointer, n_outputs: int, count: int) -> None:
    """Finish a derivative through softmax, given deltas[k] = outputs[k] * (derivative by output k)."""
    for column in range(0, count, LANES):
        shared = broadcast(0.0, deltas)
        for p in range(column, n_outputs * WIDTH, WIDTH):
            no_unroll()
            shared += load(deltas, p)
        for p in range(column, n_outputs * WIDTH, WIDTH):
            no_unroll()
            store(deltas, p, fma(-shared, load(outputs, p), load(deltas, p)))


@linked(types.none(MATRIX, _FLAG, _INT, ROWS, _INT))
def seed_output(ranges: Floats, softmax: bool, output: int, scratch: Pointer, count: int) -> None:
    """Write one output's slope as its own row of derivatives. Softmax has yet to couple it to the others."""
    n_outputs = len(ranges)
    value = row(scratch, n_outputs + output)
    own = row(scratch, 2 * n_outputs + output)
    link_slopes(ranges[output, 0], ranges[output, 1], softmax, row(scratch, output), value, own, count)


@inner
def back_from_output(
    net: Net, weigh: Closure, output: int, weights: Pointer, tile: Pointer, scratch: Pointer, count: int
) -> None:
    """Backpropagate one output's derivatives, changed by a closure of WEIGH unless that is empty."""
    n_outputs = len(net.ranges)
    deltas = row(scratch, 2 * n_outputs)
    for k in range(n_outputs):
        fill_row(row(deltas, k), 0.0, count)
    seed_output(net.ranges, net.softmax, output, scratch, count)
    if len(weigh):
        WEIGH.call(weigh, output, n_outputs, row(tile, 1 + net.n_inputs), scratch, count)
    if net.softmax:
        softmax_vjp(row(scratch, n_outputs), deltas, n_outputs, count)
    backpropagate(net, weights, tile, scratch, count, range(n_outputs) if net.softmax else range(output, output + 1))
