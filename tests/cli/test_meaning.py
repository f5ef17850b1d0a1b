"""What the command takes a table's columns and labels to mean, and that Python agrees."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cln
from cln.cli import _parser
from cln.cli._dataset import read_dataset
from cln.estimators.labels import find_labels

SMALL = ["--hidden", "3", "--jobs", "1"]
QUICK = {"hidden": 4, "ridge": 0.01, "n_networks": 1, "max_epochs": 40, "random_state": 0}
COUNT, RNG = np.arange(40), np.random.default_rng(0)
X, SIZES, CODES = RNG.normal(size=40), RNG.choice(np.arange(10, 200), 40, False), RNG.choice(10**6, 40, False)


def fit(command, table, *options):
    table.to_csv("table.csv", index=False)
    return command("fit", "table.csv", "--target", "y", "--out", "m.h5", *SMALL, *options)


def predicted(command, table, **options):
    table.to_csv("new.csv", index=False, **options)
    out, err = command("predict", "m.h5", "new.csv")
    assert err == ""
    return pd.read_csv(io.StringIO(out)).iloc[:, 0].tolist()


@pytest.mark.parametrize(
    ("name", "values", "said"),
    [
        ("id", COUNT + 1, "Leaving"),
        ("Sample No.", CODES, "Leaving"),
        ("PatientID", SIZES, "Leaving"),
        ("house_id", COUNT, "Leaving"),
        ("house_id", CODES, "Leaving"),
        ("Tube ID", [f"T{k}" for k in COUNT], "Leaving"),
        ("", SIZES, "Leaving"),
        ("Unnamed: 0", COUNT, "Leaving"),
        ("day", [f"{k % 28 + 1:02}.01.2020" for k in COUNT], "Splitting"),
        ("timestamp", 1.7e9 + COUNT / 4, "Splitting"),
        ("batch", COUNT // 4, "Splitting"),
        ("machine id", COUNT % 8, "Splitting"),
        ("time", COUNT / 4, None),
        ("batch size", 2 ** (COUNT % 8), None),
        ("Tube ID", 20 + 5 * (COUNT % 6), "Keeping"),
        ("Tube ID", SIZES, "Keeping"),
        ("Tube ID", COUNT + 10, "Keeping"),
        ("ID", SIZES, "Keeping"),
        ("pipe ID", COUNT / 7, "Keeping"),
        ("specimen_id", COUNT // 2, "Splitting"),
        ("specimen_id", [f"S{k // 4}" for k in COUNT], "Splitting"),
        ("voltage", COUNT + 1, "Keeping"),
        ("remark", [f"n{min(k, 30)}" for k in COUNT], "Keeping"),
        ("Reynolds number", CODES, None),
        ("acid", CODES, None),
        ("", X, None),
    ],
)
@pytest.mark.parametrize("copies", [1, 2])
def test_name_and_values_must_both_mark_an_identifier(tmp_path, caplog, name, values, said, copies):
    pd.concat([pd.DataFrame({name: values, "x": X, "y": X})] * copies).to_csv(tmp_path / "t.csv", index=False)
    found = read_dataset(_parser().parse_args(["fit", str(tmp_path / "t.csv"), "--target", "y"]))
    assert found.X.shape[1] == (1 if said in ("Leaving", "Splitting") else 2)
    if copies == 1:
        assert re.findall("Leaving|Keeping|Splitting", caplog.text) == ([said] if said else [])


def test_a_table_without_names_loses_only_its_row_numbers(tmp_path):
    pd.DataFrame(np.c_[COUNT + 1, SIZES, COUNT + 1990, X]).to_csv(tmp_path / "t.csv", index=False, header=False)
    words = ["fit", str(tmp_path / "t.csv"), "--target", "4", "--header-line", "0"]
    assert list(read_dataset(_parser().parse_args(words)).X) == ["2", "3"]
    assert list(read_dataset(_parser().parse_args([*words, "--keep", "1"])).X) == ["1", "2", "3"]


def test_only_case_and_surrounding_spaces_merge_labels(command):
    labels = ["mesh_1_11", "mesh_11_1", "a b", "ab", "(ab)", "ab.", "Steel", " STEEL ", "m²", "m2"]
    table = pd.DataFrame({"kind": labels * 4, "y": X})
    fit(command, table)
    assert len(cln.load("m.h5").columns_.categories[0]) == 9
    assert predicted(command, table) == pytest.approx(cln.load("m.h5").predict(table[["kind"]]))
    Path("new.csv").write_text("kind\nmesh_111\nMESH_1_11\n")
    assert "taking 'mesh_111', not learnt" in command("predict", "m.h5", "new.csv").err


@pytest.mark.parametrize(
    ("labels", "known", "places"),
    [
        (["2.0", "2.50", 3, "02"], ["2", "2.5", "3.0"], [0, 1, 2, -1]),
        (["1.1", "1.10"], ["1.1"], [0, -1]),
        ([7, "7", 7.0], ["007"], [0, -1, 0]),
        ([True, "false", 1.0], ["FALSE", "TRUE"], [1, 0, 1]),
        (["MPa", " mPa", "STEEL", "brass"], ["mPa", "steel", "Brass", "BRASS"], [-1, 0, 1, -1]),
        (["0.1", str(2**60 + 1)], [float(np.float32(0.1)), 2**60], [0, -1]),
    ],
)
def test_other_spellings_of_a_label(labels, known, places):
    assert find_labels(labels, known) == places


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("gap", [True, False])
def test_a_model_from_python_predicts_alike_in_the_command(command, named, gap):
    table = pd.DataFrame({"grade": COUNT % 3, "heated": X > 0, "lit": COUNT % 2 == 0, "code": ["007", "010"] * 20})
    table = table.where(table.index.to_series() > 3, axis=0) if gap else table
    typed = table.astype({"grade": "category", "lit": "category", "code": "category"}).assign(x=X)
    typed = typed if named else typed.set_axis(range(5), axis=1)
    model = cln.Regressor(**QUICK).fit(typed, X + COUNT % 6)
    cln.save(model, "m.h5")
    table = table.assign(x=X).astype({"grade": float})
    for each in (table, table.replace({"heated": {True: "TRUE", False: "false"}, "lit": {True: "TRUE"}})):
        assert predicted(command, each) == pytest.approx(model.predict(typed))
        assert predicted(command, each, sep=";", decimal=",") == pytest.approx(model.predict(typed))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("gap", ["", "TRUE"])
def test_a_model_from_the_command_predicts_alike_in_python(command, gap):
    heated = [gap, *np.where(X > 0, "TRUE", "FALSE")[1:]]
    table = pd.DataFrame({"grade": COUNT % 3 * 1.0, "heated": heated, "y": np.where(COUNT % 3, "TRUE", "FALSE")})
    for options, classes in (([], [False, True]), (["y"], ["FALSE", "TRUE"])):
        fit(command, table, "--text", "grade", *options)
        model, read = cln.load("m.h5"), pd.read_csv("table.csv").astype({"grade": int})
        assert model.classes_.tolist() == classes
        assert model.score(read[["grade", "heated"]], read["y"]) == 1
        assert predicted(command, table) == read["y"].tolist()


@pytest.mark.parametrize("name", ["line", "index", "level_0", "self", "a/b", "%s {0}", "$x^$", "T (°C)", "None", "a,b"])
def test_awkward_names(command, name):
    table = pd.DataFrame({name: X[:12], "y": X[:12]})
    fit(command, table)
    assert predicted(command, table) == pytest.approx(X[:12], abs=0.05)
    command("fit", "table.csv", "--target", name, "--out", "m.h5", *SMALL)
    assert predicted(command, table) == pytest.approx(X[:12], abs=0.05)


@pytest.mark.parametrize("copies", [1, 2])
def test_the_score_on_repeats_of_few_rows(command, copies):
    rng = np.random.default_rng(1)
    plant = rng.integers(0, 4, 3000)
    y = 1 * (rng.random(3000) < np.array([0.1, 0.3, 0.7, 0.9])[plant])
    table = pd.DataFrame({"plant": np.array(list("abcd"))[plant], "y": y})
    out = fit(command, pd.concat([table] * copies)).out
    assert float(re.search(r"accuracy +(\S+)", out)[1]) == pytest.approx(0.8, abs=0.05)


def test_rows_that_lack_some_targets_are_told_from_those_with_none(command):
    pd.DataFrame({"x": X, "a": np.where(COUNT < 2, np.nan, X), "b": np.where(COUNT < 5, np.nan, X)}).to_csv("t.csv")
    err = command("fit", "t.csv", "--target", "a", "b", *SMALL).err
    assert "2 rows with no target, at line 2, 3" in err
    assert "Using 3 rows with only some of the targets" in err


def test_standard_output_may_be_closed(command, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("sys.stdout", None)
        fit(command, pd.DataFrame({"x": X, "y": X}))
        assert "standard output is closed" in command("predict", "m.h5", "table.csv", status=1).err
        command("predict", "m.h5", "table.csv", "--out", "p.csv")
    assert len(pd.read_csv("p.csv")) == 40
