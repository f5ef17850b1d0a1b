"""From a user's table to the rows that are fitted: without codes and wild values, merged, and split."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from cln._rounding import without_rounding
from cln._typing import Floats, Integers
from cln.estimators.columns import Columns
from cln.estimators.fitting import wild
from cln.estimators.fitting.repeats import as_counts, distinct_rows
from cln.estimators.fitting.replicates import find_specimens
from cln.estimators.fitting.rows import Rows, merged
from cln.estimators.fitting.splits import Splits, default_splits, no_splits
from cln.losses import Loss


class Table(NamedTuple):
    """What `fit` was given, checked. `X` is from `as_table`."""

    X: Any
    names: list[Any]
    y: Floats
    weight: Floats
    counts: Floats
    """The weights as they were given."""
    groups: Integers | None
    missing_values: Floats
    """The codes that the user has named."""


class Prepared(NamedTuple):
    columns: Columns
    lasting_columns: Columns
    """For new rows, in which codes are still codes, but a wild value is taken as it is."""
    rows: Rows
    """Their `source` is a place in the user's table."""
    splits: Splits
    input_values: dict[int, Floats]
    """By column, the codes and wild values that were found."""
    target_codes: list[Floats]
    is_coded: np.ndarray
    """(rows of the user's table, outputs)"""


def group_numbers(groups: Any, n_rows: int) -> Integers | None:
    """(rows,). A row whose group is missing is a group of its own."""
    if groups is None:
        return None
    import pandas as pd

    values = np.asarray(groups, object if isinstance(groups, list | tuple) else None)
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"groups must have one value for each of {n_rows} rows, not shape {values.shape}")
    numbers = pd.factorize(values.ravel(), sort=True)[0].astype(np.int64)
    numbers[numbers < 0] = numbers.max() + 1 + np.arange(np.count_nonzero(numbers < 0))
    if numbers.max() == 0:
        raise ValueError("groups has only one value, so no group can be held out from another: leave it out")
    return numbers


def prepare(
    table: Table, columns: Columns | None, splits: Splits | None, holds_out: bool, loss: Loss, rng: np.random.Generator
) -> Prepared:
    """`columns` are those of a fit that is continued. `splits` are the user's; `holds_out` asks for the usual ones."""
    counted = table.weight > 0.0
    y = table.y if loss.is_for_classes else np.where(np.isin(table.y, table.missing_values), np.nan, table.y)
    target_codes = [np.empty(0) if loss.is_for_classes else wild.codes(each[counted]) for each in y.T]
    is_coded = np.column_stack(list(map(np.isin, y.T, target_codes))) & counted[:, None]
    y = np.where(is_coded, np.nan, y)
    unknown = np.count_nonzero(~np.isnan(y[counted]), axis=0) == 0
    if unknown.any():
        raise ValueError(
            f"y is all NaN{f' in column {unknown.argmax()}' * (len(unknown) > 1)}: there is nothing to learn"
        )
    kept = np.flatnonzero(counted & ~np.isnan(y).all(axis=1))
    X = table.X if len(kept) == len(y) else table.X.take(kept, axis=0)
    y = without_rounding(y[kept])
    counts = as_counts(table.counts[kept])
    is_continued = columns is not None
    if columns is not None:
        lasting = columns
    else:
        columns = Columns.of(X, table.names, counts)
        if len(table.missing_values):
            columns = columns.with_codes(X, dict.fromkeys(columns.numeric, table.missing_values))
        columns, lasting = _without_wild_values(columns, X, y)
    matrix = without_rounding(columns.expand(X, warn=is_continued))
    if not matrix.shape[1]:
        raise ValueError("X has nothing to learn from: each of its labels occurs once only")

    keys = None if table.groups is None else table.groups[kept]
    if splits is not None:
        keys = distinct_rows(splits.roles[kept].astype(np.float64))[1]
    rows = merged(matrix, y, table.weight[kept], counts, keys)
    rows = rows._replace(source=kept[rows.source])
    if splits is not None or holds_out:
        rows = rows._replace(specimen=find_specimens(rows.X))
    if splits is not None:
        splits = splits.where(rows.source).largest_first()
    elif holds_out:
        groups = None if table.groups is None else table.groups[rows.source]
        splits = default_splits(rows, groups, loss.is_for_classes, rng).where(rows.has_target)
    found = {j: np.setdiff1d(values, table.missing_values) for j, values in columns.codes.items() if not is_continued}
    return Prepared(columns, lasting, rows, splits or no_splits(len(rows.X)), found, target_codes, is_coded)


def _without_wild_values(columns: Columns, X: Any, y: Floats) -> tuple[Columns, Columns]:
    """The columns for training, and those for new rows."""
    has_wild_target = None
    codes = dict(columns.codes)
    unread = dict(columns.codes)
    for j, column in zip(columns.numeric, columns.numbers(X).T, strict=True):
        own, wild_values = wild.unreadable(column)
        if len(wild_values):
            if has_wild_target is None:
                has_wild_target = np.any([np.isin(each, wild.wild_values(each)) for each in y.T], axis=0)
            # A far input whose target is far too is more likely a true run than two faults at once.
            wild_values = np.setdiff1d(wild_values, column[has_wild_target])
        if len(own):
            codes[j] = np.union1d(codes.get(j, own), own)
        if len(own) + len(wild_values):
            unread[j] = np.union1d(codes.get(j, own), wild_values)
    columns = columns.with_codes(X, unread) if unread else columns
    return columns, dataclasses.replace(columns, codes=codes)
