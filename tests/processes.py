"""Running cln in another Python process."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def start_python(code, *arguments, root=ROOT, env=(), **options):
    environment = {**os.environ, "PYTHONPATH": str(root), **dict(env)}
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(
        command, cwd=root, env=environment, text=True, stdout=subprocess.PIPE, **{"stderr": subprocess.PIPE} | options
    )


def run_python(code, *arguments, **options):
    """Return what the code printed; it must succeed."""
    with start_python(code, *arguments, **options) as process:
        try:
            printed, errors = process.communicate(timeout=300)
        finally:
            process.kill()
    assert process.returncode == 0, errors
    return printed.strip()
