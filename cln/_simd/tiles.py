"""Patterns in tiles: a tile is a stack of rows of `WIDTH` numbers, one column a pattern, small enough to stay in cache.

A data tile's rows are: ones (the bias input), the inputs, the targets, and the sample weights.
"""

import math

import numpy as np
from numba import types

from cln._jit.compiler import inner, kernel, linked
from cln._jit.pointers import POINTER, Pointer, at
from cln._jit.precision import ROWS, pick
from cln._simd.shuffles import transpose_square
from cln._simd.vector import LANES, broadcast, fetch_line, load, no_unroll, store
from cln._typing import Floats

# An odd number of Vec, so that the rows of a tile do not compete for the same cache sets.
WIDTH = 128 + LANES

_INT = types.int64


def new_aligned(*shape: int, dtype: str = "float64") -> Floats:
    """An uninitialised array that starts on a cache line."""
    size = math.prod(shape)
    memory = np.empty(size + 16, dtype)
    skip = _numbers_to_next_line(memory)
    return memory[skip : skip + size].reshape(shape)


def new_rows(*shape: int, dtype: str = "float64") -> Floats:
    """Uninitialised rows, of shape (*shape, WIDTH)."""
    return new_aligned(*shape, WIDTH, dtype=dtype)


@kernel
def _numbers_to_next_line(memory: Floats) -> int:
    return int(-np.int64(memory.ctypes.data) % 64 // memory.itemsize)  # several times quicker than asking from Python


def as_tiles(X: Floats, y: Floats, sample_weight: Floats, dtype: str = "float64") -> Floats:
    """Data as (tiles, rows, WIDTH). The padding after the last pattern repeats it, with weight zero."""
    tiles = new_rows(count_tiles.py_func(len(X)), X.shape[1] + y.shape[1] + 2, dtype=dtype)
    _fill_tiles(X, y, sample_weight, tiles)
    return tiles


@kernel
def _fill_tiles(X: Floats, y: Floats, sample_weight: Floats, tiles: Floats) -> None:
    for index in range(len(tiles)):
        load_tile(X, y, sample_weight, index * WIDTH, at(tiles[index], 0))


@inner
def load_tile(X: Floats, y: Floats, sample_weight: Floats, first: int, tile: Pointer) -> None:
    """Write the data tile that starts at pattern `first`."""
    load_inputs(X, first, tile)
    _load_rows(y, first, row(tile, 1 + X.shape[1]))
    weights = row(tile, 1 + X.shape[1] + y.shape[1])
    for p in range(WIDTH):
        weights[p] = sample_weight[first + p] if first + p < len(X) else 0.0


@inner(forceinline=True)
def count_tiles(n_patterns: int) -> int:
    return (n_patterns + WIDTH - 1) // WIDTH


@inner(forceinline=True)
def columns_used(n_patterns: int, first: int) -> int:
    """How many columns the tile that starts at pattern `first` works on: a multiple of LANES."""
    return min(WIDTH, (n_patterns - first + LANES - 1) // LANES * LANES)


@inner(forceinline=True)
def row(rows: Pointer, index: int) -> Pointer:
    return at(rows, index * WIDTH)


@inner(forceinline=True)
def column(start: int, lane: int, count: int) -> int:
    """The first column of the Vec that is `lane` after `start`. Those that would pass the end repeat the last."""
    return min(start + lane * LANES, count - LANES) if lane else start


@inner(forceinline=True)
def fill_row(rows: Pointer, value: float, count: int) -> None:
    for p in range(0, count, LANES):
        no_unroll()
        store(rows, p, broadcast(value, rows))


@inner(forceinline=True)
def copy_rows(out: Pointer, rows: Pointer, n_rows: int, count: int) -> None:
    for start in range(0, n_rows * WIDTH, WIDTH):
        for p in range(start, start + count, LANES):
            no_unroll()
            store(out, p, load(rows, p))


@inner(forceinline=True)
def prefetch(rows: Pointer, size: int) -> None:
    """Bring in a tile in address order: the products read it by columns, which the hardware cannot foresee."""
    for place in range(0, size, pick(rows, 8, 16)):
        no_unroll()
        fetch_line(at(rows, place))


@inner
def load_inputs(X: Floats, first: int, tile: Pointer) -> None:
    """Write a tile's row of ones, and its inputs from pattern `first` on."""
    fill_row(tile, 1.0, columns_used(len(X), first))
    _load_rows(X, first, row(tile, 1))


@inner
def _load_rows(patterns: Floats, first: int, rows: Pointer) -> None:
    n_patterns, n_columns = patterns.shape
    live = min(WIDTH, n_patterns - first)
    transpose(at(patterns, first * n_columns), n_columns, live, n_columns, rows, WIDTH)
    for p in range(live, columns_used(n_patterns, first)):
        transpose(at(patterns, (n_patterns - 1) * n_columns), n_columns, 1, n_columns, at(rows, p), WIDTH)


@linked(types.none(POINTER, _INT, _INT, _INT, ROWS, _INT))
def transpose(source: Pointer, step: int, height: int, width: int, target: Pointer, target_step: int) -> None:
    """target[j * target_step + i] = source[i * step + j], for i under `height` and j under `width`."""
    if height >= 4 and width >= 4:
        from_tile = step == WIDTH  # a tile is in cache, so it is the other side that is best taken in order
        for slow in range(0, width if from_tile else height, 4):
            for fast in range(0, height if from_tile else width, 4):
                no_unroll()
                top, left = (fast, slow) if from_tile else (slow, fast)
                i = min(top, height - 4)  # the last squares overlap their neighbours
                j = min(left, width - 4)
                corner = at(source, i * step + j)
                lines = corner, at(corner, step), at(corner, 2 * step), at(corner, 3 * step)
                transpose_square(lines, at(target, j * target_step + i), target_step)
    elif height >= width:
        for j in range(width):
            _copy_strided(at(source, j), step, at(target, j * target_step), 1, height)
    else:
        for i in range(height):
            _copy_strided(at(source, i * step), 1, at(target, i), target_step, width)


@inner(forceinline=True)
def _copy_strided(source: Pointer, step: int, target: Pointer, target_step: int, size: int) -> None:
    for i in range(size):
        no_unroll()
        target[i * target_step] = source[i * step]
