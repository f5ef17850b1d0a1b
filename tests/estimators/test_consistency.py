import pickle

import h5py
import numpy as np
import pandas as pd
import pytest

import cln
from cln.estimators.scaling import Scaling
from cln.persistence import load_predictor

QUICK = {"hidden": 2, "ridge": 0.01, "n_networks": 2, "max_epochs": 20, "random_state": 0}
X = pd.DataFrame({"a": np.arange(12.0), "b": [1.0, np.nan, 2.0] * 4, "kind": ["u", "v"] * 6})
Y = pd.DataFrame({"p": [0, 1] * 6, "q": [0, 0, 1] * 4})


def fitted(kind):
    return kind(**QUICK).fit(X, Y if kind is cln.Regressor else pd.Series(list("xyz") * 4, name="t"))


def texts(*values):
    return np.array(values, h5py.string_dtype())


SHARED = [
    {"columns/names": texts("a", "b", "kind", "more")},
    {"columns/names": texts("a", "a", "kind")},
    {"columns/gaps": np.array([], int)},
    {"columns/gaps": [2]},
    {"columns/gaps": [-1]},
    {"columns/categories/2": texts("u")},
    {"columns/categories/2": texts("u", "u")},
    {"columns/categories/2": None, "columns/categories/7": texts("u")},
    {"input_scaling/shift": [0.0]},
    {"input_scaling/shift": np.full(5, np.nan)},
    {"input_scaling/scale": np.zeros(5)},
    {"input_scaling/scale": np.full(5, np.inf)},
    {"output_scaling/scale": [1.0]},
    {"networks/1/architecture/layers": [300, 3], "networks/1/weights": np.ones(903)},
    {"networks/1/architecture/layers": [5, 4], "networks/1/weights": np.ones(24)},
    {"networks/1/architecture/output": "logistic"},
    {"networks/0": None, "networks/1": None},
    {"target_names": texts("p", "q", "r")},
]
OWN = [
    (cln.Regressor, {"is_vector": True}),
    (cln.Regressor, {"networks/1/architecture/output_range": [[0.0, 0.0], [1.0, 1.0]]}),
    (cln.Classifier, {"classes": texts("x", "y")}),
    (cln.Classifier, {"classes": texts("x", "x", "z")}),
    (cln.Classifier, {"multilabel": True}),
    (cln.Classifier, {"output_scaling/shift": np.ones(3)}),
]


@pytest.mark.parametrize(("kind", "edits"), [(k, e) for k in (cln.Regressor, cln.Classifier) for e in SHARED] + OWN)
def test_a_file_whose_parts_disagree_is_refused(kind, edits, tmp_path):
    cln.save(fitted(kind), tmp_path / "m.h5")
    with h5py.File(tmp_path / "m.h5", "r+") as file:
        for name, value in edits.items():
            file.pop(name, None)
            if value is not None:
                file[name] = value
    for load in (cln.load, load_predictor):
        with pytest.raises(ValueError, match="is damaged"):
            load(tmp_path / "m.h5")


@pytest.mark.parametrize("kind", [cln.Regressor, cln.Classifier])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("networks_", []),
        ("networks_", [cln.Network(cln.MLP([300, 2]), np.ones(602))]),
        ("input_scaling_", Scaling(np.full(5, np.nan), np.ones(5))),
        ("output_scaling_", Scaling(np.zeros(1), np.ones(1))),
    ],
)
def test_changed_attributes_raise(kind, name, value, tmp_path):
    model = fitted(kind)
    setattr(model, name, value)
    model = pickle.loads(pickle.dumps(model))
    for call in (model.predict, model.input_jacobian, lambda _: cln.save(model, tmp_path / "m.h5")):
        with pytest.raises(ValueError, match="parts disagree"):
            call(X)


def test_predictions_follow_networks_that_are_changed_in_place():
    model = pickle.loads(pickle.dumps(fitted(cln.Regressor)))
    model.networks_[0].weights[:] = 0.0
    halved = model.output_scaling_.apply(model.predict(X))
    del model.networks_[0]
    assert model.output_scaling_.apply(model.predict(X)) == pytest.approx(2 * halved)
    model.networks_.append(cln.Network(cln.MLP([300, 2]), np.ones(602)))
    with pytest.raises(ValueError, match="parts disagree"):
        model.predict(X)


@pytest.mark.parametrize("kind", [cln.Regressor, cln.Classifier])
def test_warm_start_refuses_other_targets(kind):
    model = kind(warm_start=True, **QUICK).fit(X, Y).fit(X, Y.to_numpy())
    for other in (Y[["q", "p"]], Y.rename(columns={"q": "r"}), Y["p"], Y.assign(r=Y.p).to_numpy()):
        with pytest.raises(ValueError, match="warm_start continues"):
            model.fit(X, other)
    assert model.fit(X, Y).target_names_ == ["p", "q"]


@pytest.mark.parametrize("class_weight", [{"1": 9.0}, {"0": 1, "1": 9}, {1: 9}, {"0": 1, "1": 9, "2": 5}])
def test_class_weights_take_text_that_looks_like_numbers(class_weight, tmp_path):
    model = cln.Classifier(class_weight=class_weight, **QUICK).fit(np.zeros((40, 1)), ["0"] * 30 + ["1"] * 10)
    assert model.predict_proba([[0.0]])[0, 1] == pytest.approx(0.75, abs=1e-3)
    cln.save(model, tmp_path / "m.h5")
    assert cln.load(tmp_path / "m.h5").class_weight == {"0": 1, "1": 9}


def test_a_weight_for_no_class_and_too_many_rows_times_classes_are_refused():
    with pytest.raises(ValueError, match="names 'yse', but the classes are 'no', 'yes'"):
        cln.Classifier(class_weight={"yse": 2}).fit([[0], [1]], ["no", "yes"])
    with pytest.raises(ValueError, match="not 200,000 x 1,000"):
        cln.Classifier().fit(np.zeros((200_000, 1)), np.arange(200_000) % 1000)
