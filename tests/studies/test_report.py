import re
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

from cln.cli import main
from cln.studies import (
    figures,
    html_report,
    plot_success,
    progress,
    quartile_curves,
    read_results,
    report,
    run_study,
    summarize,
    text_report,
    wilson_interval,
)
from tests.processes import ROOT
from tests.studies.support import before_trials, small


@pytest.mark.parametrize("successes, trials", [(0, 10), (1, 1), (45, 50), (50, 50), (9967, 10000)])
def test_wilson_interval_matches_scipy(successes, trials):
    expected = stats.binomtest(successes, trials).proportion_ci(method="wilson")
    assert wilson_interval(successes, trials) == pytest.approx(tuple(expected))


def ten_trials(**changes):
    columns = {
        "problem": "p",
        "method": "m",
        "settings": "",
        "has_target": True,
        "reached_target": [True] * 4 + [False] * 6,
        "epochs": [10, 20, 30, 40] + [100] * 5 + [0],
        "passes": [20, 40, 60, 80] + [200] * 5 + [0],
        "seconds": [1, 2, 3, 4] + [10] * 5 + [0],
        "loss": [*range(1, 10), np.nan],
        "stop": ["target_loss"] * 4 + ["diverged"] * 2 + ["max_epochs"] * 3 + ["error"],
        "error": [""] * 9 + ["MemoryError"],
    }
    return pd.DataFrame(columns | changes)


def test_the_summary_averages_successes_and_counts_failures_against_them():
    row = summarize(ten_trials()).iloc[0]
    assert (row.trials, row.errors, row.success_rate, row.epochs, row.passes, row.seconds) == (10, 1, 0.4, 25, 50, 2.5)
    assert row.diverged == 2
    assert row.seconds_to_solution == 60 / 4 and row.epochs_sd == pytest.approx(np.std([10, 20, 30, 40], ddof=1))
    expected = stats.ttest_1samp([10, 20, 30, 40], 0).confidence_interval()
    assert (row.epochs_low, row.epochs_high) == pytest.approx(tuple(expected))
    assert (row.loss, row.loss_low, row.loss_high) == (5.5, 2, 9)
    assert stats.quantile_test(np.arange(1, 11)).confidence_interval() == (2, 9)


def test_without_a_target_there_is_no_success_rate_and_all_trials_count():
    row = summarize(ten_trials(has_target=False, reached_target=False)).iloc[0]
    assert np.isnan(row.success_rate) and row.epochs == pytest.approx(600 / 9)
    row = summarize(ten_trials(reached_target=False)).iloc[0]
    assert row.success_rate == 0 and np.isnan(row.epochs) and row.seconds_to_solution == np.inf


def test_success_rises_at_each_solution_to_the_share_of_all_trials():
    axes = Figure().subplots()
    plot_success(axes, ten_trials())
    x, y = axes.lines[0].get_data()
    assert x[1:-1].tolist() == [1, 2, 3, 4] and y.tolist() == [0, 10, 20, 30, 40, 40]


def test_a_stopped_trial_keeps_its_last_loss():
    epochs, quartiles = quartile_curves([np.array([4.0]), np.array([9.0, 8, 6]), np.array([5.0, 2]), np.empty(0)])
    assert epochs.tolist() == [1, 2, 3] and quartiles.tolist() == [[4.5, 3, 3], [5, 4, 4], [7, 6, 5]]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.append(data.strip())


def test_the_command_prints_tables_and_writes_a_self_contained_page(unbroken, tmp_path, capsys):
    assert main(["report", str(unbroken), "--html", str(tmp_path / "report.html")]) == 0
    solved = read_results(unbroken).query("problem == 'xor' and method == 'lm'")["reached_target"].sum()
    low, high = wilson_interval(solved, 12)
    success = f"{100 * solved / 12:.1f} [{100 * low:.1f}, {100 * high:.1f}]"
    assert re.search(rf"lm +loss=cross-entropy +12 +{re.escape(success)}", capsys.readouterr().out.split("xor")[1])
    page = Page((tmp_path / "report.html").read_text())
    assert page.tags.count("svg") == page.tags.count("table") == 2 and success in page.texts
    assert page.links and all(link.startswith(("#", "data:")) for link in page.links)
    assert main(["report", str(unbroken), "--html", str(unbroken)]) == 1 and len(read_results(unbroken)) == 72


def test_a_large_grid_is_tabled_in_full_and_its_best_lines_are_plotted(out, monkeypatch):
    monkeypatch.setattr(figures, "LINES_A_PROBLEM", 2)
    run_study(small(3, {"name": "lm", "max_epochs": [1, 50, 2, 40]}, target_max_error=False), out, jobs=1)
    texts = Page(html_report(out)).texts
    assert [text for text in texts if text.startswith("lm ")] == ["lm max_epochs=50", "lm max_epochs=40"]
    assert {"max_epochs=1", "max_epochs=2", "The plots show the best 2 of these lines."} <= set(texts)


def test_trials_that_are_saved_while_a_page_is_drawn_do_not_change_it(out, monkeypatch):
    study = {**small(2), "method": [{"name": "aleco"}, {"name": "lm"}]}
    run_study(study, out, jobs=1)
    page, results = html_report(out), read_results(out)
    run_study({**study, "trials": 4}, out, jobs=1)
    monkeypatch.setattr(report, "read_results", lambda _: results)
    assert html_report(out) == page


def test_merging_and_reporting_do_not_wait_for_numba(unbroken, out):
    commands = [["merge", str(unbroken), "--out", str(out)], ["report", str(out)]]
    code = f"import sys, cln.cli; sys.exit(any(map(cln.cli.main, {commands})) or 'numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True, capture_output=True)


def test_users_text_stays_text_and_errors_are_explained(out, monkeypatch):
    text = r"_<script>$\x{$ & 水</script>"

    def fail(*_):
        raise RuntimeError(text)

    before_trials(monkeypatch, fail)
    run_study(small(2, {"name": "lm", "label": text}, label=text), out, jobs=1)
    page = Page(html_report(out))
    assert "script" not in page.tags and page.texts.count(text) == 3  # the heading, the table and the legend
    assert f"2 trials: RuntimeError: {text}" in text_report(out)


def test_a_file_with_no_trials_yet_is_reported_as_unfinished(out, monkeypatch):
    before_trials(monkeypatch, lambda *_: sys.exit())
    with pytest.raises(SystemExit):
        run_study(small(), out, jobs=1)
    assert text_report(out) == "runs.h5: unfinished, 0 of 5 trials" and "unfinished" in html_report(out)
    assert summarize(out).empty


def test_progress_is_plain_lines_in_a_log_and_a_bar_at_a_terminal(out, monkeypatch, capsys):
    monkeypatch.setattr(progress, "LINE_SECONDS", 0)
    run_study(small(), out, jobs=1)
    assert re.fullmatch(r"0 of 5 trials done\n(\d of 5 trials done, after \d+ s\n)+", capsys.readouterr().err)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    run_study(small(7), out, jobs=1)
    assert re.search(r"\r.*5/7.*\r100%.*7/7", capsys.readouterr().err, re.DOTALL)
    run_study(small(9), out, jobs=1, progress=False)
    assert capsys.readouterr().err == ""
