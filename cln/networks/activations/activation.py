"""What an activation states about itself, and the kernels that are generated from that."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from numba import types

from cln._jit.closures import Closure, Interface, constant
from cln._jit.compiler import Function, inner, named_after
from cln._jit.pointers import Pointer
from cln._jit.precision import ROWS
from cln._properties import cached_property
from cln._settings import register
from cln._simd.rows import ON_ROWS, in_two_halves
from cln._simd.tiles import WIDTH, row
from cln._simd.vector import LANES, load, no_unroll, store

_INT = types.int64

ACTIVATE = Interface(ON_ROWS)
APPLY_SLOPES = Interface(types.none(ROWS, ROWS, ROWS, _INT, _INT))
"""(z, a, deltas, n_rows, count): deltas *= f'(z), where a = f(z)."""
OUTER_SLOPES = Interface(types.none(ROWS, ROWS, ROWS, ROWS, ROWS, _INT, _INT))
"""(z, a, factors, above, out, n_rows, count): out[u] = factors[u] * above * f'(z[u]), where `above` is one row."""
DERIVATIVES = Interface(types.none(ROWS, ROWS, _INT))
"""(a, out, count): write f', f'' and f''' for one row of values as three rows."""

Node = Callable[..., str]
"""node(operator, *operands) adds to an ONNX graph, and names the result."""

ACTIVATIONS: dict[str, "Activation"] = {}
"""Every activation, by name."""


class ActivationKernels(NamedTuple):
    activate: Closure
    apply_slopes: Closure
    outer_slopes: Closure


@dataclass(frozen=True, kw_only=True, eq=False)
class Activation:
    """A hidden unit's function a = f(z). Making one registers it. Its functions take and give vectors of lanes.

    Attributes
    ----------
    name : str
    value : function, or pair of functions
        f(z); or the halves `(begin, finish)` of a long computation, f(z) = finish(*begin(z)).
    slope : function
        f'(z), given `(z, a)`.
    needs_preactivation : bool
        Whether `slope` reads z. If not, a overwrites z, which saves cache.
    gain : float
        The spread of z over which it bends, for initial weights.
    monotone : bool
        Whether it never falls.
    mirror : (float, float) or None
        `(sign, offset)` such that f(-z) = sign * f(z) + offset.
    onnx : function
        Given a `Node` function and the name of z, it adds f to an ONNX graph.
    other_symmetry : str or None
        Any further way to change a unit's weights and not the network's function, in words.
    higher_slopes : function or None
        For a sigmoid that rises to 1, the second and third derivatives given `(a, f')`. Clusters need them.
    """

    name: str
    value: Function | tuple[Function, Function]
    slope: Function
    needs_preactivation: bool
    gain: float
    monotone: bool
    mirror: tuple[float, float] | None
    onnx: Callable[[Node, str], str]
    other_symmetry: str | None = None
    higher_slopes: Function | None = None

    def __post_init__(self) -> None:
        register(ACTIVATIONS, self.name, self, "activation")

    @property
    def origin(self) -> Function:
        """A function from its own file."""
        return self.slope

    @property
    def midpoint(self) -> float:
        """The level about which it is odd, or 0."""
        return self.mirror[1] / 2 if self.mirror else 0.0

    def kernels(self, dtype: str = "float64") -> ActivationKernels:
        """Its closures, each compiled with the function in line."""
        apply_slopes, outer_slopes = self._slope_implementations
        return ActivationKernels(self.activate(dtype), constant(apply_slopes, dtype), constant(outer_slopes, dtype))

    def activate(self, dtype: str = "float64") -> Closure:
        """A closure of ACTIVATE, which is all that prediction needs."""
        return constant(self._value_implementation, dtype)

    @cached_property
    def _slope_implementations(self) -> tuple[Function, Function]:
        slope = _inline(self.slope)

        @named_after(self.origin)
        def apply_slopes(_: int, z: Pointer, a: Pointer, deltas: Pointer, n_rows: int, count: int) -> None:
            for start in range(0, n_rows * WIDTH, WIDTH):
                for p in range(start, start + count, LANES):
                    no_unroll()
                    store(deltas, p, load(deltas, p) * slope(load(z, p), load(a, p)))

        @named_after(self.origin)
        def outer_slopes(
            _: int, z: Pointer, a: Pointer, factors: Pointer, above: Pointer, out: Pointer, n_rows: int, count: int
        ) -> None:
            for u in range(n_rows):
                factor = factors[u]
                for p in range(0, count, LANES):
                    no_unroll()
                    store(row(out, u), p, factor * load(above, p) * slope(load(row(z, u), p), load(row(a, u), p)))

        return APPLY_SLOPES.implement(apply_slopes), OUTER_SLOPES.implement(outer_slopes)

    @cached_property
    def _value_implementation(self) -> Function:
        if isinstance(self.value, tuple):
            begin, finish = map(_inline, self.value)
            on_rows = _inline(in_two_halves(begin, finish, self.origin))

            def activate(_: int, z: Pointer, a: Pointer, n_rows: int, count: int) -> None:
                on_rows(z, a, n_rows, count)
        else:
            value = _inline(self.value)

            def activate(_: int, z: Pointer, a: Pointer, n_rows: int, count: int) -> None:
                for start in range(0, n_rows * WIDTH, WIDTH):
                    for p in range(start, start + count, LANES):
                        no_unroll()
                        store(a, p, value(load(z, p)))

        return ACTIVATE.implement(named_after(self.origin)(activate))

    @cached_property
    def derivatives(self) -> Closure:
        """A closure of DERIVATIVES, if it has `higher_slopes`."""
        slope = _inline(self.slope)
        higher_slopes = _inline(self.higher_slopes)

        @named_after(self.origin)
        def derivatives(_: int, a: Pointer, out: Pointer, count: int) -> None:
            for p in range(0, count, LANES):
                no_unroll()
                value = load(a, p)
                first = slope(value, value)
                second, third = higher_slopes(value, first)
                store(out, p, first)
                store(row(out, 1), p, second)
                store(row(out, 2), p, third)

        return DERIVATIVES.implement(derivatives)(0)


def _inline(function: Any) -> Any:
    return function if hasattr(function, "py_func") else inner(function, forceinline=True)
