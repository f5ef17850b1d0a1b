"""The sigma-pi net on one tile: a product of polynomials in two inputs. Each factor is a block over its monomials."""

from typing import NamedTuple

from cln.kernels.compiler import Integers
from cln.kernels.net import BACK_SWEEP, DELTAS, FAN_IN, INPUT_SWEEP, INPUTS, OFFSET, SWEEP, Pull
from cln.kernels.products import add_dots, combine
from cln.kernels.simd import LANES, Pointer, at, fma, load, spread, store
from cln.kernels.tiles import fill_row, row


class Factors(NamedTuple):
    blocks: Integers
    columns: Integers
    """The number of powers of the second input in each factor."""
    values: int
    """The first of the rows that hold each factor's value."""


@SWEEP.implement
def forward(net: Factors, weights: Pointer, tile: Pointer, scratch: Pointer, count: int) -> None:
    fill_row(scratch, 1.0, count)
    for factor in range(len(net.blocks)):
        size, columns = net.blocks[factor, FAN_IN], net.columns[factor]
        monomials, value = row(scratch, net.blocks[factor, INPUTS]), row(scratch, net.values + factor)
        fill_row(monomials, 1.0, count)
        for term in range(1, size):
            lower, variable = (term - 1, 2) if term < columns else (term - columns, 1)
            for p in range(0, count, LANES):
                store(row(monomials, term), p, load(row(monomials, lower), p) * load(row(tile, variable), p))
        combine(at(weights, net.blocks[factor, OFFSET]), 1, monomials, size, value, 1, count)
        for p in range(0, count, LANES):
            store(scratch, p, load(scratch, p) * load(value, p))


@BACK_SWEEP.implement
def backward(net: Factors, weights: Pointer, tile: Pointer, scratch: Pointer, count: int, pull: Pull) -> None:
    for factor in range(len(net.blocks)):
        deltas, size = row(scratch, net.blocks[factor, DELTAS]), net.blocks[factor, FAN_IN]
        for p in range(0, count, LANES):
            delta = load(pull.rows, p)
            for other in range(len(net.blocks)):
                if other != factor:
                    delta *= load(row(scratch, net.values + other), p)
            store(deltas, p, delta)
        if len(pull.gradient):
            monomials = row(scratch, net.blocks[factor, INPUTS])
            add_dots(deltas, 1, monomials, size, at(pull.gradient, net.blocks[factor, OFFSET]), size, count)


@INPUT_SWEEP.implement
def to_inputs(net: Factors, weights: Pointer, tile: Pointer, scratch: Pointer, out: Pointer, count: int) -> None:
    for p in range(0, count, LANES):
        by_first, by_second = spread(0.0), spread(0.0)
        for factor in range(len(net.blocks)):
            monomials, columns = row(scratch, net.blocks[factor, INPUTS]), net.columns[factor]
            delta = load(row(scratch, net.blocks[factor, DELTAS]), p)
            for term in range(net.blocks[factor, FAN_IN]):
                i, j = divmod(term, columns)
                pull = delta * weights[net.blocks[factor, OFFSET] + term]
                if i > 0:
                    by_first = fma(pull * i, load(row(monomials, term - columns), p), by_first)
                if j > 0:
                    by_second = fma(pull * j, load(row(monomials, term - 1), p), by_second)
        store(out, p, by_first)
        store(row(out, 1), p, by_second)
