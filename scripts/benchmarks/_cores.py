"""Sharing out the trials of a benchmark that measures accuracy, not time."""

from collections.abc import Callable, Iterable

from sklearn.utils.parallel import Parallel, delayed


def on_all_cores(trial: Callable[..., object], cases: Iterable[tuple]) -> list:
    """`trial(*case)` for each case, in order. Each worker has one thread and the caller's warning filters."""
    return Parallel(n_jobs=-1)(delayed(trial)(*case) for case in cases)
