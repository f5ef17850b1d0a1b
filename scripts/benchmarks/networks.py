"""A Network's own methods, for each architecture and loss and each kind of array, beside jitted JAX."""

from collections.abc import Callable
from typing import Any

import numpy as np

import cln
from cln.networks.architecture import Architecture
from scripts.benchmarks._timing import one_core, seconds_each
from scripts.pages import table

CASES: dict[str, tuple[Architecture, str]] = {
    "7-19-1 tanh": (cln.MLP([7, 19, 1]), "squared"),
    "7-19-3 Gaussian": (cln.MLP([7, 19, 3], "gaussian"), "squared"),
    "13-21-21-21-21-2 tanh": (cln.MLP([13, 21, 21, 21, 21, 2]), "squared"),
    "11-23-1, cross-entropy": (cln.MLP([11, 23, 1], output="logistic"), "cross-entropy"),
    "11-23-29 softmax, cross-entropy": (cln.MLP([11, 23, 29], output="softmax"), "cross-entropy"),
    "RBF 5-27-2": (cln.RBF(5, 27, 2), "squared"),
    "RBF 5-27-2, max": (cln.RBF(5, 27, 2, "max"), "squared"),
    "RBF 5-27-2, matrix": (cln.RBF(5, 27, 2, np.eye(5) + 0.1), "squared"),
    "sigma-pi, three 3x3": (cln.SigmaPi([(3, 3)] * 3), "squared"),
}
SIZES = (101, 30_011)
FORMS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "float32": lambda X: X.astype(np.float32),
    "Fortran order": np.asfortranarray,
    "read-only": lambda X: np.broadcast_to(X, X.shape),
}


def _net_inputs(architecture: Any, parts: list[Any], X: Any) -> Any:
    import jax.numpy as jnp

    if isinstance(architecture, cln.SigmaPi):
        powers = jnp.stack([jnp.ones_like(X), X, X * X], axis=-1)
        return jnp.prod(jnp.stack([(powers[:, 0] @ part * powers[:, 1]).sum(axis=1) for part in parts]), axis=0)[
            :, None
        ]
    if isinstance(architecture, cln.MLP):
        for part in parts[:-1]:
            z = X @ part[:, 1:].T + part[:, 0]
            X = jnp.tanh(z) if architecture.activation == "tanh" else jnp.exp(-z * z)
    else:
        centres, widths = parts[0][:, :-1], parts[0][:, -1]
        if architecture.metric == "max":
            squares = ((X[:, None] - centres) ** 2).max(axis=2)
        else:  # as a matrix product, which is faster than differences though it loses digits
            M = jnp.eye(X.shape[1]) if architecture.metric == "euclidean" else jnp.array(architecture.metric)
            squares = (X @ M * X).sum(1)[:, None] - 2 * X @ M @ centres.T + (centres @ M * centres).sum(1)
        X = jnp.exp(-squares / widths**2)
    return X @ parts[-1][:, 1:].T + parts[-1][:, 0]


def _peer(net: cln.Network, loss: str, y: np.ndarray) -> list[Callable[[np.ndarray], Any]]:
    import jax

    jax.config.update("jax_enable_x64", True)
    architecture: Any = net.architecture
    parts, targets = jax.device_put((architecture.split(net.weights), y))
    squash = {"linear": lambda z: z, "logistic": jax.nn.sigmoid, "softmax": jax.nn.softmax}[architecture.output]

    def predict(parts: Any, X: Any) -> Any:
        return squash(_net_inputs(architecture, parts, X.astype(float)))

    def total(parts: Any, X: Any, y: Any) -> Any:
        z = _net_inputs(architecture, parts, X.astype(float))
        if loss == "squared":
            return 0.5 * ((z - y) ** 2).sum()
        return (
            -(y * jax.nn.log_softmax(z)).sum()
            if architecture.output == "softmax"
            else (jax.nn.softplus(z) - y * z).sum()
        )

    mode = jax.jacrev if architecture.n_outputs <= architecture.n_inputs else jax.jacfwd
    slopes = jax.jit(jax.vmap(mode(lambda parts, x: predict(parts, x[None])[0], 1), (None, 0)))
    outputs, gradient = jax.jit(predict), jax.jit(jax.value_and_grad(total))
    return [
        lambda X: np.asarray(outputs(parts, X)),
        lambda X: np.asarray(jax.block_until_ready(gradient(parts, X, targets))[0]),
        lambda X: np.asarray(slopes(parts, X)),
    ]


def _seconds(function: Callable[[np.ndarray], Any], X: np.ndarray) -> float:
    return seconds_each(lambda count: [function(X) is None for _ in range(count)], budget=0.02, repeats=3)


def leads(
    architecture: Architecture, loss: str, n: int, form: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> list[float]:
    rng = np.random.default_rng(n)
    X, y = rng.uniform(-1, 1, (n, architecture.n_inputs)), rng.dirichlet(np.ones(architecture.n_outputs), n)
    net, X = cln.train(architecture, X, y, max_epochs=0).network, form(X)
    ours = [
        lambda X: net.predict(X, n_jobs=1),
        lambda X: net.loss_and_gradient(X, y, loss, n_jobs=1)[0],
        lambda X: net.input_jacobian(X, n_jobs=1),
    ]
    ratios = []
    for own, peer in zip(ours, _peer(net, loss, y), strict=True):
        np.testing.assert_allclose(own(X), peer(X), rtol=1e-6, atol=1e-6)
        with one_core():
            ratios.append(_seconds(peer, X) / _seconds(own, X))
    return ratios


def measure() -> str:
    def row(name: str, *case: Any, **form: Any) -> list[object]:
        small, large = (leads(*case, n, **form) for n in SIZES)
        return [name, *(f"{a:.1f} / {b:.1f}" for a, b in zip(small, large, strict=True))]

    rows = [row(name, *case) for name, case in CASES.items()]
    rows += [row(f"7-19-1 tanh, {name}", *CASES["7-19-1 tanh"], form=form) for name, form in FORMS.items()]
    return f"""
## A network's own methods

How many times faster one call is than jitted JAX, on {SIZES[0]} / {SIZES[1]:,} patterns, in float64 on one core. Both
start from a NumPy array of inputs; only cln checks it.

{table(["network", "`predict`", "`loss_and_gradient`", "`input_jacobian`"], rows)}
"""
