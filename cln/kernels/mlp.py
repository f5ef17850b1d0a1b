"""The multilayer perceptron on one tile. Each layer is one block of weights."""

from typing import NamedTuple

from cln.kernels.activations import activate, apply_slopes, slope
from cln.kernels.compiler import Integers, inner
from cln.kernels.net import DELTAS, FAN_IN, INPUT_SWEEP, INPUTS, OFFSET, SWEEP, UNITS
from cln.kernels.products import combine, net_inputs
from cln.kernels.simd import LANES, Pointer, at, load, rolled, store
from cln.kernels.tiles import WIDTH, fill_row, row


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


@SWEEP.implement
def backward(mlp: Layers, weights: Pointer, tile: Pointer, scratch: Pointer, count: int) -> None:
    blocks = mlp.blocks
    for layer in range(len(blocks) - 1, 0, -1):
        above, n_above, fan_in = row(scratch, blocks[layer, DELTAS]), blocks[layer, UNITS], blocks[layer, FAN_IN]
        unit = 0
        while unit < fan_in - 1:
            units, outgoing = _batch(fan_in - 1 - unit), at(weights, blocks[layer, OFFSET] + 1 + unit)
            sums, values = row(scratch, mlp.sums[layer - 1] + unit), row(scratch, blocks[layer, INPUTS] + 1 + unit)
            deltas = row(scratch, blocks[layer - 1, DELTAS] + unit)
            if n_above == 1:  # the usual case is cheap enough to do in one sweep
                for u in range(units):
                    weight = outgoing[u]
                    for p in range(0, count, LANES):
                        rolled()
                        gain = slope(mlp.activation, sums, values, u * WIDTH + p)
                        store(deltas, u * WIDTH + p, weight * load(above, p) * gain)
            else:
                combine(outgoing, 1, fan_in, above, n_above, deltas, units, count)
                apply_slopes(mlp.activation, sums, values, deltas, units, count)
            unit += units


@INPUT_SWEEP.implement
def to_inputs(mlp: Layers, weights: Pointer, tile: Pointer, scratch: Pointer, out: Pointer, count: int) -> None:
    fan_in, deltas = mlp.blocks[0, FAN_IN], row(scratch, mlp.blocks[0, DELTAS])
    combine(at(weights, 1), 1, fan_in, deltas, mlp.blocks[0, UNITS], out, fan_in - 1, count)
