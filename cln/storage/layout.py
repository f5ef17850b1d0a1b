"""Finding the separator and the header of a table file, and splitting it into rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, repeat
from typing import NamedTuple

from cln.storage.cells import is_missing_number, is_number

SPACES = " "
_SEPARATORS = ("\t", ";", "|", ",", SPACES)  # the earlier wins a tie: a comma or a space may be part of a value
_SAMPLE_LINES = 200


class Row(NamedTuple):
    """The stripped cells of a row, and the line on which it starts, counted from 1."""

    line: int
    cells: list[str]


class Grid(NamedTuple):
    """The line on which each row starts, and the stripped cells by column."""

    lines: Sequence[int]
    columns: Sequence[Sequence[str]]


def split_columns(lines: Sequence[str], separator: str, start: int, width: int) -> Grid | None:
    """The cells that `split_rows` gives, far sooner, if each line has `width` cells and no quote matters."""
    end = len(lines)
    while end > start and not lines[end - 1].strip():
        end -= 1
    if separator == SPACES or set(map(str.count, lines[start:end], repeat(separator))) != {width - 1}:
        return None
    text = "".join(lines[start:end]).removesuffix("\n").replace("\n", separator)
    cells = text.split(separator)
    if '"' in text:
        cells = [cell[1:-1] if len(cell) > 1 and cell[0] == '"' == cell[-1] else cell for cell in cells]
        if '"' in "".join(cells):
            return None
    columns = [list(map(str.strip, cells[j::width])) for j in range(width)]
    if all("" in column for column in columns) and not all(map(any, zip(*columns, strict=True))):
        return None
    return Grid(range(start + 1, end + 1), columns)


def split_rows(lines: Sequence[str], separator: str, start: int = 0, strict: bool = True) -> Iterator[Row]:
    """The rows of `lines[start:]` that are not empty. Each line keeps its end."""
    source: Iterator[str] = islice(lines, start, None)
    if separator == SPACES:
        source = (line.replace("\t", " ").strip() + "\n" for line in source)
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True)
    line = start + 1
    try:
        for fields in reader:
            end = start + reader.line_num
            # The csv module lets a quote that is never closed swallow the rows below it.
            if strict and end > line and _quote_is_unclosed(lines[line - 1 : end], separator):
                raise csv.Error("a quote is not closed")
            if any(cells := [field.strip() for field in fields]):
                yield Row(line, cells)
            line = end + 1
    except csv.Error as error:
        if strict:
            raise ValueError(f"line {line}: {error}") from None


def find_separator(lines: Sequence[str], has_header: bool) -> str:
    """The separator that splits the most lines into one same number of cells."""
    sample = list(islice((line for line in lines if line.strip()), _SAMPLE_LINES))
    numbers_below = len(sample) > 1 and all(is_number(line.strip()) and " " not in line.strip() for line in sample[1:])
    if has_header and numbers_below and not re.search(r"[,;|\t]", sample[0]):
        return "\t"  # one named column, perhaps with decimal commas

    def agreement(separator: str) -> tuple[int, float]:
        rows = list(split_rows(sample, separator, strict=False))
        width = usual_width(rows)
        agreeing = [row.cells for row in rows if len(row.cells) == width]
        if width < 2 or (separator == SPACES and any(cells[0][-1:] in (",", ";") for cells in agreeing)):
            return 0, 0.0
        return len(agreeing), sum(map(is_number, agreeing[-1])) / width

    best = max(_SEPARATORS, key=agreement)
    return best if agreement(best)[0] else ","


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of cells; of equally common ones, the largest."""
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def find_header(lines: Sequence[str], separator: str) -> tuple[Row | None, Row]:
    """The row that names the columns (None if numbers come first), and the first row that looks like data."""
    rows = list(islice(split_rows(lines, separator, strict=False), _SAMPLE_LINES))
    if not rows:
        raise ValueError("it is empty")
    width = usual_width(rows)
    full = [row for row in rows if len(row.cells) == width]
    columns = list(zip(*(row.cells for row in full[len(full) // 2 :]), strict=True))
    used = [j for j, column in enumerate(columns) if any(column)]
    numeric = [j for j in used if _mostly_numbers(columns[j])]

    def fits(row: Row) -> bool:
        spans_the_data = len(row.cells) > used[-1] and not any(row.cells[width:])
        return spans_the_data and 2 * sum(map(bool, row.cells)) + (not row.cells[0]) > len(used)

    def is_data(row: Row) -> bool:
        cells = [row.cells[j] for j in numeric if row.cells[j]] if fits(row) else []
        return any(map(is_number, cells)) and all(is_number(cell) or is_missing_number(cell) for cell in cells)

    first_data = next(filter(is_data, rows), None)
    if first_data is None:
        return next(filter(fits, rows), rows[0]), rows[-1]
    above = [row for row in rows if row.line < first_data.line]
    if separator == SPACES:  # as numpy.savetxt writes a header
        above = [Row(row.line, row.cells[row.cells[0] == "#" :]) for row in above]

    def likeness(row: Row) -> tuple[int, bool, bool, int]:
        names_over_numbers = sum(not is_number(row.cells[j]) for j in numeric)
        is_comment, stands_apart = lines[row.line - 1].startswith("# "), not lines[row.line].strip()
        return names_over_numbers, not is_comment, not stands_apart, sum(map(bool, row.cells[1:]))

    return max(filter(fits, above), key=likeness, default=above[-1] if above else None), first_data


def _mostly_numbers(cells: Sequence[str]) -> bool:
    return 2 * sum(map(is_number, cells)) > sum(not is_missing_number(cell) for cell in cells)


def _quote_is_unclosed(lines: Sequence[str], separator: str) -> bool:
    try:
        list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    return False
