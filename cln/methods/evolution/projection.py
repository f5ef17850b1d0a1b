"""Least-squares output weights, for a net with linear outputs and squared error."""

from typing import NamedTuple

from numba import types

from cln._jit.closures import Interface
from cln._jit.pointers import at
from cln._linalg.cholesky import factor, unwhiten, whiten
from cln._linalg.vectors import VECTOR, axpy, clear
from cln._simd.matmul import gemm_nt
from cln._simd.tiles import WIDTH, columns_used, row
from cln._simd.vector import LANES, load, no_unroll, store
from cln._typing import Floats
from cln.losses.loss import MEASURE
from cln.networks.layout import DELTAS, FAN_IN, INPUTS, OFFSET, SWEEP
from cln.objectives.gradient import Batch

PROJECT = Interface(types.none(VECTOR))
"""(weights): change the output weights in place."""

# Identical units make the normal equations singular. This only damps the correction, so it adds no bias to the minimum.
_JITTER = 1e-13


class Projection(NamedTuple):
    """The data and workspace of `solve_outputs`."""

    batch: Batch
    scratch: Floats
    """(the net's rows and then one for each input of the output layer, WIDTH)"""
    normal: Floats
    """(fan-in, fan-in)"""
    slopes: Floats
    """(outputs, fan-in)"""
    strip: Floats


@PROJECT.implement
def solve_outputs(data: Projection, weights: Floats) -> None:
    """One Newton step on the output layer, in which the loss is quadratic."""
    batch = data.batch
    scratch = at(data.scratch, 0)
    normal = data.normal
    slopes = data.slopes
    net = batch.net
    last = batch.net.blocks[-1]
    fan_in = last[FAN_IN]
    values = row(scratch, last[INPUTS])
    weighted = row(scratch, net.n_rows)
    for i in range(fan_in):
        clear(normal[i])
        normal[i, i] = batch.penalty[last[OFFSET] + i]
        for output in range(len(slopes)):
            slopes[output, i] = normal[i, i] * weights[last[OFFSET] + output * fan_in + i]
    for index in range(len(batch.tiles)):
        tile = at(batch.tiles[index], 0)
        count = columns_used(batch.n_patterns, index * WIDTH)
        targets = row(tile, 1 + net.n_inputs)
        SWEEP.call(net.forward, at(weights, 0), tile, scratch, count)
        MEASURE.call(batch.loss, net.ranges, False, targets, scratch, row(scratch, last[DELTAS]), count)
        gemm_nt(row(scratch, last[DELTAS]), len(slopes), values, fan_in, at(slopes, 0), fan_in, count)
        for i in range(fan_in):
            for p in range(0, count, LANES):
                no_unroll()
                store(row(weighted, i), p, load(row(values, i), p) * load(row(targets, len(slopes)), p))
        gemm_nt(weighted, fan_in, values, fan_in, at(normal, 0), fan_in, count)
    jitter = _JITTER * normal[0, 0]
    for i in range(1, fan_in):
        normal[i, i] += jitter
    if factor(normal, data.strip):
        for output in range(len(slopes)):
            whiten(normal, slopes[output])
            unwhiten(normal, slopes[output])
            start = last[OFFSET] + output * fan_in
            axpy(weights[start : start + fan_in], -1.0, slopes[output])
