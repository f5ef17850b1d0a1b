import numba
import numpy as np
import pytest

import cln
from cln._jit import threads as threads_module
from cln._jit.contention import STRIKES, Contention
from cln._jit.threads import report_load, threads
from tests.processes import run_python

pytestmark = pytest.mark.skipif(numba.config.NUMBA_NUM_THREADS < 2, reason="needs two threads")


@pytest.mark.parametrize("method", ["aleco", "lm", "lbfgs"])
@pytest.mark.parametrize(
    "architecture", [cln.MLP([7, 21, 3]), cln.MLP([7, 9, 1, 5, 6, 3]), cln.RBF(7, 15, 3)], ids=["MLP", "deep", "RBF"]
)
def test_threads_do_not_change_a_bit(method, architecture):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(9001, 7)), rng.normal(size=(9001, 3))
    one, two = (cln.train(architecture, X, y, method, max_epochs=3, n_jobs=n_jobs).network for n_jobs in (1, 2))
    np.testing.assert_array_equal(one.weights, two.weights)
    np.testing.assert_array_equal(one.predict(X, n_jobs=1), one.predict(X, n_jobs=2))
    np.testing.assert_array_equal(one.input_jacobian(X, n_jobs=1), one.input_jacobian(X, n_jobs=2))


def test_only_large_work_gets_threads_and_only_one_caller_at_a_time():
    with threads(2, 1e4) as small, threads(2, 1e9) as large, threads(2, 1e9) as second:
        assert (small.size, large.size, second.size) == (1, 2, 1)


def test_a_team_pauses_on_busy_cores_and_resumes(monkeypatch):
    pool = threads_module._pool
    monkeypatch.setattr(pool, "contention", Contention())
    monkeypatch.setattr(numba, "threading_layer", lambda: "omp")
    with threads(2, 1e9):
        for _ in range(STRIKES):
            assert not pool.serial[0]
            report_load(0.1, 0.05)
        assert pool.serial[0]
    with threads(2, 1e9):
        assert pool.serial[0]
        monkeypatch.setattr(pool.contention, "is_paused", lambda now: False)
        assert report_load(0.1, 0.1)  # time on one thread says nothing of the other cores
        assert not pool.serial[0]
        assert not report_load(0.1, 0.1)


FORK_AND_THREADS = """
import concurrent.futures, multiprocessing, numpy as np, cln
X = np.random.default_rng(0).normal(size=(9000, 7))
def fit(_):
    return cln.train(cln.MLP([7, 30, 1]), X, X[:, 0] * X[:, 1], max_epochs=3, n_jobs=2).loss
losses = [fit(0)]
with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as processes:
    losses += processes.map(fit, range(2))
with concurrent.futures.ThreadPoolExecutor(2) as threads:
    losses += threads.map(fit, range(4))
print(len(losses), len(set(losses)))
"""


@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_forked_children_and_concurrent_threads_get_the_same_result(layer):
    assert run_python(FORK_AND_THREADS, env={"NUMBA_THREADING_LAYER": layer}) == "7 1"


BLAS_COUNTS = """
import concurrent.futures, threadpoolctl, cln
def counts():
    return {each["num_threads"] for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"}
def fit():
    cln.train(cln.MLP([1, 2, 1]), [0, 1], [0, 1], max_epochs=1, callback=lambda run: print(counts()))
fit()
with concurrent.futures.ThreadPoolExecutor(1) as threads:
    threads.submit(fit).result()
print(counts())
"""


def test_blas_is_serial_during_lm_in_any_thread_and_restored_after():
    assert run_python(BLAS_COUNTS, env={"OPENBLAS_NUM_THREADS": "2"}).split() == ["{1}", "{1}", "{2}"]
