"""The cells of a table's rows, left in the file's bytes until a column is asked for."""

import numpy as np

from cln.kernels.delimited import OPEN_QUOTE, PADDING, count_lines, number_distinct, read_numbers, split
from cln.storage.cells import Cells
from cln.storage.layout import Row
from cln.storage.names import counted


class Grid:
    """The rows of `text` that are not empty. It starts below `model.last_line`, and `lines` holds each row's line.

    Each must have the cells of `model`. Only empty cells beyond the last one that it fills may be absent or extra.
    """

    def __init__(self, text: bytearray, separator: str, model: Row) -> None:
        text += PADDING
        self._text, self._bytes = text, np.frombuffer(text, np.uint8)
        self.width, first_line = len(model.cells), model.last_line + 1
        fewest = max(j + 1 for j, cell in enumerate(model.cells) if cell)
        room = min(count_lines(self._bytes), len(text) // fewest) + 1
        edges, lines = np.empty((room, self.width + 1), np.uint32), np.empty(room, np.int64)
        n_rows, n_cells = split(self._bytes, ord(separator), fewest, edges, lines)
        if n_cells == OPEN_QUOTE:
            raise ValueError(f"line {first_line + lines[n_rows]}: a quote is not closed")
        if n_cells:
            cells = counted(n_cells, "cell")
            raise ValueError(f"line {first_line + lines[n_rows]} has {cells}, but line {model.line} has {fewest}")
        self._edges, self.lines = edges[:n_rows], lines[:n_rows]
        self.lines += first_line

    def bare_numbers(self, columns: list[int]) -> tuple[np.ndarray, list[dict[str, bool]]]:
        """The values (columns, rows), NaN for any cell that needs a closer look.

        Also each column's decimal marks, and whether some cell proves that the mark is no thousands separator.
        """
        values, marks = np.empty((len(columns), len(self.lines))), np.zeros((len(columns), 2), np.int64)
        read_numbers(self._bytes, self._edges, np.array(columns, np.int64), values, marks)
        return values, [{m: w == 2 for m, w in zip(".,", weights, strict=True) if w} for weights in marks.tolist()]

    def cells(self, column: int, rows: np.ndarray | slice = slice(None)) -> Cells:
        """The text of a column, or of some of its rows."""
        starts, stops = self._edges[:, column][rows].copy(), self._edges[:, column + 1][rows] - 1
        slots = np.zeros(2 << len(starts).bit_length(), np.uint32)
        codes, firsts = np.empty(len(starts), np.int64), np.empty(len(starts), np.int64)
        firsts = firsts[: number_distinct(self._bytes, starts, stops, slots, codes, firsts)]
        return Cells(self._texts(starts[firsts], stops[firsts]), codes)

    def is_empty(self, column: int) -> bool:
        return not any(self.cells(column, slice(10)).texts) and not any(self.cells(column).texts)

    def row(self, row: int) -> list[str]:
        return self._texts(self._edges[row, :-1], self._edges[row, 1:] - 1)

    def _texts(self, starts: np.ndarray, stops: np.ndarray) -> list[str]:
        texts = [self._text[a:b].decode().strip() for a, b in zip(starts.tolist(), stops.tolist(), strict=True)]
        return [_unquoted(text) if text.startswith('"') else text for text in texts]


def _unquoted(cell: str) -> str:
    inside, _, after = cell[1:].replace('""', "\r").partition('"')  # no carriage return is left in the text
    return (inside.replace("\r", '"') + after.replace("\r", '""')).strip()
