"""Many trials of many methods: problems, study files, executors, results and reports."""

from typing import TYPE_CHECKING, Any

from cln.studies.merging import merge_results
from cln.studies.plots import plot_learning_curves, plot_success, quartile_curves
from cln.studies.problems import Problem, built_in_problem
from cln.studies.progress import Tally
from cln.studies.report import html_report, text_report
from cln.studies.results import read_histories, read_networks, read_results
from cln.studies.summary import summarize, wilson_interval

if TYPE_CHECKING:
    from cln.studies.running import run_study

__all__ = [
    "Problem",
    "Tally",
    "built_in_problem",
    "html_report",
    "merge_results",
    "plot_learning_curves",
    "plot_success",
    "quartile_curves",
    "read_histories",
    "read_networks",
    "read_results",
    "run_study",
    "summarize",
    "text_report",
    "wilson_interval",
]


def __getattr__(name: str) -> Any:
    if name != "run_study":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from cln.studies.running import run_study  # the one part that needs Numba, which is slow to load

    return run_study
