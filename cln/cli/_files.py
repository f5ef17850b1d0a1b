"""Checking where a command will write before it starts work."""

from collections.abc import Sequence
from pathlib import Path

from cln.storage.atomic import check_writable


def check_outputs(outputs: Sequence[str | None], inputs: Sequence[str]) -> None:
    """Each output that is given must be writable, and must replace neither an input nor another output."""
    taken = [Path(path).resolve() for path in inputs]
    for output in filter(None, outputs):
        check_writable(output)
        path = Path(output).resolve()
        if any(path == other or (path.is_file() and other.is_file() and path.samefile(other)) for other in taken):
            raise ValueError(f"cannot write {output}: this command also uses it for something else")
        taken.append(path)
