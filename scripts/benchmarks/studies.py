"""What logging a study costs, and how a study scales with cores and with trials."""

import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cln
from cln.studies import built_in_problem
from cln.studies.design import build_architecture, first_seed
from scripts.benchmarks._timing import one_core
from scripts.pages import table

TRIALS = 10_000
REPEATS = 2


def _loop(method: str, trials: int) -> None:
    problem, first = built_in_problem("parity-4"), first_seed(0, "parity-4")
    mlp = build_architecture(problem.network)
    for seed in range(first, first + trials):
        cln.train(mlp, problem.X, problem.y, method, seed=seed, n_jobs=1, **problem.training)


def _two_loops(method: str, trials: int) -> None:
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        list(pool.map(_loop, [method] * 2, [trials // 2] * 2))


def _study(method: str, trials: int, jobs: int, **rules: int) -> tuple[float, float]:
    """Return its seconds, without those of deleting the results, and their megabytes on the disk."""
    with tempfile.TemporaryDirectory() as folder:
        study = {"trials": trials, "problem": [{"name": "parity-4"}], "method": [{"name": method}]}
        out = Path(folder, "runs.h5")
        seconds = _seconds(lambda: cln.run_study(study | rules, out, jobs=jobs, progress=False))
        return seconds, 512 * out.stat().st_blocks / 1e6


def _seconds(work: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def _overhead(method: str) -> list[object]:
    _study(method, 10, 1)
    rounds = []
    for _ in range(REPEATS):
        with one_core():
            alone = _seconds(_loop, method, TRIALS), _study(method, TRIALS, 1)[0]
        rounds.append((*alone, _study(method, TRIALS, 2)[0], _seconds(_two_loops, method, TRIALS)))
    loop, one, two, loops = map(min, zip(*rounds, strict=True))
    return [f'"{method}"', loop, one, f"{one / loop:.2f}x", two, f"{one / two:.2f}x", f"{loop / loops:.2f}x"]


def _growth(trials: int) -> list[object]:
    _study("aleco", 10, 1)
    seconds, size = _study("aleco", trials, 1, max_epochs=50)
    return [
        f"{trials:,}",
        seconds,
        1e6 * seconds / trials,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3,
        size,
    ]


def measure() -> str:
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"), max_tasks_per_child=1) as fresh:
        growth = list(fresh.map(_growth, [TRIALS, 10 * TRIALS]))
    overhead = [_overhead(method) for method in ("lm", "aleco")]
    header = ["method", "plain loop", "study, 1 core", "against the loop", "study, 2 cores", "speed-up", "limit"]
    return f"""
## Studies

Seconds for {TRIALS:,} trials of parity-4, best of {REPEATS}, with kernels loaded. The loop makes the same calls
to `cln.train` and keeps nothing. The study logs every outcome, history and final weight to the disk, and its time
includes starting its workers. The limit is the speed-up of the plain loop when it is split between two processes.

{table(header, overhead)}

One job in a new process, with "aleco" cut to 50 epochs so that keeping the results weighs more:

{table(["trials", "seconds", "µs a trial", "peak memory, MB", "file, MB"], growth)}
"""
