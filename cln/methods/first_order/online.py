"""Momentum updates after each pattern.

The batch kernels give each SIMD lane a pattern, so a single pattern needs another layout. `across_units` transposes an
MLP's weights, so that each lane holds a unit. `across_copies` fills the lanes with copies of the pattern: it is a few
times slower, and serves any architecture.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from cln._jit.closures import Closure, Interface
from cln._jit.compiler import inner
from cln._jit.pointers import Pointer, at
from cln._linalg.vectors import VECTOR
from cln._simd.matmul import gemm_nt
from cln._simd.tiles import WIDTH, columns_used, fill_row, new_rows, row, transpose
from cln._simd.vector import LANES, REGISTER, broadcast, fma, load, load_narrow, no_unroll, registers_narrow, store
from cln._typing import Floats, Integers
from cln.losses.loss import MEASURE
from cln.networks.activations.activation import ACTIVATE, APPLY_SLOPES, ActivationKernels
from cln.networks.layout import FAN_IN, OFFSET, UNITS, Net
from cln.objectives.gradient import Batch, add_tile

SGD_EPOCH = Interface(types.none(types.int64[::1], VECTOR))
"""(order, weights): update the weights after each pattern, in this order. `batch.penalty` is the ridge for one."""


class MomentumState(NamedTuple):
    rate: float
    momentum: float
    velocity: Floats


@inner(forceinline=True)
def next_velocity(state: MomentumState, velocity: Any, slope: Any) -> Any:
    """For numbers or Vec."""
    return state.momentum * velocity - state.rate * slope


@inner
def momentum_update(state: MomentumState, gradient: Floats, weights: Floats) -> None:
    for i in range(len(weights)):
        state.velocity[i] = next_velocity(state, state.velocity[i], gradient[i])
        weights[i] += state.velocity[i]


@inner(forceinline=True)
def _column(batch: Batch, pattern: int) -> Pointer:
    return at(batch.tiles[pattern // WIDTH], pattern % WIDTH)


class _AcrossCopies(NamedTuple):
    batch: Batch
    state: MomentumState
    scratch: Floats
    """The net's rows, then a tile."""
    gradient: Floats


def across_copies(batch: Batch, state: MomentumState) -> Closure:
    scratch = new_rows(batch.net.n_rows + batch.tiles.shape[1])
    return _epoch_across_copies(_AcrossCopies(batch, state, scratch, np.empty_like(batch.penalty)))


@SGD_EPOCH.implement
def _epoch_across_copies(data: _AcrossCopies, order: Integers, weights: Floats) -> None:
    batch, state, scratch, gradient = data
    tile = at(scratch[batch.net.n_rows], 0)
    last = (batch.tiles.shape[1] - 1) * WIDTH
    for pattern in order:
        source = _column(batch, pattern)
        for start in range(0, last, WIDTH):
            no_unroll()
            store(tile, start, broadcast(source[start], tile))
        store(tile, last, broadcast(source[last] / LANES, tile))  # the copies share the sample weight
        for i in range(len(weights)):
            gradient[i] = batch.penalty[i] * weights[i]
        add_tile(batch.net, batch.loss, at(weights, 0), tile, at(scratch, 0), LANES, gradient)
        momentum_update(state, gradient, weights)


_WEIGHTS, _VELOCITY = range(2)
# The rows of a layer's signals. The first three are the output stage's, for one output with a column for each unit.
_PREACTIVATIONS, _VALUES, _DELTAS, _TARGETS, _SAMPLE_WEIGHTS = range(5)


class _AcrossUnits(NamedTuple):
    batch: Batch
    state: MomentumState
    activation: ActivationKernels
    planes: Floats
    """(weights, velocity): for each layer in turn, a row for each input and a column for each unit."""
    signals: Floats
    """(layers, rows, WIDTH)"""
    inputs: Floats
    """A row for each layer, bias first, padded to a multiple of LANES."""


def fits_across_units(net: Net) -> bool:
    return bool(not net.softmax and (net.ranges == net.ranges[0]).all() and net.blocks[:, UNITS].max() <= WIDTH)


def across_units(batch: Batch, state: MomentumState, activation: ActivationKernels) -> Closure:
    n_rows = int(batch.net.blocks[:, FAN_IN].sum())
    planes = new_rows(2, n_rows)
    signals = new_rows(len(batch.net.blocks), _SAMPLE_WEIGHTS + 1)
    planes[:] = 0.0  # columns past the last unit stay zero, having no derivative
    signals[:] = 0.0
    inputs = np.ones((len(signals), batch.net.blocks[:, FAN_IN].max() + LANES))
    return _epoch_across_units(_AcrossUnits(batch, state, activation, planes, signals, inputs))


@inner
def _transpose_layers(blocks: Integers, flat: Floats, plane: Floats, back: bool) -> None:
    rows = at(plane, 0)
    for layer in range(len(blocks)):
        matrix = at(flat, blocks[layer, OFFSET])
        units = blocks[layer, UNITS]
        fan_in = blocks[layer, FAN_IN]
        if back:
            transpose(rows, WIDTH, fan_in, units, matrix, fan_in)
        else:
            transpose(matrix, fan_in, units, fan_in, rows, WIDTH)
        rows = row(rows, fan_in)


@inner(forceinline=True)
def _affine(inputs: Pointer, weights: Pointer, fan_in: int, z: Pointer, count: int) -> None:
    """One layer's pre-activations. Two accumulators hide the latency of the additions."""
    for p in range(0, count, LANES):
        first = load(weights, p)
        second = broadcast(0.0, z) if fan_in % 2 else inputs[1] * load(row(weights, 1), p)
        for i in range(2 - fan_in % 2, fan_in, 2):
            no_unroll()
            first = fma(inputs[i], load(row(weights, i), p), first)
            second = fma(inputs[i + 1], load(row(weights, i + 1), p), second)
        store(z, p, first + second)


@inner(forceinline=True)
def _update_columns(n_registers: int, data: _AcrossUnits, layer: int, first: int, column: int) -> None:
    planes = data.planes
    inputs = at(data.inputs[layer], 0)
    block = data.batch.net.blocks[layer]
    weights = at(planes[_WEIGHTS, first], column)
    velocity = at(planes[_VELOCITY, first], column)
    penalty = at(data.batch.penalty, block[OFFSET])  # every unit's ridges are the same
    deltas = registers_narrow(weights)
    for part in range(n_registers):
        deltas[part] = load_narrow(at(data.signals[layer, _DELTAS], column), part * REGISTER)
    for i in range(block[FAN_IN]):
        no_unroll()
        value = inputs[i]
        ridge = penalty[i]
        for part in range(n_registers):
            p = i * WIDTH + part * REGISTER
            weight = load_narrow(weights, p)
            moved = next_velocity(data.state, load_narrow(velocity, p), fma(ridge, weight, value * deltas[part]))
            store(velocity, p, moved)
            store(weights, p, weight + moved)


@inner(forceinline=True)
def _update_layer(data: _AcrossUnits, layer: int, first: int) -> None:
    units = data.batch.net.blocks[layer, UNITS]
    for column in range(0, units, LANES):
        if units - column > REGISTER:
            _update_columns(2, data, layer, first, column)
        else:  # stores are what this costs, and output layers are narrow
            _update_columns(1, data, layer, first, column)


@SGD_EPOCH.implement
def _epoch_across_units(data: _AcrossUnits, order: Integers, weights: Floats) -> None:
    batch, state, activation, planes, signals, inputs = data
    blocks = batch.net.blocks
    n_inputs = batch.net.n_inputs
    last = len(batch.net.blocks) - 1
    _transpose_layers(blocks, weights, planes[_WEIGHTS], False)
    _transpose_layers(blocks, state.velocity, planes[_VELOCITY], False)
    top = at(signals[last], 0)
    n_outputs = blocks[last, UNITS]
    for pattern in order:
        source = _column(batch, pattern)
        first = 0
        for i in range(1, 1 + n_inputs):
            no_unroll()
            at(inputs, 0)[i] = source[i * WIDTH]
        for k in range(n_outputs):
            no_unroll()
            row(top, _TARGETS)[k] = source[(1 + n_inputs + k) * WIDTH]
            row(top, _SAMPLE_WEIGHTS)[k] = source[(1 + n_inputs + n_outputs) * WIDTH]
        for layer in range(last + 1):
            z = at(signals[layer], 0)
            fan_in = blocks[layer, FAN_IN]
            count = columns_used(blocks[layer, UNITS], 0)
            _affine(at(inputs[layer], 0), at(planes[_WEIGHTS, first], 0), fan_in, z, count)
            first += fan_in
            if layer < last:
                ACTIVATE.call(activation.activate, z, at(inputs[layer + 1], 1), 1, count)
        count = columns_used(n_outputs, 0)
        MEASURE.call(batch.loss, batch.net.ranges[:1], False, row(top, _TARGETS), top, row(top, _DELTAS), count)
        for layer in range(last, -1, -1):
            deltas = at(signals[layer, _DELTAS], 0)
            fan_in = blocks[layer, FAN_IN]
            first = first - fan_in
            count = columns_used(blocks[layer, UNITS], 0)
            if layer > 0:
                below = at(signals[layer - 1], 0)
                width = columns_used(fan_in - 1, 0)
                fill_row(row(below, _DELTAS), 0.0, width)
                gemm_nt(deltas, 1, at(planes[_WEIGHTS, first + 1], 0), fan_in - 1, row(below, _DELTAS), 1, count)
                APPLY_SLOPES.call(activation.apply_slopes, below, at(inputs[layer], 1), row(below, _DELTAS), 1, width)
            _update_layer(data, layer, first)
    _transpose_layers(blocks, weights, planes[_WEIGHTS], True)
    _transpose_layers(blocks, state.velocity, planes[_VELOCITY], True)
