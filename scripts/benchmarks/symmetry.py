"""How the symmetry functions grow with the net. No other library has them, so each is set beside its core step."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import cln
from scripts.benchmarks._timing import best_seconds
from scripts.pages import table


def _row(units: int) -> list[object]:
    rng, mlp = np.random.default_rng(units), cln.MLP([9, units, 2])
    a, b = (cln.Network(mlp, rng.normal(size=mlp.n_weights)) for _ in range(2))
    first, second, twin = mlp.split(a.weights)[0], mlp.split(b.weights)[0], cln.canonical(a)
    works = [
        lambda: cln.canonical(a),
        lambda: cln.equivalent(a, twin, tol=1e-9),
        lambda: first[np.argsort(first[:, 1])],
        lambda: cln.align(a, b),
        lambda: linear_sum_assignment(np.minimum(cdist(first, second), cdist(first, -second))),
    ]
    return [f"9-{units}-2", *(1e3 * best_seconds(work) for work in works)]


def measure() -> str:
    header = ["net", "`canonical`", "`equivalent`", "sorting alone", "`align`", "distances and assignment alone"]
    return f"""
## Symmetry

Milliseconds on random tanh nets. No other library does this, so the core step in NumPy or SciPy is shown as the limit.

{table(header, [_row(units) for units in (11, 101, 1009)])}
"""
