"""Neruda's Figures 3 and 4: does the canonical GA lower the error twice as fast as the standard one?"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from cln import studies
from scripts.pages import ROOT, table

STUDY = "data/canonical-ga.toml"
FIGURES = {"xor-rbf": ("Figure 3: XOR", "ga-xor.png"), "sin-mesh": ("Figure 4: sin x sin y", "ga-sin.png")}
PANELS = {
    "redraw": "the paper's set-up, units redrawn",
    "step": "the paper's set-up, steps",
    "defaults": "cln's defaults",
}
EQUAL = ["redraw", "bounded redraw", "step", "bounded step", "defaults"]
AS_PUBLISHED = [("redraw", "bounded redraw"), ("step", "bounded step")]
SHARE_OF_BUDGET = 0.2
RESAMPLES = 1000


def _speed_up(standard: np.ndarray, canonical: np.ndarray) -> float:
    """The ratio of their median generations to the standard GA's median loss at a fixed generation."""
    threshold = np.median(standard[:, int(SHARE_OF_BUDGET * standard.shape[1]) - 1])
    slow, fast = (
        np.median(np.where(curves[:, -1] <= threshold, 1 + (curves > threshold).sum(axis=1), np.inf))
        for curves in (standard, canonical)
    )
    return slow / fast


def _with_interval(standard: np.ndarray, canonical: np.ndarray) -> tuple[float, float, float]:
    resamples = np.random.default_rng(0).integers(len(standard), size=(RESAMPLES, len(standard)))
    low, high = np.quantile([_speed_up(standard[trials], canonical[trials]) for trials in resamples], [0.025, 0.975])
    return _speed_up(standard, canonical), low, high


def _draw(path: Path, results: Any, title: str, file: str) -> None:
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    figure.suptitle(title)
    for axes, (ending, heading) in zip(figure.subplots(1, len(PANELS), sharey=True), PANELS.items(), strict=True):
        studies.plot_learning_curves(axes, path, results[results["method"].str.endswith(ending)].assign(settings=""))
        axes.set(title=heading, xlabel="generation")
        axes.legend(loc="lower left", frameon=False)
        axes.label_outer()
    figure.savefig(ROOT / "docs" / file, dpi=80, metadata={"Software": None})


def measure() -> str:
    curves, found = {}, []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "runs.h5")
        studies.run_study(ROOT / STUDY, path, jobs=1, progress=False)
        results = studies.read_results(path)
        for (problem, method), trials in results.groupby(["problem", "method"]):
            curves[problem, method] = np.array(studies.read_histories(path, rows=trials.sort_values("trial").index))
        for problem, (title, file) in FIGURES.items():
            _draw(path, results[results["problem"] == problem], title, file)

    def row(standard: str, canonical: str) -> list[str]:
        cells = [standard, canonical]
        for problem in FIGURES:
            pair = curves[problem, f"standard, {standard}"], curves[problem, f"canonical, {canonical}"]
            found.append(_with_interval(*pair))
            cells.append("{:.2f} [{:.2f}, {:.2f}]".format(*found[-1]))
            cells += [" / ".join(f"{np.median(each[:, -1]):.2g}" for each in pair)]
        return cells

    header = ["standard GA", "canonical GA", "XOR: speed-up", "final losses", "sin: speed-up", "final losses"]
    equal, as_published = [row(each, each) for each in EQUAL], [row(*pair) for pair in AS_PUBLISHED]
    speed_ups, _, upper_limits = np.transpose(found)
    pictures = "\n\n".join(f"![{title}]({file})" for title, file in FIGURES.values())
    return f"""
## The canonical GA

Neruda reports that the canonical GA lowers the error about twice as fast as the standard one, on XOR and sin x sin y.
Here the median speed-up over {len(found)} comparisons is {np.median(speed_ups):.2f}x, the greatest is
{speed_ups.max():.2f}x, and {(upper_limits >= 2).sum()} of their intervals reach 2x. The paper gives no net sizes, rates
or ranges, so no rerun can rule out 2x at its own settings.

The figures show `{STUDY}`'s {results["trial"].nunique()} trials of each method, as the median loss in a
band between the quartiles.

{pictures}

The speed-up is the ratio of median generations to the loss that the standard GA typically has after
{SHARE_OF_BUDGET:.0%} of its generations, with a 95% bootstrap interval. Final losses are medians, standard / canonical.
With the same mutation on both sides, which measures the ordering alone:

{table(header, equal)}

As in the paper, where only the canonical GA's mutation is bounded by a unit's neighbours, and so is gentler:

{table(header, as_published)}
"""
