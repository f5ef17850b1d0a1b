"""One writer to a file, on file systems that have no locks.

The writer creates `.<name>.lock` and keeps changing a counter in it. A claim is abandoned when its process is gone
from this machine or, as seen from another, when the counter has stood still. No two clocks are compared.
"""

import glob
import itertools
import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cln.storage.atomic import PathLike, check_writable

HEARTBEAT_SECONDS = 0.5
ABANDONED_SECONDS = 20.0


@contextmanager
def claiming(path: PathLike) -> Iterator[Callable[[], None]]:
    """Be the only writer of `path`, or raise BlockingIOError.

    Yields a check to call before each write. It raises if this process stood still for so long that another took over.
    """
    check_writable(path)
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"{path} is a pipe or a device, and resuming needs a file")
    lock = target.with_name(f".{target.name}.lock")
    owner = f"{socket.gethostname()}\n{os.getpid()}\n{_process_space()}\n{uuid.uuid4().hex}\n".encode()

    def check() -> None:
        if not (_read(lock) or b"").startswith(owner):
            raise BlockingIOError(f"another process has taken over writing {path}")

    descriptor = _acquire(path, lock)
    released = threading.Event()
    heart = threading.Thread(target=_beat, args=(descriptor, owner, released), daemon=True)
    try:
        os.write(descriptor, owner)
        heart.start()
        for left_by_a_crash in target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 12}.tmp"):
            left_by_a_crash.unlink(missing_ok=True)
        yield check
    finally:
        released.set()
        if heart.is_alive():
            heart.join()
        os.close(descriptor)
        if (content := _read(lock)) is not None and owner.startswith(content[: len(owner)]):  # short on a full disk
            lock.unlink(missing_ok=True)


def _acquire(path: PathLike, lock: Path) -> int:
    while True:
        try:
            return os.open(lock, os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0), 0o666)
        except FileExistsError:
            _clear_if_abandoned(path, lock)


def _clear_if_abandoned(path: PathLike, lock: Path) -> None:
    seen = _read(lock)
    started, explained = time.monotonic(), False
    while (content := _read(lock)) is not None:
        host, pid, space, *_ = [*content.decode(errors="replace").split("\n"), "", ""]
        if content != seen:
            raise BlockingIOError(f"{path} is being written by process {pid} on {host}: wait, or choose another file")
        if (waited := time.monotonic() - started) > ABANDONED_SECONDS or (space == _process_space() and _is_gone(pid)):
            lock.unlink(missing_ok=True)
            return
        if waited > 4 * HEARTBEAT_SECONDS and not explained:
            explained = True
            logging.getLogger("cln").info(
                "Making sure for %.0f s that the last writer of %s is gone", ABANDONED_SECONDS, path
            )
        time.sleep(HEARTBEAT_SECONDS / 5)


def _beat(descriptor: int, owner: bytes, released: threading.Event) -> None:
    for count in itertools.count():
        if released.wait(HEARTBEAT_SECONDS):
            return
        with suppress(OSError):  # the writer meets and reports the same trouble
            os.lseek(descriptor, len(owner), os.SEEK_SET)
            os.write(descriptor, b"%d" % count)
            os.fsync(descriptor)  # or a network file system keeps the beat to itself


def _read(lock: Path) -> bytes | None:
    try:
        return lock.read_bytes()
    except FileNotFoundError:
        return None


def _process_space() -> str:
    """Where this process's id has meaning: containers share a host's name but not its ids."""
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()}/{namespace.stat().st_ino if namespace.exists() else ''}"


def _is_gone(pid: str) -> bool:
    if os.name != "posix" or not pid.isdecimal():
        return False
    try:
        os.kill(int(pid), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
