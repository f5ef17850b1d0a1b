"""LAPACK's Cholesky factor and triangular solves, for compiled code that neither allocates nor raises."""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address

from cln.kernels.compiler import Floats, compiled_call, inner, require
from cln.kernels.simd import POINTER, at

_LETTER, _INT = types.int8, types.int32
# Fortran sees the lower triangle of a C array as the upper one.
_UPPER, _PLAIN, _TRANSPOSED = ord("U"), ord("N"), ord("T")


@functools.cache
def _link(library: str, name: str) -> None:
    binding.add_symbol(f"cln.{name}", get_cython_function_address(f"scipy.linalg.{library}", name))


def _fortran(library: str, name: str, *parameters: Any) -> Any:
    """A routine from SciPy, its scalars passed by reference. It returns its last argument: LAPACK's `info`."""

    def emit(context: Any, builder: Any, arguments: list[Any]) -> Any:
        require(context, functools.partial(_link, library, name))
        pointers = [
            value if kind == POINTER else cgutils.alloca_once_value(builder, value)
            for value, kind in zip(arguments, parameters, strict=True)
        ]
        routine_type = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
        builder.call(cgutils.get_or_insert_function(builder.module, routine_type, f"cln.{name}"), pointers)
        return builder.load(pointers[-1])

    return compiled_call(_INT(*parameters), emit)


_dpotrf = _fortran("cython_lapack", "dpotrf", _LETTER, _INT, POINTER, _INT, _INT)
_dtrsv = _fortran("cython_blas", "dtrsv", _LETTER, _LETTER, _LETTER, _INT, POINTER, _INT, POINTER, _INT)


@inner
def factor(matrix: Floats) -> bool:
    """Replace the lower triangle of H by L, where H = L L'. Return whether H was positive definite."""
    return _dpotrf(_UPPER, len(matrix), at(matrix, 0), len(matrix), 0) == 0


@inner
def whiten(lower: Floats, vector: Floats) -> None:
    """vector = L^-1 vector: a gradient, in coordinates where the metric H is the identity."""
    _dtrsv(_UPPER, _TRANSPOSED, _PLAIN, len(vector), at(lower, 0), len(lower), at(vector, 0), 1)


@inner
def unwhiten(lower: Floats, vector: Floats) -> None:
    """vector = L'^-1 vector: a step in those coordinates, as a step in the weights."""
    _dtrsv(_UPPER, _PLAIN, _PLAIN, len(vector), at(lower, 0), len(lower), at(vector, 0), 1)


class _SerialBlas:
    """Holds BLAS to one thread while anyone needs that: its rounding depends on its thread count."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0

    @functools.cached_property
    def _libraries(self) -> Any:
        import scipy.linalg  # noqa: F401  (only loaded libraries are found)
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController().select(user_api="blas").lib_controllers

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._threaded = [(each, n) for each in self._libraries if (n := each.num_threads) != 1]
                for library, _ in self._threaded:
                    library.set_num_threads(1)
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    for library, count in self._threaded:
                        library.set_num_threads(count)


serial_blas = _SerialBlas()
