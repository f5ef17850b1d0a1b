"""SIMD that moves numbers between lanes: sums and maxima of `Vec`, and transposing. For compiled code only."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from cln._jit.pointers import POINTER
from cln._simd.vector import emit_if_less, emit_shuffle, emit_slot


def _fold_halves(builder: Any, vector: Any, combine: Callable[..., Any], until: int) -> Any:
    while vector.type.count > until:
        half = vector.type.count // 2
        low, high = (emit_shuffle(builder, vector, vector, range(start, start + half)) for start in (0, half))
        vector = combine(builder, low, high)
    return vector


def _reduction(combine: Callable[..., Any]) -> Any:
    def reduce(typing_context: Any, lanes: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            return builder.extract_element(_fold_halves(builder, values[0], combine, 1), ir.IntType(32)(0))

        return types.float64(lanes), generate

    return intrinsic(reduce)


total = _reduction(ir.IRBuilder.fadd)
largest = _reduction(lambda builder, a, b: emit_if_less(builder, a, b, b, a))


@intrinsic
def add_totals(typing_context: Any, pointer: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Add the `total` of each of four Vec to four consecutive numbers, in far fewer instructions than one by one."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        def add_pairs(x: Any, y: Any, left: list[int], right: list[int]) -> Any:
            return builder.fadd(emit_shuffle(builder, x, y, left), emit_shuffle(builder, x, y, right))

        a, b, c, d = (_fold_halves(builder, value, ir.IRBuilder.fadd, 4) for value in values[1:])
        ab, cd = (add_pairs(x, y, [0, 4, 2, 6], [1, 5, 3, 7]) for x, y in ((a, b), (c, d)))
        sums = add_pairs(ab, cd, [0, 1, 6, 7], [2, 3, 4, 5])
        slot = builder.bitcast(values[0], sums.type.as_pointer())
        builder.store(builder.fadd(builder.load(slot, align=8), sums), slot, align=8)

    return types.none(POINTER, a, b, c, d), generate


@intrinsic
def transpose_square(typing_context: Any, sources: Any, target: Any, step: Any) -> Any:
    """Transpose the four numbers at each of four pointers, into rows that are `step` apart."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        sources, target, step = values
        starts = [builder.extract_value(sources, i) for i in range(4)]
        pair = ir.VectorType(ir.DoubleType(), 2)
        for j in (0, 2):  # loading halves does the costly half of the shuffling
            a, b, c, d = (builder.load(emit_slot(builder, (start, step.type(j)), pair), align=8) for start in starts)
            ac = emit_shuffle(builder, a, c, range(4))
            bd = emit_shuffle(builder, b, d, range(4))
            for k in range(2):
                line = emit_shuffle(builder, ac, bd, [k, 4 + k, 2 + k, 6 + k])
                offset = builder.mul(step, step.type(j + k))
                builder.store(line, emit_slot(builder, (target, offset), line.type), align=8)

    return types.none(types.UniTuple(POINTER, 4), POINTER, types.int64), generate
