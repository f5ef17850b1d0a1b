"""All that cln uses of Numba and llvmlite beyond their documented interfaces. Any release may change it.

tests/_jit/test_numba_internals.py checks each part, and that no other file uses one. In the functions that write
LLVM code, `context` and `builder` are those that `numba.extending.intrinsic` passes.
"""

import functools
import pickle
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding
from numba import types
from numba.core import cgutils, serialize
from numba.core.caching import NullCache as NullCache
from numba.core.codegen import get_host_cpu_features as get_host_cpu_features
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.extending import intrinsic
from numba.misc.appdirs import user_cache_dir as user_cache_dir

from cln._fork import hold_during_fork

# Loading a kernel takes these, as compiling does, and in this order.
hold_during_fork(global_compiler_lock)
hold_during_fork(binding.ffi.lib._lock)

stack_array = cgutils.alloca_once
stack_copy = cgutils.alloca_once_value
declare_function = cgutils.get_or_insert_function


def njit(function: Any, allocates: bool, from_python: bool, cache: NullCache | None, **options: Any) -> Any:
    """`numba.njit`, without reference counting unless it `allocates`, and without the wrappers that it will not use."""
    jit = numba.njit(_nrt=allocates, no_cpython_wrapper=not from_python, no_cfunc_wrapper=True, **options)
    compiled = jit(function)
    if cache is not None:
        compiled._cache = cache
    return compiled


def dump_machine_code(compiled: Any) -> bytes | None:
    """One compiled signature as bytes, or None if it holds an address that is valid only in this process."""
    return None if compiled.library.has_dynamic_globals else serialize.dumps(compiled._reduce())


def load_machine_code(context: Any, code: bytes) -> Any:
    """The inverse of `dump_machine_code`."""
    rtsys.initialize(context)  # all that loading needs; `context.refresh` would import the whole compiler
    return CompileResult._rebuild(context, *pickle.loads(code))


@functools.cache  # asking the processor its name is slow in a virtual machine
def processor() -> tuple[str, ...]:
    """The system, the name and the features of the processor that Numba compiles for."""
    return cpu_target.target_context.codegen().magic_tuple()


def address_of(function: Any, signature: Any) -> int:
    """Compile or load a function, and return the address that `emit_call` can call."""
    function.compile(signature)
    compiled = function.overloads[signature.args]
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def require(context: Any, prepare: Callable[[], None]) -> None:
    """Run `prepare` now, and again in any process that loads the code being compiled from the cache."""
    prepare()
    context.active_code_library._reload_init.add(prepare)


def compiled_call(signature: Any, emit: Callable[[Any, Any, list[Any]], Any]) -> Any:
    """A function of `signature` for compiled code, whose body `emit(context, builder, arguments)` writes in place."""
    return chosen_call(lambda _: (signature, emit))


def chosen_call(choose: Callable[[tuple[Any, ...]], tuple[Any, Callable[..., Any]]]) -> Any:
    """Like `compiled_call`, where `choose(argument_types)` returns the signature and `emit`."""

    def call(typing_context: Any, *arguments: Any) -> Any:
        signature, emit = choose(arguments)

        def generate(context: Any, builder: Any, _: Any, packed: Any) -> Any:
            values = cgutils.unpack_tuple(builder, packed[0])
            cast = zip(values, arguments, signature.args, strict=True)
            return emit(context, builder, [context.cast(builder, *each) for each in cast])

        return signature.return_type(types.StarArgTuple.from_types(arguments)), generate

    return intrinsic(call)


def chosen_function(choose: Callable[..., Any]) -> Any:
    """A function for compiled code that calls the compiled function `choose(*argument_types)`."""

    def call(typing_context: Any, *arguments: Any) -> Any:
        callee = numba.typeof(choose(*arguments))
        resolved = typing_context.resolve_function_type(callee, arguments, {})

        def generate(context: Any, builder: Any, _: Any, packed: Any) -> Any:
            return context.get_function(callee, resolved)(builder, cgutils.unpack_tuple(builder, packed[0]))

        return resolved.return_type(types.StarArgTuple.from_types(arguments)), generate

    return intrinsic(call)


def function_type(context: Any, signature: Any) -> Any:
    """The LLVM type of a function that follows Numba's calling convention."""
    return context.call_conv.get_function_type(signature.return_type, signature.args)


def emit_call(context: Any, builder: Any, callee: Any, signature: Any, arguments: list[Any]) -> Any:
    """Call a function of that type, passing on any exception."""
    status, result = context.call_conv.call_function(builder, callee, signature.return_type, signature.args, arguments)
    with builder.if_then(status.is_error, likely=False):
        context.call_conv.return_status_propagate(builder, status)
    return result


def own_arguments(context: Any, builder: Any, signature: Any) -> list[Any]:
    """The arguments of the function being written, which has that type."""
    return context.call_conv.decode_arguments(builder, signature.args, builder.function)


def resolve_call(typing_context: Any, compiled: Any, argument_types: tuple[Any, ...]) -> Callable[..., None]:
    """Compile `compiled` for these types. Return `emit(context, builder, arguments, result_type)`.

    That ends the function being written, by calling `compiled` and returning its result.
    """
    callee = numba.typeof(compiled)
    resolved = typing_context.resolve_function_type(callee, argument_types, {})

    def emit(context: Any, builder: Any, arguments: list[Any], result_type: Any) -> None:
        result = context.get_function(callee, resolved)(builder, arguments)
        result = context.cast(builder, result, resolved.return_type, result_type)
        context.call_conv.return_value(builder, context.get_return_value(builder, result_type, result))

    return emit


def emit_python_call(context: Any, builder: Any, arguments: list[Any]) -> None:
    """Take the GIL and call the Python object whose `id` is the one argument, passing on any exception."""
    python = context.get_python_api(builder)
    gil = python.gil_ensure()
    result = python.call_function_objargs(builder.inttoptr(arguments[0], python.pyobj), [])
    python.decref(result)
    python.gil_release(gil)
    with builder.if_then(cgutils.is_null(builder, result), likely=False):
        context.call_conv.return_exc(builder)


def array_start(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    """A pointer to an array's first element."""
    return context.make_array(array_type)(context, builder, array).data


def size_of(context: Any, llvm_type: Any) -> int:
    """The bytes that a value of this type takes."""
    return context.get_abi_sizeof(llvm_type)
