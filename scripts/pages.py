"""Running a folder of measuring modules, each of which writes its own section of a page in docs/.

A module has `measure() -> str`, which returns Markdown. The page keeps it between two marker comments.
"""

import argparse
import importlib
import os
import platform
import re
from collections.abc import Iterable, Sequence
from datetime import date
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(_cell, line)) + " |" for line in lines)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"
    return str(value)


def public_data(name: str) -> Path:
    if "CLN_DATA" not in os.environ:
        raise SystemExit(f"This needs {name}: set CLN_DATA to the folder of public data (see docs/development.md).")
    return Path(os.environ["CLN_DATA"]) / name


def _machine() -> str:
    import llvmlite.binding
    import numba

    return (
        f"{llvmlite.binding.get_host_cpu_name()}, {os.cpu_count()} cores, Python {platform.python_version()}, "
        f"Numba {numba.__version__}, {date.today()}"
    )


def update(page: str, package: str, command: str) -> None:
    subjects = sorted(path.stem for path in (ROOT / "scripts" / package).glob("[!_]*.py"))
    parser = argparse.ArgumentParser(command, description=f"Measure, print, and rewrite those sections of {page}.")
    parser.add_argument("subjects", nargs="*", help=f"any of {', '.join(subjects)} (default: all)")
    chosen = parser.parse_args().subjects or subjects
    if unknown := set(chosen) - set(subjects):
        parser.error(f"unknown subject: {', '.join(sorted(unknown))}")
    for subject in chosen:
        body = importlib.import_module(f"scripts.{package}.{subject}").measure().strip()
        print(body, end="\n\n", flush=True)
        start, end = f"<!-- {subject} -->", f"<!-- /{subject} -->"
        section = f"{start}\n{body}\n\n*`{command} {subject}`: {_machine()}.*\n{end}"
        text = (ROOT / page).read_text()
        found = re.search(f"{start}.*{end}", text, re.DOTALL)
        (ROOT / page).write_text(text.replace(found[0], section) if found else f"{text}\n{section}\n")
