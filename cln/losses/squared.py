"""Squared error."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from cln._jit.closures import Closure, constant
from cln._jit.pointers import Pointer
from cln._simd.shuffles import largest, total
from cln._simd.tiles import WIDTH, row
from cln._simd.vector import LANES, at_least, broadcast, fma, load, no_unroll, sqrt, store
from cln._typing import Floats
from cln.losses.comparing import LOGISTIC_SLOPE, STORED_SLOPE, UNIT_SLOPE, compare, group_size, linked_row, mean_under
from cln.losses.loss import HESSIAN_PRODUCT, MEASURE, Loss
from cln.networks.links import WEIGH, apply_links, link_slopes, softmax_vjp


@dataclass(frozen=True)
class Squared(Loss):
    """Half the squared error, ``0.5 * (output - y)**2``, summed over patterns and outputs. The default.

    Examples
    --------
    >>> net = cln.Network(cln.MLP([1, 1]), [0.0, 1.0])
    >>> net.loss_and_gradient([3.0], [1.0], loss=cln.losses.Squared())[0]
    2.0
    """

    name: ClassVar[str] = "squared"
    is_quadratic: ClassVar[bool] = True

    def measure(self, dtype: str = "float64") -> Closure:
        return constant(_measure, dtype)

    def weigh(self, dtype: str = "float64") -> Closure:
        return constant(_weigh, dtype)

    def hessian_product(self) -> Closure:
        return constant(_hessian_product)

    def values(self, outputs: Floats, y: Floats, doubt: float) -> Floats:
        return 0.5 * np.square(outputs - y)


@MEASURE.implement
def _measure(
    _: int, ranges: Floats, softmax: bool, targets: Pointer, scratch: Pointer, deltas: Pointer, count: int
) -> tuple[float, float]:
    n_outputs = len(ranges)
    outputs = row(scratch, n_outputs)
    weights = row(targets, n_outputs)
    loss = broadcast(0.0, outputs)
    worst = broadcast(0.0, outputs)
    group = group_size(ranges, count)
    if softmax:
        apply_links(ranges, softmax, scratch, count)
    for k in range(n_outputs):
        low = ranges[k, 0]
        high = ranges[k, 1]
        z = row(scratch, k)
        delta = row(deltas, k)
        if low == -math.inf and high == math.inf:
            squares, errors = compare(UNIT_SLOPE, z, row(targets, k), weights, delta, count)
        else:
            y = row(outputs, k) if softmax else linked_row(ranges, group, k, scratch, count)
            if low == 0.0 and high == 1.0 and not softmax:
                squares, errors = compare(LOGISTIC_SLOPE, y, row(targets, k), weights, delta, count)
            else:
                link_slopes(low, high, softmax, z, y, delta, count)
                squares, errors = compare(STORED_SLOPE, y, row(targets, k), weights, delta, count)
        loss = fma(0.5, squares, loss)
        worst = at_least(errors, worst)
    if softmax:
        softmax_vjp(outputs, deltas, n_outputs, count)
    return total(loss), largest(worst)


@WEIGH.implement
def _weigh(_: int, output: int, n_outputs: int, targets: Pointer, scratch: Pointer, count: int) -> None:
    slopes = row(scratch, 2 * n_outputs + output)
    for p in range(0, count, LANES):
        no_unroll()
        store(slopes, p, sqrt(load(row(targets, n_outputs), p)) * load(slopes, p))


@HESSIAN_PRODUCT.implement
def _hessian_product(
    _: int, ranges: Floats, softmax: bool, targets: Pointer, scratch: Pointer, q: Pointer, count: int
) -> None:
    n_outputs = len(ranges)
    outputs = row(scratch, n_outputs)
    for column in range(0, count, LANES):
        places = range(column, n_outputs * WIDTH, WIDTH)
        weight = load(row(targets, n_outputs), column)
        mean_q = broadcast(0.0, outputs)
        mean_error = broadcast(0.0, outputs)
        mean_change = broadcast(0.0, outputs)
        if softmax:
            mean_q = mean_under(outputs, q, places)
            for p in places:
                no_unroll()
                y = load(outputs, p)
                mean_error = fma(y, y - load(targets, p), mean_error)
                mean_change = fma(y * (load(q, p) - mean_q), y + y - load(targets, p), mean_change)
        for p in places:
            no_unroll()
            y = load(outputs, p)
            error = y - load(targets, p)
            change = load(q, p)
            if softmax:
                change = y * (change - mean_q) * (error - mean_error + y) - y * mean_change
            elif ranges[0, 0] == 0.0:
                slope = fma(-y, y, y)
                change = change * slope * fma(error, fma(y, -2.0, 1.0), slope)
            store(row(scratch, 2 * n_outputs), p, -weight * change)
