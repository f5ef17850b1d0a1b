"""The multilayer perceptron on one tile. Each layer is one block of weights."""

from typing import NamedTuple

from cln.kernels.activations import activate, apply_slopes, spread_slopes
from cln.kernels.compiler import Integers, inner
from cln.kernels.net import BACK_SWEEP, DELTAS, FAN_IN, INPUT_SWEEP, INPUTS, OFFSET, SWEEP, UNITS, Pull
from cln.kernels.products import add_dots, combine, net_inputs
from cln.kernels.simd import Pointer, at
from cln.kernels.tiles import fill_row, row


class Layers(NamedTuple):
    blocks: Integers
    sums: Integers
    """For each hidden layer, the first row of its net inputs."""
    activation: int


@inner(forceinline=True)
def _batch(units_left: int) -> int:
    """How many units to finish before starting on more, so that their rows stay in the first-level cache."""
    return 12 if units_left > 15 else units_left


@SWEEP.implement
def forward(mlp: Layers, weights: Pointer, tile: Pointer, scratch: Pointer, count: int) -> None:
    blocks, last, inputs = mlp.blocks, len(mlp.blocks) - 1, tile
    for layer in range(last):
        ones, fan_in, unit = row(scratch, blocks[layer + 1, INPUTS]), blocks[layer, FAN_IN], 0
        fill_row(ones, 1.0, count)
        while unit < blocks[layer, UNITS]:
            units, sums = _batch(blocks[layer, UNITS] - unit), row(scratch, mlp.sums[layer] + unit)
            net_inputs(at(weights, blocks[layer, OFFSET] + unit * fan_in), inputs, fan_in, sums, units, count)
            activate(mlp.activation, sums, row(ones, 1 + unit), units, count)
            unit += units
        inputs = ones
    net_inputs(at(weights, blocks[last, OFFSET]), inputs, blocks[last, FAN_IN], scratch, blocks[last, UNITS], count)


@BACK_SWEEP.implement
def backward(mlp: Layers, weights: Pointer, tile: Pointer, scratch: Pointer, count: int, pull: Pull) -> None:
    blocks, (above, first, n_above, gradient) = mlp.blocks, pull
    if len(blocks) == 1 and len(gradient):
        add_dots(above, n_above, tile, blocks[0, FAN_IN], at(gradient, 0), blocks[0, FAN_IN], count)
    for layer in range(len(blocks) - 1, 0, -1):
        fan_in, ones, unit = blocks[layer, FAN_IN], row(scratch, blocks[layer, INPUTS]), 0
        offset, below = blocks[layer, OFFSET] + first * fan_in, row(scratch, blocks[layer - 1, DELTAS])
        ends_here = layer == 1 and len(gradient) > 0
        while unit < fan_in - 1:
            units, outgoing = _batch(fan_in - 1 - unit), at(weights, offset + 1 + unit)
            sums, values = row(scratch, mlp.sums[layer - 1] + unit), row(ones, 1 + unit)
            deltas = below if ends_here else row(below, unit)  # rows that are used again and again stay in cache
            if len(gradient):
                start = 1 + unit if unit else 0  # the biases go with the first batch
                columns = at(gradient, offset + start)
                add_dots(above, n_above, row(ones, start), 1 + unit + units - start, columns, fan_in, count)
            if n_above == 1:  # the usual case is cheap enough to do in one sweep
                spread_slopes(mlp.activation, sums, values, outgoing, above, deltas, units, count)
            else:
                combine(outgoing, fan_in, above, n_above, deltas, units, count)
                apply_slopes(mlp.activation, sums, values, deltas, units, count)
            if ends_here:
                width = blocks[0, FAN_IN]
                add_dots(deltas, units, tile, width, at(gradient, unit * width), width, count)
            unit += units
        above, first, n_above = below, 0, fan_in - 1


@INPUT_SWEEP.implement
def to_inputs(mlp: Layers, weights: Pointer, tile: Pointer, scratch: Pointer, out: Pointer, count: int) -> None:
    fan_in, deltas = mlp.blocks[0, FAN_IN], row(scratch, mlp.blocks[0, DELTAS])
    combine(at(weights, 1), fan_in, deltas, mlp.blocks[0, UNITS], out, fan_in - 1, count)
