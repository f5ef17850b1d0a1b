"""Outputs and their derivatives by the inputs, straight from a matrix of patterns."""

from cln.kernels.closures import Closure
from cln.kernels.compiler import Floats, inner, kernel
from cln.kernels.net import INPUT_SWEEP, SWEEP, Net
from cln.kernels.outputs import activate_outputs, seed_output
from cln.kernels.simd import Pointer, at, rolled
from cln.kernels.threads import Team, share, shared_out
from cln.kernels.tiles import WIDTH, columns_used, count_tiles, load_inputs, row


def scratch_rows(net: Net) -> int:
    """Rows that each worker needs: the net's, a tile of inputs, and their derivatives."""
    return net.n_rows + 1 + 2 * net.n_inputs


@inner
def _forward(net: Net, weights: Pointer, X: Floats, first: int, scratch: Pointer) -> None:
    tile, count = row(scratch, net.n_rows), columns_used(len(X), first)
    load_inputs(X, first, tile)
    SWEEP.call(net.forward, weights, tile, scratch, count)
    activate_outputs(net.ranges, net.softmax, scratch, count)


@inner
def _unload(rows: Pointer, n_rows: int, out: Pointer, step: int, n_patterns: int) -> None:
    count = min(WIDTH, n_patterns)
    for first in range(0, n_rows, 4):  # four at a time: memory is written nearly in order, in loops that are long
        if first + 4 <= n_rows:
            for p in range(count):
                rolled()
                for index in range(first, first + 4):
                    out[p * step + index] = rows[index * WIDTH + p]
        else:
            for index in range(first, n_rows):
                for p in range(count):
                    rolled()
                    out[p * step + index] = rows[index * WIDTH + p]


@shared_out
def _predict_tiles(job: tuple[Net, Pointer, Floats, Floats, Floats], worker: int, workers: int) -> None:
    net, weights, X, all_scratch, out = job
    scratch, n_outputs = at(all_scratch[worker], 0), len(net.ranges)
    for index in share(count_tiles(len(X)), worker, workers):
        first = index * WIDTH
        _forward(net, weights, X, first, scratch)
        _unload(row(scratch, n_outputs), n_outputs, at(out[first], 0), n_outputs, len(X) - first)


@kernel
def predict(team: Team, net: Net, weights: Floats, X: Floats, scratch: Floats, out: Floats) -> None:
    """Fill out[pattern, output]."""
    _predict_tiles(team, (net, at(weights, 0), X, scratch, out))


@shared_out
def _differentiate_tiles(job: tuple[Net, Closure, Pointer, Floats, Floats, Floats], worker: int, workers: int) -> None:
    net, to_inputs, weights, X, all_scratch, out = job
    scratch, n_outputs = at(all_scratch[worker], 0), len(net.ranges)
    tile = row(scratch, net.n_rows)  # its first row, of ones, also serves as sample weights
    slopes = row(tile, 1 + net.n_inputs)
    for index in share(count_tiles(len(X)), worker, workers):
        first = index * WIDTH
        count = columns_used(len(X), first)
        _forward(net, weights, X, first, scratch)
        for output in range(n_outputs):
            seed_output(net.ranges, net.softmax, False, output, tile, scratch, count)
            SWEEP.call(net.backward, weights, tile, scratch, count)
            INPUT_SWEEP.call(to_inputs, weights, tile, scratch, slopes, count)
            _unload(slopes, net.n_inputs, at(out[first, output], 0), n_outputs * net.n_inputs, len(X) - first)


@kernel
def input_jacobian(
    team: Team, net: Net, to_inputs: Closure, weights: Floats, X: Floats, scratch: Floats, out: Floats
) -> None:
    """Fill out[pattern, output, input]."""
    _differentiate_tiles(team, (net, to_inputs, at(weights, 0), X, scratch, out))
