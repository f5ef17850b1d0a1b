"""Telling rows that were observed many times from mere copies, which must not validate one another."""

from typing import NamedTuple

import numpy as np

from cln._typing import Floats, Integers

MIN_REPEATS = 5  # one for each fold
MAX_PASTES = 5
_FEW_ROWS = 20
_MANY_REPEATS = 10


class Repeats(NamedTuple):
    """A table's distinct rows, in an order that does not depend on the table's."""

    first: Integers
    """(distinct rows,): where each first occurs."""
    group: Integers
    """(rows,): which of them each row is."""
    observations: Integers
    """(distinct rows,): how many independent observations each stands for."""


def as_counts(weight: Floats) -> Floats | None:
    """The weights, if they may be counts. Fractions are not, and equal weights only set a unit."""
    are_counts = weight.min() < weight.max() < 2.0**53 / len(weight) and (weight == np.rint(weight)).all()
    return weight if are_counts else None


def find_repeats(X: Floats, y: Floats, counts: Floats | None = None) -> Repeats:
    """Group the rows of X (rows, inputs) and y (rows, outputs). docs/estimators.md gives the rules and their reasons.

    counts: (rows,) from `as_counts`. They stand for repeats only where repeats are to be expected.
    """
    first, group = distinct_rows(np.hstack([X, y]))
    repeats = np.bincount(group)
    if counts is None and len(first) == len(group):
        return Repeats(first, group, repeats)
    X = X[first]
    is_tally = _is_tally(X, y[first])
    totals = repeats if counts is None else np.bincount(group, counts).astype(np.int64)
    must_recur = is_tally or (len(first) <= _FEW_ROWS and np.median(totals) > _MANY_REPEATS)
    if must_recur:
        repeats = totals
    pastes = _common_factor(repeats)
    if pastes <= MAX_PASTES or not (must_recur or all(map(has_levels, X.T))):
        repeats = np.maximum(repeats // pastes, 1)
    return Repeats(first, group, repeats if is_tally else np.where(repeats >= MIN_REPEATS, repeats, 1))


def distinct_rows(matrix: Floats) -> tuple[Integers, Integers]:
    """Where each distinct row first occurs, and which of them each row is."""
    matrix = np.add(matrix, 0.0, order="C")  # -0.0 becomes 0.0
    matrix[np.isnan(matrix)] = np.nan  # one pattern of bits
    keys = matrix.view(f"V{matrix.shape[1] * matrix.itemsize}")[:, 0]
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    return first, group


def _is_tally(X: Floats, y: Floats) -> bool:
    """Whether distinct rows list a few outcomes for each input, as a table of counts does."""
    if not X.shape[1] or 2 * len(distinct_rows(y)[0]) > len(y):
        return False
    inputs = distinct_rows(X)[1]
    return bool((np.bincount(inputs)[inputs] > 1).mean() > 0.5)


def has_levels(column: Floats) -> bool:
    return 2 * len(np.unique(column)) <= len(column)


def _common_factor(repeats: Integers) -> int:
    """How often the table may have been pasted: the count that most rows have, or else one that divides all."""
    values, frequencies = np.unique(repeats, return_counts=True)
    return int(values[frequencies.argmax()] if 2 * frequencies.max() > len(repeats) else np.gcd.reduce(values))
