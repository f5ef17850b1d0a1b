"""How long a new process waits before it trains."""

import os
import subprocess
import sys
import tempfile
import time

from scripts.benchmarks._timing import best_seconds
from scripts.pages import public_data, table

TINY = "import cln; cln.train(cln.MLP([2, 2, 1]), [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0], max_epochs=10)"


def _python(*arguments: object, **environment: str) -> None:
    subprocess.run(
        [sys.executable, *map(str, arguments)], check=True, capture_output=True, env=os.environ | environment
    )


def measure() -> str:
    numba, tiny = (best_seconds(lambda: _python("-c", code)) for code in ("import numba", TINY))  # noqa: B023
    with tempfile.TemporaryDirectory() as folder:
        fit = ["-m", "cln", "fit", public_data("tables/Concrete_Data.csv"), "--target", "Concrete compressive strength"]
        times = []
        for name in ("cold", "warm"):
            started = time.perf_counter()
            _python(*fit, "--out", f"{folder}/{name}.h5", NUMBA_CACHE_DIR=folder)
            times.append(time.perf_counter() - started)
    rows = [
        ["`import numba`", numba],
        [f"`import cln` and a tiny `train` ({tiny / numba:.1f}x that)", tiny],
        ["`cln fit` on the concrete data", times[1]],
        ["compiling, in the first `cln fit` only", times[0] - times[1]],
    ]
    return f"""
## Starting up

{table(["a new process", "seconds"], rows)}
"""
