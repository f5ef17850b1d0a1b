"""Each method's first epochs against its rule, written out in NumPy as its source gives it."""

import numpy as np
import pytest

import cln
from cln import methods

EPOCHS = 12
RNG = np.random.default_rng(3)
NET = cln.Network(cln.MLP([3, 4, 2], "logistic", "logistic"), RNG.uniform(-1, 1, 26))
X, Y = RNG.normal(size=(20, 3)), RNG.uniform(size=(20, 2))


def loss(w):
    return cln.Network(NET.architecture, w).loss_and_gradient(X, Y)[0]


def gradient(w, rows=slice(None), ridge=0.0):
    return cln.Network(NET.architecture, w).loss_and_gradient(X[rows], Y[rows], ridge=ridge)[1]


def path(method, **options):
    points = [NET.weights]
    cln.train(NET, X, Y, method, max_epochs=EPOCHS, callback=lambda run: points.append(run.network.weights), **options)
    assert len(points) == EPOCHS + 1
    return np.array(points)


def aleco(w):
    u = -0.3 * gradient(w) / np.linalg.norm(gradient(w))
    while True:
        yield (w := w + u)
        G = gradient(w)
        dQ = -0.6 * 0.3 * np.sqrt(G @ G)
        L2 = 0.5 * np.sqrt((G @ G * (u @ u) - (u @ G) ** 2) / (G @ G * 0.3**2 - dQ**2))
        u = (u - (u @ G - 2 * L2 * dQ) / (G @ G) * G) / (2 * L2)


def momentum(w):
    dw = 0
    while True:
        dw = -0.3 * gradient(w) + 0.8 * dw
        yield (w := w + dw)


def online_momentum(w):
    dw = 0
    while True:
        for p in range(len(X)):
            dw = -0.3 * gradient(w, [p], 0.2 / len(X)) + 0.8 * dw
            w = w + dw
        yield w


def rprop(w):
    steps, last, dw = np.full(len(w), 0.1), 0, 0
    while True:
        G = gradient(w)
        agreement = G * last
        steps = np.clip(steps * np.select([agreement > 0, agreement < 0], [1.2, 0.5], 1), 0.02, 0.2)
        dw, last = np.where(agreement < 0, -dw, -np.sign(G) * steps), np.where(agreement < 0, 0, G)
        yield (w := w + dw)


def quickprop(w):
    last, dw = np.zeros(len(w)), np.zeros(len(w))
    while True:
        G = gradient(w) + 1e-3 * w
        for i in range(len(w)):
            descent = -0.5 * G[i] if dw[i] * G[i] <= 0 else 0
            too_far = dw[i] * G[i] <= dw[i] * last[i] * 1.75 / 2.75
            dw[i] = descent + dw[i] * (1.75 if too_far else G[i] / (last[i] - G[i]))
        last = G
        yield (w := w + dw)


def delta_bar_delta(w):
    rates, average, dw = np.full(len(w), 2.0), 0, 0
    while True:
        G = gradient(w)
        rates = rates + np.select([G * average > 0, G * average < 0], [0.25, -0.12 * rates], 0)
        average, dw = 0.3 * G + 0.7 * average, 0.4 * dw - 0.6 * rates * G
        yield (w := w + dw)


def damped(w, rule, mu, increase, sufficient, radius=np.inf):
    dw = np.zeros(len(w))
    while True:
        G, B = gradient(w), cln.Network(NET.architecture, w).gauss_newton(X, Y)
        mu = max(mu, np.linalg.norm(G) / radius)
        while loss(w + (step := rule(G, B + mu * np.eye(len(w)), dw))) >= loss(w) + sufficient * G @ step:
            mu *= increase
        mu, dw = 0.1 * mu, step
        yield (w := w + dw)


def lm(w):
    return damped(w, lambda G, H, _: -np.linalg.solve(H, G), 0.01, 4, 0.1, 33)


def lmam(w):
    def rule(G, H, d):
        s = np.linalg.solve(H, G)
        p = d - (G @ d) / (G @ s) * s
        if not d.any():
            return -0.05 * s / np.sqrt(G @ s)
        return 0.05 * (-0.95 * s / np.sqrt(G @ s) + np.sqrt(1 - 0.95**2) * p / np.sqrt(p @ H @ p))

    return damped(w, rule, 1e-3, 10, 0.05)


def olmam(w):
    def rule(G, H, d):
        s = np.linalg.solve(H, G)
        a, b, c = G @ s, G @ d, d @ H @ d or 1
        return (-s + b / c * d) / (16 * np.sqrt(1 - b**2 / (a * c)))

    return damped(w, rule, 1e-3, 10, 0.05)


RULES = {
    aleco: methods.ALECO(0.3, 0.6),
    momentum: methods.Momentum(0.3, 0.8),
    online_momentum: methods.OnlineMomentum(0.3, 0.8, shuffle=False),
    rprop: methods.RPROP(min_step=0.02, max_step=0.2),
    quickprop: methods.Quickprop(0.5, decay=1e-3),
    delta_bar_delta: methods.DeltaBarDelta(2.0, 0.25, momentum=0.4),
    lm: "lm",
    lmam: "lmam",
    olmam: "olmam",
}


@pytest.mark.parametrize("rule", RULES)
def test_the_weights_follow_the_rule(rule):
    expected = rule(NET.weights)
    for weights in path(RULES[rule], ridge=0.2 * (rule is online_momentum))[1:]:
        np.testing.assert_allclose(weights, next(expected), atol=1e-6)


def assert_wolfe_step(start, end, direction, flatness):
    step = end - start
    assert step @ direction == pytest.approx(np.linalg.norm(step) * np.linalg.norm(direction), rel=1e-9)
    assert loss(end) < loss(start)
    assert abs(gradient(end) @ step) <= flatness * abs(gradient(start) @ step)


@pytest.mark.parametrize("kind", [methods.FletcherReeves, methods.PolakRibiere])
def test_conjugate_gradients_search_along_their_directions(kind):
    points, direction, last = path(kind(restart=5)), None, None
    for epoch in range(EPOCHS):
        G = gradient(points[epoch])
        carried = epoch % 5 and G @ (G - last * (kind is methods.PolakRibiere)) / (last @ last) * direction
        direction, last = carried - G, G
        assert_wolfe_step(points[epoch], points[epoch + 1], direction, 0.1)


def test_lbfgs_searches_along_the_bfgs_direction_of_its_last_pairs():
    points, identity = path(methods.LBFGS(memory=3)), np.eye(len(NET.weights))
    gradients = np.array([gradient(w) for w in points])
    pairs = list(zip(np.diff(points, axis=0), np.diff(gradients, axis=0), strict=True))
    for epoch in range(1, EPOCHS):
        s, y = pairs[epoch - 1]
        inverse = identity * (s @ y) / (y @ y)
        for s, y in pairs[max(0, epoch - 3) : epoch]:
            keep = identity - np.outer(s, y) / (s @ y)
            inverse = keep @ inverse @ keep.T + np.outer(s, s) / (s @ y)
        assert_wolfe_step(points[epoch], points[epoch + 1], -inverse @ gradients[epoch], 0.9)


def test_the_papers_escape_raises_every_clusters_phi_at_one_rate():
    method = methods.Escape(1e-6, 0.2, "sum", momentum=0, shrinkage=0, equal_rates=True)
    before, after = NET, cln.train(NET, X, Y, method, max_epochs=1).network
    clusters = cln.find_clusters(NET, X)
    rises = [cln.cluster_jacobian(after, X, Y, c).sum() - cln.cluster_jacobian(before, X, Y, c).sum() for c in clusters]
    assert len(rises) > 1
    assert rises[0] > 0
    np.testing.assert_allclose(rises, rises[0], rtol=1e-4)
    assert loss(after.weights) - loss(before.weights) == pytest.approx(
        -2e-7 * np.linalg.norm(gradient(NET.weights)), rel=1e-4
    )


@pytest.mark.parametrize(
    ("architecture", "loss"),
    [
        (cln.MLP([3, 9, 17, 2], "gaussian"), "squared"),
        (cln.MLP([3, 2], output="logistic"), "cross-entropy"),
        (cln.MLP([3, 4, 2], output_range=(-1, None)), "squared"),
        (cln.MLP([3, 4, 2], output="softmax"), "squared"),
        (cln.MLP([3, 200, 2]), "squared"),
        (cln.RBF(3, 4, 2), "squared"),
    ],
)
def test_online_updates_on_other_nets(architecture, loss):
    weights, options = np.linspace(0.5, 2, len(X)), {"loss": loss, "ridge": 0.2}
    start = cln.train(architecture, X, Y, max_epochs=0).network
    method = methods.OnlineMomentum(0.002, 0.8, shuffle=False)
    w, dw = start.weights, 0
    for p in [*range(len(X))] * 2:
        slope = cln.Network(architecture, w).loss_and_gradient(X[[p]], Y[[p]], loss, 0.2 / len(X), weights[[p]])[1]
        dw = 0.8 * dw - 0.002 * slope
        w = w + dw
    run = cln.train(start, X, Y, method, sample_weight=weights, max_epochs=2, **options)
    np.testing.assert_allclose(run.network.weights, w, atol=1e-12)


@pytest.mark.parametrize(
    ("architecture", "loss"),
    [
        (cln.MLP([3, 40, 9, 2], output="softmax"), "cross-entropy"),
        (cln.MLP([3, 90, 2]), "squared"),
        (cln.RBF(3, 80, 2), "squared"),
    ],
)
@pytest.mark.parametrize("ridge", [0.0, 0.3])
def test_lm_takes_the_same_step_with_fewer_residuals_than_weights(architecture, loss, ridge):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(150, 3)), rng.dirichlet([1, 1], 150)
    options = {"loss": loss, "ridge": ridge, "sample_weight": rng.uniform(0.5, 2, 150)}
    start = cln.train(architecture, *data, max_epochs=0).network
    run = cln.train(start, *data, max_epochs=1, **options)
    matrix = start.gauss_newton(*data, **options) + run.history["damping"][0] * np.eye(architecture.n_weights)
    step = -np.linalg.solve(matrix, start.loss_and_gradient(*data, **options)[1])
    assert data[1].size < architecture.n_weights
    np.testing.assert_allclose(run.network.weights - start.weights, step, atol=1e-9)


@pytest.mark.parametrize("method", ["lmam", "olmam"])
@pytest.mark.parametrize(
    ("architecture", "loss"),
    [(cln.MLP([3, 8, 5, 2], output="softmax"), "cross-entropy"), (cln.MLP([3, 12, 2]), "squared")],
)
@pytest.mark.parametrize("ridge", [0.0, 0.3])
def test_momentum_takes_the_same_steps_with_fewer_residuals_than_weights(method, architecture, loss, ridge):
    """Repeating the patterns at a share of the weight is the same problem, but too large for the dual form."""
    y = Y / Y.sum(axis=1, keepdims=True)
    start = cln.train(architecture, X, y, max_epochs=0).network
    options = {"method": method, "loss": loss, "ridge": ridge, "max_epochs": 4}  # then the damping is tiny
    dual = cln.train(start, X, y, **options)
    dense = cln.train(start, np.tile(X, (4, 1)), np.tile(y, (4, 1)), sample_weight=np.full(80, 0.25), **options)
    assert y.size < architecture.n_weights < 4 * y.size
    assert dual.epochs == 4
    np.testing.assert_allclose(dual.network.weights, dense.network.weights, atol=1e-9)


def test_lm_takes_that_step_when_the_outputs_differ_in_scale():
    mlp, y = cln.MLP([3, 12, 2]), Y * [1, 300]
    start = cln.train(mlp, X, y, max_epochs=0).network
    run = cln.train(start, X, y, ridge=0.1, max_epochs=1)
    unit = 2.0 ** np.rint(np.log2(y[:, 1].std()))
    damping = np.full(mlp.n_weights, run.history["damping"][0] * unit**2)
    mlp.split(damping)[1][:] /= unit**2
    matrix = start.gauss_newton(X, y, ridge=0.1) + np.diag(damping)
    step = -np.linalg.solve(matrix, start.loss_and_gradient(X, y, ridge=0.1)[1])
    np.testing.assert_allclose(run.network.weights - start.weights, step, rtol=1e-6, atol=1e-9)
