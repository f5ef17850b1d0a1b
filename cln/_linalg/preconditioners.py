"""Coordinates in which a metric H is the identity. With M M' = H^-1, a gradient whitens to M' g and a step is M z."""

from typing import NamedTuple

from numba import types

from cln._jit.closures import Interface
from cln._linalg.cholesky import unwhiten, whiten, whiten_rows
from cln._linalg.vectors import MATRIX
from cln._typing import Floats

PRECONDITIONER = Interface(types.none(MATRIX, types.boolean))
"""(rows, is_gradient): whiten the gradient, or unwhiten the step, that each row starts with. NO_CLOSURE is H = I."""

_MANY_ROWS = 6  # from which they are faster to whiten together


class Dense(NamedTuple):
    lower: Floats
    """L, where H = L L'."""
    strip: Floats


@PRECONDITIONER.implement
def dense_metric(metric: Dense, rows: Floats, is_gradient: bool) -> None:
    lower, strip = metric
    if is_gradient and len(rows) >= _MANY_ROWS:
        whiten_rows(lower, rows, strip)
        return
    for k in range(len(rows)):
        if is_gradient:
            whiten(lower, rows[k, : len(lower)])
        else:
            unwhiten(lower, rows[k, : len(lower)])
