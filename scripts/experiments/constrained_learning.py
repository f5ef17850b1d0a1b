"""Tables 1-4 of the constrained-learning paper, beside its published figures."""

import math
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

from cln import studies
from scripts.pages import ROOT, public_data, table

HEADER = ["method", "paper: success", "paper: epochs", "success (95% interval)", "epochs", "passes", "ms a solution"]


def _epochs(mean: float, deviation: float) -> str:
    return "" if math.isnan(mean) else f"{mean:.0f}" if math.isnan(deviation) else f"{mean:.0f} ± {deviation:.0f}"


def _row(ours: Any, published: pd.DataFrame) -> list[object]:
    paper = ["", ""]
    if (name := ours.method.removesuffix(", as printed")) in published.index:
        theirs = published.loc[name]
        paper = [f"{theirs.success_percent}%", _epochs(theirs.epochs, theirs.epochs_sd)]
    label = f"aleco, {ours.settings}" if ours.method == "aleco" else ours.method
    success = f"{100 * ours.success_rate:.1f}% ({100 * ours.success_low:.0f}-{100 * ours.success_high:.0f})"
    work = [f"{ours.passes:.0f}", 1e3 * ours.seconds_to_solution] if ours.successes else ["", ""]
    return [label, *paper, success, _epochs(ours.epochs, ours.epochs_sd), *work]


def measure() -> str:
    public_data("proben1/cancer3.dt")
    with tempfile.TemporaryDirectory() as folder:
        studies.run_study(ROOT / "data/constrained-learning.toml", Path(folder, "runs.h5"))
        summary = studies.summarize(Path(folder, "runs.h5"))
    sections = []
    for (number, problem), published in pd.read_csv(ROOT / "data/published_tables.csv").groupby(["table", "problem"]):
        rows = [_row(each, published.set_index("method")) for each in summary[summary.problem == problem].itertuples()]
        sections.append(f"### Table {number}: {problem}\n\n{table(HEADER, rows)}")
    return "\n\n".join(sections)
