"""Training rows, with repeats merged."""

from typing import NamedTuple

import numpy as np

from cln._typing import Floats, Integers
from cln.estimators.fitting.repeats import find_repeats

N_FOLDS = 5


class Rows(NamedTuple):
    """X (rows, inputs) and y (rows, outputs), in which NaN is not known. The rest are (rows,)."""

    X: Floats
    y: Floats
    weight: Floats
    observations: Integers
    """How many the row stands for."""
    source: Integers
    """Its first place among the rows that were merged."""
    specimen: Integers
    """Replicates share this number."""

    def where(self, chosen: np.ndarray | slice) -> "Rows":
        """The rows that a mask or indices choose."""
        return Rows._make(array[chosen] for array in self)

    @property
    def has_target(self) -> np.ndarray:
        """(rows,): whether anything can be learnt from each."""
        return np.count_nonzero(~np.isnan(self.y), axis=1) > 0


def merged(X: Floats, y: Floats, weight: Floats, counts: Floats | None = None, keys: Integers | None = None) -> Rows:
    """The distinct rows, sorted, with weights that sum to the number of observations: order and unit do not matter.

    A row that was observed many times is split into up to one part for each fold. Its observations are shared among
    the parts at random, so that the folds differ as much as they would have without merging.
    Rows with different `keys` stay apart.
    """
    first, group, observations = find_repeats(X if keys is None else np.c_[X, keys], y, counts)
    shares = np.zeros((len(first), N_FOLDS), np.int64)
    shares[:, 0] = observations
    many = observations > 1
    shares[many] = np.random.default_rng(0).multinomial(observations[many], np.full(N_FOLDS, 1 / N_FOLDS))
    distinct = np.nonzero(shares)[0]
    parts = shares[shares > 0]
    weight = (np.bincount(group, weight) / observations)[distinct] * parts
    weight /= weight.max()
    source = first[distinct]
    return Rows(X[source], y[source], weight / (weight.sum() / parts.sum()), parts, source, np.arange(len(source)))


def evenly(n_rows: int, most: int) -> Integers:
    """At most so many places, the same on every call. They are drawn at random, since a stride may miss a factor."""
    if n_rows <= most:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, most, replace=False))
