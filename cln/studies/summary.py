"""The papers' kind of table: how often and how quickly each method solves each problem."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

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

    table = results if isinstance(results, pd.DataFrame) else read_results(results)
    rows = [dict(zip(CELL, key, strict=True)) | _summary(trials) for key, trials in table.groupby(CELL, sort=False)]
    return pd.DataFrame(rows, columns=None if rows else CELL)


def _summary(trials: pd.DataFrame) -> dict[str, Any]:
    from scipy.special import stdtrit

    aimed, solved, sound = trials["has_target"].any(), trials[trials["reached_target"]], trials[trials["error"] == ""]
    counted = solved if aimed else sound
    low, high = wilson_interval(len(solved), len(trials)) if aimed else (np.nan, np.nan)
    epochs = counted["epochs"]
    reach = stdtrit(len(epochs) - 1, 0.975) * epochs.sem() if len(epochs) > 1 else np.nan
    to_solution = trials["seconds"].sum() / len(solved) if len(solved) else np.inf
    return {
        "trials": len(trials),
        "errors": len(trials) - len(sound),
        "diverged": int((trials["stop"] == "diverged").sum()),
        "successes": len(solved),
        "success_rate": len(solved) / len(trials) if aimed else np.nan,
        "success_low": low,
        "success_high": high,
        "epochs": epochs.mean(),
        "epochs_sd": epochs.std(),
        "epochs_low": np.maximum(epochs.mean() - reach, 0),
        "epochs_high": epochs.mean() + reach,
        "passes": counted["passes"].mean(),
        "seconds": counted["seconds"].mean(),
        "seconds_to_solution": to_solution if aimed else np.nan,
        **_median_loss(trials["loss"].to_numpy()),
    }


def _median_loss(losses: np.ndarray) -> dict[str, float]:
    from scipy.special import bdtr

    ranked = np.sort(np.where(np.isnan(losses), np.inf, losses))  # a failed trial ranks last, and is not dropped
    outside = int((bdtr(np.arange(len(ranked)), len(ranked), 0.5) <= 0.025).sum())
    low, high = (ranked[outside - 1], ranked[-outside]) if outside else (np.nan, np.nan)
    return {"loss": float(np.median(ranked)), "loss_low": low, "loss_high": high}
