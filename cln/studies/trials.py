"""Running a few trials of one cell. This is all that a worker does, wherever it is."""

import os
import platform
import time
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from llvmlite.binding import get_host_cpu_name

from cln._train import train
from cln.studies.blocks import Block, Ragged
from cln.studies.design import Cell, build_architecture
from cln.training.run import Run

HOLD_SECONDS = 3.0
"""Finished trials wait at most this long for the next in their batch. A slower trial starts again in a new batch."""
MAX_ERROR_BYTES = 300
IF_FAILED = {
    "epochs": 0,
    "passes": 0,
    "reached_target": False,
    "loss": np.nan,
    "max_error": np.nan,
    "stop": "error",
    "reason": "raised an error",
}
"""The fields of a Run that are stored, and what stands for each where there is no run."""

# A trial has one thread, whose CPU time is not inflated by other work on the node. Windows counts it too coarsely.
_clock = time.perf_counter if os.name == "nt" else time.thread_time
_warmed_up: set[str] = set()


class Batch(NamedTuple):
    """Some `trials` of the cell with this index."""

    cell_index: int
    trials: np.ndarray


class Outcome(NamedTuple):
    """A trial's run, or the error that ended it."""

    seconds: float
    run: Run | None = None
    error: str = ""


def warm_up(cell: Cell) -> None:
    """Train for one epoch, which refuses an impossible cell, and loads its kernels outside any trial's time."""
    _warmed_up.add(_kernels_of(cell))
    try:
        _train(cell, build_architecture(cell.network), 0, {**cell.training, "max_epochs": 1})
    except (ValueError, TypeError):
        raise
    except Exception:  # such as too little memory here: no mistake in the study, so its trials will tell
        return


def run_batch(cell: Cell, batch: Batch, seconds: float) -> Block:
    """Run the batch's first trial, and more in order until `seconds` have passed. Return their rows."""
    if _kernels_of(cell) not in _warmed_up:
        warm_up(cell)
    architecture = build_architecture(cell.network)
    own_limit = cell.training.get("max_seconds", np.inf)
    time_limited = {**cell.training, "max_seconds": min(own_limit, HOLD_SECONDS)}
    outcomes: list[Outcome] = []
    deadline = time.perf_counter() + seconds
    for trial in batch.trials.tolist():
        started = time.perf_counter()
        outcome = _run_trial(cell, architecture, trial, time_limited if outcomes else cell.training)
        now = time.perf_counter()
        if outcomes and now - started >= HOLD_SECONDS:
            break
        outcomes.append(outcome)
        if now > deadline:
            break
    return to_block(cell, batch, outcomes)


def to_block(cell: Cell, batch: Batch, outcomes: list[Outcome]) -> Block:
    """The rows for the outcomes of a batch's first trials, as docs/studies.md lays them out."""
    count = len(outcomes)
    trials = batch.trials[:count].astype(np.int64)
    block: Block = {
        "trials/cell": np.full(count, batch.cell_index, np.int32),
        "trials/trial": trials,
        "trials/seed": cell.first_seed + trials,
        "trials/seconds": _column([outcome.seconds for outcome in outcomes], float),
        "trials/error": _column([outcome.error for outcome in outcomes], str),
        **{f"trials/{name}": np.full(count, text.encode()) for name, text in _machine().items()},
    }
    runs = [outcome.run for outcome in outcomes]
    nothing = np.empty(0)
    for name, failed in IF_FAILED.items():
        block[f"trials/{name}"] = _column([getattr(run, name) if run else failed for run in runs], type(failed))
    block["weights"] = _ragged([run.network.weights if run else nothing for run in runs])
    for name in next((run.history for run in runs if run), ["loss"]):
        block[f"history/{name}"] = _ragged([run.history[name] if run else nothing for run in runs])
    return block


def _run_trial(cell: Cell, architecture: Any, trial: int, training: Mapping[str, Any]) -> Outcome:
    start = _clock()
    try:
        run = _train(cell, architecture, trial, training)
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split()).encode(errors="replace")
        return Outcome(_clock() - start, error=cause[:MAX_ERROR_BYTES].decode(errors="ignore"))
    return Outcome(_clock() - start, run)


def _train(cell: Cell, architecture: Any, trial: int, training: Mapping[str, Any]) -> Run:
    return train(architecture, cell.X, cell.y, method=cell.trainer, seed=cell.first_seed + trial, n_jobs=1, **training)


def _kernels_of(cell: Cell) -> str:
    return f"{cell.network} {cell.trainer.name} {cell.training.get('loss')} {cell.training.get('dtype')}"


def _column(values: list[Any], kind: type) -> np.ndarray:
    return np.array([value.encode() for value in values], "S") if kind is str else np.array(values, kind)


def _ragged(arrays: list[np.ndarray]) -> Ragged:
    return Ragged(np.concatenate([np.empty(0), *arrays]), np.fromiter(map(len, arrays), np.int64))


@cache
def _machine() -> dict[str, str]:
    versions = [f"{name} {import_module(name).__version__}" for name in ("cln", "numba", "numpy", "scipy")]
    return {
        "cpu": f"{platform.machine()} {get_host_cpu_name()}",
        "versions": ", ".join([*versions, f"python {platform.python_version()}"]),
    }
