"""Deciding what in a table is to be learnt, from what, and saying so."""

import argparse
import logging
import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cln._text import counted, listed
from cln.cli._identifiers import are_integers, judge, words
from cln.cli._reading import reading_options
from cln.cli._splitting import Split, find_split, is_date
from cln.tables.cells import BOOLEANS
from cln.tables.files import read_table
from cln.tables.names import find_columns, fold

logger = logging.getLogger("cln")

_CLASSES = re.compile(r"(^| )(class|label|category|type|species|digit)$")


class Dataset(NamedTuple):
    X: pd.DataFrame
    y: pd.Series | pd.DataFrame
    classify: bool
    targets: list[str]
    task: str
    split: Split


def read_dataset(args: argparse.Namespace) -> Dataset:
    table = read_table(args.table, ignore=args.ignore, text=args.text, numbers=args.numbers, **reading_options(args))
    names = list(table.columns)
    where = f"{args.table}, less any ignored columns," if args.ignore else args.table
    targets = list(dict.fromkeys(find_columns(args.target, names, where)))
    wanted = find_columns([*args.keep, *args.increasing, *args.decreasing], names, where)
    group, time = (name and find_columns([name], names, where)[0] for name in (args.group, args.time))
    if {group, time} & set(targets):
        raise ValueError("--group and --time cannot name a target")
    table = _with_targets(_without_codes(table, targets, args.missing), targets, args.table).rename_axis("line")
    split = find_split(table.drop(columns=targets), group, time, set(wanted))
    table = table.drop(columns=[name for name in split.columns if name not in wanted])
    y, classify, task = _targets(table[targets], args.task, fold(targets[0]) in map(fold, args.text))
    X = _inputs(table, targets, set(wanted), has_header=args.header_line != 0)
    if X.columns.empty:
        raise ValueError(f"{args.table} has no column to learn {listed(map(repr, targets))} from")
    return Dataset(X, y, classify, targets, task, split)


def _without_codes(table: pd.DataFrame, targets: list[str], codes: list[float]) -> pd.DataFrame:
    """In the targets. The model reads them as missing in its inputs, also when it predicts."""
    for code in codes:
        count = int((table.select_dtypes(float) == code).sum().sum())
        logger.info("Taking %.10g as missing, in %s", code, counted(count, "cell"))
    return table.assign(**{name: table[name].mask(table[name].isin(codes)) for name in targets}) if codes else table


def _with_targets(table: pd.DataFrame, targets: list[str], path: str) -> pd.DataFrame:
    missing = table[targets].isna()
    absent = [name for name in targets if missing[name].all()]
    if absent:
        raise ValueError(f"{path}: no row has a value of {listed(map(repr, absent))}")
    empty = missing.all(axis=1)
    if empty.any():
        lines = table.index[empty]
        hint = "" if table[targets[0]].dtype.kind == "f" else " (if NA is a label, --text keeps it)"
        logger.warning("Leaving out %s with no target, at line %s%s", counted(len(lines), "row"), listed(lines), hint)
    n_partial = int((missing.any(axis=1) & ~empty).sum())
    if n_partial:
        logger.info("Using %s with only some of the targets, for those", counted(n_partial, "row"))
    return table[~empty]


def _targets(y: pd.DataFrame, task: str | None, as_written: bool) -> tuple[Any, bool, str]:
    """The targets as the estimators take them, whether they are classes, and the task in words."""
    name = y.columns[0]
    text = [name for name in y if y[name].dtype.kind != "f"]
    if len(y.columns) > 1 and (text or task == "classification"):
        raise ValueError("several targets must all be numbers, for regression: fit each column of classes by itself")
    if text and task == "regression":
        raise ValueError(f"regression needs numbers, and {name!r} holds labels such as {y[name].iloc[0]!r}")
    regression = f"regression of {listed(map(repr, y.columns))}"
    if len(y.columns) > 1:
        return y, False, regression
    column = y[name]
    n_values = column.nunique()
    integers = not text and are_integers(column) and column.abs().max() < 2**53
    are_codes = integers and (n_values == 2 or _CLASSES.search(words(name)))
    if task == "regression" or not (text or task or are_codes):
        if task is None and integers and 2 < n_values <= 20:
            regression += f" (if its {n_values} whole numbers name classes, pass --task classification)"
        return column, False, regression
    if n_values > max(len(column) / 2, 20):
        raise ValueError(f"{name!r} has {n_values} different labels in {len(column)} rows, too many to be classes")
    column = column.astype(np.int64) if integers else column.astype(str)
    if text and not as_written and {label.lower() for label in column.unique()} == set(BOOLEANS):
        column = column.str.lower() == "true"
    counts = listed(f"{label} ({count})" for label, count in column.value_counts().sort_index().items())
    return column, True, f"classification of {name!r} into {counted(n_values, 'class')}: {counts}"


def _inputs(table: pd.DataFrame, targets: list[str], wanted: set[str], has_header: bool) -> pd.DataFrame:
    X = table.drop(columns=targets)
    kept = {}
    for name, column in X.items():
        if name not in wanted:
            reason = _why_useless(column)
            doubt = None
            if reason is None:
                reason, doubt = judge(table, name, has_header, alone=len(X.columns) == 1)
            if reason:
                logger.warning("Leaving out column %r: %s (--keep uses it)", name, reason)
                continue
            if doubt:
                logger.warning("Keeping column %r, although %s (--ignore leaves it out)", name, doubt)
        is_text = column.dtype.kind != "f"
        missing = int(column.isna().sum())
        kept[name] = column.astype("category") if is_text else column
        if is_text:
            labels = sorted(column.dropna().unique())
            logger.info("Column %r is text, with one input for each common label: %s", name, listed(labels))
        if missing:
            treatment = "a label of their own" if is_text else "the mean, and flagged"
            logger.info("Column %r lacks %s, taken as %s", name, counted(missing, "value"), treatment)
    return pd.DataFrame(kept, index=X.index)


def _why_useless(column: pd.Series) -> str | None:
    values = column.dropna()
    if values.empty:
        return "it is empty"
    if is_date(values):
        return "it holds dates, which must be given as numbers, such as days, to be learnt as a quantity"
    return None
