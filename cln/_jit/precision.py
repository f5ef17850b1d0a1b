"""One source for float64 and float32: a kernel works in the precision of the rows that it is given."""

from collections.abc import Callable, Sequence
from typing import Any

from numba import types
from numba.extending import intrinsic

from cln._jit.numba_internals import chosen_call, chosen_function

DTYPES = ("float64", "float32")

ROWS = types.CPointer(types.Opaque("real"))
"""In a signature, a pointer to either. The first such argument of a call decides, and the others must agree."""


def specialised(signature: Any, dtype: str) -> Any:
    """The signature with a pointer to `dtype` in place of ROWS."""

    def replaced(kind: Any) -> Any:
        if isinstance(kind, types.NamedTuple):
            return types.NamedTuple(tuple(map(replaced, kind.types)), kind.instance_class)
        return types.CPointer(getattr(types, dtype)) if kind == ROWS else kind

    return signature.return_type(*map(replaced, signature.args))


def call_in_precision(signature: Any, emit: Callable[[str, Any, Any, list[Any]], Any]) -> Any:
    """`compiled_call` for a signature that may have ROWS. It calls `emit(dtype, context, builder, arguments)`."""

    def choose(kinds: Sequence[Any]) -> tuple[Any, Callable[..., Any]]:
        dtype = kinds[signature.args.index(ROWS)].dtype.name if ROWS in signature.args else "float64"
        return specialised(signature, dtype), lambda *arguments: emit(dtype, *arguments)

    return chosen_call(choose)


def by_precision(for_float64: Any, for_float32: Any) -> Any:
    """One of two `inner` functions, by the precision of the first argument. The other is not compiled."""
    return chosen_function(lambda first, *_: for_float32 if first.dtype == types.float32 else for_float64)


@intrinsic
def pick(typing_context: Any, like: Any, for_float64: Any, for_float32: Any) -> Any:
    """pick(like, for_float64, for_float32): one of two values, by the precision of a pointer or a Vec."""
    kinds = like, for_float64, for_float32
    place = 2 if like.dtype == types.float32 else 1
    return kinds[place](*kinds), lambda _, __, ___, values: values[place]
