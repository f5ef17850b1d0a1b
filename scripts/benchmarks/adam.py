"""An epoch of Adam on mini-batches, beside a scanned loop in JAX."""

import functools
from typing import Any

import numpy as np

import cln
from scripts.benchmarks._timing import one_core, seconds_each, taking_turns
from scripts.benchmarks.epoch import Epochs
from scripts.pages import table

NETS = [
    ([8, 50, 1], "tanh", 8192),
    ([20, 64, 1], "tanh", 204_800),
    ([20, 64, 64, 1], "relu", 51_200),
    ([13, 31, 17, 3], "silu", 2048),
    ([64, 128, 10], "tanh", 16384),
]
METHOD = cln.methods.Adam(rate=0.001, batch_size=128, weight_decay=0.01)


def _jax(mlp: cln.MLP, weights: np.ndarray, X: np.ndarray, y: np.ndarray) -> Epochs:
    import jax
    import jax.numpy as jnp

    activation = getattr(jax.nn, mlp.activation)
    beta1 = METHOD.beta1
    beta2 = METHOD.beta2

    def loss(layers: Any, a: Any, targets: Any) -> Any:
        for matrix, bias in layers[:-1]:
            a = activation(a @ matrix + bias)
        return 0.5 * jnp.sum((a @ layers[-1][0] + layers[-1][1] - targets) ** 2) / len(a)

    @jax.jit
    def epoch(state: Any, X: Any, y: Any, batches: Any) -> Any:
        def step(state: Any, rows: Any) -> Any:
            layers, means, squares, t = state
            gradient = jax.grad(loss)(layers, X[rows], y[rows])
            means = jax.tree.map(lambda m, g: beta1 * m + (1 - beta1) * g, means, gradient)
            squares = jax.tree.map(lambda v, g: beta2 * v + (1 - beta2) * g * g, squares, gradient)

            def moved(w: Any, m: Any, v: Any) -> Any:
                direction = m / (1 - beta1**t) / (jnp.sqrt(v / (1 - beta2**t)) + METHOD.epsilon)
                return w - METHOD.rate * (direction + METHOD.weight_decay * w)

            return (jax.tree.map(moved, layers, means, squares), means, squares, t + 1), None

        return jax.lax.scan(step, state, batches)[0]

    single = functools.partial(jnp.array, dtype=jnp.float32)
    layers = [(single(m[:, 1:].T), single(m[:, 0])) for m in mlp.split(weights)]
    zeros = jax.tree.map(jnp.zeros_like, layers)
    data = single(X), single(y)
    rng = np.random.default_rng(0)

    def epochs(count: int) -> None:
        state = layers, zeros, zeros, single(1.0)
        for _ in range(count):  # NumPy shuffles several times faster than JAX
            state = epoch(state, *data, rng.permutation(len(X)).astype(np.int32).reshape(-1, METHOD.batch_size))
        jax.block_until_ready(state)

    return epochs


def _row(layers: list[int], activation: str, n_patterns: int) -> list[Any]:
    rng = np.random.default_rng(n_patterns)
    X = rng.uniform(-1, 1, (n_patterns, layers[0]))
    y = np.sin(X @ rng.normal(0, 0.5, (layers[0], layers[-1])))
    mlp = cln.MLP(layers, activation)
    net = cln.train(mlp, X, y, METHOD, max_epochs=0).network

    def ours(dtype: str) -> Epochs:
        return lambda count: cln.train(net, X, y, METHOD, max_epochs=count, n_jobs=1, dtype=dtype)

    works = [_jax(mlp, net.weights, X, y), ours("float64"), ours("float32")]
    with one_core():
        jax, double, single = taking_turns(*(functools.partial(seconds_each, work, 0.6, 1) for work in works))
    return [
        f"{'-'.join(map(str, layers))} {activation}, {n_patterns}",
        1e3 * jax,
        1e3 * double,
        1e3 * single,
        jax / single,
    ]


def measure() -> str:
    header = ["net, patterns", "JAX, float32", "cln, float64", "cln, float32", "lead"]
    return f"""
## An epoch of Adam

Milliseconds for one epoch in shuffled batches of {METHOD.batch_size}, with weight decay, on one core. JAX runs a jitted
`lax.scan` over the batches. cln's time is that of a whole `cln.train` call over its epochs.

{table(header, [_row(*net) for net in NETS])}
"""
