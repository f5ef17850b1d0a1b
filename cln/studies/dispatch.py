"""Feeding workers with batches, a few at a time, so that memory does not grow with the study."""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from cln.storage.columns import Block, count_rows
from cln.studies.design import Cell
from cln.studies.executors import Workers
from cln.studies.recorder import Recorder
from cln.studies.trials import Batch, Outcome, run_batch, to_block

DEATHS_TO_FAIL = 2
"""A trial is blamed once its worker has died this often with nothing else under way."""


def run_missing(
    cells: Sequence[Cell],
    missing: Iterator[Batch],
    count: int,
    open_workers: Callable[[], AbstractContextManager[Workers]],
    recorder: Recorder,
) -> None:
    """Run and record the `count` trials in `missing`, opening new workers whenever one dies."""
    backlog = _Backlog(cells, missing, count, recorder)
    while backlog.left:
        try:
            with open_workers() as workers:
                _feed(workers, backlog)
        except _WorkerDied:
            recorder.save()  # nor is a file half written when the next workers are forked
            backlog.suspect_running()
        except CancelledError:
            raise ConnectionError("the Dask scheduler is gone, or cancelled the work: run again to resume") from None


class _WorkerDied(Exception):
    pass


class _Backlog:
    """The trials still to be recorded: waiting, under way, or suspected of killing a worker."""

    def __init__(self, cells: Sequence[Cell], missing: Iterator[Batch], count: int, recorder: Recorder) -> None:
        self.cells, self.left = cells, count
        self.running: dict[Future[Block], Batch] = {}
        self._missing, self._recorder = missing, recorder
        self._put_back: deque[Batch] = deque()
        self._suspects: deque[Batch] = deque()
        self._deaths: Counter[tuple[int, int]] = Counter()
        self._pace: dict[int, float] = {}  # seconds a trial, by cell
        self._trying_suspect = False

    def submit(self, workers: Workers, slots: int) -> None:
        """Fill the free slots. A suspect runs with nothing beside it."""
        if not self.running:
            self._trying_suspect = bool(self._suspects)
        queue, slots = (self._suspects, 1) if self._trying_suspect else (self._put_back, slots)
        while len(self.running) < slots and (batch := queue.popleft() if queue else next(self._missing, None)):
            fitting = workers.batch_seconds / self._pace.get(batch.cell_index, np.inf)
            size = 1 if self._trying_suspect else max(1, int(min(fitting, self.left / slots)))
            queue.appendleft(batch)  # it stays there if submitting fails
            taken = batch._replace(trials=batch.trials[:size])
            future = workers.executor.submit(run_batch, self.cells[batch.cell_index], taken, 2 * workers.batch_seconds)
            self.running[future] = taken
            _push(queue, queue.popleft(), size)

    def finish(self, future: Future[Block]) -> None:
        """Record a finished batch, and put back what it had no time for."""
        block: Any = future.result()
        batch = self.running.pop(future)
        self._pace[batch.cell_index] = max(block["trials/seconds"].mean(), 1e-6)
        _push(self._put_back, batch, count_rows(block))
        self._record(block)

    def suspect_running(self) -> None:
        """After a worker's death, queue all that was under way to run singly, or blame a trial that ran alone."""
        for batch in self.running.values():
            trial = (batch.cell_index, int(batch.trials[0]))
            self._deaths[trial] += self._trying_suspect
            if self._deaths[trial] < DEATHS_TO_FAIL:
                self._suspects.appendleft(batch)
            else:
                failure = Outcome(0.0, error="its worker process died each time: it may have run out of memory")
                self._record(to_block(self.cells[batch.cell_index], batch, [failure]))
        self.running.clear()

    def _record(self, block: Block) -> None:
        self.left -= count_rows(block)
        self._recorder.add(block)


def _push(queue: deque[Batch], batch: Batch, done: int) -> None:
    if done < len(batch.trials):
        queue.appendleft(batch._replace(trials=batch.trials[done:]))


def _feed(workers: Workers, backlog: _Backlog) -> None:
    slots, counted = 0, -np.inf
    try:
        while backlog.left:
            if time.monotonic() > counted + 1:  # a cluster grows and shrinks
                slots, counted = workers.slots(), time.monotonic()
            backlog.submit(workers, slots)
            finished, _ = wait(backlog.running, timeout=1, return_when=FIRST_COMPLETED)
            for future in sorted(finished, key=lambda future: future.exception() is not None):
                backlog.finish(future)
    except workers.death:
        raise _WorkerDied from None
