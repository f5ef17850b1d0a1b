"""Losses with settings, and the activations, in a study."""

import dataclasses

import numpy as np
import pytest

import cln
from cln.losses import Huber, Quantile
from cln.studies import Tally, html_report, merge_results, read_networks, read_results, run_study, text_report
from cln.studies.studyfile import read_study
from tests.studies.support import assert_same_results

X = np.linspace(-1, 1, 30)[:, None]
Y = np.abs(X) + np.random.default_rng(0).normal(0, 0.1, X.shape)
GRID = ["squared", "huber", {"name": "huber", "delta": 0.1}, Quantile(0.9)]
LABELS = ["loss=squared", "loss=huber(delta=1.0)", "loss=huber(delta=0.1)", "loss=quantile(quantile=0.9)"]


def study(loss, **top):
    problem = {"label": "vee", "data": (X, Y), "layers": [1, 3, 1], "activation": "relu"}
    method = {"name": "lm"} if loss is None else {"name": "lm", "loss": loss}
    return {"trials": 2, "max_epochs": 5, "problem": [problem], "method": [method], **top}


def test_each_trial_is_what_train_gives_with_its_loss(out):
    run_study(study(GRID), out, jobs=1)
    results = read_results(out)
    losses = np.repeat(["squared", Huber(), Huber(0.1), Quantile(0.9)], 2)
    for loss, row, network in zip(losses, results.itertuples(), read_networks(out), strict=True):
        run = cln.train(cln.MLP([1, 3, 1], "relu"), X, Y, loss=loss, max_epochs=5, seed=row.seed, n_jobs=1)
        assert row.loss == run.loss
        assert network.predict(X).tolist() == run.network.predict(X).tolist()


def test_labels_and_columns_give_the_loss_and_its_settings(out):
    run_study(study(GRID, trials=1), out, jobs=1)
    results = read_results(out)
    assert results["settings"].tolist() == LABELS
    assert results["loss_function"].tolist() == ["squared", "huber", "huber", "quantile"]
    np.testing.assert_array_equal(results["loss_delta"], [np.nan, 1, 0.1, np.nan])
    np.testing.assert_array_equal(results["loss_quantile"], [np.nan, np.nan, np.nan, 0.9])
    for report in (text_report(out), html_report(out)):
        assert all(label in report for label in LABELS)


def test_a_list_in_a_losss_table_is_a_grid(tmp_path):
    path = tmp_path / "study.toml"
    loss = '["huber", { name = "quantile", quantile = [0.1, 0.9] }]'
    path.write_text(f'[[problem]]\nname = "xor"\n[[method]]\nname = "lm"\nloss = {loss}')
    assert [cell.training["loss"] for cell in read_study(path)] == [Huber(), Quantile(0.1), Quantile(0.9)]


@pytest.mark.parametrize("at_top", [False, True])
def test_all_spellings_of_a_loss_resume_and_another_setting_is_refused(out, at_top):
    def run(loss, trials):
        return run_study((study(None) | {"loss": loss} if at_top else study(loss)) | {"trials": trials}, out, jobs=1)

    for done, loss in enumerate(["huber", {"name": "huber"}, {"delta": 1, "name": "huber"}, Huber(1.0)]):
        assert run(loss, done + 1) == Tally(total=done + 1, resumed=done, ran=1)
    with pytest.raises(ValueError, match=r"another study: .*delta.*1\.0.*delta.*0\.5"):
        run(Huber(0.5), 5)


def test_shards_on_two_processes_merge_to_the_same_results(tmp_path, out):
    shards = [tmp_path / f"{number}.h5" for number in range(2)]
    for number, path in enumerate(shards):
        run_study(study(GRID), path, shard=(number, 2), jobs=2)
    merge_results(shards, out)
    run_study(study(GRID), tmp_path / "all.h5", jobs=1)
    assert_same_results(out, tmp_path / "all.h5")


@dataclasses.dataclass(frozen=True)
class Nameless(Huber):
    pass


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        ("hubber", "method 1: unknown loss 'hubber': did you mean 'huber'"),
        ({"name": "huber", "dleta": 1}, "unknown huber setting 'dleta': did you mean 'delta'"),
        ({"delta": 1}, "a loss needs one `name`, from .*huber"),
        ({"name": "quantile", "quantile": 90}, r"quantile must be a number in \(0, 1\), not 90"),
        ({"name": "quantile", "quantile": []}, "quantile is an empty list"),
        (["huber", Huber()], r"lm loss=huber\(delta=1.0\) is on vee 2 times"),
        (Huber, "loss must be a name, or a table"),
        (Nameless(), "Nameless needs a `name` of its own"),
    ],
)
def test_a_mistake_in_a_loss_is_named(loss, message):
    with pytest.raises(ValueError, match=message):
        read_study(study(loss))


def test_the_precision_is_a_setting_like_the_loss(out):
    method = {"name": "adam", "batch_size": 8, "dtype": ["float64", "float32"]}
    run_study(study(None, trials=1, method=[method]), out, jobs=1)
    rows = list(read_results(out).itertuples())
    for dtype, row in zip(method["dtype"], rows, strict=True):
        mlp = cln.MLP([1, 3, 1], "relu")
        run = cln.train(mlp, X, Y, cln.methods.Adam(batch_size=8), max_epochs=5, seed=row.seed, dtype=dtype)
        assert (row.settings, row.loss) == (f"batch_size=8, dtype={dtype}", run.loss)
    assert rows[0].loss != rows[1].loss
