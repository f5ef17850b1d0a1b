"""Turning a column of typed cells into numbers or labels, without guessing where two readings are possible."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from cln.storage.names import fold

logger = logging.getLogger("cln")

MISSING = frozenset({"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "?"})
# These are real labels in a column of text, but can only mean "no value" among numbers.
_MISSING_NUMBER = frozenset(marker.casefold() for marker in MISSING) | {"none"}
_NAN = "nan"
_AS_NAN = dict.fromkeys(MISSING, _NAN)

_PLAIN = {mark: re.compile(rf"[-+]?(\d+[{mark}]?\d*|[{mark}]\d+)([eE][-+]?\d+)?") for mark in ".,"}
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{group} ']\d{{3}})+([{mark}]\d*)?") for mark, group in (".,", ",.")
}
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_INFINITE = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)
_WITH_UNIT = re.compile(r"([-+]?[$€£¥<>~(]?) ?[-+]?(\d+(?:[.,]\d+)*) ?([^\d.,]{0,12}[23]?)")


class CellError(ValueError):
    """A cell that cannot be read; `row` is its position in the column."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


def is_number(cell: str) -> bool:
    """Whether `cell` is a number with either decimal mark."""
    cell = _ascii(cell)
    return any(pattern.fullmatch(cell) for pattern in (*_PLAIN.values(), *_GROUPED.values(), _INFINITE))


def is_missing_number(cell: str) -> bool:
    """Whether `cell`, in a column of numbers, stands for no value."""
    return cell.casefold() in _MISSING_NUMBER


def decimal_marks(cells: Iterable[str]) -> Counter[str]:
    """How many cells can be read only with a decimal point, and how many only with a decimal comma."""
    marks: Counter[str] = Counter()
    for cell in map(_ascii, cells):
        possible = [mark for mark in ".," if _PLAIN[mark].fullmatch(cell) or _GROUPED[mark].fullmatch(cell)]
        if len(possible) == 1:
            marks[possible[0]] += 1
    return marks


def holds_numbers(cells: Sequence[str]) -> bool:
    """Whether a column is meant as numbers: half its cells, or half its distinct values, are numbers."""
    counts = Counter({cell: count for cell, count in Counter(cells).items() if not is_missing_number(cell)})
    if not counts:
        return all(cell in MISSING for cell in cells)
    numbers = [count for cell, count in counts.items() if is_number(cell)]
    return 2 * sum(numbers) >= counts.total() or 2 * len(numbers) > len(counts) or _have_one_unit(list(counts))


def plain_numbers(cells: Sequence[str], likely_mark: str | None, stated_mark: str | None) -> np.ndarray | None:
    """What `to_numbers` gives, far sooner, if each cell is missing or a bare number whose decimal mark is certain."""
    text = "\n".join(cells) if MISSING.isdisjoint(cells) else "\n".join(map(_AS_NAN.get, cells, cells))
    mark = "," if "," in text else "."
    if text.replace(_NAN, "").encode().translate(None, f"0123456789+-eE\n{mark}".encode()):
        return None
    if mark in text and mark != (stated_mark or likely_mark) and (stated_mark or not decimal_marks(cells[:100])[mark]):
        return None
    try:
        values = np.fromiter(map(float, text.replace(",", ".").split("\n")), np.float64)
    except ValueError:
        return None
    is_whole = len(values) == len(cells) and f"-{_NAN}" not in text and f"+{_NAN}" not in text
    return values if is_whole and not np.isinf(values).any() else None


def to_numbers(cells: Sequence[str], likely_mark: str | None, stated_mark: str | None = None) -> np.ndarray:
    """The column as float64, NaN where missing. `likely_mark` is the decimal mark of the rest of the file."""
    distinct = [cell for cell in dict.fromkeys(cells) if not is_missing_number(cell)]
    own = decimal_marks(distinct)
    mark = stated_mark or (own.most_common(1)[0][0] if own else likely_mark)
    # Among decimals, a lone 1,234 is as likely a slip of the finger as a thousand.
    grouping_is_clear = (
        stated_mark is not None
        or (mark is not None and not any(mark in cell for cell in distinct))
        or any(_GROUPED[mark or "."].fullmatch(cell) and own and not _EITHER_WAY.fullmatch(cell) for cell in distinct)
    )
    values = {}
    for cell in distinct:
        try:
            values[cell] = _to_number(_ascii(cell), mark, grouping_is_clear)
        except ValueError as error:
            raise CellError(f"{cell[:60]!r} {error}", cells.index(cell)) from None
    return np.array([values.get(cell, np.nan) for cell in cells], dtype=np.float64)


def to_labels(cells: Sequence[str], name: str, as_written: bool) -> np.ndarray:
    """The column as an object array, None where missing. Spellings of one word become its commonest."""
    cells = [unicodedata.normalize("NFC", cell) for cell in cells]
    commonest: dict[str, str] = {}
    labels = {}
    for cell, _ in Counter(cell for cell in cells if cell not in MISSING).most_common():
        labels[cell] = usual = cell if as_written else commonest.setdefault(fold(cell), cell)
        if usual == cell:
            continue
        if _case_may_matter(cell, usual):
            raise CellError(
                f"{cell!r} and {usual!r} differ only in letter case: spell them alike, or keep them apart with --text",
                cells.index(cell),
            )
        logger.info("Column %r: reading %r as %r (--text keeps them apart)", name, cell, usual)
    return np.array([labels.get(cell) for cell in cells], dtype=object)


def as_learnt(labels: Sequence[object], learnt: Sequence[str]) -> list[object]:
    """`labels`, with each other spelling of exactly one of `learnt` replaced by it."""
    spellings: dict[str, list[str]] = {}
    for label in learnt:
        spellings.setdefault(fold(label), []).append(label)
    usual: dict[object, str] = {}
    for other in set(labels) - set(learnt):
        if isinstance(other, str) and len(matches := spellings.get(fold(other), [])) == 1:
            usual[other] = other if _case_may_matter(other, matches[0]) else matches[0]
    return [usual.get(label, label) for label in labels]


def _to_number(cell: str, mark: str | None, grouping_is_clear: bool) -> float:
    plain, grouped = _PLAIN[mark or "."].fullmatch(cell), _GROUPED[mark or "."].fullmatch(cell)
    if _EITHER_WAY.fullmatch(cell) and (mark is None or (grouped and not grouping_is_clear)):
        raise ValueError("could be a decimal or thousands: give the decimal mark with --decimal")
    if plain or grouped:
        value = float(re.sub(r"[ ',]" if mark != "," else r"[ '.]", "", cell).replace(",", "."))
    elif _INFINITE.fullmatch(cell):
        value = np.inf
    elif is_number(cell):
        raise ValueError(f"does not use the column's decimal mark, {mark!r}: correct it, or set --decimal")
    else:
        raise ValueError("is not a plain number")
    if np.isinf(value):
        raise ValueError("is infinite")
    return value


def _ascii(cell: str) -> str:
    """Full-width digits, no-break spaces and the typographic minus, as their plain forms."""
    if cell.isascii() or any(unicodedata.category(character) == "No" for character in cell):  # 10² is not 102
        return cell
    return unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")


def _have_one_unit(distinct: Sequence[str]) -> bool:
    """Whether these are measurements such as '12.5 kg' or '$40', rather than a few labels such as '4WD'."""
    matches = [match for cell in distinct if (match := _WITH_UNIT.fullmatch(_ascii(cell)))]
    if 2 * len(matches) <= len(distinct) or 2 * Counter(m[3] for m in matches).most_common(1)[0][1] < len(matches):
        return False
    return len(matches) > 10 or any(not match[2].isdigit() and is_number(match[2]) for match in matches)


def _case_may_matter(a: str, b: str) -> bool:
    """'Male' is 'male', but 'Aa' need not be 'aa', nor 'mPa' 'MPa'."""
    if a.casefold() != b.casefold() or a.casefold() in ("no", "ok"):
        return False
    usual_casings = (a.lower(), a.upper(), a.title(), a.capitalize())
    return sum(map(str.isalpha, a)) < 3 or a not in usual_casings or b not in usual_casings
