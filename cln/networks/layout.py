"""What every architecture looks like to the passes over data.

An architecture works on one tile, in rows of scratch that begin with three for each output: the pre-activations, which
`forward` writes; the outputs; and the derivatives by the pre-activations. Its weights form blocks, each with one row
for each unit, and the derivative by weight (u, i) of a block is deltas[u] * inputs[i].
"""

from typing import NamedTuple

from numba import types

from cln._jit.closures import Closure, Interface
from cln._jit.compiler import inner
from cln._jit.pointers import Pointer
from cln._jit.precision import ROWS
from cln._linalg.vectors import VECTOR
from cln._simd.tiles import row
from cln._typing import Floats, Integers


class Cotangent(NamedTuple):
    """Derivatives by the outputs' pre-activations, to backpropagate."""

    rows: Pointer
    first: int
    n_outputs: int
    """`rows` are for this many outputs from `first` on. The others' derivatives are zero."""
    gradient: Floats
    """If empty, every block's deltas are left in scratch. If not, they are added to it while in cache, and not kept."""


_COTANGENT = types.NamedTuple((ROWS, types.int64, types.int64, VECTOR), Cotangent)

SWEEP = Interface(types.none(ROWS, ROWS, ROWS, types.int64))
"""(weights, tile, scratch, count): forward."""
BACK_SWEEP = Interface(types.none(ROWS, ROWS, ROWS, types.int64, _COTANGENT))
"""(weights, tile, scratch, count, cotangent): backward, after forward."""
INPUT_SWEEP = Interface(types.none(ROWS, ROWS, ROWS, ROWS, types.int64))
"""(weights, tile, scratch, out, count): after backward, write one row of derivatives for each input."""

# The columns of Net.blocks. DELTAS and INPUTS are rows of scratch; INPUTS may instead be FROM_TILE.
OFFSET, UNITS, FAN_IN, DELTAS, INPUTS = range(5)
FROM_TILE = -1


class Net(NamedTuple):
    forward: Closure
    backward: Closure
    blocks: Integers
    """In the order of the weights. The last has one unit for each output."""
    ranges: Floats
    """(outputs, 2): the limits of each output, which may be infinite."""
    softmax: bool
    n_inputs: int
    n_rows: int


def output_deltas_row(n_outputs: int) -> int:
    return 2 * n_outputs


def first_free_row(n_outputs: int) -> int:
    return 3 * n_outputs


@inner(forceinline=True)
def block_inputs(blocks: Integers, block: int, tile: Pointer, scratch: Pointer) -> Pointer:
    return tile if blocks[block, INPUTS] == FROM_TILE else row(scratch, blocks[block, INPUTS])


@inner(forceinline=True)
def backpropagate(net: Net, weights: Pointer, tile: Pointer, scratch: Pointer, count: int, outputs: range) -> None:
    """Write every block's deltas from those of the last, which are zero except for these outputs."""
    rows = row(scratch, 2 * len(net.ranges) + outputs.start)
    no_gradient = net.ranges[0, :0]
    cotangent = Cotangent(rows, outputs.start, outputs.stop - outputs.start, no_gradient)
    BACK_SWEEP.call(net.backward, weights, tile, scratch, count, cotangent)


@inner(forceinline=True)
def add_gradient(
    net: Net, weights: Pointer, tile: Pointer, scratch: Pointer, count: int, deltas: Pointer, gradient: Floats
) -> None:
    """Carry derivatives by the outputs' pre-activations back to the weights, and add them to `gradient`."""
    BACK_SWEEP.call(net.backward, weights, tile, scratch, count, Cotangent(deltas, 0, len(net.ranges), gradient))
