"""The Gaussian RBF net: a unit is exp(-q), where q = (distance / width)^2.

Centres and widths form the first block, as units that see only the bias input. Output weights form the second.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

import cln._checks as checks
from cln._jit.compiler import inner
from cln._jit.pointers import Pointer, at
from cln._simd.matmul import affine, gemm_nt, gemm_tn
from cln._simd.rows import exp_rows
from cln._simd.tiles import WIDTH, column, fill_row, row
from cln._simd.vector import LANES, at_least, broadcast, fma, if_less, load, no_unroll, registers, store
from cln._typing import Floats, Integers
from cln.networks.architecture import Architecture, OutputRange, Plan, location_and_scale
from cln.networks.layout import (
    BACK_SWEEP,
    DELTAS,
    FAN_IN,
    FROM_TILE,
    INPUT_SWEEP,
    INPUTS,
    OFFSET,
    SWEEP,
    UNITS,
    Cotangent,
    first_free_row,
    output_deltas_row,
)
from cln.networks.weight_map import WeightMap

EUCLIDEAN, MAXIMUM, INNER_PRODUCT = range(3)

_INTERLEAVED = 3  # Vec of distances summed at once

_NAMED_METRICS = {"euclidean": EUCLIDEAN, "max": MAXIMUM}


@dataclass(frozen=True)
class RBF(Architecture):
    """A network of Gaussian radial basis functions (Neruda, equation 1).

    A unit computes ``exp(-(distance(x, centre) / width)**2)``, and an output is a bias plus a weighted sum of units.
    The weights are each unit's centre and then width; then one row for each output, bias first.

    Parameters
    ----------
    n_inputs, n_units : int
    n_outputs : int, default=1
    metric : {"euclidean", "max"} or array_like of shape (n_inputs, n_inputs), default="euclidean"
        A positive-definite matrix M gives ``distance**2 = (x - centre) @ M @ (x - centre)``.
    output : {"linear", "logistic", "softmax"}, default="linear"
        The function that turns the outputs' pre-activations into their values.
    output_range : (low, high), optional
        Limits that every output stays within, each None, a number or one for each output. `Bounded` sets it.

    Attributes
    ----------
    n_weights : int

    Examples
    --------
    >>> cln.Network(cln.RBF(1, 1), [5.0, 2.0, 0.0, 3.0]).predict([5.0])
    array([[3.]])
    """

    n_inputs: int
    n_units: int
    n_outputs: int = 1
    metric: str | ArrayLike = "euclidean"
    output: str = "linear"
    output_range: OutputRange | None = None

    def __post_init__(self) -> None:
        self._set(
            n_inputs=checks.integer("n_inputs", self.n_inputs),
            n_units=checks.integer("n_units", self.n_units, minimum=0),
            n_outputs=checks.integer("n_outputs", self.n_outputs),
        )
        self._set(n_weights=self.n_units * (self.n_inputs + 1) + self.n_outputs * (self.n_units + 1))
        if isinstance(self.metric, str):
            checks.choice("metric, unless it is a matrix,", self.metric, _NAMED_METRICS)
        else:
            self._set(metric=tuple(map(tuple, _positive_definite(self.metric, self.n_inputs).tolist())))
        self._check_shared()

    def split(self, weights: Floats) -> list[Floats]:
        """Split weights into the units' and the outputs'.

        Parameters
        ----------
        weights : ndarray of shape (n_weights,)

        Returns
        -------
        list of ndarray
            Views of `weights`: centres and widths (units, inputs + 1), and output rows (outputs, 1 + units).

        Examples
        --------
        >>> [part.shape for part in cln.RBF(2, 5).split(np.ones(21))]
        [(5, 3), (1, 6)]
        """
        size = self.n_units * (self.n_inputs + 1)
        return [weights[:size].reshape(self.n_units, self.n_inputs + 1), weights[size:].reshape(self.n_outputs, -1)]

    def check_weights(self, weights: Floats) -> None:
        widths = np.abs(self.split(weights)[0][:, -1])
        for unit in np.flatnonzero((widths < 1e-150) | (widths > 1e150)):
            raise ValueError(
                f"weights give unit {unit} a width of {widths[unit]:g}; it must be 1e-150 to 1e150 in size"
            )

    def plan(self) -> Plan:
        n = self.n_inputs
        units = self.n_units
        geometry = self.n_units * (self.n_inputs + 1)
        ones = first_free_row(self.n_outputs)
        exponents, by_values, deltas = (ones + 1 + k * units for k in (1, 2, 3))
        mapped = deltas + geometry
        blocks = [
            (0, geometry, 1, deltas, FROM_TILE),
            (geometry, self.n_outputs, units + 1, output_deltas_row(self.n_outputs), ones),
        ]
        if isinstance(self.metric, str):
            metric = _NAMED_METRICS[self.metric]
            matrix = np.empty((0, 0))
            n_rows = mapped
        else:
            metric = INNER_PRODUCT
            matrix = np.array(self.metric)
            n_rows = mapped + n + n // WIDTH + 1
        table = np.array(blocks)

        def data(dtype: str) -> RadialUnits:
            return RadialUnits(table, metric, matrix.astype(dtype), n, units, exponents, by_values, mapped)

        return Plan(forward, backward, to_inputs, data, table, n_rows)

    def initial_weights(self, X: Floats, y: Floats, rng: np.random.Generator) -> Floats:
        spread = location_and_scale(X)[1]
        centres = X[np.resize(rng.permutation(len(X)), self.n_units)]
        centres = centres + 0.05 * spread * rng.standard_normal(centres.shape)  # repeated rows must not give twins
        if isinstance(self.metric, str):
            radius = spread.max() if self.metric == "max" else math.hypot(*spread)
        else:
            radius = math.hypot(*spread * np.sqrt(np.diag(np.array(self.metric))))
        _check_spread(radius)
        # Units that share the data's volume among them, and overlap their neighbours.
        widths = np.full(self.n_units, 2.0 * radius * max(self.n_units, 1) ** (-1.0 / max(self.n_inputs, 2)))
        rows = self._output_rows(max(self.n_units, 1), y, rng)[:, : 1 + self.n_units]
        return np.concatenate([np.column_stack([centres, widths]), rows], axis=None)

    def input_scales(self, sizes: Floats, ridge_floor: float, unit: float) -> Floats:
        return np.full_like(sizes, sizes.max())  # a distance weighs its inputs as the user does

    def input_map(self, shift: Floats, scale: Floats) -> WeightMap:
        _check_spread(scale[0])
        mapping = WeightMap.scaling(np.ones(self.n_weights))
        self.split(mapping.diagonal)[0][:] = scale[0]
        self.split(mapping.offset)[0][:, :-1] = shift
        return mapping


def _check_spread(spread: float) -> None:
    if not 1e-140 < spread < 1e140:
        raise ValueError(f"X spreads over about {spread:.0e}, whose square an RBF net cannot hold: scale it")


def _positive_definite(metric: ArrayLike, n_inputs: int) -> Floats:
    matrix = checks.finite_array("metric", metric)
    if matrix.shape != (n_inputs, n_inputs):
        raise ValueError(f"metric must have shape ({n_inputs}, {n_inputs}), not {matrix.shape}")
    symmetric = 0.5 * (matrix + matrix.T)
    if np.abs(matrix - symmetric).max() > 1e-8 * np.abs(matrix).max() or np.linalg.eigvalsh(symmetric)[0] <= 0.0:
        raise ValueError("metric must be symmetric and positive definite")
    return symmetric


class RadialUnits(NamedTuple):
    blocks: Integers
    metric: int
    matrix: Floats
    """M in distance^2 = (x - c)' M (x - c), for INNER_PRODUCT."""
    n_inputs: int
    n_units: int
    exponents: int
    """The first of the rows that hold each unit's -q."""
    by_values: int
    """The first of the rows that hold the derivative by each unit's value."""
    mapped: int
    """The first of the rows that hold M x. After them is a place for M c."""


@inner(forceinline=True)
def map_inputs(rbf: RadialUnits, tile: Pointer, scratch: Pointer, count: int) -> None:
    """Prepare a tile for `unit_values`."""
    if rbf.metric == INNER_PRODUCT:
        n = rbf.n_inputs
        gemm_tn(at(rbf.matrix, 0), n, row(tile, 1), n, row(scratch, rbf.mapped), n, count)


@inner(forceinline=True)
def _mapped(rbf: RadialUnits, centre: Pointer, tile: Pointer, scratch: Pointer) -> tuple[Pointer, Pointer]:
    """M x as rows, and M c."""
    if rbf.metric != INNER_PRODUCT:
        return row(tile, 1), centre
    n = rbf.n_inputs
    mapped_centre = row(scratch, rbf.mapped + rbf.n_inputs)
    for i in range(n):
        product = 0.0
        for j in range(n):
            no_unroll()
            product += at(rbf.matrix, i * n)[j] * centre[j]
        mapped_centre[i] = product
    return row(scratch, rbf.mapped), mapped_centre


@inner(forceinline=True)
def _exponents(
    metric: int, rbf: RadialUnits, unit: Pointer, tile: Pointer, scratch: Pointer, exponents: Pointer, count: int
) -> None:
    inputs = row(tile, 1)
    sharpness = 1.0 / (unit[rbf.n_inputs] * unit[rbf.n_inputs])
    mapped, mapped_centre = _mapped(rbf, unit, tile, scratch)
    squares = registers(tile)
    for start in range(0, count, _INTERLEAVED * LANES):
        for lane in range(_INTERLEAVED):
            squares[lane] = broadcast(0.0, tile)
        for i in range(rbf.n_inputs):
            no_unroll()
            for lane in range(_INTERLEAVED):
                p = column(start, lane, count)
                gap = load(row(inputs, i), p) - unit[i]
                if metric == MAXIMUM:
                    squares[lane] = at_least(gap * gap, squares[lane])
                else:
                    mapped_gap = gap if metric == EUCLIDEAN else load(row(mapped, i), p) - mapped_centre[i]
                    squares[lane] = fma(gap, mapped_gap, squares[lane])
        for lane in range(_INTERLEAVED):  # past the limit exp(-q) is 0, and 0 * q must stay 0
            store(exponents, column(start, lane, count), at_least(squares[lane] * -sharpness, -1e3))


@inner(forceinline=True)
def unit_values(
    rbf: RadialUnits, unit: Pointer, tile: Pointer, scratch: Pointer, exponents: Pointer, values: Pointer, count: int
) -> None:
    """One unit's row of -q and row of exp(-q), which may be the same row. `unit` is its centre, then its width."""
    if rbf.metric == EUCLIDEAN:  # a constant metric leaves no branch in the loops
        _exponents(EUCLIDEAN, rbf, unit, tile, scratch, exponents, count)
    elif rbf.metric == MAXIMUM:
        _exponents(MAXIMUM, rbf, unit, tile, scratch, exponents, count)
    else:
        _exponents(INNER_PRODUCT, rbf, unit, tile, scratch, exponents, count)
    exp_rows(exponents, values, 1, count)


@SWEEP.implement
def forward(rbf: RadialUnits, weights: Pointer, tile: Pointer, scratch: Pointer, count: int) -> None:
    ones = row(scratch, rbf.blocks[1, INPUTS])
    fan_in = rbf.blocks[1, FAN_IN]
    fill_row(ones, 1.0, count)
    map_inputs(rbf, tile, scratch, count)
    for u in range(rbf.n_units):
        unit = at(weights, u * (rbf.n_inputs + 1))
        unit_values(rbf, unit, tile, scratch, row(scratch, rbf.exponents + u), row(ones, 1 + u), count)
    affine(at(weights, rbf.blocks[1, OFFSET]), ones, fan_in, scratch, rbf.blocks[1, UNITS], count)


@BACK_SWEEP.implement
def backward(
    rbf: RadialUnits, weights: Pointer, tile: Pointer, scratch: Pointer, count: int, cotangent: Cotangent
) -> None:
    n = rbf.n_inputs
    blocks = rbf.blocks
    by_values = row(scratch, rbf.by_values)
    above, first, n_outputs, gradient = cotangent
    offset = blocks[1, OFFSET]
    fan_in = blocks[1, FAN_IN]
    gemm_tn(at(weights, offset + first * fan_in + 1), fan_in, above, n_outputs, by_values, rbf.n_units, count)
    if len(gradient):
        gemm_nt(above, n_outputs, row(scratch, blocks[1, INPUTS]), fan_in, at(gradient, offset), fan_in, count)
    for u in range(rbf.n_units):
        unit = at(weights, u * (n + 1))
        deltas = row(scratch, blocks[0, DELTAS] + (0 if len(gradient) else u * (n + 1)))
        values = row(scratch, blocks[1, INPUTS] + 1 + u)
        exponents = row(scratch, rbf.exponents + u)
        mapped, mapped_centre = _mapped(rbf, unit, tile, scratch)
        per_width = 1.0 / unit[n]
        for p in range(0, count, LANES):
            factor = load(by_values, u * WIDTH + p) * load(values, p) * (2.0 * per_width)
            store(deltas, n * WIDTH + p, -factor * load(exponents, p))
            factor *= per_width
            farthest = broadcast(0.0, tile)
            if rbf.metric == MAXIMUM:
                for i in range(n):
                    no_unroll()
                    farthest = at_least(abs(load(mapped, i * WIDTH + p) - mapped_centre[i]), farthest)
            for i in range(n):
                no_unroll()
                gap = load(mapped, i * WIDTH + p) - mapped_centre[i]
                delta = factor * gap
                if rbf.metric == MAXIMUM:  # only the first of the farthest coordinates counts
                    delta = if_less(abs(gap), farthest, 0.0, delta)
                    factor = if_less(abs(gap), farthest, factor, 0.0)
                store(deltas, i * WIDTH + p, delta)
        if len(gradient):
            gemm_nt(tile, 1, deltas, n + 1, at(gradient, u * (n + 1)), 1, count)


@INPUT_SWEEP.implement
def to_inputs(rbf: RadialUnits, weights: Pointer, tile: Pointer, scratch: Pointer, out: Pointer, count: int) -> None:
    """Moving the input is moving every centre the other way."""
    deltas = row(scratch, rbf.blocks[0, DELTAS])
    for i in range(rbf.n_inputs):
        for p in range(0, count, LANES):
            slope = broadcast(0.0, out)
            for u in range(rbf.n_units):
                no_unroll()
                slope -= load(row(deltas, u * (rbf.n_inputs + 1) + i), p)
            store(row(out, i), p, slope)
