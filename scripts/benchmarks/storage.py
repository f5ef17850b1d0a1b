"""Saving and loading, beside the least that HDF5 and the disk allow."""

import os
import tempfile
from pathlib import Path

import h5py
import numpy as np

import cln
from scripts.benchmarks._timing import best_seconds
from scripts.pages import table


def _row(name: str, model: cln.Network | cln.Run, path: Path) -> list[object]:
    cln.save(model, path)
    with h5py.File(path) as file:
        names: list[str] = []
        file.visit(names.append)
        content = {each: file[each][()] for each in names if isinstance(file[each], h5py.Dataset)}

    def write() -> None:
        with h5py.File(path.with_suffix(".bare"), "w") as file:
            file.update(content)
        with path.with_suffix(".bare").open("r+b") as written:
            os.fsync(written.fileno())

    def read() -> None:
        with h5py.File(path) as file:
            for each in content:
                file[each][()]

    works = lambda: cln.save(model, path), write, lambda: cln.load(path), read
    return [name, *(1e3 * best_seconds(work, 7) for work in works)]


def measure() -> str:
    small, large = cln.MLP([8, 50, 1]), cln.MLP([100, 1000, 1000, 1])
    models = {
        "a network of 501 weights": cln.Network(small, np.ones(small.n_weights)),
        "a network of a million": cln.Network(large, np.ones(large.n_weights)),
        "a run of a million epochs": cln.train(cln.MLP([1, 2, 1]), [0, 0], [0, 1], "aleco", max_epochs=10**6),
    }
    with tempfile.TemporaryDirectory() as folder:
        rows = [_row(name, model, Path(folder, "model.h5")) for name, model in models.items()]
    return f"""
## Saving and loading

Milliseconds, beside bare h5py on the same datasets, which is the limit. Both sync the file to disk.

{table(["", "`cln.save`", "h5py writes", "`cln.load`", "h5py reads"], rows)}
"""
