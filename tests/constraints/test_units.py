"""Constraints reach the estimators in the user's units and names."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

import cln
from cln import Bounded, Monotone, Slope, Target, Through
from cln.constraints.constraint import Equality
from cln.constraints.functions import stacked
from cln.constraints.units import Units

QUICK = {"hidden": (8,), "ridge": 1e-2, "n_networks": 2, "max_epochs": 50, "random_state": 0}


@pytest.fixture(scope="module")
def hulls():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"hull": rng.choice(["flat", "vee"], 60), "speed": rng.uniform(5, 30, 60), "load": rng.uniform(1e3, 9e3, 60)}
    )
    noise = rng.standard_normal((2, 60))
    return X, pd.DataFrame({"drag": X.speed**2 + 200 * noise[0], "range": 1e4 - X.load + 3e3 * noise[1]})


def test_every_kind_holds_in_the_users_units_and_after_loading(hulls, tmp_path):
    X, y = hulls
    point = pd.DataFrame({"load": [5e3], "speed": [20.0], "hull": ["vee"]})
    constraints = [
        Monotone("speed", output="drag"),
        Monotone(2, False, output=1),
        Bounded(0.1, 1000.3, output="drag"),
        Through(point, 450, output="drag"),
        Slope([["flat", 10, 2e3]], "load", -0.7, output="range"),
    ]
    cln.save(cln.Regressor(constraints=constraints, **QUICK).fit(X, y), tmp_path / "model.h5")
    loaded = cln.load(tmp_path / "model.h5")
    assert list(map(repr, loaded.constraints)) == list(map(repr, constraints))
    for model in (loaded, clone(loaded).fit(X, y)):

        def predict(hull, speed, load, model=model):
            return np.asarray(model.predict(pd.DataFrame({"hull": hull, "speed": speed, "load": load})))

        by_speed = predict("vee", np.linspace(-3e3, 3e3, 5000), 4e3)[:, 0]
        assert np.diff(by_speed).min() > -1e-10
        assert 0.1 <= by_speed.min() < by_speed.max() <= 1000.3
        assert np.diff(predict("flat", 9.0, np.linspace(-1e6, 1e6, 5000))[:, 1]).max() < 1e-9
        assert predict("vee", [20.0], 5e3)[0, 0] == pytest.approx(450, abs=1e-6)
        assert np.diff(predict("flat", 10.0, [1999.5, 2000.5])[:, 1])[0] == pytest.approx(-0.7, abs=1e-6)


def test_a_row_is_matched_by_its_names_and_a_gap_in_a_point_is_saved(hulls, tmp_path):
    X = hulls[0].assign(hull=hulls[0].hull.where(hulls[0].index > 9))
    y = hulls[1].drag
    row = pd.Series({"load": 5e3, "speed": 20.0, "hull": "vee"})
    model = cln.Regressor(constraints=[Through(row, 450), Through(X[9:11], [100, 200])], **QUICK).fit(X, y)
    cln.save(model, tmp_path / "model.h5")
    for each in (model, cln.load(tmp_path / "model.h5").fit(X, y)):
        assert each.predict(pd.concat([X[9:11], row.to_frame().T])) == pytest.approx([100, 200, 450], abs=1e-5)


def test_a_new_kind_of_constraint_is_one_class(hulls, tmp_path):
    @dataclasses.dataclass(frozen=True, repr=False)
    class FirstWeight(Equality):
        value: float
        tolerance: float = 1e-8

        @staticmethod
        def conditions(group, known, problem, weights):
            functions = [Target(lambda w, each=each: (w[0] - each.value, np.eye(len(w))[0])) for each in group]
            return stacked(functions, weights)._replace(owners=group)

    X = hulls[0]
    y = hulls[1].drag
    cln.save(cln.Regressor(constraints=[FirstWeight(0.25), Through(X[:1], 9)], **QUICK).fit(X, y), tmp_path / "new.h5")
    model = cln.load(tmp_path / "new.h5").fit(X, y)
    assert [network.weights[0] for network in model.networks_] == pytest.approx([0.25, 0.25])
    assert model.predict(X[:1]) == pytest.approx([9], abs=1e-5)


def test_a_generator_is_refused_since_one_look_would_use_it_up(hulls):
    with pytest.raises(TypeError, match="in a list"):
        cln.Regressor(constraints=map(Monotone, ["speed"]), **QUICK).fit(hulls[0], hulls[1].drag)


@pytest.mark.parametrize(("output", "sign"), [(None, 1), ("sinks", 1), ("floats", -1)])
def test_a_probability_is_monotone_for_the_class_that_is_named(hulls, output, sign):
    X, _ = hulls
    labels = np.where(sign * (X.load - 5e3) > 0, "sinks", "floats")
    model = cln.Classifier(constraints=[Monotone("load", output=output)], **QUICK).fit(X, labels)
    sweep = pd.DataFrame({"hull": "vee", "speed": 20.0, "load": np.linspace(0, 1e4, 200)})
    rise = sign * np.diff(model.predict_proba(sweep)[:, 1])
    assert rise.min() > -1e-14
    assert rise.sum() > 0.9


@given(st.floats(-1e6, 1e6), st.floats(-1e9, 1e9), st.floats(1e-6, 1e6))
def test_rounding_never_carries_a_scaled_bound_outside(bound, shift, scale):
    units = Units(
        range(1), {0: (0, 1.0)}, np.asarray, range(1), np.array([shift]), np.array([scale]), [False], np.ones_like
    )
    below = Bounded(low=bound).scaled(units)
    above = Bounded(high=bound).scaled(units)
    assert above.high * scale + shift <= bound <= below.low * scale + shift
    assert (below.low - above.high) * scale <= 1e-14 * (abs(bound) + abs(shift)) + 1e-300


@given(st.floats(1e-300, 1e300), st.floats(-700, 700), st.floats(1e-6, 100))
def test_nor_a_bound_on_a_logged_target(bound, shift, scale):
    units = Units(
        range(1), {0: (0, 1.0)}, np.asarray, range(1), np.array([shift]), np.array([scale]), [True], np.ones_like
    )
    highest, lowest = np.exp(
        np.array([Bounded(high=bound).scaled(units).high, Bounded(bound).scaled(units).low]) * scale + shift
    )
    assert bound * (1 - 1e-11) < highest <= bound <= lowest < bound * (1 + 1e-11)
    assert Bounded(low=-bound).scaled(units) is None


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ([Monotone("sped")], r"feature of Monotone\('sped'\) must be one of 'hull', 'speed', 'load'"),
        ([Monotone("hull")], "needs a numeric column"),
        ([Bounded(0, output="lift")], "must be one of 'drag'"),
        ([Through([[1, 2]], 3)], "X of Through.*2 columns"),
        ([Bounded(0, 900), Through([["vee", 1, 2]], 900)], r"strictly inside Bounded\(low=0.0, high=900.0\)"),
        ([Monotone("speed"), Slope([["vee", 1, 2]], "speed", 0)], r"flat net, given Monotone\('speed'\)"),
        ([Target(lambda w: (1 + w @ w, 2 * w), name="impossible")], "could not meet impossible"),
    ],
)
def test_errors_speak_the_users_language(hulls, constraints, message):
    X, y = hulls
    with pytest.raises(ValueError, match=message):
        cln.Regressor(constraints=constraints, **QUICK).fit(X, y.drag)
