"""Files that a release wrote. They are never replaced: every later version must open them."""

import numpy as np
import pytest

import cln
from tests.processes import ROOT

STORED = ROOT / "tests/stored/1"
X = np.array([[0.25, -0.5], [1.0, 0.75]])

EXPECTED = {
    "mlp": [0.6333511724486817, 1.5612163902966523],
    "rbf": [0.3046012684630097, 1.4323755875867963],
    "sigma-pi": [0.6101134541349349, 0.9413531563288947],
    "run": [0.6135268677552704, 1.5711545007817482],
    "regressor": [0.47460877408585683, 1.3645772957583686],
    "classifier": [0.2734940419736729, 0.7265059580263271, 0.9943017440264689, 0.005698255973531111],
    "log": [0.5416352345598311, 1.475587670124633],
}


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_model_predicts_as_it_did(name):
    model = cln.load(STORED / f"{name}.h5")
    model = model.network if isinstance(model, cln.Run) else model
    predict = model.predict_proba if name == "classifier" else model.predict
    np.testing.assert_allclose(predict(X).ravel(), EXPECTED[name], rtol=1e-12)


def test_a_stored_run_keeps_its_record():
    run = cln.load(STORED / "run.h5")
    assert (run.method, run.epochs, run.stop) == (cln.methods.LM(radius=10), 3, "max_epochs")
    assert run.history["loss"][-1] == run.loss
    assert [each.holds for each in run.constraints] == [True, True]


def test_a_stored_study_opens():
    results = cln.read_results(STORED / "results.h5")
    assert results[["problem", "method", "trial", "epochs"]].to_numpy().tolist() == [
        ["xor", "aleco", k, 3] for k in (0, 1)
    ]
    assert [len(curve) for curve in cln.studies.read_histories(STORED / "results.h5", "loss")] == [3, 3]
    assert [net.architecture.layers for net in cln.studies.read_networks(STORED / "results.h5")] == [(2, 2, 1)] * 2
