"""The multilayer perceptron on one tile. Each layer is one block of weights."""

from typing import NamedTuple

from cln.kernels.activations import activate, apply_slopes
from cln.kernels.compiler import Integers
from cln.kernels.net import DELTAS, FAN_IN, INPUT_SWEEP, INPUTS, OFFSET, SWEEP, UNITS, block_inputs
from cln.kernels.products import combine
from cln.kernels.simd import Pointer, at
from cln.kernels.tiles import fill_row, row


class Layers(NamedTuple):
    blocks: Integers
    sums: Integers
    """For each layer, the first row of its net inputs."""
    activation: int


@SWEEP.implement
def forward(mlp: Layers, weights: Pointer, tile: Pointer, scratch: Pointer, count: int) -> None:
    blocks = mlp.blocks
    for layer in range(len(blocks)):
        units, fan_in, sums = blocks[layer, UNITS], blocks[layer, FAN_IN], row(scratch, mlp.sums[layer])
        inputs = block_inputs(blocks, layer, tile, scratch)
        combine(at(weights, blocks[layer, OFFSET]), fan_in, 1, inputs, fan_in, sums, units, count)
        if layer + 1 < len(blocks):
            ones = row(scratch, blocks[layer + 1, INPUTS])
            fill_row(ones, 1.0, count)
            activate(mlp.activation, sums, row(ones, 1), units, count)


@SWEEP.implement
def backward(mlp: Layers, weights: Pointer, tile: Pointer, scratch: Pointer, count: int) -> None:
    blocks = mlp.blocks
    for layer in range(len(blocks) - 1, 0, -1):
        below, deltas = blocks[layer - 1, UNITS], row(scratch, blocks[layer - 1, DELTAS])
        above = row(scratch, blocks[layer, DELTAS])
        combine(at(weights, blocks[layer, OFFSET] + 1), 1, below + 1, above, blocks[layer, UNITS], deltas, below, count)
        sums, values = row(scratch, mlp.sums[layer - 1]), row(scratch, blocks[layer, INPUTS] + 1)
        apply_slopes(mlp.activation, sums, values, deltas, below, count)


@INPUT_SWEEP.implement
def to_inputs(mlp: Layers, weights: Pointer, tile: Pointer, scratch: Pointer, out: Pointer, count: int) -> None:
    fan_in, deltas = mlp.blocks[0, FAN_IN], row(scratch, mlp.blocks[0, DELTAS])
    combine(at(weights, 1), 1, fan_in, deltas, mlp.blocks[0, UNITS], out, fan_in - 1, count)
