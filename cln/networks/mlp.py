"""The multilayer perceptron. Each layer is one block of weights."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import cln._checks as checks
from cln._jit.closures import Closure
from cln._jit.compiler import inner
from cln._jit.pointers import Pointer, at
from cln._jit.precision import pick
from cln._simd.matmul import affine, gemm_nt, gemm_tn
from cln._simd.tiles import fill_row, row
from cln._typing import Floats, Integers
from cln.networks.activations import ACTIVATIONS
from cln.networks.activations.activation import ACTIVATE, APPLY_SLOPES, OUTER_SLOPES, ActivationKernels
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


@dataclass(frozen=True)
class MLP(Architecture):
    """A multilayer perceptron: a fully connected network.

    A hidden unit computes ``f(bias + w @ x)``. The weights go layer by layer, one row a unit, bias first.

    Parameters
    ----------
    layers : sequence of int
        The number of inputs, of units in each hidden layer (there may be none), and of outputs.
    activation : str, default="tanh"
        f: "tanh", "logistic", "gaussian" (``exp(-z**2)``), "relu", "softplus", "silu" or "sine".
    output : {"linear", "logistic", "softmax"}, default="linear"
        The function that turns the outputs' pre-activations into their values.
    output_range : (low, high), optional
        Limits that every output stays within, each None, a number or one for each output. `Bounded` sets it.

    Attributes
    ----------
    n_inputs, n_outputs, n_weights : int

    Examples
    --------
    >>> cln.MLP([2, 10, 1]).n_weights
    41
    """

    layers: Sequence[int]
    activation: str = "tanh"
    output: str = "linear"
    output_range: OutputRange | None = None

    def __post_init__(self) -> None:
        if np.array(self.layers, object).ndim != 1 or len(self.layers) < 2:
            raise ValueError(f"layers must list at least the numbers of inputs and outputs, not {self.layers!r}")
        layers = tuple(checks.integer("each of layers", size) for size in self.layers)
        n_weights = sum((fan_in + 1) * units for fan_in, units in itertools.pairwise(layers))
        self._set(layers=layers, n_inputs=layers[0], n_outputs=layers[-1], n_weights=n_weights)
        checks.choice("activation", self.activation, ACTIVATIONS)
        self._check_shared()

    def split(self, weights: Floats) -> list[Floats]:
        """Split weights by layer.

        Parameters
        ----------
        weights : ndarray of shape (n_weights,)

        Returns
        -------
        list of ndarray
            Views of `weights`: a (units, 1 + inputs) matrix for each layer.

        Examples
        --------
        >>> [part.shape for part in cln.MLP([2, 10, 1]).split(np.zeros(41))]
        [(10, 3), (1, 11)]
        """
        matrices = []
        start = 0
        for fan_in, units in itertools.pairwise(self.layers):
            matrices.append(weights[start : start + units * (fan_in + 1)].reshape(units, fan_in + 1))
            start += matrices[-1].size
        return matrices

    def plan(self) -> Plan:
        activation = ACTIVATIONS[self.activation]
        blocks = []
        preactivations = []
        offset = 0
        inputs = FROM_TILE
        free = first_free_row(self.n_outputs)
        for fan_in, units in itertools.pairwise(self.layers[:-1]):
            deltas = free
            ones = free + units
            blocks.append((offset, units, fan_in + 1, deltas, inputs))
            preactivations.append(ones + 1 + units if activation.needs_preactivation else ones + 1)
            offset = offset + units * (fan_in + 1)
            inputs = ones
            free = preactivations[-1] + units
        blocks.append((offset, self.n_outputs, self.layers[-2] + 1, output_deltas_row(self.n_outputs), inputs))
        table = np.array(blocks)

        def data(dtype: str) -> Layers:
            return Layers(table, np.array(preactivations, np.int64), activation.activate(dtype))

        def bind_backward(layers: Layers, dtype: str) -> Closure:
            return backward(_Backward(layers, activation.kernels(dtype)), dtype)

        return Plan(forward, bind_backward, to_inputs, data, table, free)

    def initial_weights(self, X: Floats, y: Floats, rng: np.random.Generator) -> Floats:
        gain = ACTIVATIONS[self.activation].gain
        matrices = [
            rng.uniform(-gain, gain, (units, 1 + fan_in)) * math.sqrt(3.0 / (1 + fan_in))
            for fan_in, units in itertools.pairwise(self.layers[:-1])
        ]
        matrices.append(self._output_rows(self.layers[-2], y, rng))
        centre, spread = location_and_scale(X)
        matrices[0][:, 1:] /= spread
        matrices[0][:, 0] -= (matrices[0][:, 1:] * centre).sum(axis=1)
        return np.concatenate(matrices, axis=None)

    def input_scales(self, sizes: Floats, ridge_floor: float, unit: float) -> Floats:
        floor = ridge_floor / unit if len(self.layers) > 2 else ridge_floor
        return np.maximum(sizes, min(floor, 1.0))

    def input_map(self, shift: Floats, scale: Floats) -> WeightMap:
        diagonal = np.ones(self.n_weights)
        self.split(diagonal)[0][:, 1:] /= scale
        places = self.split(np.arange(self.n_weights))[0]  # type: ignore[arg-type]
        shifted = np.flatnonzero(shift)
        return WeightMap.scaling(diagonal)._replace(
            rows=places[:, 0].repeat(len(shifted)),  # type: ignore[arg-type]
            columns=places[:, 1 + shifted].ravel(),  # type: ignore[arg-type]
            values=np.tile(-(shift / scale)[shifted], len(places)),
        )


class Layers(NamedTuple):
    blocks: Integers
    preactivations: Integers
    """For each hidden layer, the first row of its pre-activations."""
    activate: Closure


class _Backward(NamedTuple):
    layers: Layers
    activation: ActivationKernels


@inner(forceinline=True)
def _group_size(units_left: int, scratch: Pointer) -> int:
    """How many units to finish before starting on more, so that their rows stay in the first-level cache."""
    size = pick(scratch, 12, 24)
    return size if units_left > size + 3 else units_left


@SWEEP.implement
def forward(mlp: Layers, weights: Pointer, tile: Pointer, scratch: Pointer, count: int) -> None:
    blocks = mlp.blocks
    last = len(mlp.blocks) - 1
    inputs = tile
    for layer in range(last):
        ones = row(scratch, blocks[layer + 1, INPUTS])
        fan_in = blocks[layer, FAN_IN]
        unit = 0
        fill_row(ones, 1.0, count)
        while unit < blocks[layer, UNITS]:
            units = _group_size(blocks[layer, UNITS] - unit, scratch)
            preactivations = row(scratch, mlp.preactivations[layer] + unit)
            affine(at(weights, blocks[layer, OFFSET] + unit * fan_in), inputs, fan_in, preactivations, units, count)
            ACTIVATE.call(mlp.activate, preactivations, row(ones, 1 + unit), units, count)
            unit += units
        inputs = ones
    affine(at(weights, blocks[last, OFFSET]), inputs, blocks[last, FAN_IN], scratch, blocks[last, UNITS], count)


@BACK_SWEEP.implement
def backward(
    data: _Backward, weights: Pointer, tile: Pointer, scratch: Pointer, count: int, cotangent: Cotangent
) -> None:
    mlp, activation = data
    blocks = mlp.blocks
    above, first, n_above, gradient = cotangent
    if len(blocks) == 1 and len(gradient):
        gemm_nt(above, n_above, tile, blocks[0, FAN_IN], at(gradient, 0), blocks[0, FAN_IN], count)
    for layer in range(len(blocks) - 1, 0, -1):
        fan_in = blocks[layer, FAN_IN]
        ones = row(scratch, blocks[layer, INPUTS])
        unit = 0
        offset = blocks[layer, OFFSET] + first * fan_in
        below = row(scratch, blocks[layer - 1, DELTAS])
        ends_here = layer == 1 and len(gradient) > 0
        while unit < fan_in - 1:
            units = _group_size(fan_in - 1 - unit, scratch)
            outgoing = at(weights, offset + 1 + unit)
            preactivations = row(scratch, mlp.preactivations[layer - 1] + unit)
            values = row(ones, 1 + unit)
            deltas = below if ends_here else row(below, unit)  # rows that are used again and again stay in cache
            if len(gradient):
                start = 1 + unit if unit else 0  # the biases go with the first group
                columns = at(gradient, offset + start)
                gemm_nt(above, n_above, row(ones, start), 1 + unit + units - start, columns, fan_in, count)
            if n_above == 1:  # the usual case is cheap enough to do in one sweep
                OUTER_SLOPES.call(
                    activation.outer_slopes, preactivations, values, outgoing, above, deltas, units, count
                )
            else:
                gemm_tn(outgoing, fan_in, above, n_above, deltas, units, count)
                APPLY_SLOPES.call(activation.apply_slopes, preactivations, values, deltas, units, count)
            if ends_here:
                width = blocks[0, FAN_IN]
                gemm_nt(deltas, units, tile, width, at(gradient, unit * width), width, count)
            unit += units
        above = below
        first = 0
        n_above = fan_in - 1


@INPUT_SWEEP.implement
def to_inputs(mlp: Layers, weights: Pointer, tile: Pointer, scratch: Pointer, out: Pointer, count: int) -> None:
    fan_in = mlp.blocks[0, FAN_IN]
    deltas = row(scratch, mlp.blocks[0, DELTAS])
    gemm_tn(at(weights, 1), fan_in, deltas, mlp.blocks[0, UNITS], out, fan_in - 1, count)
