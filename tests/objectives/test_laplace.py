import numpy as np
import pytest

import cln
from cln._jit.threads import team_of
from cln.estimators.fitting.deviance import Deviance, deviance
from cln.objectives import laplace
from cln.objectives.objective import curvature_at, evaluate_at
from cln.objectives.problem import NetworkObjective, Problem

SHAPES = [cln.MLP([3, 1]), cln.MLP([3, 4, 3, 2], "silu"), cln.MLP([3, 4, 3], output="softmax"), cln.RBF(3, 2)]


def setting(architecture, n_rows):
    """The objective, weights, each weight's column, the penalty by column, and the inverse of the precision."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 3))
    y = rng.dirichlet(np.ones(architecture.n_outputs), n_rows)
    weights = architecture.initial_weights(X, y, rng)
    columns = laplace.columns_of(architecture.compiled().blocks)
    penalty = rng.uniform(0.1, 3.0, columns.max() + 1)
    loss = "cross-entropy" if architecture.output == "softmax" else "squared"
    problem = Problem.checked(architecture, X, y, loss)
    matrix = cln.Network(architecture, weights).gauss_newton(X, y, loss=loss)
    problem = Problem(architecture, problem.X, problem.y, problem.sample_weight, problem.loss, penalty[columns])
    return (
        NetworkObjective(problem, team_of(1)),
        weights,
        columns,
        penalty,
        np.linalg.inv(matrix + np.diag(penalty[columns])),
    )


def check(posterior, columns, penalty, covariance, deflation=1.0):
    expected = np.bincount(columns, 1.0 - penalty[columns] * covariance.diagonal())
    np.testing.assert_allclose(posterior.determined, deflation * expected, atol=1e-9)
    whitened = posterior.sample(20_000, np.random.default_rng(1)) @ np.linalg.cholesky(np.linalg.inv(covariance))
    np.testing.assert_allclose(whitened.T @ whitened / len(whitened), np.eye(len(columns)), atol=0.05)


@pytest.mark.parametrize("architecture", SHAPES, ids=str)
@pytest.mark.parametrize("n_rows", [5, 140])
def test_both_exact_forms_invert_the_precision(architecture, n_rows):
    objective, weights, columns, penalty, covariance = setting(architecture, n_rows)
    factors = laplace.jacobian_factors(objective.batch, objective.problem.loss.weigh(), weights)
    check(laplace.Primal(objective.curvature, weights, penalty[columns], columns), columns, penalty, covariance)
    check(laplace.Dual(factors, penalty), columns, penalty, covariance)


@pytest.mark.parametrize("n_rows", [2, 40])
def test_the_kronecker_form_is_exact_for_a_linear_model(n_rows):
    objective, weights, columns, penalty, covariance = setting(cln.MLP([3, 2]), n_rows)
    factors = laplace.jacobian_factors(objective.batch, objective.problem.loss.weigh(), weights)
    total = (1.0 - penalty[columns] * covariance.diagonal()).sum()
    check(laplace.Kronecker(factors, penalty, 50), columns, penalty, covariance, 50 / (50 + total))


@pytest.mark.parametrize("architecture", SHAPES, ids=str)
def test_the_jacobian_gives_the_change_of_the_outputs(architecture):
    objective, weights, *_ = setting(architecture, 140)
    X = objective.problem.X
    steps = np.random.default_rng(2).normal(size=(2, len(weights)))
    found = laplace.jacobian_times(laplace.output_factors(architecture, weights, X), steps)
    for step, changes in zip(steps, found, strict=True):
        above, below = (cln.Network(architecture, weights + h * step).predict(X) for h in (1e-6, -1e-6))
        np.testing.assert_allclose(changes.T, (above - below) / 2e-6, atol=1e-6)


@pytest.mark.parametrize("loss", [deviance(np.zeros(1)), cln.losses.Quantile(0.8)], ids=str)
def test_a_missing_target_counts_for_nothing(loss):
    rng = np.random.default_rng(0)
    mlp = cln.MLP([2, 3, 1])
    X, y, weights = rng.normal(size=(150, 2)), rng.normal(size=(150, 1)), rng.normal(size=mlp.n_weights)
    missing = rng.random(y.shape) < 0.3
    whole = Problem.checked(mlp, X, y, loss)
    masked = Problem(mlp, whole.X, whole.y, whole.sample_weight, loss, 0.0, missing=missing)
    results = []
    for problem in (masked, Problem.checked(mlp, X[~missing[:, 0]], y[~missing[:, 0]], loss)):
        objective = NetworkObjective(problem, team_of(1))
        gradient, matrix = np.empty(len(weights)), np.zeros((len(weights),) * 2)
        curvature_at(objective.curvature, weights, matrix)
        results.append([*evaluate_at(objective.evaluate, weights, gradient), *gradient, *np.tril(matrix).flat])
    np.testing.assert_allclose(*results, rtol=1e-9)


@pytest.mark.parametrize("error", [-15.0, -1.0, -1.1e-3, -9e-4, 1e-7, 9e-4, 1.1e-3, 30.0])
def test_the_deviance_follows_its_formula(error):
    import mpmath

    with mpmath.workdps(50):
        slope = 1 - mpmath.exp(-mpmath.mpf(error))
        expected = [float(each) for each in (error - slope, slope, slope / error)]
    assert Deviance.terms(error) == pytest.approx(expected, rel=1e-11, abs=0.0)
