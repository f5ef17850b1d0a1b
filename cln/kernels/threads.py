"""The one parallel loop, and the rules that make it safe after a fork and beside other threads."""

import functools
import os
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types
from numpy.typing import NDArray

from cln.kernels.closures import Closure, Interface, stack_closure
from cln.kernels.compiler import Function, inner

_JOB = Interface(types.none(types.int64, types.int64))
_TEAM = Interface(types.none(types.int64))

WORTH_A_THREAD = 1_500_000
"""Multiply-adds that repay waking a thread: about 70 microseconds of work."""


class Team(NamedTuple):
    """Threads that a `shared_out` function runs on."""

    run: Closure
    size: int


class _Size(NamedTuple):
    workers: int
    crowded: NDArray[np.bool_]


def shared_out(function: Function) -> Any:
    """Turn `function(data, worker, workers)` into `function(team, data)`, which calls it once on each thread.

    Results must not depend on `workers`: split the work into parts that do not, and add those up in order.
    """
    store = _JOB.storer(inner(function, forceinline=True))

    def run(team: Team, data: Any) -> None:
        job = stack_closure()
        store(data, job)
        _TEAM.call(team.run, job)

    run.__module__, run.__qualname__ = function.__module__, f"{function.__qualname__}.run"
    return inner(run)


@inner(forceinline=True)
def share(n_parts: int, worker: int, workers: int) -> range:
    """This worker's run of `n_parts` parts."""
    return range(n_parts * worker // workers, n_parts * (worker + 1) // workers)


@_TEAM.implement
def _in_turn(size: _Size, job: int) -> None:
    _JOB.call_at(job, 0, 1)


@inner(parallel=True, allocates=True)
def _fan_out(job: int, workers: int) -> None:
    for worker in numba.prange(workers):
        _JOB.call_at(job, worker, workers)


@_TEAM.implement
def _at_once(size: _Size, job: int) -> None:
    if size.crowded[0]:
        _JOB.call_at(job, 0, 1)
    else:
        _fan_out(job, size.workers)


@functools.cache
def team_of(size: int) -> Team:
    """Use `threads` for more than one."""
    return Team((_at_once if size > 1 else _in_turn)(_Size(size, _pool.crowded)), size)


def allowed_threads(n_jobs: int | None) -> int:
    """The most threads that `n_jobs` permits. None and -1 mean all that affinity and NUMBA_NUM_THREADS allow."""
    cores = numba.config.NUMBA_NUM_THREADS
    if n_jobs is None or n_jobs == -1:
        return min(cores, len(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else cores
    if not isinstance(n_jobs, int | np.integer) or n_jobs < 1:
        raise ValueError(f"n_jobs must be a positive integer, -1 or None, not {n_jobs!r}")
    return min(cores, int(n_jobs))


class _Pool:
    """Who has the threads. Numba's fallback layer aborts if two callers use it at once, so others work alone."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holder: int | None = None
        self.crowded = np.zeros(1, bool)
        self.crowded_until = 0.0


_pool = _Pool()


def threads(n_jobs: int | None, cost: float) -> AbstractContextManager[Team]:
    """A team for parallel regions of `cost` multiply-adds each: as many threads as are allowed and worth waking."""
    size = int(cost // WORTH_A_THREAD)
    if size > 1 or n_jobs not in (None, 1):
        size = min(size, allowed_threads(n_jobs))
    return _pooled(size) if size > 1 else _alone()


@functools.cache
def _alone() -> AbstractContextManager[Team]:
    return nullcontext(team_of(1))


@contextmanager
def _pooled(size: int) -> Iterator[Team]:
    if not _pool.lock.acquire(blocking=False):
        yield team_of(1)
        return
    with ExitStack() as undo:
        undo.callback(_pool.lock.release)
        undo.callback(setattr, _pool, "holder", None)
        undo.callback(numba.set_num_threads, numba.get_num_threads())
        numba.set_num_threads(size)
        _pool.holder, _pool.crowded[0] = threading.get_ident(), time.monotonic() < _pool.crowded_until
        yield team_of(size)


def report_load(seconds: float, processor_seconds: float) -> None:
    """Say how long some work took this thread. If it had to share its core, its team stands down for a while.

    OpenMP's threads spin while they wait for one another, which on busy cores is twice as slow as working alone.
    """
    if _pool.holder == threading.get_ident() and numba.threading_layer() == "omp":
        if seconds > 0.02 and processor_seconds < 0.7 * seconds and not _pool.crowded[0]:
            _pool.crowded_until = time.monotonic() + 10.0 * min(seconds, 0.1)
        _pool.crowded[0] = time.monotonic() < _pool.crowded_until


def _retire_pool_after_fork() -> None:
    """GNU OpenMP kills a forked child that uses its parent's threads."""
    try:
        inherited = numba.threading_layer() == "omp"
    except ValueError:  # no threads were started
        return
    if inherited:
        _pool.lock.acquire(blocking=False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_retire_pool_after_fork)
