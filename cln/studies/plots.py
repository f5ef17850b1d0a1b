"""A study's two plots: success against time, and learning curves. They draw on Matplotlib axes that are given."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cln.storage.atomic import PathLike
from cln.studies.design import line_name
from cln.studies.results import open_histories
from cln.studies.summary import CELL

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

CURVE_TRIALS = 1000
_POINTS = 200

Colors = Mapping[tuple[str, str], str]
"""Matplotlib colours by (method, settings). Other lines take the default colours in turn."""


def plot_success(axes: Axes, results: pd.DataFrame, colors: Colors | None = None) -> None:
    """Draw the share of trials solved within each time, a line for each cell in these rows of `read_results`."""
    seconds = results.loc[results["seconds"] > 0, "seconds"]
    first, last = (seconds.min() / 1.2, seconds.max() * 1.2) if len(seconds) else (0.1, 1.0)
    for trials, style in _lines(results, colors or {}):
        times = np.sort(trials.loc[trials["reached_target"], "seconds"])
        corners = times[np.unique(np.linspace(0, len(times) - 1, min(len(times), _POINTS)).round().astype(int))]
        x = np.concatenate([[first], corners, [last]])
        axes.step(x, 100 * np.searchsorted(times, x, side="right") / len(trials), where="post", **style)
    axes.set(xscale="log", xlim=(first, last), ylim=(-2, 102), xlabel="seconds", ylabel="trials solved, %")


def plot_learning_curves(axes: Axes, path: PathLike, results: pd.DataFrame, colors: Colors | None = None) -> None:
    """Draw the median loss by epoch, in a band between its quartiles, for these rows of `read_results(path)`.

    Each cell's first 1000 trials are used.
    """
    lowest = np.inf
    with open_histories(path, "loss") as read:
        for trials, style in _lines(results, colors or {}):
            epochs, (low, median, high) = quartile_curves(read(trials.head(CURVE_TRIALS)))
            axes.plot(epochs, median, marker="o" if len(epochs) == 1 else "", **style)
            axes.fill_between(epochs, low, high, color=style["color"], alpha=0.18, linewidth=0)
            lowest = min(lowest, median[median > 0].min(initial=np.inf))
    axes.set(xlabel="epoch", ylabel="loss")
    if np.isfinite(lowest):
        axes.set(xscale="log", yscale="log")


def quartile_curves(histories: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Some epochs (points,), and the quartiles of the histories there (3, points).

    A trial that has stopped keeps its last value. Dropping it would leave only the worst trials in the tail.
    """
    histories = [history for history in histories if len(history)]
    if not histories:
        return np.empty(0), np.empty((3, 0))
    epochs = np.unique(np.geomspace(1, max(map(len, histories)), _POINTS).round().astype(int))
    values = np.array([history[np.minimum(epochs, len(history)) - 1] for history in histories])
    values[~np.isfinite(values)] = np.finfo(float).max
    quartiles = np.quantile(values, [0.25, 0.5, 0.75], axis=0)
    return epochs, np.where(quartiles < 1e100, quartiles, np.nan)  # a log axis overflows on a diverged loss


def _lines(results: pd.DataFrame, colors: Colors) -> Iterator[tuple[pd.DataFrame, dict[str, Any]]]:
    several_problems = results["problem"].nunique() > 1
    for number, ((problem, method, settings), trials) in enumerate(results.groupby(CELL, sort=False)):
        label = f"{problem}: " * several_problems + line_name(method, settings)
        # Matplotlib reads $...$ as mathematics, and hides a label that starts with an underscore.
        label = " " * label.startswith("_") + label.replace("$", r"\$")
        yield trials, {"label": label, "color": colors.get((method, settings), f"C{number % 10}"), "linewidth": 1.6}
