"""The gradient of one pattern's loss, for any architecture."""

from cln.kernels.compiler import Floats, inner
from cln.kernels.gradient import Batch
from cln.kernels.net import DELTAS, FAN_IN, OFFSET, SWEEP, UNITS, block_inputs
from cln.kernels.outputs import measure_loss
from cln.kernels.simd import LANES, REGISTER, Pointer, at, fma, load_narrow, rolled, spread, store
from cln.kernels.tiles import WIDTH, new_rows, row


def new_pattern_scratch(batch: Batch) -> Floats:
    """The net's rows, a tile, and a block's inputs side by side."""
    return new_rows(batch.net.n_rows + batch.tiles.shape[1] + int(batch.net.blocks[:, FAN_IN].max()) // WIDTH + 1)


@inner
def pattern_gradient(batch: Batch, pattern: int, weights: Floats, scratch: Pointer, gradient: Floats) -> None:
    """Fill `gradient`, with the batch's whole penalty. The pattern runs as a narrow tile of copies of itself."""
    net, n_data_rows = batch.net, batch.tiles.shape[1]
    tile, source = row(scratch, net.n_rows), at(batch.tiles[pattern // WIDTH], pattern % WIDTH)
    for start in range(0, n_data_rows * WIDTH, WIDTH):
        rolled()
        store(tile, start, spread(source[start]))
    SWEEP.call(net.forward, at(weights, 0), tile, scratch, LANES)
    measure_loss(net.ranges, net.softmax, batch.cross_entropy, row(tile, 1 + net.n_inputs), scratch, LANES)
    SWEEP.call(net.backward, at(weights, 0), tile, scratch, LANES)
    blocks, inputs = net.blocks, row(tile, n_data_rows)
    for block in range(len(blocks)):
        rows, fan_in = block_inputs(blocks, block, tile, scratch), blocks[block, FAN_IN]
        whole = fan_in // REGISTER * REGISTER
        for i in range(fan_in):
            rolled()
            inputs[i] = rows[i * WIDTH]
        for unit in range(blocks[block, UNITS]):
            delta, first = scratch[(blocks[block, DELTAS] + unit) * WIDTH], blocks[block, OFFSET] + unit * fan_in
            out, own, penalty = at(gradient, first), at(weights, first), at(batch.penalty, first)
            for i in range(0, whole, REGISTER):
                rolled()
                store(out, i, fma(load_narrow(penalty, i), load_narrow(own, i), delta * load_narrow(inputs, i)))
            for i in range(whole, fan_in):
                rolled()
                out[i] = penalty[i] * own[i] + delta * inputs[i]
