"""Replacing a file so that readers, and a crash, see the old one or the new one whole."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike) -> None:
    """Raise now the error that writing `path` would raise after the work is done."""
    target = Path(path).resolve()
    if target.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {target.parent} does not exist")
    if not os.access(target.parent, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise PermissionError(f"cannot write {path}: permission denied")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a path beside `path` to write; on success it is synced and renamed onto `path`."""
    check_writable(path)
    target = Path(path).resolve()
    if target.exists() and not target.is_file():  # a pipe or a device cannot be renamed over
        yield Path(path)
        return
    aside = target.with_name(f".{target.name}.{uuid.uuid4().hex[:12]}.tmp")
    try:
        aside.touch()
        if target.exists():
            aside.chmod(target.stat().st_mode)
        yield aside
        with aside.open("r+b") as written:
            os.fsync(written.fileno())
        aside.replace(target)
    finally:
        aside.unlink(missing_ok=True)
