import numpy as np
import pandas as pd
import pytest

import cln
from tests.processes import run_python

QUICK = {"hidden": 4, "ridge": 0.1, "n_networks": 3, "max_epochs": 15, "random_state": 0, "method": "lbfgs"}
X = np.random.default_rng(0).normal(5.0, 3.0, (40, 3))
X[::7, 1] = np.nan
SUM, THIRDS = X[:, 0] + X[:, 2], np.digitize(X[:, 0], [4, 6])
BOUNDS = [
    cln.Bounded(3.3, 9.1, 0),
    cln.Bounded(low=0.1, output=1),
    cln.Bounded(high=7.7, output=2),
    cln.Bounded(-9, 25, 3),
]

CASES = {
    "one target": (cln.Regressor, SUM, {"ridge": "auto"}),
    "bounded targets": (cln.Regressor, np.column_stack([SUM] * 5), {"constraints": BOUNDS}),
    "deep": (cln.Regressor, SUM[:, None], {"hidden": (4, 3), "activation": "gaussian"}),
    "two classes": (cln.Classifier, SUM > 10, {"activation": "logistic", "method": cln.methods.LBFGS(5)}),
    "text classes": (cln.Classifier, np.array(["Adélie", "Gentoo", "x"])[THIRDS], {"class_weight": {"x": 2.0}}),
    "numbered classes": (cln.Classifier, 10 * THIRDS, {"class_weight": "balanced"}),
    "several labels": (cln.Classifier, (X[:, ::2] > 5).astype(int), {}),
}


@pytest.fixture(scope="module", params=CASES)
def model(request):
    kind, y, settings = CASES[request.param]
    return kind(**QUICK | settings).fit(X, y)


def test_a_loaded_model_predicts_and_refits_alike(model, tmp_path, request):
    cln.save(model, tmp_path / "model.h5")
    loaded = cln.load(tmp_path / "model.h5")
    assert loaded.predict(X).tolist() == model.predict(X).tolist()
    assert (loaded.held_out_, loaded.notes_, loaded.n_iter_) == (model.held_out_, model.notes_, model.n_iter_)
    assert np.array_equal(loaded.feature_importances_, model.feature_importances_)
    loaded.fit(X, CASES[request.node.callspec.params["model"]][1])
    assert np.array_equal(loaded.input_jacobian(X), model.input_jacobian(X))


def test_many_names_and_accented_labels_reach_a_new_process(tmp_path):
    wide = pd.DataFrame(np.eye(2, 5000), columns=[f"a long column name, № {j}" for j in range(5000)])
    model = cln.Classifier(**QUICK).fit(wide, np.array(["Adélie", "Gentoo"]))
    cln.save(model, tmp_path / "model.h5")
    code = """
import sys, cln, numpy, pandas
model = cln.load(sys.argv[1])
wide = pandas.DataFrame(numpy.eye(2, 5000), columns=model.feature_names_in_)
print(ascii([wide.columns[-1], model.predict(wide).tolist(), model.predict_proba(wide).tolist()]))
"""
    expected = [wide.columns[-1], ["Adélie", "Gentoo"], model.predict_proba(wide).tolist()]
    assert run_python(code, tmp_path / "model.h5") == ascii(expected)


def test_a_saved_model_predicts_without_scikit_learn(tmp_path):
    table = pd.DataFrame({"kind": ["a", "b"] * 20, "size": X[:, 0]})
    model = cln.Classifier(**QUICK).fit(table, THIRDS)
    cln.save(model, tmp_path / "model.h5")
    code = """
import sys, pandas
from cln.estimators.fitted_classifier import FittedClassifier
from cln.storage.hdf5 import read_tree
model = FittedClassifier.from_tree(read_tree(sys.argv[1], "classifier")[1])
print(model.predict_proba(pandas.DataFrame({"size": [2.0], "kind": ["b"]})).tolist(), "sklearn" in sys.modules)
"""
    expected = model.predict_proba(pd.DataFrame({"kind": ["b"], "size": [2.0]})).tolist()
    assert run_python(code, tmp_path / "model.h5") == f"{expected} False"


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-4)])
def test_onnxruntime_agrees(model, tmp_path, dtype, tolerance):
    onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    onnx.checker.check_model(model.to_onnx(tmp_path / "model.onnx", dtype), full_check=True)
    rows = np.vstack([X, 100 * X, -100 * X])
    outputs = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"X": rows.astype(dtype)})
    if isinstance(model, cln.Classifier):
        assert outputs[0].tolist() == model.predict(rows).tolist()
        np.testing.assert_allclose(outputs[1], model.predict_proba(rows), atol=tolerance)
    else:
        np.testing.assert_allclose(outputs[0], model.predict(rows).reshape(120, -1), tolerance, tolerance)
    if model.constraints:
        first = outputs[0][:, 0].astype(float)
        assert 3.3 <= first.min() <= first.max() <= 9.1


def test_onnx_refuses_text_and_rbf_nets():
    pytest.importorskip("onnx")
    with pytest.raises(ValueError, match="these are text: 'kind'"):
        cln.Regressor(**QUICK).fit(pd.DataFrame({"kind": ["a", "b"] * 20}), SUM).to_onnx()
    with pytest.raises(ValueError, match="not RBF"):
        cln.Regressor(architecture="rbf", **QUICK).fit(X, SUM).to_onnx()


def test_labels_that_a_file_cannot_hold_are_named_and_nothing_is_written(tmp_path):
    days = np.array(["2020-01-01", "2020-01-02"] * 5, "datetime64[D]")
    model = cln.Classifier(2, ridge=1.0, n_networks=1, max_epochs=2).fit(np.arange(10.0)[:, None], days)
    with pytest.raises(ValueError, match="classes cannot be saved"):
        cln.save(model, tmp_path / "model.h5")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("bound", [cln.Bounded(high=1e9), cln.Bounded(low=-1e20), cln.Bounded(-1e60, 1e60)], ids=str)
def test_float32_is_right_under_a_far_bound(bound):
    onnxruntime = pytest.importorskip("onnxruntime")
    model = cln.Regressor(constraints=[bound], **QUICK).fit(X, SUM)
    exported = model.to_onnx(dtype=np.float32)
    (found,) = onnxruntime.InferenceSession(exported.SerializeToString()).run(None, {"X": X.astype(np.float32)})
    np.testing.assert_allclose(found[:, 0], model.predict(X), atol=1e-4)
    assert len({node.name for node in exported.graph.node} - {""}) == len(exported.graph.node)


@pytest.mark.parametrize(
    ("inputs", "y", "cause"),
    [
        (X + np.array([1.7e9, 0, 0]), SUM, "column 0"),
        (X * [1, 1, 1e-50], SUM, "column 2"),
        (X * [1e50, 1, 1], SUM, "column 0"),
        (X, SUM + 1e8, "the target"),
    ],
)
def test_float32_is_refused_where_it_cannot_hold_the_data(inputs, y, cause, tmp_path):
    pytest.importorskip("onnx")
    with pytest.raises(ValueError, match=f"too coarse.*{cause}.*float64"):
        cln.Regressor(**QUICK).fit(inputs, y).to_onnx(tmp_path / "model.onnx", np.float32)
    assert not list(tmp_path.iterdir())
