"""The papers' kind of table: how often and how quickly each method solves each problem."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from cln.storage.atomic import PathLike
from cln.studies.results import read_results

if TYPE_CHECKING:
    import pandas as pd

CELL = ["problem", "method", "settings"]
_Z = 1.959963984540054  # the normal quantile of a 95% interval


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """Wilson's 95% score interval for a success rate."""
    centre = successes + _Z**2 / 2
    reach = _Z * (successes * (trials - successes) / trials + _Z**2 / 4) ** 0.5
    low, high = (centre - reach) / (trials + _Z**2), (centre + reach) / (trials + _Z**2)
    return low if successes else 0.0, high if successes < trials else 1.0


def summarize(results: pd.DataFrame | PathLike) -> pd.DataFrame:
    """A row for each problem, method and settings in a results file, or in a DataFrame from `read_results`.

    trials, errors, diverged, successes: counts; a trial that raised an error is no success
    success_rate, _low, _high: from 0 to 1, with Wilson's 95% interval; NaN where there is no target
    epochs, _sd, _low, _high: the mean, its sample deviation and Student's 95% interval
    passes, seconds: means; like epochs, over the successes, or all trials where there is no target
    seconds_to_solution: the seconds of all trials, failures too, for each success
    loss, _low, _high: the median final loss, with a 95% interval from order statistics
    """
    import pandas as pd
    from scipy.special import stdtrit

    table = results if isinstance(results, pd.DataFrame) else read_results(results)
    cells = table.groupby(CELL, sort=False, observed=True)
    codes, trials = cells.ngroup().to_numpy(), cells.size()
    aimed, successes = cells["has_target"].any().to_numpy(), cells["reached_target"].sum().to_numpy()
    failed, diverged = (table["error"] != "").to_numpy(), (table["stop"] == "diverged").to_numpy()
    counted = np.where(aimed[codes], table["reached_target"], ~failed)
    work = table.loc[counted, ["epochs", "passes", "seconds"]].groupby(codes[counted])
    mean, epochs = (each.reindex(range(len(trials))) for each in (work.mean(), work["epochs"].agg(["size", "std"])))
    reach = stdtrit(epochs["size"] - 1, 0.975) * epochs["std"] / epochs["size"] ** 0.5
    low, high = np.reshape(list(map(wilson_interval, successes, trials)), (-1, 2)).T
    to_solution = np.where(successes, cells["seconds"].sum() / successes, np.inf)
    return trials.reset_index(name="trials").assign(
        errors=np.bincount(codes[failed], minlength=len(trials)),
        diverged=np.bincount(codes[diverged], minlength=len(trials)),
        successes=successes,
        success_rate=np.where(aimed, successes / trials, np.nan),
        success_low=np.where(aimed, low, np.nan),
        success_high=np.where(aimed, high, np.nan),
        epochs=mean["epochs"],
        epochs_sd=epochs["std"],
        epochs_low=(mean["epochs"] - reach).clip(lower=0),
        epochs_high=mean["epochs"] + reach,
        passes=mean["passes"],
        seconds=mean["seconds"],
        seconds_to_solution=np.where(aimed, to_solution, np.nan),
        **_median_losses(table["loss"].to_numpy(), codes, trials.to_numpy()),
    )


def _median_losses(losses: np.ndarray, codes: np.ndarray, sizes: np.ndarray) -> dict[str, np.ndarray]:
    """Each cell's median and its interval. `codes` (trials,) number the cells, which have these `sizes` (cells,)."""
    from scipy.special import bdtr

    losses = np.where(np.isnan(losses), np.inf, losses)  # a failed trial ranks last, and is not dropped
    ranked, stops = losses[np.lexsort((losses, codes))], sizes.cumsum()
    starts = stops - sizes
    ranks = {size: np.count_nonzero(bdtr(np.arange(size), size, 0.5) <= 0.025) for size in set(sizes.tolist())}
    rank = np.array([ranks[size] for size in sizes.tolist()], int)  # of each end of the interval; 0 if too few trials
    inward = np.maximum(rank - 1, 0)
    return {
        "loss": ranked[starts + (sizes - 1) // 2] / 2 + ranked[starts + sizes // 2] / 2,
        "loss_low": np.where(rank, ranked[starts + inward], np.nan),
        "loss_high": np.where(rank, ranked[stops - 1 - inward], np.nan),
    }
