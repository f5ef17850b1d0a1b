"""The same machine code with LAPACK's integers of either width."""

import ctypes

import numpy  # noqa: F401  (only loaded libraries are found)
import pytest
import threadpoolctl

from tests.processes import run_python

FITS = """
import ctypes, sys, numpy as np, cln
from cln._jit import lapack
linked = set()
def address(module, name):
    linked.add(name)
    return ctypes.cast(getattr(ctypes.CDLL(sys.argv[1]), f"scipy_{name}_64_"), ctypes.c_void_p).value
if sys.argv[1:]:
    lapack.get_cython_function_address = address
X = np.random.default_rng(0).uniform(-1, 1, (30, 2))
for hidden, method, constraints in [(20, "lm", [cln.Monotone(0)]), (3, "escape", [])]:
    print(cln.train(cln.MLP([2, hidden, 1]), X, X[:, 0] * X[:, 1], method, constraints=constraints, max_epochs=4).loss)
assert not sys.argv[1:] or linked == {"dsyrk", "dsyevr"}, linked
"""


def test_a_lapack_with_64_bit_integers_gives_the_same_fits():
    paths = [each["filepath"] for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"]
    wide = [path for path in paths if hasattr(ctypes.CDLL(path), "scipy_dpotrf_64_")]
    if not wide:
        pytest.skip("needs the OpenBLAS of NumPy's wheels, whose integers have 64 bits")
    expected = [float(loss) for loss in run_python(FITS).split()]
    assert [float(loss) for loss in run_python(FITS, wide[0]).split()] == pytest.approx(expected, rel=1e-6)
