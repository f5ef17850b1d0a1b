"""Files that a release wrote. They are never replaced: every later version must open them."""

import numpy as np
import pandas as pd
import pytest

import cln
from tests.processes import ROOT, run_python

STORED = ROOT / "tests/stored"
X = np.array([[0.25, -0.5], [1.0, 0.75]])

EXPECTED = {
    "1/mlp": [0.6333511724486817, 1.5612163902966523],
    "1/rbf": [0.3046012684630097, 1.4323755875867963],
    "1/sigma-pi": [0.6101134541349349, 0.9413531563288947],
    "1/run": [0.6135268677552704, 1.5711545007817482],
    "1/regressor": [0.47460877408585683, 1.3645772957583686],
    "1/classifier": [0.2734940419736729, 0.7265059580263271, 0.9943017440264689, 0.005698255973531111],
    "1/log": [0.5416352345598311, 1.475587670124633],
    "2/network": [1.0437759378800253, 1.633316071161487],
    "2/run": [1.0099465005815873, 1.6842589248606177],
    "2/regressor": [0.959565346984247, 1.6808108927500873],
    "2/classifier": [0.7207087614418122, 0.27929123855818777, 0.9254104813534203, 0.07458951864657974],
    "2/log": [0.9964307154841427, 1.654284945900883],
}


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_model_predicts_as_it_did(name):
    model = cln.load(STORED / f"{name}.h5")
    model = model.network if isinstance(model, cln.Run) else model
    predict = model.predict_proba if name.endswith("classifier") else model.predict
    np.testing.assert_allclose(predict(X).ravel(), EXPECTED[name], rtol=1e-12)


def test_a_stored_model_keeps_its_transforms_codes_and_error_bars():
    model = cln.load(STORED / "2/calibrated.h5")
    rows = pd.DataFrame({"size": [30.0, 5e3], "heat": [0.5, -200]})
    expected = [[9.76057727155, 84.6076773668], [6.72993039505, 62.3673887601], [15.5747913923, 124.133830690]]
    np.testing.assert_allclose([model.predict(rows), *model.predict_interval(rows)], expected, rtol=1e-10)


def test_a_stored_run_keeps_its_record():
    run = cln.load(STORED / "1/run.h5")
    assert (run.method, run.epochs, run.stop) == (cln.methods.LM(radius=10), 3, "max_epochs")
    assert run.history["loss"][-1] == run.loss
    assert [each.holds for each in run.constraints] == [True, True]


def test_a_stored_study_opens():
    results = cln.read_results(STORED / "1/results.h5")
    assert results[["problem", "method", "trial", "epochs"]].to_numpy().tolist() == [
        ["xor", "aleco", k, 3] for k in (0, 1)
    ]
    assert [len(curve) for curve in cln.studies.read_histories(STORED / "1/results.h5", "loss")] == [3, 3]
    assert [net.architecture.layers for net in cln.studies.read_networks(STORED / "1/results.h5")] == [(2, 2, 1)] * 2


def test_a_new_process_opens_an_architecture_that_it_has_not_imported():
    code = "import cln, sys; print(type(cln.load(sys.argv[1]).architecture).__name__)"
    assert run_python(code, STORED / "1/sigma-pi.h5") == "SigmaPi"


def test_a_stored_network_carries_its_constraints():
    network = cln.load(STORED / "2/network.h5")
    monotone, bounded, through = network.constraints
    assert (monotone, bounded) == (cln.Monotone(0), cln.Bounded(0, 2))
    assert (np.ravel(through.X).tolist(), np.ravel(through.y).tolist()) == ([0, 0], [1])
    assert network.predict([[0, 0]]).item() == pytest.approx(1)


def test_a_stored_run_and_log_of_format_2_keep_their_records():
    run = cln.load(STORED / "2/run.h5")
    assert (run.method, run.epochs, run.stop) == (cln.methods.LM(radius=10), 3, "max_epochs")
    assert [each.holds for each in run.constraints] == [True]
    log = cln.load(STORED / "2/log.h5")
    assert (log.method.name, len(log.history["loss"]), log.history["loss"][-1]) == ("lbfgs", 3, log.loss)


def test_a_stored_standardised_study_gives_networks_in_the_datas_units():
    path = STORED / "2/results.h5"
    results = cln.read_results(path)
    assert results[["loss_function", "loss_delta", "trial"]].to_numpy().tolist() == [["huber", 0.5, k] for k in (0, 1)]
    assert [curve[-1] for curve in cln.studies.read_histories(path)] == results["loss"].tolist()
    predictions = [network.predict(X).ravel() for network in cln.studies.read_networks(path)]
    expected = [[71.96233363429765, 111.38348100255988], [67.89633409970953, 114.35963546080785]]
    np.testing.assert_allclose(predictions, expected, rtol=1e-12)
