"""Reading a results file, finished or not. docs/studies.md gives its layout."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import h5py
import numpy as np

from cln.networks import Network
from cln.storage.atomic import PathLike
from cln.storage.hdf5 import open_file, read_group
from cln.studies.design import Shard, build_architecture

if TYPE_CHECKING:
    import pandas as pd

KIND = "study"
_OUTCOMES = (
    "trial",
    "seed",
    "epochs",
    "passes",
    "reached_target",
    "loss",
    "max_error",
    "seconds",
    "stop",
    "reason",
    "error",
)


class Header(NamedTuple):
    """Which study a file holds: its `cells` as `describe` gives them, its `shard`, and whether it is `complete`."""

    cells: Mapping[str, Any]
    shard: Shard
    complete: bool

    @property
    def total(self) -> int:
        """The number of trials in the file once it is complete."""
        return self.shard.size(self.cells["trials"])

    def tree(self) -> dict[str, Any]:
        """The header as it is stored."""
        return self._asdict()


@contextmanager
def open_results(path: PathLike) -> Iterator[tuple[h5py.File, Header, int]]:
    """Yield the open file, its header, and the number of rows that count."""
    with open_file(path, KIND) as file:
        tree = read_group(file["header"])
        yield file, Header(tree["cells"], Shard(*tree["shard"].tolist()), tree["complete"]), int(file["rows"][()])


def read_results(path: PathLike) -> pd.DataFrame:
    """A row for each saved trial, in the study's order however it was run.

    The columns are problem, method, settings, trial, seed, epochs, passes, reached_target, loss, max_error, seconds,
    stop, reason, error, has_target, cpu and versions, then one for each setting named under a method (`loss` as
    loss_function). `attrs` holds "complete", "shard", and the "total" number of trials planned.
    """
    import pandas as pd

    with open_results(path) as (file, header, rows):
        order = _study_order(file, rows)
        cell = file["trials/cell"][:rows][order]
        stored = {name: _column(file["trials"][name], rows)[order] for name in (*_OUTCOMES, "cpu", "versions")}
    cells = header.cells
    aimed = np.array([bool({"target_loss", "target_max_error"} & json.loads(t).keys()) for t in cells["training"]])
    table = pd.DataFrame({name: cells[name][cell] for name in ("problem", "method", "settings")} | stored)
    table.insert(table.columns.get_loc("cpu"), "has_target", aimed[cell])
    given = pd.DataFrame([json.loads(text) for text in cells["given"]]).rename(columns={"loss": "loss_function"})
    for name, values in given.items():
        table[f"{name}_setting" if name in table else name] = values.to_numpy()[cell]
    table.attrs.update(complete=header.complete, shard=str(header.shard), total=header.total)
    return table


def read_histories(path: PathLike, column: str = "loss", rows: Iterable[int] | None = None) -> list[np.ndarray]:
    """For each row of `read_results`, or these `rows` of it, one column of the trial's history: (epochs,).

    The array is empty if the trial failed or its method keeps no such column.
    """
    with open_results(path) as (file, _, count):
        if column not in file["history"]:
            raise ValueError(f"{path} has no history called {column!r}, only {', '.join(file['history'])}")
        return _arrays(file["history"][column], count, _chosen(file, count, rows))


def read_networks(path: PathLike, rows: Iterable[int] | None = None) -> list[Network | None]:
    """For each row of `read_results`, or these `rows` of it, the trained network, or None if the trial failed."""
    with open_results(path) as (file, header, count):
        chosen = _chosen(file, count, rows)
        cells, weights = file["trials/cell"][:count][chosen], _arrays(file["weights"], count, chosen)
    architectures = {cell: build_architecture(json.loads(header.cells["network"][cell])) for cell in set(cells)}
    return [Network(architectures[c], w) if len(w) else None for c, w in zip(cells, weights, strict=True)]


def _study_order(file: h5py.File, rows: int) -> np.ndarray:
    return np.lexsort((file["trials/trial"][:rows], file["trials/cell"][:rows]))


def _chosen(file: h5py.File, count: int, rows: Iterable[int] | None) -> np.ndarray:
    order = _study_order(file, count)
    return order if rows is None else order[list(rows)]


def _arrays(group: h5py.Group, count: int, chosen: np.ndarray) -> list[np.ndarray]:
    bounds = np.append(0, group["ends"][:count]).tolist()
    values = group["values"][: bounds[-1]] if len(chosen) == count else group["values"]
    return [values[bounds[row] : bounds[row + 1]] for row in chosen.tolist()]


def _column(dataset: h5py.Dataset, rows: int) -> np.ndarray:
    values = dataset[:rows]
    if values.dtype.kind != "S":
        return values
    texts, codes = np.unique(values, return_inverse=True)  # rows share a few strings
    return np.array([text.decode() for text in texts], object)[codes]
