"""A disk cache for kernels that is safe on a cluster.

Numba's own cache misses edits to callees in other files, fails at import where nothing is writable, and keeps an
index that processes compiling at once can corrupt. Here each compiled function is one file, renamed into place.
"""

import contextlib
import functools
import hashlib
import logging
import pickle
import re
import sys
import tempfile
import uuid
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

_PACKAGE = Path(__file__).resolve().parents[1]
_IMPORT = re.compile(rb"^from (cln\.[\w.]+) import", re.MULTILINE)


class KernelCache(NullCache):
    """The stored machine code of one function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._module = function.__module__
        self._name = f"{function.__module__}.{function.__qualname__}"

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        rtsys.initialize(context)  # all that loading needs; `context.refresh` would import the whole compiler
        stamp = _source_digest(self._module)
        for folder in folders():
            with contextlib.suppress(OSError):
                stored = (folder / self._file_name(signature, context)).read_bytes()
                if stored.startswith(stamp):
                    return CompileResult._rebuild(context, *pickle.loads(stored[len(stamp) :]))
        _announce_compiling()
        return None

    def save_overload(self, signature: Any, compiled: CompileResult) -> None:
        if compiled.library.has_dynamic_globals:
            raise TypeError(f"{self._name} holds an address from this process, so it cannot be cached")
        content = _source_digest(self._module) + dumps(compiled._reduce())
        with contextlib.suppress(OSError):  # the kernel works all the same
            aside = writable_folder() / f"{uuid.uuid4().hex}.tmp"
            try:
                aside.write_bytes(content)
                aside.replace(aside.with_name(self._file_name(signature, compiled.target_context)))
            finally:
                aside.unlink(missing_ok=True)

    def _file_name(self, signature: Any, context: Any) -> str:
        target = (str(signature), context.codegen().magic_tuple(), numba.__version__, sys.implementation.cache_tag)
        return f"{self._name}-{_digest(repr(target).encode())}.nbc"


@functools.cache
def folders() -> tuple[Path, ...]:
    """Where kernels are looked for, in order. They are saved in the first that can be written."""
    install = f"cln-{_digest(bytes(_PACKAGE))}"
    if numba.config.CACHE_DIR:
        return (Path(numba.config.CACHE_DIR) / install,)
    return _PACKAGE / "__pycache__", Path(user_cache_dir("numba", appauthor=False)) / install


def writable_folder() -> Path:
    """Where new kernels are saved."""
    for folder in folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    raise OSError(f"cannot write to {' or '.join(map(str, folders()))}: set NUMBA_CACHE_DIR to a folder that you can")


@functools.cache
def _announce_compiling() -> None:
    logging.getLogger("cln").info("Compiling kernels for this processor; later runs reuse them.")


@functools.cache
def _source_digest(module: str) -> bytes:
    """A digest of `module` and of every module of cln that it imports, directly or not."""
    reached: set[str] = set()
    pending = {module}
    while pending:
        reached |= pending
        pending = {name for each in pending for name in _source(each)[1]} - reached
    return _digest("".join(_source(name)[0] for name in sorted(reached)).encode()).encode()


@functools.cache
def _source(module: str) -> tuple[str, list[str]]:
    """The digest of one module's text, and the modules it imports."""
    loaded = sys.modules[module]
    text = (resources.files(loaded.__package__ or module) / Path(str(loaded.__file__)).name).read_bytes()
    return _digest(text), [name.decode() for name in _IMPORT.findall(text)]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
