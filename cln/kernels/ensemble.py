"""The summed outputs of several nets of one architecture, with each tile of patterns laid out once."""

from cln.kernels.compiler import Floats, kernel
from cln.kernels.net import SWEEP, Net
from cln.kernels.outputs import activate_outputs
from cln.kernels.simd import LANES, at, load, rolled, store
from cln.kernels.threads import Team, share, shared_out
from cln.kernels.tiles import WIDTH, columns_used, count_tiles, fill_row, load_inputs, row


def scratch_rows(net: Net) -> int:
    """Rows that each worker needs: the net's, a tile of inputs, and the sums."""
    return net.n_rows + 1 + net.n_inputs + len(net.ranges)


@shared_out
def _add_tiles(job: tuple[Net, Floats, Floats, Floats, Floats], worker: int, workers: int) -> None:
    net, weights, X, all_scratch, out = job
    scratch, n_outputs = at(all_scratch[worker], 0), len(net.ranges)
    outputs, tile = row(scratch, n_outputs), row(scratch, net.n_rows)
    sums = row(tile, 1 + net.n_inputs)
    for index in share(count_tiles(len(X)), worker, workers):
        first, count = index * WIDTH, columns_used(len(X), index * WIDTH)
        load_inputs(X, first, tile)
        fill_row(sums, 0.0, n_outputs * WIDTH)
        for member in range(len(weights)):
            SWEEP.call(net.forward, at(weights[member], 0), tile, scratch, count)
            activate_outputs(net.ranges, net.softmax, scratch, count)
            for k in range(n_outputs):
                for p in range(k * WIDTH, k * WIDTH + count, LANES):
                    rolled()
                    store(sums, p, load(sums, p) + load(outputs, p))
        for p in range(min(WIDTH, len(X) - first)):
            for k in range(n_outputs):
                rolled()
                out[first + p, k] += sums[k * WIDTH + p]


@kernel
def add_outputs(team: Team, net: Net, weights: Floats, X: Floats, scratch: Floats, out: Floats) -> None:
    """Add to out[pattern, output] the outputs for each row of `weights`."""
    _add_tiles(team, (net, weights, X, scratch, out))
