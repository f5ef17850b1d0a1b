"""The decorators that compile cln, and every compiler option.

Compiled code does not count references or allocate unless it says `allocates=True`: that keeps calls cheap and
compiling short. Such code cannot make or return arrays, or assign to a slice.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding
from numba.extending import typeof_impl

from cln._jit.cache import KernelCache
from cln._jit.numba_internals import address_of, declare_function, emit_call, function_type, njit, require
from cln._jit.precision import call_in_precision, specialised
from cln._properties import cached_property

Function = Callable[..., Any]


def _compile(
    function: Function,
    from_python: bool = True,
    cache: KernelCache | None = None,
    allocates: bool = False,
    reorder: bool = False,
    **options: bool,
) -> Any:
    # NumPy's error model has no division checks, which would stop loops from vectorising. Sums may be reordered on
    # request, but nothing ever assumes that NaN and infinity are absent.
    fastmath = {"reassoc", "contract", "nsz"} if reorder else False
    return njit(function, allocates, from_python, cache, error_model="numpy", fastmath=fastmath, **options)


def kernel(function: Function | None = None, /, **options: Any) -> Any:
    """Compile a function that Python calls. It releases the GIL, and is cached on disk if it is part of cln."""
    if function is None:
        return functools.partial(kernel, **options)
    cache = KernelCache(function) if function.__module__.startswith("cln.") else None
    return _compile(function, cache=cache, nogil=True, **options)


class _Inner:
    """Stands for a Numba function, which is made only if a caller is compiled: a warm start needs none of them."""

    def __init__(self, function: Function, options: dict[str, Any]) -> None:
        self.py_func = function
        self._options = options

    @cached_property
    def compiled(self) -> Any:
        return _compile(self.py_func, from_python=False, **self._options)


@typeof_impl.register(_Inner)
def _type_of_inner(value: _Inner, _: Any) -> Any:
    return numba.typeof(value.compiled)


def inner(function: Function | None = None, /, **options: Any) -> Any:
    """Compile a function that only compiled code calls. `forceinline=True` lets constant arguments specialise it."""
    if function is None:
        return functools.partial(inner, **options)
    return _Inner(function, options)


def named_after(owner: Function) -> Callable[[Function], Function]:
    """Give a function that is generated for `owner` a name of its own, and the owner's place in the cache."""

    def rename(function: Function) -> Function:
        function.__module__ = owner.__module__
        function.__qualname__ = f"{owner.__qualname__}.{function.__name__}"
        return function

    return rename


_LINKED: dict[str, tuple[Any, Any]] = {}


def linked(signature: Any, **options: bool) -> Callable[[Function], Any]:
    """Like `inner`, for a large function with many callers: it is compiled and cached once, not copied into each."""

    def decorate(function: Function) -> Any:
        name = f"{function.__module__}.{function.__qualname__}"
        _LINKED[name] = kernel(function, from_python=False, **options), signature

        def emit(dtype: str, context: Any, builder: Any, arguments: list[Any]) -> Any:
            require(context, functools.partial(_link, name, dtype))
            own = specialised(signature, dtype)
            callee = declare_function(builder.module, function_type(context, own), f"{name}.{dtype}")
            return emit_call(context, builder, callee, own, arguments)

        return call_in_precision(signature, emit)

    return decorate


@functools.cache
def _link(name: str, dtype: str) -> None:
    function, signature = _LINKED[name]
    binding.add_symbol(f"{name}.{dtype}", address_of(function, specialised(signature, dtype)))
