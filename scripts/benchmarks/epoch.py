"""One epoch of a first-order method, beside the same gradient step in JAX, PyTorch and NumPy."""

import itertools
import statistics
from collections.abc import Callable
from typing import Any

import numpy as np

import cln
from cln._jit.compiler import kernel
from cln._jit.pointers import at
from cln._simd.rows import logistic_rows
from cln._simd.tiles import WIDTH, new_rows
from scripts.benchmarks._timing import best_seconds, one_core, seconds_each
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


def in_jax(matrices: list[np.ndarray], X: np.ndarray, y: np.ndarray, transposed: bool) -> Epochs:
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


def by_hand(xp: Any, squash: Callable[[Any], Any], matrices: list[np.ndarray], X: Any, y: Any) -> Epochs:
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


def numpy_logistic(z: np.ndarray) -> np.ndarray:
    np.exp(np.negative(z, out=z), out=z)
    z += 1.0
    return np.reciprocal(z, out=z)


def in_cln(net: cln.Network, X: np.ndarray, y: np.ndarray, n_jobs: int | None, dtype: str = "float64") -> Epochs:
    def epochs(count: int) -> None:
        run = cln.train(net, X, y, cln.methods.ALECO(step=0.01), max_epochs=count, n_jobs=n_jobs, dtype=dtype)
        assert run.epochs == count

    return epochs


@kernel
def _squash(rows: np.ndarray, count: int) -> None:
    for _ in range(count):
        logistic_rows(at(rows[0], 0), at(rows[1], 0), rows.shape[1], WIDTH)


def _limit(layers: list[int], n_patterns: int) -> float:
    """Seconds for the products alone at BLAS's best rate, and the logistic function alone on numbers in cache."""
    square, rows = np.ones((768, 768)), new_rows(2, 8)
    rows[:] = 0.5
    per_product = best_seconds(lambda: square @ square, 3) / len(square) ** 3
    per_unit = seconds_each(lambda count: _squash(rows, count), budget=0.005) / rows[0].size
    sizes = [fan_in * units for fan_in, units in itertools.pairwise(layers)]
    return n_patterns * ((3 * sum(sizes) - sizes[0]) * per_product + sum(layers[1:]) * per_unit)


def logistic_task(layers: list[int], n_patterns: int) -> tuple[cln.Network, list[np.ndarray], np.ndarray, np.ndarray]:
    """A random net, its weights by layer, X and y."""
    rng = np.random.default_rng(n_patterns)
    X = rng.uniform(-1, 1, (n_patterns, layers[0]))
    y = rng.uniform(0, 1, (n_patterns, layers[-1]))
    mlp = cln.MLP(layers, "logistic", "logistic")
    net = cln.Network(mlp, rng.uniform(-0.5, 0.5, mlp.n_weights))
    return net, mlp.split(net.weights), X, y


def _row(layers: list[int], n_patterns: int) -> list[Any]:
    import torch

    net, matrices, X, y = logistic_task(layers, n_patterns)
    torch.set_num_threads(1)
    works = [
        *(in_jax(matrices, X, y, transposed) for transposed in (False, True)),
        by_hand(torch, torch.sigmoid_, matrices, X, y),
        by_hand(np, numpy_logistic, matrices, X, y),
    ]
    rounds = []
    for _ in range(5):  # taking turns, so that the machine's drift does not fall on one side
        with one_core():
            times = [seconds_each(work, budget=0.08, repeats=2) for work in works]
            budget = max(0.05, 20 * min(times))  # so that laying out the data, which the peers are spared, is small
            times += [seconds_each(in_cln(net, X, y, 1), budget, repeats=2), _limit(layers, n_patterns)]
        rounds.append([*times, seconds_each(in_cln(net, X, y, None), budget, repeats=2)])
    *layouts, pytorch, numpy, ours, limit, threaded = np.min(rounds, axis=0).tolist()
    peers = [min(layouts), pytorch, numpy]
    name = f"{'-'.join(map(str, layers))}, {n_patterns}"
    return [name, *(1e6 * each for each in (*peers, ours)), min(peers) / ours, min(peers) / limit, ours / threaded]


def measure() -> str:
    rows, others = ([_row(*net) for net in nets] for nets in (NETS, UNTUNED_NETS))
    header = [
        "net, patterns",
        "JAX",
        "PyTorch",
        "NumPy",
        "cln",
        "lead",
        "lead at the limit",
        "gain from default threads",
    ]
    return f"""
## An epoch

Microseconds for one epoch on a logistic net, in float64 on one core. cln's time is that of a whole
`cln.train(method="aleco")` call over its epochs. The peers take a plain gradient step: JAX in a jitted loop, in the
faster of two data layouts; PyTorch and NumPy with backpropagation written out in place. The lead is over the
fastest peer. The limit is the matrix products at this core's best BLAS rate, plus the logistic function at cln's own
rate in cache, and nothing else: no loss, slopes, update or waiting for memory. It is an estimate, which a large net
can pass by a few percent.

{table(header, rows + others)}

The lead over the first six is {statistics.geometric_mean(row[5] for row in rows):.2f}x in geometric mean. The last four
are odd shapes. On 200-37-1 nearly all the work is two products, which JAX also does at close to the processor's rate.
"""
