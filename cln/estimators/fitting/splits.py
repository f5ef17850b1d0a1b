"""Which rows are held out from which.

scikit-learn's `StratifiedKFold` refuses a table whose classes all have under five rows, and warns of any such class.
None of its splitters spreads the parts of a repeated row over the folds.
"""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from cln._text import counted
from cln._typing import Floats, Integers
from cln.estimators.fitting.rows import N_FOLDS, Rows

_UNUSED, _TRAINING, _HELD_OUT = range(3)
_LEAST_WITH_GROUPS = 3
_SCARCE = range(20, 51)  # rows, of which a fifth less can change which model is best


@dataclass(frozen=True, eq=False)
class Splits:
    """`roles` (rows, splits) says what each row is to each split."""

    roles: np.ndarray
    description: str
    least: int = 1
    """How many splits it takes to judge by. Rows that are held out together tell less than their number."""
    groups: Integers | None = None
    """(rows,): the groups that are kept whole, if any."""

    def __bool__(self) -> bool:
        return self.count > 0

    @property
    def count(self) -> int:
        return self.roles.shape[1]

    def training(self, split: int) -> Integers:
        return np.flatnonzero(self.roles[:, split] == _TRAINING)

    def held_out(self, split: int) -> Integers:
        return np.flatnonzero(self.roles[:, split] == _HELD_OUT)

    def where(self, chosen: np.ndarray) -> "Splits":
        """For some of the rows, and without the splits that this leaves empty on either side."""
        roles = self.roles[chosen]
        is_whole = (roles == _TRAINING).any(axis=0) & (roles == _HELD_OUT).any(axis=0)
        groups = None if self.groups is None else self.groups[chosen]
        return dataclasses.replace(self, roles=roles[:, is_whole], groups=groups)

    def largest_first(self) -> "Splits":
        """In order of their training rows, since the first stand for the rest."""
        order = np.argsort(-(self.roles == _TRAINING).sum(axis=0), kind="stable")
        return dataclasses.replace(self, roles=self.roles[:, order])

    def enough_for(self, n_rows: int) -> int:
        """How many of the first splits it takes to hold out so many rows, or all of them."""
        totals = np.cumsum((self.roles == _HELD_OUT).sum(axis=0))
        return min(max(int(np.searchsorted(totals, n_rows)) + 1, self.least), self.count)


def no_splits(n_rows: int) -> Splits:
    return Splits(np.zeros((n_rows, 0), np.int8), "")


def given_splits(cv: Any, X: Any, y: Any, groups: Any, n_rows: int, are_classes: bool) -> Splits:
    """Those of a scikit-learn splitter."""
    splitter = check_cv(cv, y, classifier=are_classes)
    columns = []
    for training, held_out in splitter.split(X, y, groups):
        column = np.full(n_rows, _UNUSED, np.int8)
        column[training] = _TRAINING
        if (column[held_out] == _TRAINING).any():
            raise ValueError("cv gives a split that trains on rows that it also holds out")
        column[held_out] = _HELD_OUT
        columns.append(column)
    if not columns:
        raise ValueError("cv gives no splits: a generator is used up by one fit, so pass a list or a splitter")
    name = type(splitter).__name__ if hasattr(cv, "split") else "cv"
    return Splits(np.column_stack(columns), f"{counted(len(columns), 'split')} by {name}", _LEAST_WITH_GROUPS, groups)


def default_splits(rows: Rows, groups: Integers | None, are_classes: bool, rng: np.random.Generator) -> Splits:
    """Five folds that keep groups whole, or else replicates. There are none with too few rows."""
    noun = "group"
    if groups is None and rows.specimen.max() + 1 < len(rows.X):
        groups = rows.specimen
        noun = "replicate set"
    if groups is None:
        if len(rows.X) < N_FOLDS:
            return no_splits(len(rows.X))
        count = 2 * N_FOLDS if len(rows.X) in _SCARCE and rows.observations.max() == 1 else N_FOLDS
        folds = _stratified(_strata(rows.y, are_classes), rng.random(len(rows.X))[_distinct(rows)], count)
        description = f"{count} folds of random rows"
    else:
        _, first, groups = np.unique(groups, return_index=True, return_inverse=True)
        folds = _stratified(_strata(rows.y[first], are_classes), rng.random(len(first)))[groups]
        description = f"{folds.max() + 1} folds that keep each of {counted(len(first), noun)} whole"
    roles = np.where(folds[:, None] == np.arange(folds.max() + 1), _HELD_OUT, _TRAINING).astype(np.int8)
    return Splits(roles, description, 1 if groups is None else _LEAST_WITH_GROUPS, groups)


def _distinct(rows: Rows) -> Integers:
    """Numbers from 0 that the parts of a repeated row share. `merged` leaves those adjacent."""
    return np.cumsum(np.r_[0, rows.source[1:] != rows.source[:-1]])


def _strata(y: Floats, are_classes: bool) -> np.ndarray:
    """Each row's class, or its range of the first target."""
    if are_classes:
        return y @ np.arange(1.0, y.shape[1] + 1)
    return np.searchsorted(np.sort(y[:, 0]), y[:, 0]) // (2 * N_FOLDS)


def _stratified(strata: np.ndarray, keys: Floats, count: int = N_FOLDS) -> Integers:
    """Successive rows of a stratum go to successive folds, so a rare class or a few rows with one key are spread."""
    return np.argsort(np.lexsort((keys, strata))) % count
