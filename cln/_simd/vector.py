"""Explicit SIMD for Numba: pointers, and a `Vec` value that holds one number for each of several patterns.

The functions here exist only in compiled code. Arithmetic mixes `Vec` with plain numbers, and is never reordered.
A `Vec` has the precision of the rows that it came from, and plain numbers are rounded to that.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from cln._jit.numba_internals import declare_function, stack_array
from cln._jit.target import LANES

Vec = Any

REGISTER = LANES // 2
"""Numbers of float64 in one vector register. It holds LANES of float32."""


class _VecType(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype = dtype
        self.count = count
        super().__init__(f"Vec({count} x {dtype})")


def _llvm_vector(lanes: _VecType) -> Any:
    return ir.VectorType(ir.DoubleType() if lanes.dtype == types.float64 else ir.FloatType(), lanes.count)


def is_float32(vector: Any) -> bool:
    """For an LLVM value."""
    return isinstance(vector.type.element, ir.FloatType)


def emit_conversion(builder: Any, vector: Any, element: Any) -> Any:
    """The vector with this LLVM type of number."""
    if vector.type.element == element:
        return vector
    convert = builder.fpext if is_float32(vector) else builder.fptrunc
    return convert(vector, ir.VectorType(element, vector.type.count))


@register_model(_VecType)
class _VecModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _VecType) -> None:
        super().__init__(manager, lanes, _llvm_vector(lanes))


def emit_shuffle(builder: Any, first: Any, second: Any, order: Any) -> Any:
    order = list(order)
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(order))(order))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, lanes: _VecType) -> Any:
    if isinstance(kind, _VecType):
        return value
    empty = _llvm_vector(lanes)(ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, kind, lanes.dtype), ir.IntType(32)(0))
    return emit_shuffle(builder, first, empty, [0] * lanes.count)


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *values: Any) -> Any:
        vector = values[0].type
        kind = ir.FunctionType(vector, [vector] * len(values))
        function = declare_function(builder.module, kind, f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}")
        return builder.call(function, values)

    return emit


def _lanewise(arity: int, emit: Callable[..., Any], function: Any = None) -> Any:
    """Define `function` (or a new one) on `Vec` and numbers; `emit(builder, *vectors)` writes its instructions."""

    def compiled_only(*operands: Any) -> Any:
        raise TypeError("this function exists only in compiled code")

    def result_type(*operands: Any) -> Any:
        match list({kind for kind in operands if not isinstance(kind, types.Number)}):
            case [_VecType() as lanes]:
                return lanes
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = zip(values, signature.args, strict=True)
        return emit(builder, *(_as_vector(context, builder, *each, signature.return_type) for each in operands))

    typers = {  # Numba needs a signature without *arguments
        1: lambda a: result_type(a),
        2: lambda a, b: result_type(a, b),
        3: lambda a, b, c: result_type(a, b, c),
        4: lambda a, b, c, d: result_type(a, b, c, d),
    }
    function = function or compiled_only
    type_callable(function)(lambda _: typers[arity])
    for first_lanes in range(arity):
        kinds = [types.Number] * first_lanes + [_VecType] + [types.Any] * (arity - first_lanes - 1)
        lower_builtin(function, *kinds)(generate)
    return function


def _bits(builder: Any, vector: Any, operation: str, operand: int) -> Any:
    integers = ir.VectorType(ir.IntType(32 if is_float32(vector) else 64), vector.type.count)
    changed = getattr(builder, operation)(builder.bitcast(vector, integers), integers([operand] * integers.count))
    return builder.bitcast(changed, vector.type)


def _mantissa_bits(vector: Any) -> int:
    return 23 if is_float32(vector) else 52


def _emit_exponent_as_bits(builder: Any, x: Any) -> Any:
    power = 0x96 << 23 if is_float32(x) else 0x433 << 52
    return _bits(builder, _bits(builder, x, "lshr", _mantissa_bits(x)), "or_", power)


def emit_if_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


for _name, _emit in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    _lanewise(2, getattr(ir.IRBuilder, _emit), getattr(operator, _name))
    _lanewise(2, getattr(ir.IRBuilder, _emit), getattr(operator, f"i{_name}"))
_lanewise(1, ir.IRBuilder.fneg, operator.neg)
_lanewise(1, _llvm("fabs"), abs)

sqrt = _lanewise(1, _llvm("sqrt"))
fma = _lanewise(3, _llvm("fmuladd"))
"""fma(a, b, c) is a * b + c."""
if_less = _lanewise(4, emit_if_less)
"""if_less(a, b, then, otherwise), lane by lane."""
at_least = _lanewise(2, lambda builder, x, low: emit_if_less(builder, x, low, low, x))
"""at_least(x, low) is their maximum; a NaN in x stays."""
at_most = _lanewise(2, lambda builder, x, high: emit_if_less(builder, high, x, high, x))
"""at_most(x, high) is their minimum; a NaN in x stays."""
bits_as_exponent = _lanewise(1, lambda builder, x: _bits(builder, x, "shl", _mantissa_bits(x)))
"""The power of two whose biased exponent is the lowest bits of x."""
exponent_as_bits = _lanewise(1, _emit_exponent_as_bits)
"""2**52, or 2**23 in float32, plus the biased exponent of a positive x."""


def _converted(source: _VecType, dtype: Any) -> tuple[_VecType, Callable[..., Any]]:
    result = _VecType(dtype, source.count)
    return result, lambda _, builder, __, values: emit_conversion(builder, values[0], _llvm_vector(result).element)


@intrinsic
def as_float64(typing_context: Any, lanes: Any) -> Any:
    result, generate = _converted(lanes, types.float64)
    return result(lanes), generate


@intrinsic
def rounded_like(typing_context: Any, lanes: Any, like: Any) -> Any:
    """rounded_like(lanes, like): a Vec in the precision of another."""
    result, generate = _converted(lanes, like.dtype)
    return result(lanes, like), generate


def emit_slot(builder: Any, values: Any, vector: Any) -> Any:
    return builder.bitcast(builder.gep(values[0], [values[1]], inbounds=True), vector.as_pointer())


def _of_width(count_of: Callable[[Any], int]) -> tuple[Any, Any, Any]:
    def lanes_of(pointer: Any) -> _VecType:
        return _VecType(pointer.dtype, count_of(pointer.dtype))

    def load(typing_context: Any, pointer: Any, offset: Any) -> Any:
        lanes = lanes_of(pointer)

        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            return builder.load(emit_slot(builder, values, _llvm_vector(lanes)), align=pointer.dtype.bitwidth // 8)

        return lanes(pointer, types.int64), generate

    def broadcast(typing_context: Any, number: Any, like: Any) -> Any:
        lanes = lanes_of(like)
        return lanes(number, like), lambda context, builder, _, v: _as_vector(context, builder, v[0], number, lanes)

    def registers(typing_context: Any, like: Any) -> Any:
        lanes = lanes_of(like)
        return types.CPointer(lanes)(like), lambda _, builder, *__: stack_array(builder, _llvm_vector(lanes), size=24)

    return intrinsic(load), intrinsic(broadcast), intrinsic(registers)


# load(pointer, offset) reads a Vec. broadcast(number, like) repeats a number, in the precision of the pointer `like`.
# registers(like) is an array of 24 Vec, which stay in registers if they are indexed by constants.
load, broadcast, registers = _of_width(lambda _: LANES)
# The same for a Vec of one register.
load_narrow, broadcast_narrow, registers_narrow = _of_width(lambda dtype: REGISTER * 64 // dtype.bitwidth)


@intrinsic
def store(typing_context: Any, pointer: Any, offset: Any, lanes: Any) -> Any:
    """store(pointer, offset, lanes) is the inverse of `load`."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        builder.store(values[2], emit_slot(builder, values, values[2].type), align=lanes.dtype.bitwidth // 8)

    return types.none(types.CPointer(lanes.dtype), types.int64, lanes), generate


@intrinsic
def no_unroll(typing_context: Any) -> Any:
    """Stop LLVM from unrolling the loop that this is in, which on short rows costs both speed and compile time."""

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)

    return types.none(), generate


@intrinsic
def fetch_line(typing_context: Any, pointer: Any) -> Any:
    """Ask for the cache line at `pointer`, without waiting for it."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address = builder.bitcast(values[0], ir.IntType(8).as_pointer())
        arguments = [address, *map(ir.IntType(32), (0, 2, 1))]  # to read, into the second-level cache, data
        kind = ir.FunctionType(ir.VoidType(), [each.type for each in arguments])
        builder.call(declare_function(builder.module, kind, "llvm.prefetch.p0"), arguments)

    return types.none(pointer), generate
