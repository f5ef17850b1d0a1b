"""Tables in text files, as people save them. docs/cli.md says what is accepted."""

from __future__ import annotations

import csv
import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np

from cln.storage.atomic import PathLike
from cln.storage.cells import CellError, decimal_marks, holds_numbers, is_number, plain_numbers, to_labels, to_numbers
from cln.storage.layout import SPACES, Grid, Row, find_header, find_separator, split_columns, split_rows
from cln.storage.names import find_columns

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger("cln")

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": SPACES, "comma": ",", "semicolon": ";"}
_SUMMARY_ROW = re.compile(r"(grand |sub)?totals?:?|sum:?|average:?|mean:?", re.IGNORECASE)
_MARK_SAMPLE = 1000
_WIDTH_SAMPLE = 5
MOST_BYTES = 10**9  # cells take some ten times their text's size while they are read
MOST_COLUMNS = 20_000
_WAY_OUT = "load it with NumPy or pandas, and pass the arrays to cln.Regressor, cln.Classifier or cln.train"


def read_table(
    path: PathLike,
    *,
    columns: Iterable[str] | None = None,
    ignore: Iterable[str] = (),
    text: Iterable[str] = (),
    numbers: Iterable[str] = (),
    separator: str | None = None,
    decimal: str | None = None,
    header_line: int | None = None,
    encoding: str = "utf-8-sig",
) -> pd.DataFrame:
    """Read a table with named columns. The index holds each row's line in the file.

    Columns of numbers are float64 and the others text; a missing cell is NaN. `columns` picks and names the columns
    to read, `ignore` leaves some out, and those in `text` and `numbers` are read as that, whatever they look like.
    The separator, the decimal mark and the header's line are found from the file unless given. With `header_line=0`
    there is no header, and the columns are named "1", "2", ... A file with two readings raises ValueError.
    """
    import pandas as pd

    if decimal not in (None, ".", ","):
        raise ValueError(f"the decimal mark must be '.' or ',', not {decimal!r}")
    with _naming(path):
        lines = _read_lines(path, encoding)
        separator = _separator(separator) or find_separator(lines[max((header_line or 0) - 1, 0) :], header_line != 0)
        header, start = _header(lines, separator, header_line)
        names = _column_names(header)
        labels = set(find_columns(text, names, "it"))
        is_text = dict.fromkeys(find_columns(numbers, names, "it"), False) | dict.fromkeys(labels, True)
        if columns is None:
            left_out = set(find_columns(ignore, names, "it"))
            chosen = {name: name for name in names if name not in left_out}
        else:
            columns = list(columns)
            chosen = dict(zip(find_columns(columns, names, "it"), columns, strict=True))

        grid = None if labels or decimal == "," else _plain_numbers(lines[start:], separator, len(names))
        if grid is not None:
            index = pd.RangeIndex(start + 1, start + 1 + len(grid), name="line")
            return pd.DataFrame(grid, index=index, columns=names)[list(chosen)].rename(columns=chosen)

        places, by_column = split_columns(lines, separator, start, len(names)) or _columns(
            list(split_rows(lines, separator, start)), header
        )
        cells = dict(zip(names, by_column, strict=True))
        _refuse_summary_row(places[-1], by_column)
        unnamed = {name for name, given in zip(names, header.cells, strict=True) if not given}
        kept = {name: cells[name] for name in chosen if columns or name not in unnamed or any(cells[name])}
        mark = _likely_mark([column for name, column in kept.items() if name not in labels], separator)
        values = {
            chosen[name]: _convert(column, name, places, is_text.get(name), mark, decimal)
            for name, column in kept.items()
        }
        return pd.DataFrame(values, index=pd.Index(places, name="line"))


def read_matrix(path: PathLike) -> np.ndarray:
    """Read a grid of finite numbers with no header, as float64 (rows, columns). Lines that start with # are skipped."""
    with _naming(path):
        lines = ["\n" if line.lstrip().startswith("#") else line for line in _read_lines(path, "utf-8-sig")]
        separator = find_separator(lines, has_header=False)
        rows = list(split_rows(lines, separator))
        if not rows:
            raise ValueError("it is empty")
        for row in rows:
            while not row.cells[-1]:
                row.cells.pop()
        width = len(rows[0].cells)
        cells = [cell for row in zip(*_columns(rows, rows[0])[1], strict=True) for cell in row]
        try:
            values = to_numbers(cells, "." if separator != ";" and "," not in "".join(cells) else None)
            if np.isnan(values).any():
                raise CellError("a number is missing", int(np.isnan(values).argmax()))
        except CellError as error:
            cause = str(error).partition(": ")[0]  # the remedies are read_table's options
            raise ValueError(f"line {rows[error.row // width].line}, column {error.row % width + 1}: {cause}") from None
        return values.reshape(len(rows), width)


def write_table(file: TextIO, columns: Mapping[str, Any]) -> None:
    """Write equally long columns as CSV. Numbers keep every digit; text that a spreadsheet would run gets a '."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_inert, columns))
    arrays = map(np.asarray, columns.values())
    writer.writerows(zip(*(map(_inert, a) if a.dtype.kind in "OU" else a.tolist() for a in arrays), strict=True))


def _inert(value: object) -> str:
    text = str(value)
    return f"'{text}" if re.match(r"\s*[-+=@].", text, re.DOTALL) and not is_number(text) else text


@contextmanager
def _naming(path: PathLike) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _read_lines(path: PathLike, encoding: str) -> list[str]:
    if (size := os.stat(path).st_size) > MOST_BYTES:
        raise ValueError(f"it has {size:,} bytes, and the limit is {MOST_BYTES:,}: {_WAY_OUT}")
    try:
        with open(path, encoding=encoding) as file:
            lines = list(islice(file, _WIDTH_SAMPLE))
            _check_width(lines)
            return lines + file.readlines()
    except LookupError as error:
        raise ValueError(str(error)) from None
    except UnicodeError:
        raise ValueError(
            f"it is not {encoding.removesuffix('-sig')} text: save it as CSV in UTF-8, "
            "or name its encoding with --encoding, such as cp1252 or utf-16"
        ) from None


def _check_width(lines: list[str]) -> None:
    """Before the separator is known, so that the refusal is quick. A decimal comma must not count as one."""
    for number, line in enumerate(lines, 1):
        width = 1 + (max(map(line.count, ";\t|")) or line.count(",") or len(line.split()) - 1)
        if width > MOST_COLUMNS:
            raise ValueError(f"line {number} has {width:,} cells, and the limit is {MOST_COLUMNS:,}: {_WAY_OUT}")


def _separator(given: str | None) -> str | None:
    separator = _SEPARATOR_NAMES.get(given or "", given)
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise ValueError(f"the separator must be one character, 'tab' or 'space', not {given!r}")
    return separator


def _header(lines: list[str], separator: str, header_line: int | None) -> tuple[Row, int]:
    """The header, and the number of lines above the data."""
    if header_line is None:
        header, first_data = find_header(lines, separator)
        if header is None:
            raise ValueError(
                f"line {first_data.line} holds numbers where column names should be: pass --header-line 0 "
                f"to number the columns from 1, or --header-line {first_data.line} if these are their names"
            )
        if any(line.strip() for line in lines[: header.line - 1]):
            logger.info("Taking the column names from line %d, and skipping the text above", header.line)
    else:
        header = next(split_rows(lines, separator, max(header_line - 1, 0)), None)
        if header is None or header_line < 0:
            raise ValueError(f"it has no row at line {header_line}")
        if header_line == 0:
            return Row(header.line, [str(j + 1) for j in range(len(header.cells))]), 0
    first_row = next(islice(split_rows(lines, separator, header.line - 1), 1, None), None)
    return header, first_row.line - 1 if first_row else len(lines)


def _column_names(header: Row) -> list[str]:
    names = [" ".join(cell.split()) or f"unnamed {j + 1}" for j, cell in enumerate(header.cells)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(f"line {header.line} names {count} columns {name!r}: rename them, or set --header-line")
    return names


def _plain_numbers(lines: list[str], separator: str, width: int) -> np.ndarray | None:
    """The grid, read at C speed, if each line is a full row of finite numbers with decimal points."""
    sample = [row.cells for row in split_rows(lines[:20], separator, strict=False)]
    if not sample or _likely_mark(sample, separator) != ".":
        return None
    try:
        grid = np.loadtxt(lines, delimiter=None if separator == SPACES else separator, comments=None, ndmin=2)
    except ValueError:
        return None
    return grid if grid.shape == (len(lines), width) and np.isfinite(grid).all() else None


def _columns(rows: list[Row], header: Row) -> Grid:
    """Only empty cells beyond the last named column may be absent or extra."""
    if not rows:
        raise ValueError("it has column names but no rows")
    width = len(header.cells)
    named = max(j + 1 for j, cell in enumerate(header.cells) if cell)
    for line, cells in rows:
        if len(cells) != width:
            if len(cells) < named or any(cells[width:]):
                raise ValueError(f"line {line} has {_cells(len(cells))}, but line {header.line} has {named}")
            cells[:] = (cells + [""] * width)[:width]
    return Grid([row.line for row in rows], list(zip(*(row.cells for row in rows), strict=True)))


def _cells(count: int) -> str:
    return "1 cell" if count == 1 else f"{count} cells"


def _refuse_summary_row(line: int, columns: Sequence[Sequence[str]]) -> None:
    column = next(column for column in columns if column[-1])
    if _SUMMARY_ROW.fullmatch(column[-1]) and len(column) > 2 and column.count(column[-1]) == 1:
        raise ValueError(f"line {line} starts with {column[-1]!r}, so it seems to sum up the other rows: delete it")


def _likely_mark(columns: Sequence[Sequence[str]], separator: str) -> str | None:
    """The decimal mark for numbers such as 1.234, whose own column does not settle it."""
    sample = [cell for column in columns for cell in column[:_MARK_SAMPLE]]
    marks = set(decimal_marks(sample))
    if not marks and separator in (",", SPACES) and not any("," in cell and is_number(cell) for cell in sample):
        return "."
    return marks.pop() if len(marks) == 1 else None


def _convert(
    cells: Sequence[str], name: str, lines: Sequence[int], is_text: bool | None, mark: str | None, decimal: str | None
) -> np.ndarray:
    if not is_text and (values := plain_numbers(cells, mark, decimal)) is not None:
        return values
    try:
        if is_text or (is_text is None and not holds_numbers(cells)):
            return to_labels(cells, name, as_written=bool(is_text))
        return to_numbers(cells, mark, decimal)
    except CellError as error:
        advice = ""
        if "--" not in str(error) and is_text is None:
            advice = ": correct it, or pass --text for a column of labels, or --ignore to leave the column out"
            if error.row == 0:
                advice += "; if this line is not data, delete it or set --header-line"
        raise ValueError(f"line {lines[error.row]}, column {name!r}: {error}{advice}") from None
