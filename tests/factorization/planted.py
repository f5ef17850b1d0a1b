"""Products with known factors, built without the code under test."""

from functools import reduce

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.signal import convolve2d

# Perantonis, Ampazis and Virvilis, Table 5.
TABLE_5 = np.array([[1, 1.5, 0.5], [4, 5, 2.25], [3, 6.5, 1]])
TABLE_5_FACTORS = np.array([[[1, 0.5], [1, 2]], [[1, 1], [3, 0.5]]])


def expand(factors):
    return reduce(convolve2d, factors)


def relative_error(factors, coefficients):
    return np.linalg.norm(expand(factors) - coefficients) / np.linalg.norm(coefficients)


def with_noise(coefficients, level, rng):
    noise = rng.standard_normal(coefficients.shape)
    return coefficients + level * np.linalg.norm(coefficients) * noise / np.linalg.norm(noise)


def mismatch(found, planted):
    """The worst distance between matched factors of unit norm, whatever their order and signs."""
    if sorted(f.shape for f in found) != sorted(f.shape for f in planted):
        return np.inf
    costs = np.array([[_distance(a, b) for a in found] for b in planted])
    return costs[linear_sum_assignment(costs)].max()


def _distance(a, b):
    if a.shape != b.shape:
        return 10.0
    a, b = a / np.linalg.norm(a), b / np.linalg.norm(b)
    return min(np.linalg.norm(a - b), np.linalg.norm(a + b))


def stable_section(rng):
    while True:
        a, b, c = rng.uniform(-1, 1, 3)
        if abs(a + b) < 1 + c and abs(a - b) < 1 - c:
            return np.array([[1, b], [a, c]])
