"""Training in float32, against the float64 kernels, which have references of their own."""

import numpy as np
import pytest

import cln
from cln._jit import threads
from cln._simd.tiles import WIDTH
from cln.methods import METHODS
from cln.networks.activations import ACTIVATIONS
from cln.objectives import problem as problem_module
from cln.objectives.objective import curvature_at, evaluate_at
from cln.objectives.problem import NetworkObjective, Problem
from tests.processes import run_python

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (400, 2))
Y = np.sin(2 * X[:, 0]) * X[:, 1] + RNG.normal(0, 0.05, len(X))
MLP = cln.MLP([2, 6, 1])
IN_FLOAT32 = [name for name, kind in METHODS.items() if "float32" in kind.dtypes]

CASES = [
    *((cln.MLP([5, 14, 3, 2], name), "squared") for name in ACTIVATIONS),
    *((cln.MLP([3, 4, 9], output=output), loss) for output in ("logistic", "softmax") for loss in cln.losses.LOSSES),
    (cln.MLP([45, 41, 1]), "huber"),
    (cln.MLP([4, 1]), "squared"),
    (cln.MLP([2, 5, 4], output_range=([0, None, -1, -1e300], [2, 3, 9, 5])), "squared"),
    *((cln.RBF(2, 5, 2, metric), "squared") for metric in ("euclidean", "max", [[2, 0.5], [0.5, 1]])),
    (cln.SigmaPi([(2, 3), (2, 1)]), "squared"),
]


def derivatives(problem, weights):
    objective = NetworkObjective(problem, threads.team_of(1))
    gradient, in_place = np.empty((2, len(weights)))
    matrix = np.zeros((len(weights), len(weights)))
    values = evaluate_at(objective.evaluate, weights, gradient)
    assert evaluate_at(objective.evaluate_in_place, weights, in_place) == values
    assert np.array_equal(in_place, gradient)
    curvature_at(objective.curvature, weights, matrix)
    return *values, gradient, np.tril(matrix)


@pytest.mark.parametrize(("architecture", "loss"), CASES)
@pytest.mark.parametrize("n_patterns", [7, 2 * WIDTH + 50])
def test_the_loss_and_its_derivatives_keep_five_digits(architecture, loss, n_patterns):
    rng = np.random.default_rng(n_patterns)
    inputs = rng.uniform(-1, 1, (n_patterns, architecture.n_inputs))
    targets = rng.dirichlet(np.ones(max(architecture.n_outputs, 2)), n_patterns)[:, : architecture.n_outputs]
    problem = Problem.checked(architecture, inputs, targets, loss, 0.1, rng.uniform(0.5, 2, n_patterns))
    weights = architecture.initial_weights(problem.X, problem.y, rng)
    exact = derivatives(problem, weights)
    rounded = derivatives(problem.in_precision("float32"), weights)
    assert rounded[0] != exact[0]
    tolerances = [1e-5, 1e-5, 1e-5, 1e-2 if loss == "quantile" else 1e-5]  # its curvature divides by the error
    for actual, expected, tolerance in zip(rounded, exact, tolerances, strict=True):
        assert np.abs(actual - expected).max() <= tolerance * np.abs(expected).max()


def test_rounding_errors_do_not_grow_with_the_data():
    inputs = np.random.default_rng(0).uniform(0, 1, (300_000, 2))
    problem = Problem.checked(MLP, inputs, np.full(len(inputs), 3.0))
    weights = np.random.default_rng(1).uniform(0, 0.3, MLP.n_weights)
    exact, rounded = (derivatives(problem.in_precision(dtype), weights) for dtype in ("float64", "float32"))
    np.testing.assert_allclose(rounded[2], exact[2], rtol=1e-6)


@pytest.mark.parametrize("name", IN_FLOAT32)
def test_each_method_takes_the_steps_of_float64(name):
    exact, rounded = (cln.train(MLP, X, Y, name, max_epochs=3, dtype=dtype) for dtype in ("float64", "float32"))
    assert rounded.network.weights.dtype == np.float64
    assert rounded.loss == pytest.approx(exact.loss, rel=1e-2)
    assert rounded.loss == pytest.approx(rounded.network.loss_and_gradient(X, Y)[0], rel=1e-5)


@pytest.mark.parametrize("name", ["lm", "lbfgs", "cg-pr"])
def test_a_run_converges_at_its_own_precision(name):
    options = {"ridge": 0.1, "max_epochs": 10**5}
    rounded = cln.train(MLP, X, Y, name, dtype="float32", **options)
    polished = cln.train(rounded.network, X, Y, **options)
    assert rounded.stop == "converged"
    assert polished.loss == pytest.approx(rounded.loss, rel=1e-3)


def test_lm_with_fewer_residuals_than_weights():
    assert cln.train(MLP, X[:10], Y[:10], target_max_error=1e-4, dtype="float32").reached_target


@pytest.mark.parametrize("name", ["lm", "adam"])
def test_data_in_other_units(name):
    inputs = X * [1e-45, 3.0] + [0.0, 1e9]
    targets = 1e40 * Y
    constraints = [cln.Bounded(low=-1e41)]
    for given in ([], [cln.Monotone(0)]):
        run = cln.train(MLP, inputs, targets, name, constraints=given, max_epochs=5, dtype="float32")
        assert run.loss == pytest.approx(run.network.loss_and_gradient(inputs, targets)[0], rel=1e-4)
    with pytest.raises(ValueError, match="too far from 1 for float32"):
        cln.train(MLP, inputs, targets, name, constraints=constraints, dtype="float32")


@pytest.mark.parametrize("name", ["lm", "lbfgs"])
def test_guarantees_stay_exact(name):
    constraints = [cln.Monotone(1), cln.Bounded(-200.0, 300.0), cln.Through([[0.1, 0.2]], [1 / 3])]
    run = cln.train(MLP, X, 100 * Y, name, constraints=constraints, max_epochs=30, dtype="float32")
    assert run.epochs > 5
    assert run.loss == pytest.approx(run.network.loss_and_gradient(X, 100 * Y)[0], rel=1e-5)
    assert all(each.holds for each in run.constraints)
    assert run.network.predict([[0.1, 0.2]]).item() == pytest.approx(1 / 3, abs=1e-9)


@pytest.mark.parametrize("method", ["lm", "lbfgs", cln.methods.Adam(batch_size=300)])
def test_threads_change_no_bit(method, monkeypatch):
    monkeypatch.setattr(threads, "MIN_COST_PER_THREAD", 1000)
    monkeypatch.setattr(problem_module, "MIN_COST_PER_THREAD", 1000)
    one, two = (cln.train(MLP, X, Y, method, max_epochs=5, n_jobs=n_jobs, dtype="float32") for n_jobs in (1, 2))
    assert np.array_equal(one.network.weights, two.network.weights)


def test_a_log_resumes_in_its_own_precision_only(tmp_path):
    options = {"dtype": np.float32, "validation": (X[:50], Y[:50])}
    whole = cln.train(MLP, X, Y, "adam", max_epochs=6, **options)
    cln.train(MLP, X, Y, "adam", max_epochs=2, log=tmp_path / "run.h5", **options)
    resumed = cln.train(MLP, X, Y, "adam", max_epochs=6, log=tmp_path / "run.h5", **options)
    assert np.array_equal(resumed.network.weights, whole.network.weights)
    with pytest.raises(ValueError, match="belongs to another run"):
        cln.train(MLP, X, Y, "adam", log=tmp_path / "run.h5", validation=options["validation"])


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_run_needs_no_kernel_of_the_other_precision(dtype):
    code = f"""
import numpy as np, cln
from cln._jit.compiler import _LINKED
x = np.linspace(0, 1, 50)
cln.train(cln.MLP([1, 3, 1]), x, x, "adam", max_epochs=1, dtype="{dtype}")
print(*(kinds[0] for kinds in _LINKED["cln._simd.matmul.affine"][0].signatures))
"""
    assert run_python(code) == f"{dtype}*"


@pytest.mark.parametrize("name", sorted(set(METHODS) - set(IN_FLOAT32)))
def test_a_method_with_passes_of_its_own_refuses(name):
    with pytest.raises(ValueError, match=f'"{name}" cannot work in float32'):
        cln.train(MLP, X, Y, name, dtype="float32")


@pytest.mark.parametrize("dtype", ["float16", np.dtype(int), None, 32])
def test_other_types_are_refused(dtype):
    with pytest.raises(ValueError, match="dtype must be one of 'float64', 'float32'"):
        cln.train(MLP, X, Y, dtype=dtype)
