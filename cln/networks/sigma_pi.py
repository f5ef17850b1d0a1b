"""The sigma-pi net: a product of polynomials in two inputs. Each factor is a block over its monomials."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import cln._checks as checks
from cln._jit.pointers import Pointer, at
from cln._simd.matmul import gemm_nt, gemm_tn
from cln._simd.tiles import fill_row, row
from cln._simd.vector import LANES, broadcast, fma, load, store
from cln._typing import Floats, Integers
from cln.networks.architecture import Architecture, OutputRange, Plan
from cln.networks.layout import (
    BACK_SWEEP,
    DELTAS,
    FAN_IN,
    INPUT_SWEEP,
    INPUTS,
    OFFSET,
    SWEEP,
    Cotangent,
    first_free_row,
)
from cln.networks.weight_map import WeightMap


@dataclass(frozen=True)
class SigmaPi(Architecture):
    """A product of polynomials in two inputs (Perantonis, Ampazis and Virvilis, equations 45-46).

    A factor with coefficients c is ``sum(c[i, j] * z1**i * z2**j)``. The weights are those matrices in turn, row by
    row. A constant term counts as a bias.

    Parameters
    ----------
    shapes : sequence of (int, int)
        The shape of each factor's matrix.
    output : {"linear", "logistic"}, default="linear"
        The function that turns the outputs' pre-activations into their values.
    output_range : (low, high), optional
        Limits that every output stays within, each None, a number or one for each output. `Bounded` sets it.

    Attributes
    ----------
    n_inputs, n_outputs, n_weights : int

    Examples
    --------
    >>> net = cln.Network(cln.SigmaPi([(2, 1), (1, 2)]), [1, 1, 2, 1])  # (1 + z1) (2 + z2)
    >>> net.predict([[1.0, 3.0]])
    array([[10.]])
    """

    shapes: Sequence[tuple[int, int]]
    output: str = "linear"
    output_range: OutputRange | None = None

    def __post_init__(self) -> None:
        if np.array(self.shapes, object).shape[1:] != (2,) or not len(self.shapes):
            raise ValueError(f"shapes must list (rows, columns) for each factor, not {self.shapes!r}")
        shapes = tuple(tuple(checks.integer("each size in shapes", size) for size in shape) for shape in self.shapes)
        self._set(shapes=shapes, n_inputs=2, n_outputs=1, n_weights=sum(rows * columns for rows, columns in shapes))
        self._check_shared()

    def split(self, weights: Floats) -> list[Floats]:
        """Split weights by factor.

        Parameters
        ----------
        weights : ndarray of shape (n_weights,)

        Returns
        -------
        list of ndarray
            Views of `weights`: each factor's coefficient matrix.

        Examples
        --------
        >>> [part.shape for part in cln.SigmaPi([(2, 2), (1, 3)]).split(np.zeros(7))]
        [(2, 2), (1, 3)]
        """
        pieces = np.split(weights, np.cumsum([rows * columns for rows, columns in self.shapes])[:-1])
        return [piece.reshape(shape) for piece, shape in zip(pieces, self.shapes, strict=True)]

    def plan(self) -> Plan:
        values = first_free_row(1)
        deltas = values + len(self.shapes)
        monomials = values + 2 * len(self.shapes)
        blocks = []
        offset = 0
        for factor, (rows, columns) in enumerate(self.shapes):
            blocks.append((offset, 1, rows * columns, deltas + factor, monomials + offset))
            offset += rows * columns
        widths = np.array([columns for _, columns in self.shapes])
        factors = Factors(np.array(blocks), widths, values)
        return Plan(forward, backward, to_inputs, lambda _: factors, factors.blocks, monomials + offset)

    def initial_weights(self, X: Floats, y: Floats, rng: np.random.Generator) -> Floats:
        reach = np.abs(X).max(axis=0)
        reach[reach == 0.0] = 1.0
        self._check_reach(reach)
        size = (np.abs(y).mean() or 1.0) ** (1.0 / len(self.shapes))
        factors = []
        for rows, columns in self.shapes:
            factor = rng.uniform(-0.5, 0.5, (rows, columns))
            factor[0, 0] += 1.0  # a product of small factors has almost no gradient
            factors.append(size * factor / np.outer(reach[0] ** np.arange(rows), reach[1] ** np.arange(columns)))
        return np.concatenate(factors, axis=None)

    def _check_reach(self, reach: Floats) -> None:
        if np.abs(np.log10(reach)) @ (np.max(self.shapes, axis=0) - 1) > 300:
            raise ValueError(f"X reaches {reach}, whose powers a sigma-pi net cannot hold: scale it")

    def can_centre(self, ridge: bool) -> bool:
        return not ridge  # a shift mixes each coefficient into all the lower ones

    def input_scales(self, sizes: Floats, ridge_floor: float, unit: float) -> Floats:
        return np.maximum(sizes, min(ridge_floor / min(unit, 1.0), 1.0))

    def input_map(self, shift: Floats, scale: Floats) -> WeightMap:
        self._check_reach(np.abs(shift) + scale)
        parts = []
        first = 0
        for shape in self.shapes:
            matrix = np.kron(*map(_binomial_matrix, shape, shift, scale))
            rows, columns = np.nonzero(np.triu(matrix, 1))
            parts.append((matrix.diagonal(), first + rows, first + columns, matrix[rows, columns]))
            first += len(matrix)
        diagonal, rows, columns, values = map(np.concatenate, zip(*parts, strict=True))
        return WeightMap(diagonal, np.zeros(first), rows, columns, values)


def _binomial_matrix(size: int, shift: float, scale: float) -> Floats:
    """Column k holds the coefficients of ((z - shift) / scale)^k."""
    matrix = np.zeros((size, size))
    matrix[0, 0] = 1.0
    for k in range(1, size):
        matrix[:, k] = (np.roll(matrix[:, k - 1], 1) - shift * matrix[:, k - 1]) / scale
    return matrix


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
        size = net.blocks[factor, FAN_IN]
        columns = net.columns[factor]
        monomials = row(scratch, net.blocks[factor, INPUTS])
        value = row(scratch, net.values + factor)
        fill_row(monomials, 1.0, count)
        for term in range(1, size):
            lower, variable = (term - 1, 2) if term < columns else (term - columns, 1)
            for p in range(0, count, LANES):
                store(row(monomials, term), p, load(row(monomials, lower), p) * load(row(tile, variable), p))
        gemm_tn(at(weights, net.blocks[factor, OFFSET]), 1, monomials, size, value, 1, count)
        for p in range(0, count, LANES):
            store(scratch, p, load(scratch, p) * load(value, p))


@BACK_SWEEP.implement
def backward(net: Factors, weights: Pointer, tile: Pointer, scratch: Pointer, count: int, cotangent: Cotangent) -> None:
    for factor in range(len(net.blocks)):
        deltas = row(scratch, net.blocks[factor, DELTAS])
        size = net.blocks[factor, FAN_IN]
        for p in range(0, count, LANES):
            delta = load(cotangent.rows, p)
            for other in range(len(net.blocks)):
                if other != factor:
                    delta *= load(row(scratch, net.values + other), p)
            store(deltas, p, delta)
        if len(cotangent.gradient):
            monomials = row(scratch, net.blocks[factor, INPUTS])
            gemm_nt(deltas, 1, monomials, size, at(cotangent.gradient, net.blocks[factor, OFFSET]), size, count)


@INPUT_SWEEP.implement
def to_inputs(net: Factors, weights: Pointer, tile: Pointer, scratch: Pointer, out: Pointer, count: int) -> None:
    for p in range(0, count, LANES):
        by_first = broadcast(0.0, out)
        by_second = broadcast(0.0, out)
        for factor in range(len(net.blocks)):
            monomials = row(scratch, net.blocks[factor, INPUTS])
            columns = net.columns[factor]
            delta = load(row(scratch, net.blocks[factor, DELTAS]), p)
            for term in range(net.blocks[factor, FAN_IN]):
                i, j = divmod(term, columns)
                weighted = delta * weights[net.blocks[factor, OFFSET] + term]
                if i > 0:
                    by_first = fma(weighted * i, load(row(monomials, term - columns), p), by_first)
                if j > 0:
                    by_second = fma(weighted * j, load(row(monomials, term - 1), p), by_second)
        store(out, p, by_first)
        store(row(out, 1), p, by_second)
