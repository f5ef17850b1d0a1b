import shutil
import zipfile

import pytest

from tests.processes import ROOT, run_python

COUNT_COMPILES = """
import numba.core.event, cln
with numba.core.event.install_recorder("numba:compile") as recorder:
    for method in ("lm", "aleco"):
        cln.train(cln.MLP([1, 2, 1]), [0, 1], [0, 1], method, max_epochs=2).network.predict([0])
print(len(recorder.buffer))
"""

# The smallest kernel with a callee in another file. It stands for all, which share its decorator.
PROBE = """
from cln.kernels.compiler import kernel
from cln.kernels.tiles import count_tiles

@kernel
def probe():
    return count_tiles(1)
"""
RUN_PROBE = """
import logging, sys
logging.basicConfig(level="INFO", stream=sys.stdout, format="%(message).9s")
from cln.kernels.probe import probe
print(probe())
"""


@pytest.fixture
def copy(tmp_path):
    shutil.copytree(ROOT / "cln", tmp_path / "cln", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "cln/kernels/probe.py").write_text(PROBE)
    return tmp_path


def run_probe(root, home, code=RUN_PROBE):
    return run_python(
        code, root=root, env={"NUMBA_CACHE_DIR": "", "HOME": str(home), "XDG_CACHE_HOME": str(home)}
    ).split()


def test_a_second_process_compiles_nothing():
    run_python(COUNT_COMPILES)
    assert run_python(COUNT_COMPILES) == "0"


NOT_COMPILED = """
import gc, importlib, pkgutil, numba, cln.cli
from cln.kernels.cache import KernelCache
assert cln.cli.main(["compile"]) == 0
for module in pkgutil.walk_packages(cln.__path__, "cln."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
kernels = [each for each in gc.get_objects() if type(each) is numba.core.registry.CPUDispatcher]
print([each._cache._name for each in kernels if isinstance(each._cache, KernelCache) and not each.overloads])
"""


def test_cln_compile_reaches_every_kernel():
    assert run_python(NOT_COMPILED).splitlines()[-1] == "[]"


def test_editing_a_callee_in_another_file_recompiles_its_caller(copy):
    assert run_probe(copy, copy) == ["Compiling", "1"]
    assert run_probe(copy, copy) == ["1"]
    tiles = copy / "cln/kernels/tiles.py"
    tiles.write_text(tiles.read_text().replace("(n_patterns + WIDTH - 1) // WIDTH", "42"))
    assert run_probe(copy, copy) == ["Compiling", "42"]


def test_it_runs_where_nothing_can_be_written(copy):
    # A file where each folder should be stops root too, as permissions would not.
    for blocked in (copy / "cln/__pycache__", copy / "home"):
        blocked.touch()
    assert run_probe(copy, copy / "home") == ["Compiling", "1"]
    assert not list(copy.rglob("*.nbc"))


def test_a_zipped_install_uses_the_users_cache(copy):
    with zipfile.ZipFile(copy / "cln.zip", "w") as archive:
        for source in copy.glob("cln/**/*.py"):
            archive.write(source, source.relative_to(copy))
    code = "import sys; sys.path.insert(0, 'cln.zip')" + RUN_PROBE
    assert [run_probe(copy, copy / "home", code) for _ in range(2)] == [["Compiling", "1"], ["1"]]
    assert list((copy / "home").rglob("*.nbc"))
