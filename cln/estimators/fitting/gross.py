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
_CLUSTER_CHANCE = 0.005  # at each of two scales
_MAX_SHARE = 0.1


def gross_errors(points: Floats, y: Floats, errors: Floats, only_suspect: bool) -> np.ndarray:
    """(rows,): which of `y` are gross errors, given a fit's `errors` and inputs weighted by their relevance.

    Such an error is far beyond the tail of all errors and beyond its neighbours' errors. It is larger than the
    target's range among those neighbours (or half that, if it lies outside), which an error at a kink or step is not.
    And it does not lie beside others
    more often than chance would have it, as those on a narrow peak do.
    With `only_suspect`, for a fit that they may have bent, the first two tests are looser.
    """
    flagged = np.zeros(len(y), bool)
    if len(y) < MIN_ROWS or 2 * np.unique(y, return_counts=True)[1].max() > len(y):  # then the rare values are the data
        return flagged
    errors = errors - np.median(errors)
    sizes = np.abs(errors)
    deviation = np.median(sizes) / _NORMAL_MEDIAN
    limit = (
        _SUSPECT * deviation
        if only_suspect
        else max(_GROSS * deviation, tail_limit(sizes[sizes <= _GROSS * deviation], _TAIL_CHANCE))
    )
    if only_suspect:  # a huge error spoils the predictions of whole folds
        limit = max(limit, float(np.quantile(sizes, 1.0 - _MAX_SHARE, method="higher")))
    flagged = sizes > limit
    rows = np.flatnonzero(flagged)
    if not len(rows):
        return flagged
    others = np.flatnonzero(~flagged)
    tree = spatial.KDTree(points[others])
    distances, near = tree.query(points[rows], _NEIGHBOURS)
    around = y[others[near]]
    is_beyond = (y[rows] < around.min(axis=1)) | (y[rows] > around.max(axis=1))
    is_gross = sizes[rows] > np.ptp(around, axis=1) / (1 + is_beyond)
    if not only_suspect:
        nearest = spatial.KDTree(points).query(points[rows], 1 + _NEIGHBOURS)[1]
        is_gross &= sizes[rows] > _GROSS * np.median(sizes[nearest], axis=1) / _NORMAL_MEDIAN
        # Among few rows, a true feature may well be met by only one, so more is asked there.
        is_gross &= sizes[rows] > np.ptp(y[others]) * MIN_ROWS / len(y)
        is_gross &= ~_is_clustered(points[rows], errors[rows] > 0.0, distances, len(y))
        # Far from all other rows, the fit is a guess, and cannot overrule a reading.
        is_gross &= distances[:, 0] <= np.linalg.norm(np.ptp(points[others], axis=0)) / 2.0
    flagged[rows] = is_gross & (is_gross.sum() <= _MAX_SHARE * len(y))
    return flagged


def _is_clustered(points: Floats, are_high: np.ndarray, distances: Floats, n_rows: int) -> np.ndarray:
    """Which errors have one of their own sign nearby, if too many do. `distances` are to the nearest ordinary rows."""
    orders = np.array([2, _NEIGHBOURS])
    counts = np.zeros((len(points), len(orders)))
    expected = np.zeros(len(orders))
    for side in filter(np.any, (are_high, ~are_high)):
        tree = spatial.KDTree(points[side])
        for place, order in enumerate(orders):
            counts[side, place] = (
                tree.query_ball_point(points[side], distances[side, order - 1], return_length=True) - 1
            )
        expected += side.sum() * (side.sum() - 1) / 2 * orders / n_rows
    pairs = np.ceil(counts.sum(axis=0) / 2)
    if (special.pdtrc(pairs - 1, expected)[pairs > 0] < _CLUSTER_CHANCE).any():
        return counts[:, -1] > 0
    return np.zeros(len(points), bool)
