"""Coordinates in which a metric H is the identity. With M M' = H^-1, a gradient whitens to M' g and a step is M z."""

from typing import NamedTuple

from numba import types

from cln.kernels.cholesky import unwhiten, whiten
from cln.kernels.closures import Interface
from cln.kernels.compiler import Floats, inner
from cln.kernels.low_rank import LowRank
from cln.kernels.vectors import VECTOR, clear, copy

METRIC = Interface(types.none(VECTOR, types.boolean))
"""(vector, is_gradient): whiten a gradient, or unwhiten a step, in place. An empty closure is the plain metric."""


class Dense(NamedTuple):
    lower: Floats
    """L, where H = L L'."""


@METRIC.implement
def dense_metric(metric: Dense, vector: Floats, is_gradient: bool) -> None:
    if is_gradient:
        whiten(metric.lower, vector)
    else:
        unwhiten(metric.lower, vector)


class Woodbury(NamedTuple):
    """The system that `solve_low_rank` last solved. With I + U'U = L L', M = D^-1/2 (I - U L'^-1 (L + I)^-1 U')."""

    low: LowRank
    shifted: Floats
    """L + I, which `shift` writes."""


@inner
def shift(lower: Floats, shifted: Floats) -> None:
    for k in range(len(lower)):
        copy(shifted[k, : k + 1], lower[k])
        shifted[k, k] += 1.0


@METRIC.implement(reorder=True)
def woodbury_metric(metric: Woodbury, vector: Floats, is_gradient: bool) -> None:
    low, shifted = metric
    rows, solution = low.rows, low.solution
    clear(solution)
    for i in range(len(vector)):
        value = vector[i] = vector[i] * low.factors[i] if is_gradient else vector[i]
        if value != 0.0:
            for k in range(len(solution)):
                solution[k] += value * rows[i, k]
    whiten(low.system if is_gradient else shifted, solution)
    unwhiten(shifted if is_gradient else low.system, solution)
    for i in range(len(vector)):
        value = vector[i]
        for k in range(len(solution)):
            value -= rows[i, k] * solution[k]
        vector[i] = value if is_gradient else value * low.factors[i]
