"""Reading a results file, finished or not. docs/studies.md gives its layout."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import h5py
import numpy as np

from cln.storage.atomic import PathLike
from cln.storage.hdf5 import open_file, read_group
from cln.studies.design import Shard, build_architecture

if TYPE_CHECKING:
    import pandas as pd

    from cln.networks import Network

    Rows: TypeAlias = pd.DataFrame | Iterable[int] | None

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
_PARTS = ("header/cells", "header/shard", "rows", "trials/cell", *(f"trials/{name}" for name in _OUTCOMES))


class Header(NamedTuple):
    """Which study a file holds: its `cells` as `describe` gives them, and its `shard`."""

    cells: Mapping[str, Any]
    shard: Shard

    @property
    def total(self) -> int:
        """The number of trials in the file once it is complete."""
        return self.shard.size(self.cells["trials"])


@contextmanager
def open_results(path: PathLike) -> Iterator[tuple[h5py.File, Header, int]]:
    """Yield the open file, its header, and the number of rows that count."""
    with open_file(path, KIND) as file:
        if lacking := [name for name in _PARTS if name not in file]:
            raise ValueError(f"{path} is damaged: it lacks {lacking[0]}")
        tree = read_group(file["header"])
        yield file, Header(tree["cells"], Shard(*tree["shard"].tolist())), int(file["rows"][()])


def holds_results(path: PathLike) -> bool:
    """Whether there is a results file at `path`, as against nothing or an empty file. Anything else is refused."""
    if not Path(path).exists() or not Path(path).stat().st_size:
        return False
    try:
        with open_file(path, KIND):
            return True
    except ValueError as error:
        raise ValueError(f"{error}; results replace only results, so choose another file or delete it") from None


def read_results(path: PathLike) -> pd.DataFrame:
    """A row for each saved trial, in the study's order however it was run.

    The columns are problem, method, settings, trial, seed, epochs, passes, reached_target, loss, max_error, seconds,
    stop, reason, error, has_target, cpu and versions, then one for each setting named under a method (`loss` as
    loss_function). `attrs` holds "complete", "shard", and the numbers of trials "done" and planned in "total".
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
    table.attrs.update(complete=rows == header.total, shard=str(header.shard), done=rows, total=header.total)
    return table


def read_histories(path: PathLike, column: str = "loss", rows: Rows = None) -> list[np.ndarray]:
    """For each row of `read_results`, one column of the trial's history: (epochs,).

    The array is empty if the trial failed or its method keeps no such column.
    rows: only these, given as part of that DataFrame or as their numbers in it. Numbers shift while a study runs.
    """
    with open_histories(path, column) as read:
        return read(rows)


@contextmanager
def open_histories(path: PathLike, column: str) -> Iterator[Callable[[Rows], list[np.ndarray]]]:
    """Yield `read_histories` as a function of `rows`, for many calls on one file."""
    with open_results(path) as (file, _, count):
        if column not in file["history"]:
            raise ValueError(f"{path} has no history called {column!r}, only {', '.join(file['history'])}")
        locate, read = _locator(file, count), _ragged_reader(file["history"][column], count)
        yield lambda rows: read(locate(rows))


def read_networks(path: PathLike, rows: Rows = None) -> list[Network | None]:
    """For each row of `read_results`, the trained network, or None if the trial failed.

    rows: as for `read_histories`.
    """
    from cln.networks import Network

    with open_results(path) as (file, header, count):
        places = _locator(file, count)(rows)
        cells, weights = file["trials/cell"][:count][places], _ragged_reader(file["weights"], count)(places)
    architectures = {cell: build_architecture(json.loads(header.cells["network"][cell])) for cell in set(cells)}
    return [Network(architectures[c], w) if len(w) else None for c, w in zip(cells, weights, strict=True)]


def _study_order(file: h5py.File, rows: int) -> np.ndarray:
    return np.lexsort((file["trials/trial"][:rows], file["trials/cell"][:rows]))


def _locator(file: h5py.File, count: int) -> Callable[[Rows], np.ndarray]:
    """A function from rows of `read_results` to their places in the file."""
    order, fingerprints = _study_order(file, count), file["trials/max_error"][:count]

    def locate(rows: Any) -> np.ndarray:
        if not hasattr(rows, "columns"):
            return order if rows is None else order[list(rows)]
        # Trials that were saved after the DataFrame was read must not shift its rows.
        done = rows.attrs.get("done", count)
        places = (order if done == count else order[order < done])[rows.index]
        if "max_error" in rows and not np.array_equal(fingerprints[places], rows["max_error"], equal_nan=True):
            raise ValueError("these rows do not match the file: take them from its `read_results`, with their index")
        return places

    return locate


def _ragged_reader(group: h5py.Group, count: int) -> Callable[[np.ndarray], list[np.ndarray]]:
    """A function from places in the file to their arrays in this ragged column."""
    bounds, dataset = np.append(0, group["ends"][:count]), group["values"]

    def read(places: np.ndarray) -> list[np.ndarray]:
        starts, stops = bounds[places], bounds[places + 1]
        first, last = starts.min(initial=bounds[-1]), stops.max(initial=0)
        values = dataset
        if last - first <= 2 * (stops - starts).sum():  # they lie close together, so one read does for all
            values, starts, stops = dataset[first : max(first, last)], starts - first, stops - first
        return [values[start:stop] for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)]

    return read


def _column(dataset: h5py.Dataset, rows: int) -> np.ndarray:
    values = dataset[:rows]
    if values.dtype.kind != "S":
        return values
    # Rows share a few texts, mostly with their neighbours, so each is decoded once.
    starts = np.flatnonzero(np.append(rows > 0, values[1:] != values[:-1]))
    texts = np.array(list(map(cache(bytes.decode), values[starts].tolist())), object)
    return texts.repeat(np.diff(starts, append=rows))
