"""LAPACK's Cholesky factor and triangular solves, for compiled code."""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cln.kernels.compiler import Floats, inner
from cln.kernels.lapack import INT, LETTER, PLAIN, TRANSPOSED, UPPER, fortran
from cln.kernels.simd import POINTER, at

_dpotrf = fortran("cython_lapack", "dpotrf", LETTER, INT, POINTER, INT, INT)
_dtrsv = fortran("cython_blas", "dtrsv", LETTER, LETTER, LETTER, INT, POINTER, INT, POINTER, INT)


@inner
def factor(matrix: Floats) -> bool:
    """Replace the lower triangle of H by L, where H = L L'. Return whether H was positive definite."""
    return _dpotrf(UPPER, len(matrix), at(matrix, 0), len(matrix), 0) == 0


@inner
def whiten(lower: Floats, vector: Floats) -> None:
    """vector = L^-1 vector: a gradient, in coordinates where the metric H is the identity."""
    _dtrsv(UPPER, TRANSPOSED, PLAIN, len(vector), at(lower, 0), len(lower), at(vector, 0), 1)


@inner
def unwhiten(lower: Floats, vector: Floats) -> None:
    """vector = L'^-1 vector: a step in those coordinates, as a step in the weights."""
    _dtrsv(UPPER, PLAIN, PLAIN, len(vector), at(lower, 0), len(lower), at(vector, 0), 1)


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
