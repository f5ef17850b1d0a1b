"""Many conditions, which are met through their normal equations."""

import numpy as np
import pytest

import cln
from cln._jit.compiler import kernel
from cln.constraints._solver import normal_equations
from cln.constraints._solver.normal_equations import CORRECT, FACTOR

RNG = np.random.default_rng(0)
INPUTS = RNG.uniform(-1, 1, (330, 6))
VALUES = np.sin(INPUTS.sum(axis=1))
POINTS, X = INPUTS[:30], INPUTS[30:]
Y = VALUES[30:] + 0.1 * RNG.normal(size=len(X))
MLP = cln.MLP([6, 20, 1])


@kernel
def project_and_meet(factor, correct, rows, values, projected, step):
    if not FACTOR.call(factor, rows):
        return False
    for _ in range(2):
        CORRECT.call(correct, rows, values[:0], projected)
        CORRECT.call(correct, rows, values, step)
    return True


@pytest.mark.parametrize("m", [24, 25, 53])
@pytest.mark.parametrize("least", [1.0, 1e-4, 1e-7, 0.0])
def test_projections_and_steps_are_those_of_a_qr_factorization(m, least):
    """`least` is the Jacobian's least singular value."""
    rng = np.random.default_rng(m)
    n = 70
    left, _, right = np.linalg.svd(rng.normal(size=(m, n)), full_matrices=False)
    jacobian = left * np.append(np.geomspace(1.0, max(least, 1e-7), m - 1), least) @ right
    jacobian *= 10.0 ** rng.uniform(-3, 3, (m, 1))
    rows = np.hstack([jacobian, np.diag(1e-10 * np.linalg.norm(jacobian, axis=1))])
    basis = np.linalg.qr(rows.T)[0]
    vector = np.append(rng.normal(size=n), np.zeros(m))
    along = basis @ (basis.T @ vector)
    projected, step = vector.copy(), np.zeros(n + m)
    assert project_and_meet(*normal_equations.normal_equations(m, n), rows.copy(), rows @ vector, projected, step)
    tolerance = 1e-13 / max(least, 1e-10)
    np.testing.assert_allclose(projected, vector - along, atol=tolerance)
    np.testing.assert_allclose(step, -along, atol=tolerance)


@pytest.mark.parametrize("method", ["lm", "olmam", "aleco", "lbfgs"])
@pytest.mark.parametrize("signs", [[], [cln.Monotone(0)]])
def test_the_steps_are_those_of_an_orthonormal_basis(method, signs, monkeypatch):
    options = {"constraints": [cln.Through(POINTS, VALUES[:30]), *signs], "ridge": 0.01, "max_epochs": 5}
    run = cln.train(MLP, X, Y, method, **options)
    monkeypatch.setattr(normal_equations, "MIN_CONDITIONS", 1000)
    expected = cln.train(MLP, X, Y, method, **options)
    assert run.epochs == 5
    np.testing.assert_allclose(run.network.weights, expected.network.weights, atol=1e-6)
    np.testing.assert_allclose(run.network.predict(POINTS).ravel(), VALUES[:30], atol=1e-9)


@pytest.mark.parametrize("method", ["lm", "lbfgs"])
def test_repeated_points_are_met(method):
    through = cln.Through(np.tile(POINTS, (2, 1)), np.tile(VALUES[:30], 2))
    start, run = (cln.train(MLP, X, Y, method, constraints=[through], max_epochs=epochs) for epochs in (0, 20))
    assert run.loss < start.loss
    np.testing.assert_allclose(run.network.predict(POINTS).ravel(), VALUES[:30], atol=1e-9)
