"""One Levenberg-Marquardt step beside torch-levenberg-marquardt, and the memory that a million patterns take."""

import itertools
import subprocess
import sys
from functools import partial

import numpy as np

import cln
from cln.tables.files import read_table
from scripts.benchmarks._timing import best_seconds, one_core
from scripts.pages import public_data, table

STEPS = 10
ESTIMATOR_NETS = [([8, 12, 12, 1], 120), ([8, 12, 12, 1], 800), ([8, 16, 16, 1], 6000)]
UNTUNED_NETS = [([5, 13, 11, 7, 1], 2003), ([6, 17, 9], 701), ([21, 101, 1], 157), ([4, 9, 1], 50_021)]

_MEMORY = """
import re, numpy as np, cln
def peak(): return 1024 * int(re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1])
def fit(n):
    X = np.random.default_rng(0).random((n, 8))
    y = np.sin(X[:, 0] * X[:, 1])
    cln.train(cln.MLP([8, 50, 1]), X, y, max_epochs=1)
    return X.nbytes + y.nbytes
fit(2000)
idle = peak()
size = fit(1_000_000)
print((peak() - idle) / size)
"""


def _torch_steps(net: cln.Network, X: np.ndarray, y: np.ndarray, solver: str) -> None:
    import torch
    import torch_levenberg_marquardt as tlm

    layers = [torch.nn.Linear(*sizes) for sizes in itertools.pairwise(net.architecture.layers)]
    model = torch.nn.Sequential(*[part for layer in layers for part in (layer, torch.nn.Tanh())][:-1]).double()
    for layer, matrix in zip(layers, net.architecture.split(net.weights), strict=True):
        layer.bias.data, layer.weight.data = torch.tensor(matrix[:, 0]), torch.tensor(matrix[:, 1:])
    module = tlm.training.LevenbergMarquardtModule(model, tlm.loss.MSELoss(), solve_method=solver)
    inputs, targets = torch.tensor(X), torch.tensor(y)
    for _ in range(STEPS):
        module.training_step(inputs, targets)


def _step_seconds(net: cln.Network, X: np.ndarray, y: np.ndarray, method: str) -> float:
    train = partial(cln.train, net, X, y, method, max_epochs=STEPS, n_jobs=1)
    return best_seconds(train, 2) / train().epochs


def _row(layers: list[int], X: np.ndarray, y: np.ndarray) -> list[object]:
    import torch

    net = cln.train(cln.MLP(layers), X, y, max_epochs=0, seed=1).network
    assert cln.train(net, X, y, max_epochs=STEPS).epochs == STEPS
    with one_core():
        torch.set_num_threads(1)
        peer = min(best_seconds(lambda: _torch_steps(net, X, y, solver), 2) for solver in ("cholesky", "solve"))  # noqa: B023
        ours = best_seconds(lambda: cln.train(net, X, y, max_epochs=STEPS, n_jobs=1))
        others = [_step_seconds(net, X, y, method) for method in ("lmam", "olmam")]
    threaded = best_seconds(lambda: cln.train(net, X, y, max_epochs=STEPS))
    return [
        f"{'-'.join(map(str, layers))}, {len(X)}",
        1e3 * peer / STEPS,
        1e3 * ours / STEPS,
        peer / ours,
        ours / threaded,
        *(1e3 * each for each in others),
    ]


def measure() -> str:
    data = read_table(public_data("tables/Concrete_Data.csv")).to_numpy(float)
    data = (data - data.mean(axis=0)) / data.std(axis=0)
    rows = [_row([8, hidden, 1], data[:, :8], data[:, 8:]) for hidden in (10, 27, 50)]
    rng = np.random.default_rng(0)
    for layers, n in ESTIMATOR_NETS + UNTUNED_NETS:
        X = rng.normal(size=(n, layers[0]))
        rows.append(_row(layers, X, np.sin(X @ rng.normal(size=(layers[0], layers[-1])))))
    memory = float(subprocess.run([sys.executable, "-c", _MEMORY], capture_output=True, check=True).stdout)
    header = ["net, patterns", "torch-levenberg-marquardt", "cln", "lead", "gain from default threads"]
    header += ["`lmam`", "`olmam`"]
    return f"""
## A Levenberg-Marquardt step

Milliseconds a step, over {STEPS} steps from the same weights, in float64 on one core. The first three rows are the
standardised concrete data, and the rest are generated. The peer uses the faster of its Cholesky and LU solvers.
`lmam` and `olmam` have no peer. With fewer patterns than weights, all three solve a system the size of the patterns.

{table(header, rows)}

With a million patterns on 8-50-1, peak memory above the idle process is {memory:.2f}x the data's size,
the data included.
"""
