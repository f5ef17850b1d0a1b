"""One epoch of a first-order method, beside the same gradient step in JAX, PyTorch and NumPy."""

import statistics
from collections.abc import Callable
from typing import Any

import numpy as np

import cln
from scripts.benchmarks._timing import one_core, seconds_each
from scripts.pages import table

NETS = [
    ([4, 4, 1], 16),
    ([9, 5, 2], 384),
    ([11, 11, 1], 2048),
    ([64, 8, 64], 64),
    ([8, 50, 1], 8192),
    ([64, 128, 10], 16384),
]
UNTUNED_NETS = [([3, 7, 2], 101), ([13, 31, 17, 9, 3], 3001), ([200, 37, 1], 50), ([5, 23, 41], 20011)]
RATE = 1e-4

Epochs = Callable[[int], object]


def _jax(matrices: list[np.ndarray], X: np.ndarray, y: np.ndarray, transposed: bool) -> Epochs:
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def loss(layers: Any, a: Any, targets: Any) -> Any:
        for weights, bias in layers:
            a = jax.nn.sigmoid(weights @ a + bias[:, None] if transposed else a @ weights + bias)
        return 0.5 * jnp.sum((a - targets) ** 2)

    @jax.jit
    def descend(layers: Any, X: Any, y: Any, count: int) -> Any:
        def epoch(_: int, now: Any) -> Any:
            return jax.tree.map(lambda w, g: w - RATE * g, now, jax.grad(loss)(now, X, y))

        return jax.lax.fori_loop(0, count, epoch, layers)

    layers = [(jnp.array(m[:, 1:] if transposed else m[:, 1:].T), jnp.array(m[:, 0])) for m in matrices]
    data = [jnp.array(each.T if transposed else each) for each in (X, y)]
    return lambda count: jax.block_until_ready(descend(layers, *data, count))


def _by_hand(xp: Any, squash: Callable[[Any], Any], matrices: list[np.ndarray], X: Any, y: Any) -> Epochs:
    """Backpropagation written out, which in PyTorch is faster than autograd."""
    layers = [(xp.asarray(m[:, 1:].T.copy()), xp.asarray(m[:, 0].copy())) for m in matrices]
    X, y = xp.asarray(X), xp.asarray(y)

    def epochs(count: int) -> None:
        for _ in range(count):
            values = [X]
            for weights, bias in layers:
                z = values[-1] @ weights
                z += bias
                values.append(squash(z))
            delta = values[-1] - y
            for weights, bias in reversed(layers):
                a = values.pop()
                delta *= a
                a *= delta
                delta -= a
                bias -= RATE * delta.sum(0)
                gradient = values[-1].T @ delta
                if len(values) > 1:
                    delta = delta @ weights.T
                weights -= RATE * gradient

    return epochs


def _numpy_logistic(z: np.ndarray) -> np.ndarray:
    np.exp(np.negative(z, out=z), out=z)
    z += 1.0
    return np.reciprocal(z, out=z)


def _cln(net: cln.Network, X: np.ndarray, y: np.ndarray, n_jobs: int | None) -> Epochs:
    def epochs(count: int) -> None:
        run = cln.train(net, X, y, cln.methods.ALECO(step=0.01), max_epochs=count, n_jobs=n_jobs)
        assert run.epochs == count

    return epochs


def _row(layers: list[int], n_patterns: int) -> list[Any]:
    import torch

    rng = np.random.default_rng(n_patterns)
    X, y = rng.uniform(-1, 1, (n_patterns, layers[0])), rng.uniform(0, 1, (n_patterns, layers[-1]))
    mlp = cln.MLP(layers, "logistic", "logistic")
    net = cln.Network(mlp, rng.uniform(-0.5, 0.5, mlp.n_weights))
    matrices = mlp.split(net.weights)
    with one_core():
        torch.set_num_threads(1)
        peers = [
            min(seconds_each(_jax(matrices, X, y, transposed), repeats=3) for transposed in (False, True)),
            seconds_each(_by_hand(torch, torch.sigmoid_, matrices, X, y), repeats=3),
            seconds_each(_by_hand(np, _numpy_logistic, matrices, X, y), repeats=3),
        ]
        ours = seconds_each(_cln(net, X, y, 1), budget=0.4 if X.size > 1e5 else 0.1, repeats=3)
    threaded = seconds_each(_cln(net, X, y, None), budget=0.3 if X.size > 1e5 else 0.1, repeats=3)
    name = f"{'-'.join(map(str, layers))}, {n_patterns}"
    return [name, *(1e6 * each for each in (*peers, ours)), min(peers) / ours, ours / threaded]


def measure() -> str:
    rows, others = ([_row(*net) for net in nets] for nets in (NETS, UNTUNED_NETS))
    header = ["net, patterns", "JAX", "PyTorch", "NumPy", "cln", "lead over the best", "gain from default threads"]
    return f"""
## An epoch

Microseconds for one epoch on a logistic net, in float64 on one core. cln's time is that of a whole
`cln.train(method="aleco")` call over its epochs. The peers take a plain gradient step: JAX in a jitted loop, in the
faster of two data layouts; PyTorch and NumPy with backpropagation written out in place.

{table(header, rows + others)}

The lead over the first six is {statistics.geometric_mean(row[5] for row in rows):.2f}x in geometric mean. The kernels
were not tuned on the last four.
"""
