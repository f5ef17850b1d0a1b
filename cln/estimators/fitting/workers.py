"""Running the many trainings of one fit side by side, under one clock and one progress bar."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, Self, TypeVar

from cln._jit.blas_threads import serial_blas
from cln._jit.threads import allowed_threads
from cln.training.progress import QUIET_SECONDS, is_watched

_MAX_COST_IN_A_THREAD = 4e10  # multiply-adds that cannot be interrupted; Ctrl-C has to wait for them

Item = TypeVar("Item")
Result = TypeVar("Result")


class Workers:
    """A context in which BLAS has one thread, so that how the work is shared changes no bit."""

    def __init__(self, n_jobs: int | None, max_seconds: float | None) -> None:
        self._n_jobs = n_jobs
        self._size = allowed_threads(n_jobs)
        self._started = time.perf_counter()
        self._max_seconds = math.inf if max_seconds is None else max_seconds
        self._deadline = self._started + self._max_seconds
        self._cancelled = threading.Event()
        self._stack = ExitStack()
        self._is_watched = is_watched()
        self._bar: Any = None
        self._stage = ("", 0.0, 1.0)
        self._done = 0.0

    def __enter__(self) -> Self:
        self._stack.enter_context(serial_blas())
        self._pool = self._stack.enter_context(ThreadPoolExecutor(self._size))
        return self

    def __exit__(self, *_: object) -> None:
        self._cancelled.set()
        self._pool.shutdown(cancel_futures=True)
        self._stack.close()

    @property
    def seconds_left(self) -> float:
        """In this stage."""
        return 0.0 if self._cancelled.is_set() else max(self._deadline - time.perf_counter(), 0.0)

    @contextmanager
    def stage(self, name: str, until: float) -> Iterator[None]:
        """A part of the fit that ends at this share of the bar, and of `max_seconds`."""
        self._stage = (name, self._done, until)
        self._deadline = self._started + until * self._max_seconds
        yield
        self._show(until)

    def map(self, function: Callable[[Item, int | None], Result], items: Sequence[Item], cost: float) -> list[Result]:
        """Call `function(item, n_jobs)` on each. `cost` is that of the longest step which cannot be interrupted."""
        if self._size < 2 or len(items) < 2 or cost > _MAX_COST_IN_A_THREAD:
            results: Iterator[Result] = (function(item, self._n_jobs) for item in items)
        else:
            results = self._pool.map(lambda item: function(item, 1), items)
        # How many calls a stage will make is not known, so each takes a third of what is left of it.
        step = (self._stage[2] - self._done) / 3 / max(len(items), 1)
        finished = []
        for result in results:
            finished.append(result)
            self._show(self._done + step)
        return finished

    def _show(self, done: float) -> None:
        self._done = done
        if self._bar is None and self._is_watched and time.perf_counter() - self._started > QUIET_SECONDS:
            from tqdm import tqdm

            layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}"
            self._bar = self._stack.enter_context(tqdm(total=1.0, bar_format=layout, leave=False, miniters=0))
        if self._bar is not None:
            self._bar.set_description_str(self._stage[0], refresh=False)
            self._bar.update(done - self._bar.n)
