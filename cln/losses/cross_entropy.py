"""Cross-entropy."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from cln._jit.closures import Closure, constant
from cln._jit.compiler import inner, kernel
from cln._jit.pointers import Pointer
from cln._simd.elementary import exp, log1p
from cln._simd.shuffles import largest, total
from cln._simd.tiles import WIDTH, row
from cln._simd.vector import LANES, Vec, at_least, broadcast, fma, if_less, load, no_unroll, sqrt, store
from cln._typing import Floats
from cln.losses.comparing import UNIT_SLOPE, compare, group_size, linked_row, mean_under
from cln.losses.loss import HESSIAN_PRODUCT, MEASURE, Loss
from cln.networks.architecture import Architecture
from cln.networks.links import WEIGH, apply_links


@dataclass(frozen=True)
class CrossEntropy(Loss):
    """The negative log-likelihood of class probabilities, summed over patterns.

    For logistic outputs p and targets y in [0, 1], it is ``-y * log(p) - (1 - y) * log(1 - p)`` for each output.
    For softmax outputs and rows of y that sum to 1, it is ``-sum(y * log(p))``.

    Examples
    --------
    >>> net = cln.Network(cln.MLP([1, 1], output="logistic"), [0.0, 0.0])
    >>> round(net.loss_and_gradient([3.0], [1.0], loss=cln.losses.CrossEntropy())[0], 4)
    0.6931
    """

    name: ClassVar[str] = "cross-entropy"
    is_for_classes: ClassVar[bool] = True

    def measure(self, dtype: str = "float64") -> Closure:
        return constant(_measure, dtype)

    def weigh(self, dtype: str = "float64") -> Closure:
        return constant(_weigh, dtype)

    def hessian_product(self) -> Closure:
        return constant(_hessian_product)

    def values(self, outputs: Floats, y: Floats, doubt: float) -> Floats:
        # Each probability by itself, which suits logistic and softmax outputs alike.
        right = np.clip(np.where(y > 0.5, outputs, 1.0 - outputs), 1e-12, 1.0 - 1e-12)
        return -((1.0 - doubt) * np.log(right) + doubt * np.log1p(-right))

    def check(self, name: str, y: Floats, architecture: Architecture) -> None:
        if architecture.output == "linear" or architecture.output_range is not None:
            raise ValueError('loss="cross-entropy" needs output="logistic" or "softmax", with no output_range')
        in_range, sums_to_one = _as_probabilities(y)
        if not in_range:
            raise ValueError(f"{name} must lie in [0, 1] for cross-entropy, but spans [{y.min():g}, {y.max():g}]")
        if architecture.output == "softmax" and not sums_to_one:
            raise ValueError(f"each row of {name} must sum to 1 for cross-entropy with softmax (one-hot, for classes)")


@kernel(reorder=True)
def _as_probabilities(patterns: Floats) -> tuple[bool, bool]:
    """Whether all values lie in [0, 1], and whether each row sums to 1."""
    outside = 0
    unscaled = 0
    for pattern in patterns:
        mass = 0.0
        for column in range(len(pattern)):
            mass += pattern[column]
            outside += (pattern[column] < 0.0) | (pattern[column] > 1.0)
        unscaled += abs(mass - 1.0) > 1e-6
    return outside == 0, unscaled == 0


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
        y = row(outputs, k) if softmax else linked_row(ranges, group, k, scratch, count)
        loss += _entropy(softmax, row(scratch, k), row(targets, k), weights, count)
        worst = at_least(compare(UNIT_SLOPE, y, row(targets, k), weights, row(deltas, k), count)[1], worst)
    if softmax:
        loss += _log_mass(outputs, weights, n_outputs, count)
    return total(loss), largest(worst)


@inner(forceinline=True)
def _entropy(softmax: bool, preactivations: Pointer, targets: Pointer, weights: Pointer, count: int) -> Vec:
    """One output's weighted cross-entropy. For softmax, `_log_mass` has the rest."""
    loss = broadcast(0.0, targets)
    for p in range(0, count, LANES):
        no_unroll()
        y = load(targets, p)
        z = load(preactivations, p)
        term = -y * z if softmax else fma(-y, z, at_least(z, 0.0)) + log1p(exp(-abs(z)))
        loss = fma(load(weights, p), term, loss)
    return loss


@inner(forceinline=True)
def _log_mass(outputs: Pointer, weights: Pointer, n_outputs: int, count: int) -> Vec:
    """The weighted log of softmax's denominator, as log1p(rest / top) so that a tiny loss keeps its digits."""
    loss = broadcast(0.0, outputs)
    for column in range(0, count, LANES):
        top = broadcast(0.0, outputs)
        rest = broadcast(0.0, outputs)
        for p in range(column, n_outputs * WIDTH, WIDTH):
            no_unroll()
            y = load(outputs, p)
            rest += if_less(top, y, top, y)
            top = at_least(y, top)
        loss = fma(load(weights, column), log1p(rest / top), loss)
    return loss


@WEIGH.implement
def _weigh(_: int, output: int, n_outputs: int, targets: Pointer, scratch: Pointer, count: int) -> None:
    slopes = row(scratch, 2 * n_outputs + output)
    for p in range(0, count, LANES):
        no_unroll()
        store(slopes, p, sqrt(load(row(targets, n_outputs), p) * load(slopes, p)))


@HESSIAN_PRODUCT.implement
def _hessian_product(
    _: int, ranges: Floats, softmax: bool, targets: Pointer, scratch: Pointer, q: Pointer, count: int
) -> None:
    n_outputs = len(ranges)
    outputs = row(scratch, n_outputs)
    for column in range(0, count, LANES):
        places = range(column, n_outputs * WIDTH, WIDTH)
        weight = load(row(targets, n_outputs), column)
        mean_q = mean_under(outputs, q, places)
        for p in places:
            no_unroll()
            y = load(outputs, p)
            change = y * (load(q, p) - mean_q) if softmax else load(q, p) * fma(-y, y, y)
            store(row(scratch, 2 * n_outputs), p, -weight * change)
