"""A user's table, with its text and its gaps, as a matrix of numbers."""

import functools
import warnings
from collections import Counter
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from cln.kernels.compiler import Floats
from cln.storage.cells import holds_numbers
from cln.storage.names import listed

MOST_CATEGORIES = 200
_FEW_CATEGORIES = 12


def as_table(X: Any) -> Any:
    """A float64 matrix, or a DataFrame if some column is not of a numeric type. NaN stays; infinity is refused."""
    if _is_ready(X):
        return X
    import pandas as pd

    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    if isinstance(X, list | tuple):
        X = np.array(X, object) if (array := np.asarray(X)).dtype.kind == "U" else array
    if not isinstance(X, pd.DataFrame | np.ndarray) or X.ndim != 2:
        X = _check_array(X, dtype=None, ensure_all_finite=False)
    if isinstance(X, pd.DataFrame) or X.dtype.kind in "OUSTmM":
        X = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X)
        dtypes = X.dtypes.tolist()
        for j, dtype in enumerate(dtypes):
            if dtype.kind in "mM":
                raise ValueError(f"column {X.columns[j]!r} has type {dtype}: turn it into numbers, or leave it out")
            if dtype.kind == "c":
                raise ValueError(f"Complex data not supported, in column {X.columns[j]!r}")
        if X.size and any(dtype.kind not in "biuf" for dtype in dtypes):
            return X
        X = X.to_numpy(np.float64)
    elif X.dtype.kind in "biuf":
        X = X.astype(np.float64, copy=False)
    return X if _is_ready(X) else _check_array(X, dtype=np.float64, ensure_all_finite="allow-nan")


def _check_array(X: Any, **options: Any) -> Any:
    from sklearn.utils import check_array  # ordinary tables do without

    return check_array(X, input_name="X", **options)


def _is_ready(X: Any) -> bool:
    """scikit-learn's own check takes several times as long as predicting a row."""
    return type(X) is np.ndarray and X.dtype == np.float64 and X.ndim == 2 and X.size > 0 and not np.isinf(X).any()


@dataclass(frozen=True, eq=False)
class Columns:
    """The matrix has the numeric columns, then a flag for each of them with gaps, then a flag for each category."""

    names: list[Any]
    """Of the user's columns; their positions if they have no names."""
    gaps: list[int]
    """The numeric columns that had missing values in training."""
    categories: dict[int, list[str]]
    """The labels that were learnt for each column of text. "" stands for a missing one."""

    @classmethod
    def of(cls, table: Any, names: list[Any]) -> "Columns":
        categories = {}
        if not isinstance(table, np.ndarray):
            for j, name in enumerate(names):
                if _is_text(column := table.iloc[:, j], name):
                    categories[j] = _worth_learning(_labels(column))
        plain = cls(names, [], categories)
        missing = np.flatnonzero(np.isnan(plain.numbers(table)).any(axis=0))
        return cls(names, np.array(plain.numeric)[missing].tolist(), categories)

    @functools.cached_property
    def numeric(self) -> list[int]:
        """The positions of the columns that are not text."""
        return [j for j in range(len(self.names)) if j not in self.categories]

    def numbers(self, table: Any) -> Floats:
        """The numeric columns, (rows, numeric)."""
        if isinstance(table, np.ndarray):
            return table[:, self.numeric] if self.categories else table
        numbers = np.empty((len(table), len(self.numeric)))
        for place, j in enumerate(self.numeric):
            numbers[:, place] = _numbers(table.iloc[:, j], self.names[j])
        return numbers

    def expand(self, table: Any, warn: bool = True) -> Floats:
        """(rows, inputs), with NaN for what is missing or was never seen."""
        numbers = self.numbers(table)
        if warn and np.isnan(numbers).any():
            missing = np.isnan(numbers).any(axis=0)
            if new := [self.names[j] for j in np.array(self.numeric)[missing] if j not in self.gaps]:
                warnings.warn(
                    f"missing values in {listed(map(repr, new))}, which had none in training, are taken as the mean",
                    stacklevel=4,
                )
        if not self.gaps and not self.categories:
            return numbers
        parts = [numbers, np.isnan(numbers[:, np.searchsorted(self.numeric, self.gaps)])]
        parts += [self._flags(table, j, warn) for j in self.categories]
        return np.hstack(parts, dtype=np.float64)

    def _flags(self, table: Any, j: int, warn: bool) -> Floats:
        import pandas as pd

        labels = _labels(pd.Series(table[:, j]) if isinstance(table, np.ndarray) else table.iloc[:, j])
        codes = pd.Index(self.categories[j], dtype=object).get_indexer(labels)
        flags = (codes[:, None] == np.arange(len(self.categories[j]))).astype(np.float64)
        flags[codes < 0] = np.nan
        if warn and self.categories[j] and (codes < 0).any():
            unknown = listed(repr(label) if label else "a missing value" for label in dict.fromkeys(labels[codes < 0]))
            warnings.warn(f"column {self.names[j]!r}: taking {unknown}, not learnt, as an average label", stacklevel=5)
        return flags

    def to_tree(self) -> dict[str, Any]:
        categories = {str(j): np.array(labels, object) for j, labels in self.categories.items()}
        return {"names": self.names, "gaps": np.array(self.gaps, np.int64), "categories": categories}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> "Columns":
        categories = {int(j): labels.tolist() for j, labels in tree["categories"].items()}
        return cls(tree["names"].tolist(), tree["gaps"].tolist(), dict(sorted(categories.items())))


def _is_text(column: Any, name: Any) -> bool:
    if column.dtype.kind in "biuf" or column.dtype.name == "category":
        return column.dtype.name == "category"
    values = column.dropna().tolist()
    for value in values:
        if not isinstance(value, str | bytes | Real | np.bool_):
            try:
                float(value)
            except TypeError as error:
                raise TypeError(f"column {name!r}: {error}") from None
    if all(isinstance(value, bool | np.bool_) for value in values):
        return False
    return not holds_numbers([str(value).strip() for value in values])


def _numbers(column: Any, name: Any) -> Floats:
    try:
        numbers = column.to_numpy(object if column.dtype.kind == "O" else np.float64, na_value=np.nan).astype(float)
    except ValueError as error:
        raise ValueError(
            f"column {name!r} holds numbers, but {error}: correct it, or fit with the type 'category' for labels"
        ) from None
    if np.isinf(numbers).any():
        raise ValueError(f"column {name!r} contains infinity")
    return numbers


def _labels(column: Any) -> np.ndarray:
    """As text, with 2.0 the same label as 2, since one gap turns a column of integers into floats."""
    codes, values = column.factorize()
    whole = (int(value) if isinstance(value, float) and value.is_integer() else value for value in values)
    return np.array([*map(str, whole), ""], object)[codes]


def _worth_learning(labels: np.ndarray) -> list[str]:
    """Among many labels, one that occurs once only identifies its row."""
    counts = Counter(labels)
    common = sorted(counts, key=lambda label: (-counts[label], label))[:MOST_CATEGORIES]
    kept = [label for label in common if counts[label] > 1 or len(counts) <= _FEW_CATEGORIES]
    return sorted(kept, key=lambda label: (label.casefold(), label))
