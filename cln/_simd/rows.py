"""Elementary functions on whole rows of a tile."""

from typing import Any

from numba import types

from cln._jit.compiler import Function, inner, linked, named_after
from cln._jit.pointers import Pointer
from cln._jit.precision import ROWS
from cln._simd.elementary import begin_exp, begin_logistic, finish_exp, finish_logistic
from cln._simd.tiles import row
from cln._simd.vector import LANES, load, no_unroll, registers, store

ON_ROWS = types.none(ROWS, ROWS, types.int64, types.int64)
"""(source, out, n_rows, count): out = f(source), on `count` columns. The two may be the same rows."""


def in_two_halves(begin: Any, finish: Any, owner: Function) -> Function:
    """The function ON_ROWS for f(z) = finish(*begin(z)), with a loop for each half (see `cln._simd.elementary`)."""

    @named_after(owner)
    def on_rows(source: Pointer, out: Pointer, n_rows: int, count: int) -> None:
        scales = registers(out)
        for index in range(n_rows):
            for lane in range(count // LANES):
                no_unroll()
                scales[lane], rest = begin(load(row(source, index), lane * LANES))
                store(row(out, index), lane * LANES, rest)
            for lane in range(count // LANES):
                no_unroll()
                store(row(out, index), lane * LANES, finish(scales[lane], load(row(out, index), lane * LANES)))

    return on_rows


_exp_rows = inner(in_two_halves(begin_exp, finish_exp, begin_exp.py_func), forceinline=True)
_logistic_rows = inner(in_two_halves(begin_logistic, finish_logistic, begin_logistic.py_func), forceinline=True)


@linked(ON_ROWS)
def exp_rows(source: Pointer, out: Pointer, n_rows: int, count: int) -> None:
    _exp_rows(source, out, n_rows, count)


@linked(ON_ROWS)
def logistic_rows(source: Pointer, out: Pointer, n_rows: int, count: int) -> None:
    _logistic_rows(source, out, n_rows, count)
