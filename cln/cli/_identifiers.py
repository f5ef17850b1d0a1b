"""Telling a column that only identifies its rows from an input. Its name and its values must both say so."""

import re

import numpy as np
import pandas as pd

_THING = (
    "(row|record|entry|sample|specimen|subject|participant|respondent|case|run|test|trial|serial|order|invoice|"
    "transaction|part|product|patient|passenger|person|student|employee|customer|client|user|account|item|ref)"
)
# A name is surest if it says what is numbered. "Order" may be a filter's, and "Tube ID" is an inner diameter.
_SURE = re.compile(rf"(^| )({_THING} ?(id|no|nr|num|number|key|code|#)|uuid|guid|identifier)$|^id {_THING}$")
_LIKELY = re.compile(rf"id|no|nr|num|number|key|code|#|index|idx|{_THING}")
_POSSIBLE = re.compile(r".+ id|id .+")
_GROUPS = re.compile(
    r"id|(specimen|subject|participant|respondent|patient|sample|batch|lot)( ?(name|no|nr|number|#))?|run|trial"
)
_UNNAMED = re.compile(r"unnamed \d+")
_NEARLY_ALL = 0.9
_ROWS_TO_TELL = 10


def judge(table: pd.DataFrame, name: str, has_header: bool, alone: bool) -> tuple[str | None, str | None]:
    """Why a column is an identifier; or else what looked like one, if anything did. `alone`: it is the only input."""
    spelt = words(name)
    is_unnamed = not has_header or bool(_UNNAMED.fullmatch(spelt))
    is_named = bool(_SURE.search(spelt) or _LIKELY.fullmatch(spelt) or _POSSIBLE.fullmatch(spelt))
    values = table[name].dropna()
    is_text = values.dtype.kind != "f"
    if is_text or are_integers(values):
        if (is_named or is_unnamed) and not values.is_unique:  # a table that was pasted twice repeats its identifiers
            once = table.drop_duplicates()[name].dropna()
            values = once if len(once) >= _ROWS_TO_TELL else values
        is_distinct = values.nunique() > _NEARLY_ALL * len(values)
    else:
        is_distinct = False
    if is_distinct and is_named and (is_text or _are_serial(values, spelt)):
        return "its name and its distinct values mark it as an identifier", None
    if is_distinct and is_unnamed and not alone:
        is_index = has_header and name == table.columns[0]  # as pandas and R write it, in whatever order
        if is_index or (len(values) >= _ROWS_TO_TELL if is_text else _count_rows(values)):
            return "it has no name, and its distinct values mark it as an identifier", None
    if is_named:
        return None, "its name is like an identifier's: its values are not"
    if len(values) < _ROWS_TO_TELL:
        return None, None
    if is_text and 2 * values.nunique() > len(values):
        return None, f"it has {values.nunique()} different labels in {len(values)} rows, like an identifier"
    if is_distinct and not is_text and _are_consecutive(values):
        return None, "its values are consecutive, like row numbers"
    return None, None


def names_groups(table: pd.DataFrame, name: str) -> bool:
    """Whether a column is an identifier that several rows share."""
    spelt = words(name)
    values = table[name].dropna()
    is_text = values.dtype.kind != "f"
    is_named = _SURE.search(spelt) or _GROUPS.fullmatch(spelt)
    if not (is_named or _POSSIBLE.fullmatch(spelt)) or not (is_text or are_integers(values)):
        return False
    if values.nunique() > _NEARLY_ALL * len(table.drop_duplicates()[name].dropna()):
        return False
    return bool(is_named or is_text or _are_serial(values.drop_duplicates(), spelt))


def are_integers(column: pd.Series) -> bool:
    values = column.to_numpy()
    return bool((values == np.floor(values)).all())


def words(name: str) -> str:
    """`name` in lower case, with one space between its words."""
    return re.sub(r"[\s_.:()\[\]-]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).strip().casefold()


def _are_serial(values: pd.Series, spelt: str) -> bool:
    """Whether distinct integers bear out the name. The less sure it is, the more they must show."""
    if _SURE.search(spelt):
        return True
    if _LIKELY.fullmatch(spelt):  # some rows may have been deleted
        return bool(values.max() - values.min() < 2 * len(values) or values.median() >= 1000)
    return _count_rows(values) or bool(values.min() >= 100 and _are_consecutive(values)) or values.median() >= 10_000


def _count_rows(values: pd.Series) -> bool:
    return values.min() in (0, 1) and _are_consecutive(values)


def _are_consecutive(values: pd.Series) -> bool:
    steps = np.diff(np.unique(values))
    return len(steps) > 0 and bool((steps == 1).mean() >= _NEARLY_ALL)
