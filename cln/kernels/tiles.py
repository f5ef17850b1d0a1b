"""Patterns in tiles: a tile is a stack of rows of `WIDTH` numbers, one column a pattern, small enough to stay in cache.

A data tile's rows are: ones (the bias input), the inputs, the targets, and the sample weights.
"""

import math

import numpy as np

from cln.kernels.compiler import Floats, inner, kernel
from cln.kernels.simd import LANES, Pointer, at, fetch_line, load, rolled, spread, store

# An odd number of Lanes, so that the rows of a tile do not compete for the same cache sets.
WIDTH = 128 + LANES


def new_rows(*shape: int) -> Floats:
    """Uninitialised rows, of shape (*shape, WIDTH), that start on a cache line."""
    size = WIDTH * math.prod(shape)
    room = np.empty(size + 8)
    skip = _numbers_to_next_line(room)
    return room[skip : skip + size].reshape(*shape, WIDTH)


@kernel
def _numbers_to_next_line(room: Floats) -> int:
    return int(-np.int64(room.ctypes.data) // 8 % 8)  # several times quicker than asking from Python


def as_tiles(X: Floats, y: Floats, sample_weight: Floats) -> Floats:
    """Data as (tiles, rows, WIDTH). The padding after the last pattern repeats it, with weight zero."""
    tiles = new_rows(count_tiles.py_func(len(X)), X.shape[1] + y.shape[1] + 2)
    _fill_tiles(X, y, sample_weight, tiles)
    return tiles


@kernel
def _fill_tiles(X: Floats, y: Floats, sample_weight: Floats, tiles: Floats) -> None:
    for index in range(len(tiles)):
        tile, first = row(at(tiles, 0), index * tiles.shape[1]), index * WIDTH
        load_inputs(X, first, tile)
        _transpose(y, first, row(tile, 1 + X.shape[1]))
        for p in range(WIDTH):
            tiles[index, -1, p] = sample_weight[first + p] if first + p < len(X) else 0.0


@inner(forceinline=True)
def count_tiles(n_patterns: int) -> int:
    return (n_patterns + WIDTH - 1) // WIDTH


@inner(forceinline=True)
def columns_used(n_patterns: int, first: int) -> int:
    """How many columns the tile that starts at pattern `first` works on: a whole number of Lanes."""
    return min(WIDTH, (n_patterns - first + LANES - 1) // LANES * LANES)


@inner(forceinline=True)
def row(rows: Pointer, index: int) -> Pointer:
    return at(rows, index * WIDTH)


@inner(forceinline=True)
def fill_row(rows: Pointer, value: float, count: int) -> None:
    for p in range(0, count, LANES):
        rolled()
        store(rows, p, spread(value))


@inner(forceinline=True)
def copy_rows(out: Pointer, rows: Pointer, n_rows: int, count: int) -> None:
    for start in range(0, n_rows * WIDTH, WIDTH):
        for p in range(start, start + count, LANES):
            rolled()
            store(out, p, load(rows, p))


@inner(forceinline=True)
def prefetch(rows: Pointer, size: int) -> None:
    """Bring in a tile in address order: the products read it by columns, which the hardware cannot foresee."""
    for place in range(0, size, 8):
        rolled()
        fetch_line(at(rows, place))


@inner
def load_inputs(X: Floats, first: int, tile: Pointer) -> None:
    """Write a tile's row of ones, and its inputs from pattern `first` on."""
    fill_row(tile, 1.0, columns_used(len(X), first))
    _transpose(X, first, row(tile, 1))


@inner
def _transpose(patterns: Floats, first: int, rows: Pointer) -> None:
    n_patterns, n_columns = patterns.shape
    for p in range(columns_used(n_patterns, first)):
        pattern = at(patterns, min(first + p, n_patterns - 1) * n_columns)
        for column in range(n_columns):
            rows[column * WIDTH + p] = pattern[column]
