"""Compiled functions bound to their data: how architectures, objectives and methods plug into one another.

A caller knows only an `Interface`, so it is compiled and cached once for all implementations. A closure is an
int64 array that holds a function's address and then its data, and keeps that data alive.
"""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from cln._jit.compiler import Function, inner, kernel, named_after
from cln._jit.numba_internals import array_start, emit_call, function_type, own_arguments, resolve_call, size_of
from cln._jit.precision import call_in_precision, specialised
from cln._typing import Integers

Closure = Integers

NO_CLOSURE = np.empty(0, np.int64)
"""What a field of the type of a closure holds when there is none."""
_WORDS = 512
_ADDRESS = ir.IntType(64)


class _Storage(bytearray):
    data: object


def new_closure(data: object) -> Closure:
    """An array of zeros, for a closure, that keeps `data` alive."""
    storage = _Storage(8 * _WORDS)
    storage.data = data
    return np.frombuffer(storage, np.int64)


class Interface(ModuleType):  # Numba reads a module's attributes while it compiles
    """A signature that closures share. In compiled code, `call(closure, *arguments)` calls one.

    If it has ROWS, a closure is made for one precision, and nothing checks that it is called with rows of that.
    """

    def __init__(self, signature: Any) -> None:
        super().__init__(f"interface {signature}")
        self._signature = signature.return_type(types.int64, *signature.args)
        self.call_at = call_in_precision(self._signature, self._emit_call)
        self.call = call_in_precision(signature.return_type(types.int64[::1], *signature.args), self._emit_array_call)

    def implement(self, function: Function) -> Any:
        """Turn `function(data, *arguments)` into the Python function `bind(data, dtype)`, which returns a closure.

        `data` is a named tuple.
        """
        compiled = inner(function, forceinline=True)  # so that unused data is not even read

        @functools.cache
        def filler(dtype: str) -> Any:
            store = self.storer(compiled, dtype)

            def fill(data: Any, closure: Closure) -> None:
                store(data, np.int64(closure.ctypes.data))

            fill.__name__ = f"fill_{dtype}"  # the cache tells kernels apart by name and argument types
            return kernel(named_after(function)(fill))

        def bind(data: NamedTuple, dtype: str = "float64") -> Closure:
            closure = new_closure(data)
            filler(dtype)(data, closure)
            return closure

        return bind

    def storer(self, compiled: Any, dtype: str = "float64") -> Callable[[Any, Any], None]:
        """For compiled code: `store(data, address)` writes a closure of `compiled` over `data` at `address`."""

        def store(typing_context: Any, data: Any, address: Any) -> Any:
            signature = specialised(self._signature, dtype)
            emit_return = resolve_call(typing_context, compiled, (data, *signature.args[1:]))

            def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
                record = ir.LiteralStructType([_ADDRESS, values[0].type])
                if size_of(context, record) > 8 * _WORDS:
                    raise TypeError(f"{data} is too large for a closure")
                entry = self._emit_entry(signature, context, builder.module, record, emit_return)
                content = builder.insert_value(record(ir.Undefined), builder.ptrtoint(entry, _ADDRESS), 0)
                content = builder.insert_value(content, values[0], 1)
                builder.store(content, builder.inttoptr(values[1], record.as_pointer()))

            return types.none(data, types.int64), generate

        return intrinsic(store)

    @staticmethod
    def _emit_entry(signature: Any, context: Any, module: Any, record: Any, emit_return: Any) -> Any:
        """A function of this interface that reads a closure's data and passes it to the implementation."""
        entry = ir.Function(module, function_type(context, signature), module.get_unique_name("entry"))
        entry.linkage = "internal"
        builder = ir.IRBuilder(entry.append_basic_block())
        address, *arguments = own_arguments(context, builder, signature)
        data = builder.extract_value(builder.load(builder.inttoptr(address, record.as_pointer())), 1)
        emit_return(context, builder, [data, *arguments], signature.return_type)
        return entry

    def _emit_call(self, dtype: str, context: Any, builder: Any, arguments: list[Any]) -> Any:
        signature = specialised(self._signature, dtype)
        slot = builder.inttoptr(arguments[0], function_type(context, signature).as_pointer().as_pointer())
        return emit_call(context, builder, builder.load(slot), signature, arguments)

    def _emit_array_call(self, dtype: str, context: Any, builder: Any, arguments: list[Any]) -> Any:
        start = array_start(context, builder, types.int64[::1], arguments[0])
        return self._emit_call(dtype, context, builder, [builder.ptrtoint(start, _ADDRESS), *arguments[1:]])


@intrinsic
def stack_closure(typing_context: Any) -> Any:
    """The address of stack memory for a closure, valid until the calling function returns."""

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        with builder.goto_entry_block():
            memory = builder.alloca(_ADDRESS, size=_WORDS)
        return builder.ptrtoint(memory, _ADDRESS)

    return types.int64(), generate


@functools.cache
def constant(implementation: Callable[[Any, str], Closure], dtype: str = "float64") -> Closure:
    """The one closure of an implementation that ignores its data."""
    return implementation(0, dtype)
