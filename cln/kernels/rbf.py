"""The Gaussian RBF net on one tile: a unit is exp(-q), where q = (distance / width)^2.

Centres and widths form the first block, as units that see only the bias input. Output weights form the second.
"""

from typing import NamedTuple

from cln.kernels.activations import EXP, activate
from cln.kernels.compiler import Floats, Integers, inner
from cln.kernels.net import BACK_SWEEP, DELTAS, FAN_IN, INPUT_SWEEP, INPUTS, OFFSET, SWEEP, UNITS, Pull
from cln.kernels.products import add_dots, combine, net_inputs
from cln.kernels.simd import LANES, Pointer, at, at_least, fma, if_less, load, registers, rolled, spread, store
from cln.kernels.tiles import WIDTH, column, fill_row, row

EUCLIDEAN, MAXIMUM, INNER_PRODUCT = range(3)

_ABREAST = 3  # Lanes of distances summed at once


class Units(NamedTuple):
    blocks: Integers
    metric: int
    matrix: Floats
    """M in distance^2 = (x - c)' M (x - c), for INNER_PRODUCT."""
    n_inputs: int
    n_units: int
    exponents: int
    """The first of the rows that hold each unit's -q."""
    pulls: int
    """The first of the rows that hold the derivative by each unit's value."""
    mapped: int
    """The first of the rows that hold M x. After them is room for M c."""


@inner(forceinline=True)
def map_inputs(rbf: Units, tile: Pointer, scratch: Pointer, count: int) -> None:
    """Prepare a tile for `unit_values`."""
    if rbf.metric == INNER_PRODUCT:
        n = rbf.n_inputs
        combine(at(rbf.matrix, 0), n, row(tile, 1), n, row(scratch, rbf.mapped), n, count)


@inner(forceinline=True)
def _mapped(rbf: Units, centre: Pointer, tile: Pointer, scratch: Pointer) -> tuple[Pointer, Pointer]:
    """M x as rows, and M c."""
    if rbf.metric != INNER_PRODUCT:
        return row(tile, 1), centre
    n, mapped_centre = rbf.n_inputs, row(scratch, rbf.mapped + rbf.n_inputs)
    for i in range(n):
        product = 0.0
        for j in range(n):
            rolled()
            product += at(rbf.matrix, i * n)[j] * centre[j]
        mapped_centre[i] = product
    return row(scratch, rbf.mapped), mapped_centre


@inner(forceinline=True)
def _exponents(
    metric: int, rbf: Units, unit: Pointer, tile: Pointer, scratch: Pointer, exponents: Pointer, count: int
) -> None:
    inputs, sharpness = row(tile, 1), 1.0 / (unit[rbf.n_inputs] * unit[rbf.n_inputs])
    (mapped, mapped_centre), squares = _mapped(rbf, unit, tile, scratch), registers()
    for start in range(0, count, _ABREAST * LANES):
        for lane in range(_ABREAST):
            squares[lane] = spread(0.0)
        for i in range(rbf.n_inputs):
            rolled()
            for lane in range(_ABREAST):
                p = column(start, lane, count)
                gap = load(row(inputs, i), p) - unit[i]
                if metric == MAXIMUM:
                    squares[lane] = at_least(gap * gap, squares[lane])
                else:
                    mapped_gap = gap if metric == EUCLIDEAN else load(row(mapped, i), p) - mapped_centre[i]
                    squares[lane] = fma(gap, mapped_gap, squares[lane])
        for lane in range(_ABREAST):  # past the limit exp(-q) is 0, and 0 * q must stay 0
            store(exponents, column(start, lane, count), at_least(squares[lane] * -sharpness, -1e3))


@inner(forceinline=True)
def unit_values(
    rbf: Units, unit: Pointer, tile: Pointer, scratch: Pointer, exponents: Pointer, values: Pointer, count: int
) -> None:
    """One unit's row of -q and row of exp(-q), which may be the same row. `unit` is its centre, then its width."""
    if rbf.metric == EUCLIDEAN:  # a constant metric leaves no branch in the loops
        _exponents(EUCLIDEAN, rbf, unit, tile, scratch, exponents, count)
    elif rbf.metric == MAXIMUM:
        _exponents(MAXIMUM, rbf, unit, tile, scratch, exponents, count)
    else:
        _exponents(INNER_PRODUCT, rbf, unit, tile, scratch, exponents, count)
    activate(EXP, exponents, values, 1, count)


@SWEEP.implement
def forward(rbf: Units, weights: Pointer, tile: Pointer, scratch: Pointer, count: int) -> None:
    ones, fan_in = row(scratch, rbf.blocks[1, INPUTS]), rbf.blocks[1, FAN_IN]
    fill_row(ones, 1.0, count)
    map_inputs(rbf, tile, scratch, count)
    for u in range(rbf.n_units):
        unit = at(weights, u * (rbf.n_inputs + 1))
        unit_values(rbf, unit, tile, scratch, row(scratch, rbf.exponents + u), row(ones, 1 + u), count)
    net_inputs(at(weights, rbf.blocks[1, OFFSET]), ones, fan_in, scratch, rbf.blocks[1, UNITS], count)


@BACK_SWEEP.implement
def backward(rbf: Units, weights: Pointer, tile: Pointer, scratch: Pointer, count: int, outputs: Pull) -> None:
    n, blocks, pulls, (above, first, n_outputs, gradient) = rbf.n_inputs, rbf.blocks, row(scratch, rbf.pulls), outputs
    offset, fan_in = blocks[1, OFFSET], blocks[1, FAN_IN]
    combine(at(weights, offset + first * fan_in + 1), fan_in, above, n_outputs, pulls, rbf.n_units, count)
    if len(gradient):
        add_dots(above, n_outputs, row(scratch, blocks[1, INPUTS]), fan_in, at(gradient, offset), fan_in, count)
    for u in range(rbf.n_units):
        unit, deltas = at(weights, u * (n + 1)), row(scratch, blocks[0, DELTAS] + (0 if len(gradient) else u * (n + 1)))
        values, exponents = row(scratch, blocks[1, INPUTS] + 1 + u), row(scratch, rbf.exponents + u)
        mapped, mapped_centre = _mapped(rbf, unit, tile, scratch)
        per_width = 1.0 / unit[n]
        for p in range(0, count, LANES):
            pull = load(pulls, u * WIDTH + p) * load(values, p) * (2.0 * per_width)
            store(deltas, n * WIDTH + p, -pull * load(exponents, p))
            pull *= per_width
            farthest = spread(0.0)
            if rbf.metric == MAXIMUM:
                for i in range(n):
                    rolled()
                    farthest = at_least(abs(load(mapped, i * WIDTH + p) - mapped_centre[i]), farthest)
            for i in range(n):
                rolled()
                gap = load(mapped, i * WIDTH + p) - mapped_centre[i]
                delta = pull * gap
                if rbf.metric == MAXIMUM:  # only the first of the farthest coordinates counts
                    delta = if_less(abs(gap), farthest, 0.0, delta)
                    pull = if_less(abs(gap), farthest, pull, 0.0)
                store(deltas, i * WIDTH + p, delta)
        if len(gradient):
            add_dots(tile, 1, deltas, n + 1, at(gradient, u * (n + 1)), 1, count)


@INPUT_SWEEP.implement
def to_inputs(rbf: Units, weights: Pointer, tile: Pointer, scratch: Pointer, out: Pointer, count: int) -> None:
    """Moving the input is moving every centre the other way."""
    deltas = row(scratch, rbf.blocks[0, DELTAS])
    for i in range(rbf.n_inputs):
        for p in range(0, count, LANES):
            slope = spread(0.0)
            for u in range(rbf.n_units):
                rolled()
                slope -= load(row(deltas, u * (rbf.n_inputs + 1) + i), p)
            store(row(out, i), p, slope)
