"""Holding BLAS to one thread while anyone needs that: its rounding depends on its thread count."""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def _set_threads(library: Any, count: int) -> None:
    # From threadpoolctl 3.8, the public method ignores all Python threads but the first that called it on OpenBLAS.
    getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


class _SerialBlas:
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
            # Each user looks, as some libraries keep a count for each thread.
            threaded = [(each, n) for each in self._libraries if (n := each.num_threads) != 1]
            if not self._users:
                self._original = threaded
            for library, _ in threaded:
                _set_threads(library, 1)
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    for library, count in self._original:
                        _set_threads(library, count)


serial_blas = _SerialBlas()
