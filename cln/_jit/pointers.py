"""Pointers to numbers, for compiled code."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from cln._jit.numba_internals import array_start

Pointer = Any
POINTER = types.CPointer(types.float64)


@intrinsic
def at(typing_context: Any, source: Any, offset: Any) -> Any:
    """at(source, offset): a pointer `offset` numbers past the start of a contiguous array, or past a pointer."""
    is_pointer = isinstance(source, types.CPointer)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        start = values[0] if is_pointer else array_start(context, builder, source, values[0])
        return builder.gep(start, [values[1]], inbounds=True)

    if is_pointer or (isinstance(source, types.Array) and source.layout == "C"):
        return types.CPointer(source.dtype)(source, types.int64), generate
    return None
