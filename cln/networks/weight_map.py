"""Affine changes of a network's weights, and a network whose outputs' pre-activations are multiplied by gains."""

from typing import NamedTuple

import numpy as np

from cln._jit.compiler import inner, kernel
from cln._jit.pointers import Pointer
from cln._simd.tiles import row
from cln._simd.vector import LANES, load, no_unroll, store
from cln._typing import Floats, Integers
from cln.networks.layout import BACK_SWEEP, SWEEP, Cotangent, Net


class WeightMap(NamedTuple):
    """new = T old + offset. T has this `diagonal`, and `values` at (`rows`, `columns`) besides."""

    diagonal: Floats
    offset: Floats
    rows: Integers
    columns: Integers
    values: Floats

    @classmethod
    def scaling(cls, diagonal: Floats) -> "WeightMap":
        """The map that only multiplies each weight."""
        no_places = np.empty(0, np.int64)
        return cls(diagonal, np.zeros(len(diagonal)), no_places, no_places, np.empty(0))

    def then_scaled(self, factors: Floats) -> "WeightMap":
        """The map, followed by multiplying each weight by its factor."""
        return self._replace(
            diagonal=self.diagonal * factors, offset=self.offset * factors, values=self.values * factors[self.rows]
        )

    def apply(self, weights: Floats) -> Floats:
        """The new weights."""
        mapped = np.empty(len(weights))
        map_weights(self, weights, mapped)
        return mapped


@kernel
def map_weights(mapping: WeightMap, weights: Floats, out: Floats) -> None:
    for i in range(len(weights)):
        out[i] = mapping.diagonal[i] * weights[i] + mapping.offset[i]
    for k in range(len(mapping.values)):
        out[mapping.rows[k]] += mapping.values[k] * weights[mapping.columns[k]]


@inner
def pull_back(mapping: WeightMap, gradient: Floats, out: Floats) -> None:
    """Out = T' gradient: the gradient by the old weights, from that by the new."""
    for i in range(len(gradient)):
        out[i] = mapping.diagonal[i] * gradient[i]
    for k in range(len(mapping.values)):
        out[mapping.columns[k]] += mapping.values[k] * gradient[mapping.rows[k]]


class _Gained(NamedTuple):
    net: Net
    gains: Floats


def with_gains(net: Net, gains: Floats, dtype: str) -> Net:
    """The net with each output's pre-activation multiplied by its gain."""
    gained = _Gained(net, gains)
    return net._replace(forward=_forward(gained, dtype), backward=_backward(gained, dtype))


@inner
def _scale_rows(rows: Pointer, gains: Floats, count: int) -> None:
    for k in range(len(gains)):
        for p in range(0, count, LANES):
            no_unroll()
            store(row(rows, k), p, gains[k] * load(row(rows, k), p))


@SWEEP.implement
def _forward(gained: _Gained, weights: Pointer, tile: Pointer, scratch: Pointer, count: int) -> None:
    SWEEP.call(gained.net.forward, weights, tile, scratch, count)
    _scale_rows(scratch, gained.gains, count)


@BACK_SWEEP.implement
def _backward(
    gained: _Gained, weights: Pointer, tile: Pointer, scratch: Pointer, count: int, cotangent: Cotangent
) -> None:
    _scale_rows(cotangent.rows, gained.gains[cotangent.first : cotangent.first + cotangent.n_outputs], count)
    BACK_SWEEP.call(gained.net.backward, weights, tile, scratch, count, cotangent)
