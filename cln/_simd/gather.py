"""Filling a data tile with chosen patterns, straight from the matrices that hold one pattern a row."""

from cln._jit.compiler import inner
from cln._jit.pointers import Pointer, at
from cln._simd.shuffles import transpose_square
from cln._simd.tiles import WIDTH, columns_used, fill_row, row
from cln._simd.vector import fetch_line, no_unroll
from cln._typing import Floats, Integers

_MAX_CACHED = 100_000  # numbers that stay in the second-level cache


@inner
def gather_tile(X: Floats, y: Floats, sample_weight: Floats, order: Integers, size: int, tile: Pointer) -> None:
    """Write the data tile of the first `size` patterns in `order`, and prefetch those that come next."""
    count = columns_used(size, 0)
    fill_row(tile, 1.0, count)
    upcoming = order[size : 2 * size if X.size + y.size > _MAX_CACHED else size]
    _gather_rows(X, order[:size], upcoming, row(tile, 1), count)
    _gather_rows(y, order[:size], upcoming, row(tile, 1 + X.shape[1]), count)
    weights = row(tile, 1 + X.shape[1] + y.shape[1])
    for p in range(count):
        no_unroll()
        weights[p] = sample_weight[order[p]] if p < size else 0.0
        if p < len(upcoming):
            fetch_line(at(sample_weight, upcoming[p]))


@inner(forceinline=True)
def _prefetch_pattern(patterns: Floats, pattern: int) -> None:
    n_columns = patterns.shape[1]
    start = at(patterns, pattern * n_columns)
    for j in range(0, n_columns - 1, 8):
        no_unroll()
        fetch_line(at(start, j))
    fetch_line(at(start, n_columns - 1))


@inner
def _gather_rows(patterns: Floats, chosen: Integers, upcoming: Integers, rows: Pointer, count: int) -> None:
    """The columns past the last chosen pattern repeat it."""
    n_columns = patterns.shape[1]
    last = len(chosen) - 1
    for p in range(0, count, 4):
        for ahead in range(p, min(p + 4, len(upcoming))):  # a few at a time, so that copying hides the wait
            _prefetch_pattern(patterns, upcoming[ahead])
        a = at(patterns, chosen[min(p, last)] * n_columns)
        b = at(patterns, chosen[min(p + 1, last)] * n_columns)
        c = at(patterns, chosen[min(p + 2, last)] * n_columns)
        d = at(patterns, chosen[min(p + 3, last)] * n_columns)
        for j in range(0, n_columns - 3, 4):
            no_unroll()
            transpose_square((at(a, j), at(b, j), at(c, j), at(d, j)), at(row(rows, j), p), WIDTH)
        for j in range(n_columns - n_columns % 4, n_columns):
            no_unroll()
            target = at(row(rows, j), p)
            target[0] = a[j]
            target[1] = b[j]
            target[2] = c[j]
            target[3] = d[j]
