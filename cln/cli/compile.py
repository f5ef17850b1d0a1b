"""Fill the kernel cache for this type of processor, so that later jobs start at once."""

import argparse
from collections.abc import Callable
from functools import partial


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(args: argparse.Namespace) -> None:
    from cln._jit.cache_folders import writable_folder

    folder = writable_folder()
    for name, work in _workloads().items():
        print(name, flush=True)
        work()
    print(f"The kernels are cached. New ones went to {folder}")


def _workloads() -> dict[str, Callable[[], object]]:
    """Tiny jobs that between them reach every kernel."""
    import numpy as np

    import cln
    from cln._jit.threads import team_of
    from cln.networks.activations import ACTIVATIONS

    X = np.random.default_rng(0).uniform(-1, 1, (30, 2))
    y = X[:, 0] * X[:, 1]
    mlp = cln.MLP([2, 3, 1])
    rbf = cln.RBF(2, 3)
    train = partial(cln.train, X=X, y=y, max_epochs=2)

    def networks() -> None:
        team_of(2)
        for architecture in (mlp, rbf, cln.SigmaPi([(2, 2)]), cln.MLP([2, 20, 1])):
            net = train(architecture).network
            net.predict(X)
            net.input_jacobian(X)
            net.loss_and_gradient(X, y)
            net.gauss_newton(X, y)
        net = train(mlp).network
        cln.cluster_jacobian(net, X, y, cln.find_clusters(net, X)[0])
        cln.equivalent(net, cln.align(net, net))
        cln.constrained_step([1, 0], [[0, 1]], [1], 1.0, 0.5)

    def method(name: str) -> None:
        for architecture in (mlp,) if name == "escape" else (mlp, rbf):
            train(architecture, method=name)
        if name == "lmam":
            train(cln.MLP([2, 20, 1]), method=name)  # more weights than patterns

    def activations() -> None:
        for name, activation in ACTIVATIONS.items():
            train(cln.MLP([2, 3, 1], name), method="escape" if activation.higher_slopes else "lm")

    def losses() -> None:
        for name in cln.losses.LOSSES:
            train(cln.MLP([2, 3, 1], output="logistic"), y=y > 0, loss=name, ridge=1.0)
        train(cln.MLP([2, 3, 1], output="logistic"), y=y > 0, loss="cross-entropy", method="escape")
        for loss in (cln.losses.Huber(), cln.losses.Quantile()):
            train(mlp, y=1e3 * y, loss=loss)

    def float32() -> None:
        single = partial(train, dtype="float32")
        for architecture in (rbf, cln.SigmaPi([(2, 2)]), *(cln.MLP([2, 3, 1], name) for name in ACTIVATIONS)):
            single(architecture)
        for name in cln.losses.LOSSES:
            single(cln.MLP([2, 3, 1], output="logistic"), y=y > 0, loss=name)
        single(mlp, method="adam")
        single(mlp, y=1e3 * y, constraints=[cln.Bounded(low=-1e3)])

    def constraints() -> None:
        own = lambda weights: (weights[:1], np.eye(1, len(weights)))  # noqa: E731
        limits = [cln.Monotone(0), cln.Through(X[:1], y[:1]), cln.Slope(X[:1], 1, 0.5), cln.Target(own)]
        for name in ("lm", "aleco", "lbfgs"):
            for each in limits:
                train(mlp, method=name, constraints=[each])
            if name != "lbfgs":
                train(mlp, method=name, constraints=[cln.Maximize(own)])
        train(rbf, constraints=limits[1:])
        train(mlp, y=1e3 * y, constraints=[cln.Bounded(low=-1e3), limits[1]])  # in units far from 1
        for count in (1, 2):
            train(cln.MLP([2, 20, 1]), constraints=limits[:count])  # more weights than patterns
        train(mlp, constraints=[cln.Through(X[:10] * [1, 0], X[12:22, 0])])  # too hard to meet directly
        train(cln.MLP([2, 20, 1]), constraints=[cln.Through(X, y)])  # enough for the normal equations

    def estimators() -> None:
        for model in (cln.Regressor(max_epochs=10), cln.Regressor(3, target_transform="log", max_epochs=10)):
            model.fit(X, np.exp(y)).predict_interval(X)

    def factoring() -> None:
        product = [[1, 1.5, 0.5], [4, 5, 2.25], [3, 6.5, 1]]
        cln.factorize(product, tol=0.1)
        cln.factorize(product, stable=True)
        cln.factorize(product, method="constrained")

    methods = {name: partial(method, name) for name in cln.methods.METHODS}
    return {
        "networks": networks,
        "activations": activations,
        "losses": losses,
        **methods,
        "float32": float32,
        "constraints": constraints,
        "estimators": estimators,
        "factoring": factoring,
    }
