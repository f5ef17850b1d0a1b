"""Coordinates in which a metric H is the identity. With M M' = H^-1, a gradient whitens to M' g and a step is M z."""

from typing import NamedTuple

from numba import types

from cln.kernels.cholesky import unwhiten, whiten
from cln.kernels.closures import Interface
from cln.kernels.compiler import Floats, inner
from cln.kernels.low_rank import LowRank, contract, expand
from cln.kernels.vectors import VECTOR, copy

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
    """A factored low-rank system. With U = D^-1/2 J' and I + U'U = L L', M = D^-1/2 (I - U L'^-1 (L + I)^-1 U')."""

    low: LowRank
    shifted: Floats
    """L + I, which `shift` writes."""
    room: Floats


@inner
def shift(lower: Floats, shifted: Floats) -> None:
    for k in range(len(lower)):
        copy(shifted[k, : k + 1], lower[k])
        shifted[k, k] += 1.0


@METRIC.implement
def woodbury_metric(metric: Woodbury, vector: Floats, is_gradient: bool) -> None:
    low, shifted, room = metric
    for i in range(len(vector)):
        vector[i] *= low.factors[i] if is_gradient else 1.0
        room[i] = vector[i] * low.factors[i]
    expand(low, room, low.solution)
    whiten(low.system if is_gradient else shifted, low.solution)
    unwhiten(shifted if is_gradient else low.system, low.solution)
    contract(low, low.inputs, low.solution, room)
    for i in range(len(vector)):
        vector[i] = (vector[i] - low.factors[i] * room[i]) * (1.0 if is_gradient else low.factors[i])
