"""Reading each column of a grid as numbers or as labels."""

import logging
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from cln.storage import cells
from cln.storage.grid import Grid

logger = logging.getLogger("cln")

_SAMPLE_CELLS = 1000


class _Column(NamedTuple):
    """A column after the quick reading of its bare numbers."""

    name: str
    place: int
    values: np.ndarray
    marks: dict[str, bool]
    others: cells.Cells
    """Its cells where `values` is NaN."""


def read_columns(
    grid: Grid, places: Mapping[str, int], is_text: Mapping[str, bool], decimal: str | None, point_is_usual: bool
) -> dict[str, np.ndarray]:
    """The columns at these places, as float64 or as labels: as `is_text` says, or else as their cells suggest."""
    open_places = {name: j for name, j in places.items() if not is_text.get(name)}
    columns = [
        _Column(name, j, values, marks, grid.cells(j, np.flatnonzero(np.isnan(values))))
        for (name, j), values, marks in zip(
            open_places.items(), *grid.bare_numbers(list(open_places.values())), strict=True
        )
    ]
    read = {name: cells.to_labels(grid.cells(places[name]), name, True) for name in places.keys() - open_places}
    unread = set(range(grid.width)).difference(places.values())
    likely_mark = _likely_mark(grid, columns, unread, point_is_usual)
    for column in columns:
        must_be_numbers = column.name in is_text
        try:
            read[column.name] = _read(grid, column, must_be_numbers, likely_mark, decimal)
        except cells.CellError as error:
            advice = ""
            if "--" not in str(error) and not must_be_numbers:
                advice = ": correct it, or pass --text for a column of labels, or --ignore to leave the column out"
                if error.row == 0:
                    advice += "; if this line is not data, delete it or set --header-line"
            raise ValueError(f"line {grid.lines[error.row]}, column {column.name!r}: {error}{advice}") from None
    return read


def _likely_mark(grid: Grid, columns: list[_Column], unread: set[int], point_is_usual: bool) -> str | None:
    """The decimal mark for numbers such as 1.234, whose own column does not settle it."""
    others = [cell for column in columns if column.others.texts for cell in column.others.commonest]
    proven = {mark for column in columns for mark, is_proven in column.marks.items() if is_proven}
    proven |= cells.decimal_marks(others).keys()
    if not proven:
        # A file must read alike whichever columns are wanted, but one that is left out never overrules the point.
        rows = map(grid.row, range(min(len(grid.lines), 1 + _SAMPLE_CELLS // grid.width) if unread else 0))
        proven = set(cells.decimal_marks(row[j] for row in rows for j in unread))
        if point_is_usual:
            numbers = [*filter(cells.is_number, others), *(mark for column in columns for mark in column.marks)]
            return None if "," in "".join(proven or numbers) else "."
    return proven.pop() if len(proven) == 1 else None


def _read(grid: Grid, column: _Column, must_be_numbers: bool, likely: str | None, stated: str | None) -> np.ndarray:
    has_bare_numbers = len(column.others.codes) < len(column.values)
    mark_is_certain = len(column.marks) < 2 and all(
        mark == (stated or likely) or (is_proven and not stated) for mark, is_proven in column.marks.items()
    )
    if has_bare_numbers and mark_is_certain and all(map(cells.is_missing_number, column.others.texts)):
        return column.values
    whole = grid.cells(column.place) if has_bare_numbers else column.others
    if not must_be_numbers:
        if code := cells.padded_code(whole.commonest):
            logger.info("Column %r: reading codes such as %r as labels (--numbers reads numbers)", column.name, code)
        if code or not cells.holds_numbers(whole.commonest):
            return cells.to_labels(whole, column.name, as_written=False)
    return cells.to_numbers(whole, likely, stated)
