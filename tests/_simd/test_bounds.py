"""The pointer kernels between guard rows: every architecture, activation, loss, method and constraint."""

import functools
import itertools

import numpy as np
import pytest

import cln
from cln._jit.compiler import kernel
from cln._jit.pointers import at
from cln._simd import tiles
from cln._simd.tiles import WIDTH
from cln._simd.vector import LANES
from cln.models.network import summed_outputs
from cln.networks import inference
from cln.networks.activations import ACTIVATIONS
from cln.networks.architecture import Architecture
from tests.guards import SENTINELS, assert_stays_in_bounds, guarded

COUNTS = [1, 3, LANES + 1, WIDTH - 1, WIDTH, WIDTH + 1, 2 * WIDTH + 5]


def mlp(activation, hidden):
    return lambda n_inputs, n_outputs, **ending: cln.MLP([n_inputs, *hidden, n_outputs], activation, **ending)


def rbf(metric):
    def make(n_inputs, n_outputs, **ending):
        return cln.RBF(n_inputs, 3, n_outputs, np.eye(n_inputs) + 0.3 if metric == "matrix" else metric, **ending)

    return make


ARCHITECTURES = {
    **{name: mlp(name, [5]) for name in ACTIVATIONS},
    **{f"deep-{name}": mlp(name, [7, 1, 2]) for name in ACTIVATIONS},
    "linear": mlp("tanh", []),
    "wide": mlp("tanh", [41, 13]),  # the products' largest blocks, and more weights than patterns
    **{f"rbf-{metric}": rbf(metric) for metric in ("euclidean", "max", "matrix")},
    "sigma-pi": lambda n_inputs, n_outputs, **ending: cln.SigmaPi([(2, 3), (1, 2), (3, 1)], **ending),
}
ENDINGS = [
    (1, 1, {}),
    (5, 3, {}),
    (2, 1, {"output": "logistic"}),
    (4, 2, {"output": "logistic"}),
    (3, 5, {"output": "softmax"}),
    (2, 1, {"output_range": (-1.0, None)}),
    (3, 2, {"output_range": (-0.5, 9.0)}),
]


def first_weight(weights):
    return weights[:1] - 0.5, np.eye(1, len(weights))


CONSTRAINTS = {
    "Bounded": lambda X: cln.Bounded(-1.0, 2.0, output=0),
    "Monotone": lambda X: cln.Monotone(0, output=0),
    "Through": lambda X: cln.Through(X[:3], 0.5, output=0),
    "Slope": lambda X: cln.Slope(X[:3], 0, 0.1, output=0),
    "Target": lambda X: cln.Target(first_weight),
    "Maximize": lambda X: cln.Maximize(first_weight),
}


def data(architecture, count):
    rng = np.random.default_rng(count)
    X = rng.uniform(-1, 1, (count, architecture.n_inputs))
    y = rng.dirichlet(np.ones(max(architecture.n_outputs, 2)), count)[:, : architecture.n_outputs].copy()
    return X, y, rng.uniform(0.5, 2, count)


def cases(names, losses):
    """Each architecture with each ending and loss that suit it. The pattern counts take turns."""
    counts = itertools.cycle(COUNTS + COUNTS[:4])  # a prime number of them, so that they meet every other choice
    for name, (n_inputs, n_outputs, ending), loss in itertools.product(names, ENDINGS, losses):
        if name == "sigma-pi" and n_outputs > 1:
            continue
        if "output" in ending or not cln.losses.LOSSES[loss].is_for_classes:
            yield functools.partial(ARCHITECTURES[name], n_inputs, n_outputs, **ending), loss, next(counts)


def evaluate(make, loss, count):
    architecture = make()
    X, y, sample_weight = data(architecture, count)
    net = cln.Network(architecture, np.random.default_rng(0).uniform(0.2, 0.7, architecture.n_weights))
    settings = X, y, loss, 0.1, sample_weight
    return [net.predict(X), net.input_jacobian(X), *net.loss_and_gradient(*settings), net.gauss_newton(*settings)]


def train(make, loss, count, method, constraints, dtype="float64"):
    architecture = make()
    X, y, sample_weight = data(architecture, count)
    given = [CONSTRAINTS[name](X) for name in constraints]
    options = {"ridge": 0.1 * (count % 2), "sample_weight": sample_weight, "validation": (X[:2].copy(), y[:2].copy())}
    run = cln.train(architecture, X, y, method, loss=loss, constraints=given, max_epochs=3, dtype=dtype, **options)
    return [run.network.weights, run.loss, *(run.history[name] for name in run.history if name != "seconds")]


def count_trained(every_case, method, constraints=(), dtype="float64"):
    """How many of the cases the method takes."""
    trained = 0
    for case in every_case:
        work = functools.partial(train, *case, method, constraints, dtype)
        try:
            with guarded(SENTINELS[-1]):  # not NaN, so that a stray read cannot pass for a refusal
                work()
        except ValueError:
            continue
        assert_stays_in_bounds(work)
        trained += 1
    return trained


def test_the_lists_are_complete():
    assert {type(make(2, 1)) for make in ARCHITECTURES.values()} == set(Architecture.KINDS.values())
    assert set(CONSTRAINTS) == cln.constraints.Constraint.KINDS.keys() & cln.__all__


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_evaluating(name):
    for make, loss, _ in cases([name], cln.losses.LOSSES):
        for count in COUNTS:
            assert_stays_in_bounds(functools.partial(evaluate, make, loss, count))


@pytest.mark.parametrize("method", cln.methods.METHODS)
def test_training(method):
    assert count_trained(cases(ARCHITECTURES, ["squared"]), method)
    assert count_trained(cases(["tanh", "rbf-euclidean"], cln.losses.LOSSES), method)


@pytest.mark.parametrize("method", ["lm", "adam"])
def test_training_in_float32(method):
    assert count_trained(cases(ARCHITECTURES, ["squared"]), method, dtype="float32")
    assert count_trained(cases(["tanh"], cln.losses.LOSSES), method, dtype="float32")


@pytest.mark.parametrize("names", [*CONSTRAINTS, "Monotone Through", "Bounded Slope Target"])
def test_training_under_constraints(names):
    some = list(cases(["tanh", "deep-softplus", "rbf-euclidean", "sigma-pi"], ["squared"]))
    assert sum(count_trained(some, method, names.split()) for method in cln.methods.METHODS)


@pytest.mark.parametrize("method", ["lm", "lbfgs"])
@pytest.mark.parametrize("repeats", [1, 2])
def test_training_under_many_conditions(method, repeats):
    def work():
        architecture = cln.MLP([5, 13, 1])
        X, y, _ = data(architecture, WIDTH)
        through = cln.Through(np.tile(X[:29], (repeats, 1)), np.tile(y[:29, 0], repeats))
        return [cln.train(architecture, X, y, method, constraints=[through], max_epochs=3).network.weights]

    assert_stays_in_bounds(work)


@pytest.mark.parametrize("method", cln.methods.METHODS)
def test_training_on_enough_patterns_for_threads(method):
    make = functools.partial(ARCHITECTURES["tanh"], 5, 3)
    assert_stays_in_bounds(functools.partial(train, make, "squared", 100 * WIDTH + 1, method, ()))


@pytest.mark.parametrize("count", COUNTS)
def test_ensembles_and_clusters(count):
    def work():
        architecture = cln.MLP([3, 5, 2])
        X, y, _ = data(architecture, count)
        members = np.random.default_rng(0).uniform(0.5, 0.51, (3, architecture.n_weights))
        net = cln.Network(architecture, members[0])
        return [summed_outputs(architecture, members, X, 1), cln.cluster_jacobian(net, X, y, [0, 2, 3])]

    assert_stays_in_bounds(work)


@kernel
def add_at(array, place, value):
    at(array, 0)[place] += value


@kernel
def positive_part_at(array, place):
    value = at(array, 0)[place]
    return value if value > 0.0 else 0.0  # hides a NaN


BUFFERS = {"rows": lambda: tiles.new_rows(2), "zeros": lambda: np.zeros(5), "computed": lambda: np.arange(3) / 2}


@pytest.mark.parametrize("buffer", BUFFERS)
@pytest.mark.parametrize("beyond", [-WIDTH, -1, 0, WIDTH])
def test_the_guards_notice_a_stray_access(buffer, beyond):
    def access(function, *arguments):
        array = BUFFERS[buffer]()
        return [function(array, beyond if beyond < 0 else array.size + beyond, *arguments) or 0.0]

    with pytest.raises(AssertionError, match="a write before" if beyond < 0 else "a write after"):
        assert_stays_in_bounds(lambda: access(add_at, 0.0))
    with pytest.raises(AssertionError, match="a read outside"):
        assert_stays_in_bounds(lambda: access(positive_part_at))


def test_the_guards_notice_scratch_that_is_one_row_short(monkeypatch):
    enough = inference.scratch_rows
    monkeypatch.setattr(inference, "scratch_rows", lambda net: enough(net) - 1)
    with pytest.raises(AssertionError, match="a write after"):
        assert_stays_in_bounds(lambda: evaluate(lambda: cln.MLP([2, 3, 2], output="softmax"), "squared", WIDTH))
