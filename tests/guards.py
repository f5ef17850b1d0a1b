"""Guard rows around every array that NumPy allocates, through its hook for custom allocators (NEP 49).

Pointer kernels have no bounds checks. Under `guarded`, scratch rows, tiles, weights, gradients, matrices and outputs
each lie between sentinels, which also fill what `np.empty` returns. Views of one array have no guards between them.
The allocator is compiled, since NumPy also calls it while an exception is pending and while Python exits.
"""

import contextlib
import ctypes
import importlib
import pkgutil
import struct

import numba
import numpy as np
import pytest
from numba import types
from numba.extending import intrinsic

import cln
from cln._simd import tiles

GUARD = 8 * 4 * tiles.WIDTH  # bytes on each side: four rows of a tile
# Adding even 0 to a signalling NaN changes its bits. But a comparison may hide a NaN, so a plain number follows it.
# Each half of the first is a NaN in float32, and the lower one signals.
SENTINELS = (struct.pack("Q", 0x7FF4_0000_7FA0_BEEF), struct.pack("d", 1234.5678))

# A block is a header, a guard, the array and a guard. The allocator's state is the last block and the sentinel.
_HEADER = struct.Struct("4q")  # the block before, the array's bytes, whether it was freed, and padding
_START = _HEADER.size + GUARD
_INT = types.int64
_malloc = types.ExternalFunction("malloc", _INT(_INT))
_memset = types.ExternalFunction("memset", _INT(_INT, types.int32, _INT))
_memcpy = types.ExternalFunction("memcpy", _INT(_INT, _INT, _INT))


@intrinsic
def _words(typing_context, address):
    pointer = types.CPointer(_INT)
    return pointer(_INT), lambda context, builder, _, values: builder.inttoptr(
        values[0], context.get_value_type(pointer)
    )


@numba.cfunc(_INT(_INT, _INT))
def _allocate(state, size):
    n_words = (_START + size + GUARD) // 8 + 1
    block = _malloc(8 * n_words)
    words = _words(block)
    for i in range(n_words):
        words[i] = _words(state)[1]
    words[0] = _words(state)[0]
    words[1] = size
    words[2] = False
    _words(state)[0] = block
    return block + _START


@numba.cfunc(_INT(_INT, _INT, _INT))
def _allocate_zeros(state, count, size):
    return _memset(_allocate(state, count * size), 0, count * size)


@numba.cfunc(_INT(_INT, _INT, _INT))
def _reallocate(state, address, size):
    header = _words(address - _START)
    header[2] = True
    return _memcpy(_allocate(state, size), address, min(size, header[1]))


@numba.cfunc(types.none(_INT, _INT, _INT))
def _mark_freed(state, address, size):
    if address:
        _words(address - _START)[2] = True


def _python_api(name, *signature):
    return ctypes.PYFUNCTYPE(*signature)((name, ctypes.pythonapi))


_POINTER = ctypes.c_void_p
_STATE = np.zeros(2, np.int64)
_FUNCTIONS = [each.address for each in (_allocate, _allocate_zeros, _reallocate, _mark_freed)]
_HANDLER = struct.pack("127sB5P", b"guarded", 1, _STATE.ctypes.data, *_FUNCTIONS)
_NAME = b"mem_handler"
_new_capsule = _python_api("PyCapsule_New", ctypes.py_object, ctypes.c_char_p, ctypes.c_char_p, _POINTER)
_open_capsule = _python_api("PyCapsule_GetPointer", ctypes.POINTER(_POINTER), ctypes.py_object, _POINTER)
_CAPSULE = _new_capsule(_HANDLER, _NAME, None)
_NUMPY_API = _open_capsule(np._core.multiarray._ARRAY_API, None)
_set_handler = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(_NUMPY_API[304])  # PyDataMem_SetHandler
_free = ctypes.CFUNCTYPE(None, _POINTER)(("free", ctypes.CDLL(None)))
# A cached array may outlive this module, and needs its allocator then.
ctypes.pythonapi.Py_IncRef(ctypes.py_object((_HANDLER, _NAME, _STATE, _mark_freed)))

_MODULES = [
    importlib.import_module(each.name)
    for each in pkgutil.walk_packages(cln.__path__, "cln.")
    if "__main__" not in each.name
]
_USERS_OF_NEW_ROWS = [module for module in _MODULES if "new_rows" in vars(module)]


@contextlib.contextmanager
def guarded(sentinel):
    """Guard the arrays that are made inside, and fail if anything writes in a guard."""
    _STATE[:] = 0, *struct.unpack("q", sentinel)
    with pytest.MonkeyPatch.context() as patch:
        for module in _USERS_OF_NEW_ROWS:  # its padding for alignment would lie inside the guards
            patch.setattr(module, "new_rows", lambda *shape, dtype=float: np.empty((*shape, tiles.WIDTH), dtype))
        usual = _set_handler(_CAPSULE)
        try:
            yield
        finally:
            _set_handler(usual)
            damage = _check_and_free(int(_STATE[0]), sentinel * (GUARD // 8 + 1))
    assert not damage, f"a write {', '.join(damage)}"


def _check_and_free(block, pattern):
    damage = []
    while block:
        previous, size, is_freed, _ = _HEADER.unpack(ctypes.string_at(block, _HEADER.size))
        if ctypes.string_at(block + _HEADER.size, GUARD) != pattern[:GUARD]:
            damage.append(f"before an array of {size} bytes")
        if ctypes.string_at(block + _START + size, GUARD) != pattern[size % 8 :][:GUARD]:
            damage.append(f"after an array of {size} bytes")
        if is_freed:
            _free(block)
        block = previous
    return damage


def assert_stays_in_bounds(work):
    """`work()` makes all its arrays and returns a list of results, which must not depend on the sentinel."""
    results = []
    for sentinel in SENTINELS:
        with guarded(sentinel):
            results.append([np.asarray(each).tobytes() for each in work()])
    assert results[0] == results[1], "a read outside an array, or of a place never written, reached a result"
