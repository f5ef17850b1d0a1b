"""Finding replicates: rows that are readings of one specimen, and so must not validate one another."""

import numpy as np
from scipy.cluster import hierarchy

from cln._typing import Floats, Integers
from cln.estimators.fitting.repeats import distinct_rows, has_levels
from cln.estimators.fitting.rows import N_FOLDS
from cln.estimators.scaling import Scaling

_FEW_SETTINGS = 4 * N_FOLDS
_MAX_ROWS_TO_CLUSTER = 4000
_MAX_CLUSTER_COST = 3e8
_GAP = 4.0  # between specimens, over the longest step within any


def find_specimens(X: Floats) -> Integers:
    """(rows,): a number that replicates share. Their inputs are equal, or far nearer than any others.

    Where the inputs have only a few settings, new rows will have those same settings: every row then stands alone.
    """
    alone = np.arange(len(X))
    first, setting = distinct_rows(X)
    points = X[first]
    if len(points) <= _MAX_ROWS_TO_CLUSTER and len(points) * points.size <= _MAX_CLUSTER_COST:
        clusters = _clusters(Scaling.of(points, np.ones(len(points))).apply(points))
        setting = clusters[setting]
        points = points[np.unique(clusters, return_index=True)[1]]
    if len(points) == len(X):
        return alone
    varied = [column for column in points.T if len(np.unique(column)) > 2]
    measured = sum(not has_levels(column) for column in varied)
    is_sample = (varied and len(points) > _FEW_SETTINGS) or (measured > 1 and len(points) >= 2 * N_FOLDS)
    return setting if is_sample else alone


def _clusters(points: Floats) -> Integers:
    """Single linkage, cut at the widest gap in the steps between points, if that is wide and joins most of them."""
    n = len(points)
    candidates = np.arange(n // 2, n - 2 * N_FOLDS + 1)  # how many links are kept
    if len(candidates) and n > _FEW_SETTINGS:
        links = hierarchy.linkage(points, "single")
        gaps = links[candidates, 2] / np.maximum(links[candidates - 1, 2], 1e-12)
        if gaps.max() > _GAP:
            clusters = hierarchy.fcluster(links, links[candidates[gaps.argmax()] - 1, 2], "distance") - 1
            if np.bincount(clusters).max() <= n / N_FOLDS:  # one dense heap with a thin tail is no set of specimens
                return clusters
    return np.arange(n)
