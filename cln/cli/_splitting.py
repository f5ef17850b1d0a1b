"""Finding the column by which rows are held out: a repeating identifier, or a time."""

import logging
import re
import warnings
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from cln._text import counted
from cln.cli._identifiers import names_groups, words
from cln.tables.cells import DATE

logger = logging.getLogger("cln")

_STRETCHES = 5  # one for each fold: shorter ones would have neighbours in time to copy from
_ROWS_TO_TELL = 10
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)?")
# Not "time" alone, which is an input as often as not.
_STAMP = re.compile(r"(^| )(time ?stamp|date ?time|unix ?time|epoch (time|seconds|ms))( |$)")


class Split(NamedTuple):
    """Rows with one of `groups` are held out together. `columns` were used for that, and are no inputs."""

    groups: np.ndarray | None = None
    columns: tuple[str, ...] = ()
    description: str = ""


def find_split(X: pd.DataFrame, group: str | None, time: str | None, wanted: set[str]) -> Split:
    """By the columns that the user named; or else by one that is found, and is not `wanted` as an input."""
    is_found = group is None and time is None
    if is_found:
        free = [name for name in X if name not in wanted]
        named = [name for name in free if names_groups(X, name) and X[name].nunique() >= _STRETCHES]
        group = min(named, key=lambda name: X[name].nunique(), default=None)  # the coarsest
        time = None if group else next((name for name in free if _is_time(X[name], name)), None)
    if time is not None:
        split = _by_time(X, time, group)
    elif group is not None:
        count = X[group].nunique()
        split = Split(
            X[group].to_numpy(), (group,), f"each of the {counted(count, 'value')} of {group!r} held out whole"
        )
    else:
        return Split()
    if is_found:
        logger.warning(
            "Splitting the rows by column %r, which is %s and so no input (--ignore splits at random)",
            split.columns[0],
            "a time" if time else "a repeating identifier",
        )
    return split


def is_date(column: pd.Series) -> bool:
    return _starts_as(column, DATE)


def _starts_as(column: pd.Series, pattern: re.Pattern[str]) -> bool:
    values = column.dropna()
    return values.dtype.kind != "f" and not values.empty and all(map(pattern.fullmatch, values.iloc[:_ROWS_TO_TELL]))


def _is_time(column: pd.Series, name: str) -> bool:
    if column.nunique() < _STRETCHES or 2 * column.isna().sum() > len(column):
        return False
    if column.dtype.kind == "f":
        return bool(_STAMP.search(words(name)))
    return (is_date(column) or _starts_as(column, _CLOCK)) and _times(column) is not None


def _times(column: pd.Series) -> pd.Series | None:
    """Values in the order of time. Of two ways to read the dates, one that puts the rows in order wins."""
    if column.dtype.kind == "f":
        return column
    readings = []
    for options in ({"format": "ISO8601"}, {"dayfirst": False}, {"dayfirst": True}):
        with suppress(ValueError), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about the format that pandas takes
            readings.append(pd.to_datetime(column, utc=True, **options))
    return max(readings, key=lambda each: each.dropna().is_monotonic_increasing, default=None)


def _by_time(X: pd.DataFrame, time: str, group: str | None) -> Split:
    times = _times(X[time])
    if times is None:
        raise ValueError(f"--time needs numbers or dates, and {time!r} holds such as {X[time].dropna().iloc[0]!r}")
    ranks = times.rank()
    if group is not None:
        ranks = ranks.groupby(X[group]).transform("min").fillna(ranks)
    stretches = (ranks.rank(method="min") - 1) * _STRETCHES // max(ranks.count(), 1)
    stretches = stretches.ffill().bfill()  # a row with no time goes with its neighbour in the file
    if stretches.nunique() < 2:
        raise ValueError(f"--time needs rows of different times, and {time!r} has too few")
    description = f"{stretches.nunique()} stretches of {time!r} held out in turn"
    if group is None:
        return Split(stretches.to_numpy(), (time,), description)
    return Split(stretches.to_numpy(), (time, group), f"{description}, with each {group!r} whole")
