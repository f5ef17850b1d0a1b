"""Many trials of many methods: problems, study files, executors, results and reports."""

from typing import TYPE_CHECKING

from cln._exports import lazily

if TYPE_CHECKING:
    from cln.studies.merging import merge_results as merge_results
    from cln.studies.plots import plot_learning_curves as plot_learning_curves
    from cln.studies.plots import plot_success as plot_success
    from cln.studies.plots import quartile_curves as quartile_curves
    from cln.studies.problems import Problem as Problem
    from cln.studies.problems import built_in_problem as built_in_problem
    from cln.studies.progress import Tally as Tally
    from cln.studies.report import html_report as html_report
    from cln.studies.report import text_report as text_report
    from cln.studies.results import read_histories as read_histories
    from cln.studies.results import read_networks as read_networks
    from cln.studies.results import read_results as read_results
    from cln.studies.running import run_study as run_study
    from cln.studies.summary import summarize as summarize
    from cln.studies.summary import wilson_interval as wilson_interval

__getattr__, __dir__, __all__ = lazily(__name__)
