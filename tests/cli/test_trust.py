"""Splits, codes, intervals and the positive class, through the command."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cln
from cln.cli._splitting import find_split

RNG = np.random.default_rng(5)
X = RNG.random(120)
LINE = pd.DataFrame({"x": X, "y": 3 * X + 0.1 * RNG.normal(size=120)})


def fit(command, table, *options, status=0):
    table.to_csv("t.csv", index=False)
    return command("fit", "t.csv", "--target", "y", "--out", "m.h5", "--hidden", 6, *options, status=status)


def r2(printed):
    return float(re.search(r"R2\s+(\S+)", printed.out)[1])


@pytest.mark.parametrize(("name", "options"), [("Specimen", []), ("coupon", ["--group", "coupon"])])
def test_specimens_are_held_out_whole(command, name, options):
    rng = np.random.default_rng(0)
    which = np.repeat(np.arange(30), 6)
    table = pd.DataFrame(rng.normal(size=(30, 4))[which] + 0.2 * rng.normal(size=(180, 4))).add_prefix("x")
    printed = fit(command, table.assign(**{name: which}, y=rng.normal(size=30)[which]), *options)
    assert r2(printed) < 0.3
    model = cln.load("m.h5")
    assert name not in model.feature_names_in_
    assert f"Split: {model.held_out_['split']}" in printed.out and repr(name) in model.held_out_["split"]


@pytest.mark.parametrize("layout", ["%Y-%m-%d %H:%M", "%d/%m/%Y", "%m/%d/%Y", "%d-%b-%Y"])
def test_the_future_is_predicted_from_the_past(layout):
    days = np.random.default_rng(0).permutation(80)
    table = pd.DataFrame({"when": (pd.Timestamp("2020-01-20") + pd.to_timedelta(days, "D")).strftime(layout)})
    cv = find_split(table, None, None, set()).cv
    assert [(days[past].max() + 1, days[future].min()) for past, future in cv] == [(k, k) for k in range(30, 80, 10)]


def test_a_named_time_splits_and_may_stay_an_input(command):
    printed = fit(command, LINE.assign(hour=np.arange(120) / 4), "--time", "hour", "--keep", "hour")
    assert "stretches of 'hour'" in printed.out and r2(printed) > 0.9
    assert cln.load("m.h5").feature_names_in_.tolist() == ["x", "hour"]


def test_a_named_code_is_missing_in_fitting_and_predicting(command):
    printed = fit(command, LINE.mask(np.arange(240).reshape(120, 2) % 11 == 0, 2.0), "--missing", 2)
    assert "Taking 2 as missing, in 22 cells" in printed.err
    Path("new.csv").write_text("x,other\n2,0\n,0\n0.9,0\n")
    coded, empty, plain = pd.read_csv(io.StringIO(command("predict", "m.h5", "new.csv").out))["y"]
    assert coded == empty
    assert plain == pytest.approx(2.7, abs=0.1)


def test_intervals_and_rows_outside_are_written(command):
    fit(command, LINE.assign(z=-100 * LINE.y), "--target", "z", "--plot")
    Path("new.csv").write_text("x\n0.5\n340\n")
    printed = command("predict", "m.h5", "new.csv", "--interval", 0.8)
    table = pd.read_csv(io.StringIO(printed.out))
    assert list(table) == ["y", "z", "y_low", "y_high", "z_low", "z_high", "outside"]
    low, high = cln.load("m.h5").predict_interval(pd.DataFrame({"x": [0.5]}), 0.8)
    assert table.iloc[0, 2:6].tolist() == pytest.approx([low[0, 0], high[0, 0], low[0, 1], high[0, 1]])
    assert table["outside"].tolist() == [False, True]
    assert printed.err.count("far beyond") == 1
    assert "between 0 and 1" in command("predict", "m.h5", "new.csv", "--interval", 90, status=1).err


def test_the_positive_class_is_the_one_that_rises(command):
    table = LINE.assign(y=np.where(LINE.y > 1.5, "fail", "pass"))
    printed = fit(command, table, "--increasing", "x")
    assert "probability of 'pass'" in printed.err and "contradict" in printed.err
    assert "contradict" not in fit(command, table, "--increasing", "x", "--positive", "FAIL").err
    assert cln.load("m.h5").score(table[["x"]], table.y) > 0.9
    assert "needs a regressor" in command("predict", "m.h5", "t.csv", "--interval", status=1).err
    assert "must be 'fail' or 'pass'" in fit(command, table, "--increasing", "x", "--positive", "ok", status=1).err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--group", "y"], "cannot name a target"),
        (["--time", "word"], "numbers or dates"),
        (["--group", "one"], "only one value"),
        (["--time", "one"], "different times"),
        (["--positive", "a"], "needs one of them"),
        (["--target-transform", "log"], "positive targets"),
    ],
)
def test_options_that_cannot_work_are_refused(command, options, message):
    assert message in fit(command, LINE.assign(word=["a", "b"] * 60, one=1, y=X - 0.5), *options, status=1).err
