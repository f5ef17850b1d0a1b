"""The generic constrained step (Perantonis, Ampazis and Virvilis, equations 12-21), by projection.

It maximises kappa subject to |dw| = step, G.dw = -xi step |G| and A dw = kappa c. Eliminating kappa = h.dw, with
h = A'c / c.c, leaves (A - c h') dw = 0; in that null space, the answer lies in the plane of G and h. This equals the
paper's formulas wherever they are defined, and needs no inverse where they are not.
"""

import math

import numpy as np
from numba import types

from cln.kernels.compiler import Floats, inner, kernel, linked
from cln.kernels.vectors import MATRIX, VECTOR, add_scaled, clear, copy, dot, norm, normalise, scale

STATUSES = ("regular", "flat", "clamped", "blocked", "stationary")
REGULAR, FLAT, CLAMPED, BLOCKED, STATIONARY = range(5)

_NEGLIGIBLE = 1e-10  # of a unit vector


def new_room(n_weights: int) -> Floats:
    """Scratch for `solve_step`."""
    return np.empty((2, n_weights))


@inner
def _project_out(basis: Floats, rank: int, vector: Floats) -> None:
    """Remove the part of `vector` along the first `rank` orthonormal rows; twice, to remove the rounding too."""
    for _ in range(2):
        for m in range(rank):
            add_scaled(vector, -dot(basis[m], vector), basis[m])


@inner
def orthonormalise(rows: Floats) -> int:
    """Overwrite the first rows with an orthonormal basis of all (Gram-Schmidt with pivoting); return the rank."""
    for rank in range(len(rows)):
        pivot, longest = rank, _NEGLIGIBLE**2
        for m in range(rank, len(rows)):
            square = dot(rows[m], rows[m])
            if square > longest:
                pivot, longest = m, square
        if longest == _NEGLIGIBLE**2:
            return rank
        for i in range(rows.shape[1]):
            rows[rank, i], rows[pivot, i] = rows[pivot, i], rows[rank, i]
        _project_out(rows, rank, rows[rank])
        normalise(rows[rank])
        for m in range(rank + 1, len(rows)):
            add_scaled(rows[m], -dot(rows[rank], rows[m]), rows[rank])
    return len(rows)


@inner
def keep_attainable(jacobian: Floats, rates: Floats, columns: Floats) -> None:
    """Project `rates` on the range of `jacobian`, so that Case 1 can have more conditions than weights.

    `columns` is scratch of shape (weights + 1, conditions).
    """
    n_weights = jacobian.shape[1]
    for i in range(n_weights):
        for m in range(len(rates)):
            columns[i, m] = jacobian[m, i]
        normalise(columns[i])
    beyond = columns[n_weights]
    copy(beyond, rates)
    _project_out(columns, orthonormalise(columns[:n_weights]), beyond)
    add_scaled(rates, -1.0, beyond)


@linked(types.Tuple((types.float64, types.int64))(VECTOR, MATRIX, VECTOR, types.float64, types.float64, VECTOR, MATRIX))
def solve_step(
    gradient: Floats, jacobian: Floats, rates: Floats, step: float, xi: float, dw: Floats, room: Floats
) -> tuple[float, int]:
    """Write the step to `dw` and return (kappa, status). `jacobian` and `rates` are overwritten."""
    downhill, rising = room[0], room[1]
    for m in range(len(rates)):
        length = normalise(jacobian[m])
        rates[m] = rates[m] / length if length > 0.0 else np.sign(rates[m])
    rates_length = normalise(rates)
    clear(rising)
    for m in range(len(rates)):
        add_scaled(rising, rates[m], jacobian[m])
    rank = 0
    if len(rates) != 1 or rates_length == 0.0:  # one condition only defines kappa, and forbids nothing
        for m in range(len(rates)):
            add_scaled(jacobian[m], -rates[m], rising)
        rank = orthonormalise(jacobian)

    copy(downhill, gradient)
    has_gradient = normalise(downhill) > 0.0
    scale(downhill, -1.0)
    copy(dw, downhill)
    _project_out(jacobian, rank, downhill)
    reach = normalise(downhill) if rank else 1.0  # 1 / sqrt(Z), equation 18
    if has_gradient and reach < _NEGLIGIBLE:
        status = BLOCKED
    elif has_gradient and xi >= reach:
        status = CLAMPED
        copy(dw, downhill)
    else:
        descent = xi / reach if has_gradient else 0.0
        copy(dw, rising)
        _project_out(jacobian, rank, dw)
        _project_out(room, 1, dw)
        sideways = norm(dw)
        scale(dw, 0.0 if sideways < _NEGLIGIBLE else math.sqrt(1.0 - descent * descent) / sideways)
        add_scaled(dw, descent, downhill)
        status = STATIONARY if not has_gradient else FLAT if sideways < _NEGLIGIBLE else REGULAR
    scale(dw, step)
    return (dot(rising, dw) / rates_length if rates_length > 0.0 else 0.0), status


@kernel
def solve_step_at(
    gradient: Floats, jacobian: Floats, rates: Floats, step: float, xi: float, dw: Floats, room: Floats
) -> tuple[float, int]:
    """Call `solve_step` from Python."""
    return solve_step(gradient, jacobian, rates, step, xi, dw, room)
