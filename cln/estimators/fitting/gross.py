"""Telling gross errors in a target from skewed noise, uneven noise, kinks and peaks."""

import numpy as np
from scipy import spatial, special

from cln._typing import Floats
from cln.estimators.fitting.wild import tail_limit

MIN_ROWS = 20
_NEIGHBOURS = 8
_NORMAL_MEDIAN = 0.6745  # of a standard normal's size
_SUSPECT = 5.0  # standard deviations, of a fit that the errors themselves have spoilt
_GROSS = 8.0  # of a fit without them
_TAIL_CHANCE = 0.1
_CLUSTER_CHANCE = 0.01
_MAX_SHARE = 0.1


def gross_errors(points: Floats, y: Floats, errors: Floats, only_suspect: bool) -> np.ndarray:
    """(rows,): which of `y` are gross errors, given a fit's `errors` and inputs weighted by their relevance.

    Such an error is far beyond the tail of all errors and beyond its neighbours' errors. It is larger than the
    target's range among those neighbours, which an error at a kink or a step is not. And it does not lie beside others
    more often than chance would have it, as those on a narrow peak do.
    With `only_suspect`, for a fit that they may have bent, the first two tests are looser.
    """
    flagged = np.zeros(len(y), bool)
    if len(y) < MIN_ROWS or 2 * np.unique(y, return_counts=True)[1].max() > len(y):  # then the rare values are the data
        return flagged
    errors = errors - np.median(errors)
    sizes = np.abs(errors)
    deviation = np.median(sizes) / _NORMAL_MEDIAN
    limit = _SUSPECT * deviation if only_suspect else max(_GROSS * deviation, tail_limit(sizes, _TAIL_CHANCE))
    flagged = sizes > limit
    rows = np.flatnonzero(flagged)
    if not len(rows):
        return flagged
    others = np.flatnonzero(~flagged)
    tree = spatial.KDTree(points[others])
    distances, near = tree.query(points[rows], _NEIGHBOURS)
    is_gross = sizes[rows] > np.ptp(y[others[near]], axis=1)
    if not only_suspect:
        is_gross &= sizes[rows] > _GROSS * np.median(sizes[others[near]], axis=1) / _NORMAL_MEDIAN
        is_gross &= ~_is_clustered(points[rows], errors[rows] > 0.0, distances, len(y))
        # Far from all other rows, the fit is a guess, and cannot overrule a reading.
        is_gross &= distances[:, 0] <= np.linalg.norm(np.ptp(points[others], axis=0)) / 2.0
    flagged[rows] = is_gross & (is_gross.sum() <= _MAX_SHARE * len(y))
    return flagged


def _is_clustered(points: Floats, are_high: np.ndarray, distances: Floats, n_rows: int) -> np.ndarray:
    """Which errors have one of their own sign nearby, if too many do. `distances` are to the nearest ordinary rows."""
    nearest = np.full(len(points), np.inf)
    expected = 0.0
    for side in (are_high, ~are_high):
        count = np.count_nonzero(side)
        if count > 1:
            nearest[side] = spatial.KDTree(points[side]).query(points[side], 2)[0][:, 1]
            expected += count * (count - 1) / n_rows  # pairs in which each is among the other's two nearest
    pairs = np.count_nonzero(nearest < distances[:, 1]) // 2
    if pairs == 0 or special.pdtrc(pairs - 1, expected) > _CLUSTER_CHANCE:
        return np.zeros(len(points), bool)
    return nearest < distances[:, -1]
