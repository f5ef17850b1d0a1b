"""A progress bar for long runs, at a terminal or in a notebook."""

import multiprocessing
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from cln.methods.method import LOSS
from cln.training.trainer import Observer, Trainer

QUIET_SECONDS = 1.0


def is_watched() -> bool:
    """Whether a person can see this run. Workers leave the terminal to whoever started them."""
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    has_screen = in_notebook or (sys.stderr is not None and sys.stderr.isatty())
    return has_screen and threading.current_thread() is threading.main_thread() and not multiprocessing.parent_process()


@contextmanager
def progress_bar(loss_unit: float) -> Iterator[Observer]:
    bar = None

    def update(trainer: Trainer) -> None:
        nonlocal bar
        if bar is None and trainer.seconds > QUIET_SECONDS:
            from tqdm import tqdm

            total = trainer.rules.max_epochs
            name = trainer.method.name
            bar = stack.enter_context(tqdm(desc=name, total=total, initial=trainer.epochs, unit="epoch", leave=False))
        if bar is not None:
            bar.set_postfix_str(f"loss {loss_unit * trainer.iterate.record[LOSS]:.4g}", refresh=False)
            bar.update(trainer.epochs - bar.n)

    with ExitStack() as stack:
        yield update
