"""SIMD that moves numbers between lanes: sums and maxima of `Vec`, and transposing. For compiled code only."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from cln._jit.pointers import POINTER
from cln._simd.vector import emit_conversion, emit_if_less, emit_shuffle, emit_slot, is_float32


def _fold_halves(builder: Any, vector: Any, combine: Callable[..., Any], until: int) -> Any:
    while vector.type.count > until:
        half = vector.type.count // 2
        low, high = (emit_shuffle(builder, vector, vector, range(start, start + half)) for start in (0, half))
        vector = combine(builder, low, high)
    return vector


def _reduction(combine: Callable[..., Any]) -> Any:
    def reduce(typing_context: Any, lanes: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            folded = emit_conversion(builder, _fold_halves(builder, values[0], combine, 1), ir.DoubleType())
            return builder.extract_element(folded, ir.IntType(32)(0))

        return types.float64(lanes), generate

    return intrinsic(reduce)


total = _reduction(ir.IRBuilder.fadd)
largest = _reduction(lambda builder, a, b: emit_if_less(builder, a, b, b, a))


def _add_pairs(builder: Any, x: Any, y: Any, left: list[int], right: list[int]) -> Any:
    """Add two shuffles of x and y, which are alike in each group of four lanes. Places 4 to 7 are y's."""
    count = x.type.count

    def shuffled(places: list[int]) -> Any:
        order = (group + place % 4 + place // 4 * count for group in range(0, count, 4) for place in places)
        return emit_shuffle(builder, x, y, order)

    return builder.fadd(shuffled(left), shuffled(right))


def _four_totals(builder: Any, vectors: list[Any]) -> Any:
    """Shuffles are cheapest within 128 bits, which hold four numbers of float32 or two of float64."""
    if is_float32(vectors[0]):
        a, b, c, d = vectors
        ab, cd = (_add_pairs(builder, x, y, [0, 4, 1, 5], [2, 6, 3, 7]) for x, y in ((a, b), (c, d)))
        return _fold_halves(builder, _add_pairs(builder, ab, cd, [0, 1, 4, 5], [2, 3, 6, 7]), ir.IRBuilder.fadd, 4)
    a, b, c, d = (_fold_halves(builder, vector, ir.IRBuilder.fadd, 4) for vector in vectors)
    ab, cd = (_add_pairs(builder, x, y, [0, 4, 2, 6], [1, 5, 3, 7]) for x, y in ((a, b), (c, d)))
    return _add_pairs(builder, ab, cd, [0, 1, 6, 7], [2, 3, 4, 5])


@intrinsic
def add_totals(typing_context: Any, pointer: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Add the `total` of each of four Vec to four consecutive float64, in far fewer instructions than one by one."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        sums = emit_conversion(builder, _four_totals(builder, values[1:]), ir.DoubleType())
        slot = builder.bitcast(values[0], sums.type.as_pointer())
        builder.store(builder.fadd(builder.load(slot, align=8), sums), slot, align=8)

    return types.none(POINTER, a, b, c, d), generate


@intrinsic
def transpose_square(typing_context: Any, sources: Any, target: Any, step: Any) -> Any:
    """Transpose the four float64 at each of four pointers, into rows of either precision that are `step` apart."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        sources, first_row, step = values
        starts = [builder.extract_value(sources, i) for i in range(4)]
        pair = ir.VectorType(ir.DoubleType(), 2)
        for j in (0, 2):  # loading halves does the costly half of the shuffling
            a, b, c, d = (builder.load(emit_slot(builder, (start, step.type(j)), pair), align=8) for start in starts)
            ac = emit_shuffle(builder, a, c, range(4))
            bd = emit_shuffle(builder, b, d, range(4))
            for k in range(2):
                line = emit_shuffle(builder, ac, bd, [k, 4 + k, 2 + k, 6 + k])
                line = emit_conversion(builder, line, first_row.type.pointee)
                offset = builder.mul(step, step.type(j + k))
                builder.store(
                    line, emit_slot(builder, (first_row, offset), line.type), align=target.dtype.bitwidth // 8
                )

    return types.none(types.UniTuple(POINTER, 4), target, types.int64), generate
