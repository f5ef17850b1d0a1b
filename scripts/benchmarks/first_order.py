"""What each first-order method adds to its passes over the data, and online training beside FANN."""

import ctypes
import ctypes.util

import numpy as np

import cln
from cln.kernels.compiler import kernel
from cln.kernels.objective import EVALUATE
from cln.kernels.threads import team_of
from cln.networks.objective import NetworkObjective, Problem
from cln.studies.problems import built_in_problem
from scripts.benchmarks._timing import best_seconds, one_core, seconds_each
from scripts.pages import table

METHODS = ["aleco", "escape", "momentum", "rprop", "quickprop", "delta-bar-delta", "cg-fr", "cg-pr", "lbfgs"]
RATE, MOMENTUM = 0.05, 0.7


@kernel
def _passes(evaluate, weights, gradient, count):
    for _ in range(count):
        EVALUATE.call(evaluate, weights, gradient)


def _fann_epoch(layers: list[int], X: np.ndarray, y: np.ndarray) -> float:
    if not (path := ctypes.util.find_library("doublefann")):
        raise SystemExit("This needs FANN: on Debian, install libfann-dev.")
    fann, pointer = ctypes.CDLL(path), ctypes.c_void_p
    fann.fann_create_standard_array.restype = fann.fann_create_train.restype = pointer
    net = pointer(fann.fann_create_standard_array(len(layers), (ctypes.c_uint * len(layers))(*layers)))
    incremental, sigmoid, linear_error = 0, 3, 0
    fann.fann_set_training_algorithm(net, incremental)
    fann.fann_set_activation_function_hidden(net, sigmoid)
    fann.fann_set_activation_function_output(net, sigmoid)
    fann.fann_set_train_error_function(net, linear_error)
    fann.fann_set_learning_rate(net, ctypes.c_float(RATE))
    fann.fann_set_learning_momentum(net, ctypes.c_float(MOMENTUM))

    class Data(ctypes.Structure):
        _fields_ = (("error", pointer * 3), ("sizes", ctypes.c_uint * 3), ("rows", ctypes.POINTER(pointer) * 2))

    data = pointer(fann.fann_create_train(len(X), X.shape[1], y.shape[1]))
    for rows, array in zip(Data.from_address(data.value).rows, (X, y), strict=True):
        ctypes.memmove(rows[0], array.tobytes(), array.nbytes)
    return seconds_each(lambda count: [fann.fann_train_epoch(net, data) for _ in range(count)])


def _online_row(layers: list[int], X: np.ndarray, y: np.ndarray) -> list[object]:
    mlp, method = cln.MLP(layers, "logistic", "logistic"), cln.methods.OnlineMomentum(RATE, MOMENTUM)
    ours = seconds_each(lambda count: cln.train(mlp, X, y, method, max_epochs=count, n_jobs=1))
    peer = _fann_epoch(layers, X, y)
    return [f"{'-'.join(map(str, layers))}, {len(X)}", 1e6 * peer, 1e6 * ours, peer / ours]


def measure() -> str:
    task, mlp = built_in_problem("multiplexer"), cln.MLP([11, 11, 1], "logistic", "logistic")
    net = cln.train(mlp, task.X, task.y, init=("uniform", 0.5), max_epochs=0).network
    evaluate = NetworkObjective(Problem.checked(mlp, task.X, task.y), team_of(1)).evaluate
    encoder, rows = built_in_problem("encoder"), []
    with one_core():
        bare = seconds_each(lambda count: _passes(evaluate, net.weights, np.empty(mlp.n_weights), count))
        for method in METHODS:
            run = cln.train(net, task.X, task.y, method, max_epochs=200, n_jobs=1)
            seconds = best_seconds(lambda: cln.train(net, task.X, task.y, method, max_epochs=200, n_jobs=1))  # noqa: B023
            rows.append([f"`{method}`", run.passes / run.epochs, seconds / run.passes / bare])
        online = [_online_row([11, 11, 1], task.X, task.y), _online_row([64, 8, 64], encoder.X, encoder.y)]
    return f"""
## First-order methods

A `cln.train` call of 200 epochs on the multiplexer (11-11-1, 2048 patterns), over as many bare gradient passes
({1e6 * bare:.0f} microseconds each) as it made. One core.

{table(["method", "passes an epoch", "cost of a pass"], rows)}

Microseconds for an epoch of `momentum-online`, beside FANN's incremental training in double precision. cln's epoch
also shuffles the patterns and measures the final loss.

{table(["net, patterns", "FANN", "cln", "lead"], online)}
"""
