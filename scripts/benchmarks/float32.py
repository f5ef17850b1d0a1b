"""One epoch in float32, beside the same gradient step in JAX, PyTorch and NumPy, which is their usual precision."""

import statistics
from typing import Any

import numpy as np

from scripts.benchmarks._timing import one_core, seconds_each
from scripts.benchmarks.epoch import (
    NETS,
    RATE,
    UNTUNED_NETS,
    Epochs,
    by_hand,
    in_cln,
    in_jax,
    logistic_task,
    numpy_logistic,
)
from scripts.pages import table


def _compiled_torch(matrices: list[np.ndarray], X: np.ndarray, y: np.ndarray) -> Epochs:
    """The whole step, update included, as one graph."""
    import torch

    def loss(layers: Any, a: Any, targets: Any) -> Any:
        for weights, bias in layers:
            a = torch.sigmoid(a @ weights + bias)
        return 0.5 * ((a - targets) ** 2).sum()

    def step(layers: Any, X: Any, y: Any) -> Any:
        gradient = torch.func.grad(loss)(layers, X, y)
        return [(w - RATE * dw, b - RATE * db) for (w, b), (dw, db) in zip(layers, gradient, strict=True)]

    torch.compiler.reset()  # after eight shapes it would stop compiling
    compiled = torch.compile(step, fullgraph=True, dynamic=False)
    start = [(torch.tensor(m[:, 1:].T.copy()), torch.tensor(m[:, 0].copy())) for m in matrices]
    data = torch.tensor(X), torch.tensor(y)

    def epochs(count: int) -> None:
        layers = start
        for _ in range(count):
            layers = compiled(layers, *data)

    return epochs


def _row(layers: list[int], n_patterns: int) -> list[Any]:
    import torch

    net, matrices, X, y = logistic_task(layers, n_patterns)
    rounded = [each.astype(np.float32) for each in matrices], X.astype(np.float32), y.astype(np.float32)
    torch.set_num_threads(1)
    works = [
        *(in_jax(*rounded, transposed) for transposed in (False, True)),
        by_hand(torch, torch.sigmoid_, *rounded),
        _compiled_torch(*rounded),
        by_hand(np, numpy_logistic, *rounded),
    ]
    rounds = []
    for _ in range(5):  # taking turns, so that the machine's drift does not fall on one side
        with one_core():
            times = [seconds_each(work, budget=0.08, repeats=2) for work in works]
            budget = max(0.05, 60 * min(times))  # so that laying out the data, which the peers are spared, is small
            times += [seconds_each(in_cln(net, X, y, 1, dtype), budget, repeats=2) for dtype in ("float32", "float64")]
        rounds.append(times)
    *layouts, pytorch, compiled, numpy, ours, in_float64 = np.min(rounds, axis=0).tolist()
    peers = [min(layouts), pytorch, compiled, numpy]
    name = f"{'-'.join(map(str, layers))}, {n_patterns}"
    return [name, *(1e6 * each for each in (*peers, ours)), min(peers) / ours, in_float64 / ours]


def measure() -> str:
    rows = [_row(*net) for net in NETS]
    others = [_row(*net) for net in UNTUNED_NETS]
    header = ["net, patterns", "JAX", "PyTorch", "torch.compile", "NumPy", "cln", "lead", "gain over float64"]
    return f"""
## An epoch in float32

Microseconds for the [same epochs](#an-epoch) with every library in float32, on one core. `torch.compile` takes the
gradient and the update as one graph. The lead is over the fastest peer.

{table(header, rows + others)}

The lead over the first six is {statistics.geometric_mean(row[6] for row in rows):.2f}x in geometric mean. The last four
are odd shapes.
"""
