"""A user's table, with its text and missing values, as a matrix of numbers."""

import warnings
from collections import Counter
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cln._properties import cached_property
from cln._text import listed
from cln._typing import Floats, Integers
from cln.estimators.labels import as_text, find_labels
from cln.tables.cells import BOOLEANS, MISSING, fold_label, holds_numbers

MAX_CATEGORIES = 200
MAX_INDICATORS = 250_000_000  # 2 GB, of which a fit makes a few copies
_FEW_CATEGORIES = 12
_REMEDY = "turn it into numbers, or leave it out"


def as_table(X: Any, has_labels: bool = False) -> Any:
    """A float64 matrix (rows, features), or a DataFrame if some column is not of a numeric type.

    NaN stays; infinity is refused. has_labels: give a DataFrame anyway, as floats would change some labels.
    """
    if type(X) is np.ndarray and X.dtype.kind in "biuf" and X.ndim == 2 and X.size and not has_labels:
        return _without_infinity(X.astype(np.float64, copy=False), range(X.shape[1]))
    import pandas as pd

    X = unmasked(X)
    if isinstance(X, list | tuple):
        array = np.asarray(X)
        X = np.array(X, object) if array.dtype.kind == "U" else array
    if not isinstance(X, pd.DataFrame | np.ndarray) or X.ndim != 2 or not X.size:
        from sklearn.utils import check_array

        X = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
    frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X)
    kinds = [dtype.kind for dtype in frame.dtypes.tolist()]
    for j, kind in enumerate(kinds):
        if kind in "mM":
            raise ValueError(f"column {frame.columns[j]!r} has type {frame.dtypes.iloc[j]}: {_REMEDY}")
        if kind == "c":
            raise ValueError(f"Complex data not supported, in column {frame.columns[j]!r}")
    if has_labels or not set(kinds) <= set("biuf"):
        return frame
    return _without_infinity(frame.to_numpy(np.float64), frame.columns)


def unmasked(values: Any) -> Any:
    """With NaN for any masked values, which scikit-learn would take as present."""
    if not isinstance(values, np.ma.MaskedArray) or not np.ma.is_masked(values):
        return values
    return np.ma.filled(values.astype(np.float64 if values.dtype.kind in "biuf" else object), np.nan)


def _without_infinity(numbers: Floats, names: Any) -> Floats:
    if np.count_nonzero(np.isinf(numbers)):
        raise ValueError(f"column {names[np.isinf(numbers).any(axis=0).argmax()]!r} contains infinity")
    return numbers


@dataclass(frozen=True, eq=False)
class Columns:
    """The matrix has the numeric columns, then indicators of missing values, then an indicator for each label."""

    names: list[Any]
    """Of the user's columns; their positions if they have no names."""
    with_missing: list[int]
    """The numeric columns that had missing values in training."""
    categories: dict[int, list[str]]
    """The labels that were learnt for each column of text. "" stands for a missing one."""
    codes: dict[int, Floats] = field(default_factory=dict)
    """For some numeric columns, values that are read as missing."""

    @classmethod
    def of(cls, table: Any, names: list[Any], counts: Floats | None = None) -> "Columns":
        """What there is to learn in a table from `as_table`, whose rows occur `counts` times."""
        categories = {}
        if not isinstance(table, np.ndarray):
            for j in np.flatnonzero(~_has_numeric_type(table)).tolist():
                column = table.iloc[:, j]
                if _is_text(column, names[j]):
                    categories[j] = _worth_learning(column, names[j], counts)
        n_labels = sum(map(len, categories.values()))
        if n_labels * len(table) > MAX_INDICATORS:
            largest = sorted(categories, key=lambda j: -len(categories[j]))
            raise ValueError(
                f"rows times labels may be at most {MAX_INDICATORS:,}, not {len(table):,} x {n_labels:,}: use fewer "
                f"rows, or leave out or turn into numbers some of {listed(repr(names[j]) for j in largest)}"
            )
        return cls(names, [], categories).with_codes(table, {})

    def with_codes(self, table: Any, codes: dict[int, Floats]) -> "Columns":
        """With these codes, and an indicator for each column of `table` that then has missing values."""
        plain = Columns(self.names, [], self.categories, codes)
        missing = np.flatnonzero(np.isnan(plain.numbers(table)).any(axis=0))
        return Columns(self.names, np.array(plain.numeric)[missing].tolist(), self.categories, codes)

    @cached_property
    def owners(self) -> Integers:
        """(inputs,): the position of the column that each comes from."""
        labels = [j for j, learnt in self.categories.items() for _ in learnt]
        return np.array([*self.numeric, *self.with_missing, *labels], np.int64)

    @cached_property
    def numeric(self) -> list[int]:
        """The positions of the columns that are not text."""
        return [j for j in range(len(self.names)) if j not in self.categories]

    @property
    def n_inputs(self) -> int:
        """The matrix's width."""
        return len(self.numeric) + len(self.with_missing) + sum(map(len, self.categories.values()))

    def check(self) -> None:
        """Raise unless the names, indicators and categories describe one table."""
        names = self.names
        are_names = all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
        if not names or not (are_names or names == list(range(len(names)))):
            raise ValueError("its columns have neither distinct names nor their positions")
        if list(self.categories) != [j for j in range(len(names)) if j in self.categories]:
            raise ValueError("it has labels for a column that it lacks")
        for j, labels in self.categories.items():
            if not isinstance(labels, list) or len({each for each in labels if isinstance(each, str)}) < len(labels):
                raise ValueError(f"the labels of column {names[j]!r} are not distinct texts")
        missing = self.with_missing
        if not all(isinstance(j, int) for j in missing) or missing != sorted(set(missing) & set(self.numeric)):
            raise ValueError("its indicators of missing values are not those of its numeric columns")
        if not all(j in self.numeric and np.asarray(codes).dtype.kind == "f" for j, codes in self.codes.items()):
            raise ValueError("its codes for missing values are not numbers of its numeric columns")

    def numbers(self, table: Any) -> Floats:
        """The numeric columns, (rows, numeric)."""
        numbers = table if isinstance(table, np.ndarray) else self._converted(table)
        if self.codes:
            numbers = numbers.copy()
            for j, codes in self.codes.items():
                column = numbers[:, self.numeric.index(j)]
                column[np.isin(column, codes)] = np.nan
        return numbers

    def _converted(self, table: Any) -> Floats:
        numeric = np.array(self.numeric, np.intp)
        numbers = np.empty((len(table), len(numeric)))
        typed = _has_numeric_type(table)[numeric]
        numbers[:, typed] = table.take(numeric[typed], axis=1).to_numpy(np.float64, na_value=np.nan)
        for place, j in zip(np.flatnonzero(~typed), numeric[~typed], strict=True):
            numbers[:, place] = _numbers(table.iloc[:, j], self.names[j])
        return _without_infinity(numbers, [self.names[j] for j in self.numeric])

    def expand(self, table: Any, warn: bool = True) -> Floats:
        """(rows, inputs), with NaN for what is missing or was never seen."""
        numbers = self.numbers(table)
        if warn and np.count_nonzero(np.isnan(numbers)):
            missing = np.isnan(numbers).any(axis=0)
            new = [self.names[j] for j in np.array(self.numeric)[missing] if j not in self.with_missing]
            if new:
                warnings.warn(
                    f"missing values in {listed(map(repr, new))}, which had none in training, are taken as the mean",
                    stacklevel=5,
                )
        if not self.with_missing and not self.categories:
            return numbers
        matrix = np.zeros((len(table), self.n_inputs))
        start = len(self.numeric) + len(self.with_missing)
        matrix[:, :start] = np.hstack([numbers, np.isnan(numbers[:, np.searchsorted(self.numeric, self.with_missing)])])
        for j, learnt in self.categories.items():
            indicators = matrix[:, start : start + len(learnt)]
            start += len(learnt)
            codes = self._places(table.iloc[:, j], j, warn)
            indicators[codes < 0] = np.nan
            indicators[codes >= 0, codes[codes >= 0]] = 1.0
        return matrix

    def _places(self, column: Any, j: int, warn: bool) -> Integers:
        """Each row's place among the labels that were learnt, or -1."""
        codes, labels = _labels(column)
        learnt = self.categories[j]
        places = np.array([*find_labels(labels[:-1], learnt), learnt.index("") if "" in learnt else -1])
        for k in np.flatnonzero(places < 0):
            if labels[k] in MISSING:
                places[k] = places[-1]
        found = places[codes]
        if warn and learnt and (found < 0).any():
            texts = (as_text(labels[k]) for k in np.unique(codes[found < 0]))
            unknown = listed(repr(text) if text else "a missing value" for text in texts)
            warnings.warn(f"column {self.names[j]!r}: taking {unknown}, not learnt, as an average label", stacklevel=6)
        return found

    def to_tree(self) -> dict[str, Any]:
        """What `cln.save` writes."""
        categories = {str(j): np.array(labels, object) for j, labels in self.categories.items()}
        codes = {str(j): values for j, values in self.codes.items()}
        gaps = np.array(self.with_missing, np.int64)
        return {"names": self.names, "gaps": gaps, "categories": categories, "codes": codes}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> "Columns":
        """The inverse of `to_tree`."""
        categories = {int(j): labels.tolist() for j, labels in tree["categories"].items()}
        codes = {int(j): values for j, values in tree.get("codes", {}).items()}  # format 1 has none
        return cls(tree["names"].tolist(), tree["gaps"].tolist(), dict(sorted(categories.items())), codes)


def _has_numeric_type(frame: Any) -> NDArray[np.bool_]:
    return np.array([dtype.kind in "biuf" for dtype in frame.dtypes.tolist()])


def _is_text(column: Any, name: Any) -> bool:
    if column.dtype.name.startswith(("category", "dictionary")):  # the second is Arrow's
        return True
    values = column.dropna().tolist()
    examples = dict(zip(map(type, values), values, strict=True)).values()  # one of each type
    for value in examples:
        if not isinstance(value, str | bytes | Real | np.bool_):
            try:
                float(value)
            except TypeError as error:
                raise TypeError(f"column {name!r}: {error}; {_REMEDY}") from None
    if all(isinstance(value, bool | np.bool_) for value in examples):
        return False
    return not holds_numbers([str(value).strip() for value in values])


def _numbers(column: Any, name: Any) -> Floats:
    try:
        return column.to_numpy(object, na_value=np.nan).astype(float)
    except (TypeError, ValueError) as error:
        codes, labels = _labels(column)
        truths = [BOOLEANS.get(fold_label(str(label))) for label in labels[:-1]]
        if None not in truths:
            return np.array([*truths, np.nan])[codes]
        raise ValueError(
            f"column {name!r} holds numbers, but {error}: correct it, or fit with the type 'category' for labels"
        ) from None


def _labels(column: Any) -> tuple[Integers, list[Any]]:
    """Each row's place in a list of labels, whose last is "" for a missing one."""
    if column.dtype.name.startswith("dictionary"):  # Arrow would list a null among the labels
        column = column.astype(object)
    codes, values = column.factorize()
    return codes % (len(values) + 1), [*values.tolist(), ""]


def _worth_learning(column: Any, name: Any, repeats: Floats | None) -> list[str]:
    """Among many labels, one that occurs once only identifies its row."""
    codes, labels = _labels(column)
    counts: Counter[str] = Counter()
    for label, count in zip(labels, np.bincount(codes, repeats).tolist(), strict=False):  # 1 and "1" are one label
        counts[as_text(label)] += count
    kept = [label for label, count in counts.items() if count > 1 or len(counts) <= _FEW_CATEGORIES]
    if len(kept) > MAX_CATEGORIES:
        warnings.warn(
            f"column {name!r} has {len(kept)} repeated labels, and only the {MAX_CATEGORIES} commonest are learnt: "
            "to use all, group them or turn them into numbers, as scikit-learn's TargetEncoder does",
            stacklevel=5,
        )
        kept = sorted(kept, key=lambda label: (-counts[label], label))[:MAX_CATEGORIES]
    return sorted(kept, key=lambda label: (label.casefold(), label))
