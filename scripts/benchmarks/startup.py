"""How long a new process waits before it trains, and how long each command takes."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.signal import convolve2d

from scripts.benchmarks._timing import best_seconds
from scripts.pages import public_data, table

TINY = "import cln; cln.train(cln.MLP([2, 2, 1]), [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0], max_epochs=10)"
STUDY = 'trials = 100\n[[problem]]\nname = "parity-4"\n[[method]]\nname = "lm"\n'


def _seconds(folder: str, *arguments: object, repeats: int = 2, **environment: str) -> float:
    def call() -> None:
        for old in Path(folder).glob("out.*"):
            old.unlink()
        command = [sys.executable, *map(str, arguments)]
        subprocess.run(command, check=True, capture_output=True, cwd=folder, env=os.environ | environment)

    if repeats:
        return best_seconds(call, repeats)
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def _large_rows(folder: str, concrete: Path) -> list[list[object]]:
    header, *lines = concrete.read_text().splitlines()
    Path(folder, "long.csv").write_text("\n".join([header, *lines * 1000]))
    Path(folder, "long.toml").write_text(STUDY.replace("100", "10000"))
    np.savetxt(Path(folder, "large.csv"), convolve2d(*np.random.default_rng(0).normal(size=(2, 11, 11))), delimiter=",")
    kin8nm = public_data("tables/kin8nm.csv").resolve()
    commands = {
        "`cln fit`, kin8nm (8,192 rows)": ["fit", kin8nm, "--target", "y", "--out", "out.h5"],
        "`cln predict`, 1,030,000 rows": ["predict", "model.h5", "long.csv", "--out", "out.csv"],
        "`cln factor`, 21 x 21": ["factor", "large.csv"],
        "`cln study`, 10,000 trials": ["study", "long.toml", "--out", "long.h5"],
        "`cln merge` of those": ["merge", "long.h5", "--out", "out.h5"],
        "`cln report --html` of those": ["report", "long.h5", "--html", "out.html"],
    }
    return [[name, _seconds(folder, "-m", "cln", *arguments, repeats=0)] for name, arguments in commands.items()]


def measure() -> str:
    concrete = public_data("tables/Concrete_Data.csv").resolve()
    fit = ["fit", concrete, "--target", "Concrete compressive strength", "--out"]
    commands = {
        "`cln --help`": (["--help"], "import argparse"),
        "`cln fit`, concrete": ([*fit, "out.h5"], "import numba, h5py, pandas, sklearn.linear_model"),
        "`cln predict`, concrete": (["predict", "model.h5", concrete], "import numba, h5py, pandas"),
        "`cln factor`, 3 x 3": (["factor", "product.csv"], "import numba"),
        "`cln study`, 100 trials": (["study", "study.toml", "--out", "out.h5"], "import numba, h5py"),
        "`cln merge`": (["merge", "runs.h5", "--out", "out.h5"], "import h5py"),
        "`cln report --html`": (
            ["report", "runs.h5", "--html", "out.html"],
            "import h5py, pandas, matplotlib.figure, scipy.special",
        ),
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "study.toml").write_text(STUDY)
        Path(folder, "product.csv").write_text("1,1.5,0.5\n4,5,2.25\n3,6.5,1\n")
        _seconds(folder, "-m", "cln", "study", "study.toml", "--out", "runs.h5", repeats=0)
        cold, warm = (
            _seconds(folder, "-m", "cln", *fit, "model.h5", repeats=0, NUMBA_CACHE_DIR=folder) for _ in range(2)
        )
        numba, tiny = (_seconds(folder, "-c", code, repeats=5) for code in ("import numba", TINY))
        large = _large_rows(folder, concrete)
        rows = [
            [name, _seconds(folder, "-m", "cln", *arguments), _seconds(folder, "-c", imports)]
            for name, (arguments, imports) in commands.items()
        ]
    return f"""
## Starting up

The first `cln fit` compiles for {cold - warm:.0f} s. After that, a new process takes {tiny:.2f} s to import
cln and train a tiny net, which is {tiny / numba:.1f}x `import numba`.
Each command in seconds, beside a process that only loads its libraries:

{table(["command", "seconds", "libraries alone"], rows)}

The same on larger inputs, timed once:

{table(["command", "seconds"], large)}
"""
