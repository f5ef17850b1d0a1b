"""Constrained learning that escapes from plateaus."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import cln._checks as checks
from cln._jit.compiler import inner
from cln._jit.lapack import new_eigen_workspace, top_eigenvalue
from cln._jit.random import Stream, new_stream, normal
from cln._linalg.vectors import axpy, clear, norm, normalise, scale
from cln._typing import Floats, Integers
from cln.methods.constrained_learning.cluster_jacobian import Plateau, fill_gradient, fill_jacobian
from cln.methods.constrained_learning.clustering import Workspace, assign_units, new_workspace
from cln.methods.constrained_learning.clusters import plateau_of
from cln.methods.constrained_learning.step_kernels import FLAT, STATIONARY, new_step_workspace, solve_step
from cln.methods.method import (
    CONVERGED,
    OWN_COLUMNS,
    PASSES,
    RUNNING,
    STEP,
    Checks,
    Context,
    Iterate,
    Method,
    Stepper,
    are_signs,
    refresh,
)
from cln.networks.layout import UNITS

_PURSUITS = ("eigenvalue", "sum", "random", "nothing")
_EIGENVALUE, _SUM, _RANDOM, _NOTHING = range(4)
_EIGENVALUES_KEPT = 8


@dataclass(frozen=True)
class Escape(Method):
    """Constrained learning that also separates redundant hidden units, to leave plateaus.

    Each step is a `cln.constrained_step` that raises ``Phi_c = z @ J_c @ z`` for each cluster of similar units, with
    J_c from `cln.cluster_jacobian` (Perantonis, Ampazis and Virvilis, section 4). It also favours the last step's
    direction, and smaller weights. The net must be an MLP with one logistic or tanh hidden layer.

    The paper's own rule, which seldom solves its tasks, is ``Escape(pursue="sum", momentum=0, shrinkage=0,
    equal_rates=True)``.

    The history adds "clusters", their number, and each one's top eigenvalue in descending order: "eigenvalue_1" to
    "eigenvalue_8", with zeros where there are fewer clusters.

    Parameters
    ----------
    step : float, default=0.2
        The length of every step.
    xi : float, default=0.5
        In (0, 1): the share of the greatest possible descent that each step achieves, to first order.
    pursue : {"eigenvalue", "sum", "random", "nothing"}, default="eigenvalue"
        What Phi_c is: the top eigenvalue of J_c, or the sum of its entries as in the paper (equation 43). The other two
        are controls, which replace all Phi_c by a random direction or by none.
    momentum : float, default=20.0
        The weight of the last step's direction, relative to the gradient of Phi_c.
    shrinkage : float, default=0.4
        The weight of the direction towards zero weights, likewise.
    equal_rates : bool, default=False
        Whether every Phi_c must rise at one rate, as in the paper. Otherwise their sum is raised.
    radius : float, default=0.15
        As for `cln.find_clusters`.
    period : int, default=50
        The units are clustered once in this many epochs.

    Examples
    --------
    >>> X = np.linspace(-1, 1, 20)
    >>> method = cln.methods.Escape(step=0.05)
    >>> cln.train(cln.MLP([1, 4, 1]), X, X**2, method, target_max_error=0.1).reached_target
    True
    """

    name = "escape"
    dtypes = ("float64",)
    columns = ("clusters", *(f"eigenvalue_{k + 1}" for k in range(_EIGENVALUES_KEPT)))
    uses_blas = True
    step: float = 0.2
    xi: float = 0.5
    pursue: str = "eigenvalue"
    momentum: float = 20.0
    shrinkage: float = 0.4
    equal_rates: bool = False
    radius: float = 0.15
    period: int = 50

    def __post_init__(self) -> None:
        self._number("step")
        self._number("xi", high=1.0)
        checks.choice("pursue", self.pursue, _PURSUITS)
        self._number("momentum", low_allowed=True)
        self._number("shrinkage", low_allowed=True)
        self._flag("equal_rates")
        self._number("radius")
        self._integer("period")

    def start(self, context: Context) -> Stepper:
        plateau = plateau_of(context.network_objective)
        n = context.n_weights
        n_units = int(plateau.batch.net.blocks[0, UNITS])
        order = len(plateau.direct)
        state = _State(np.zeros(n), np.zeros((n_units, n_units)), np.zeros(2, np.int64), new_stream(context.rng))
        workspace = _Workspace(
            np.empty((n_units, n)),
            np.empty(n_units),
            new_step_workspace(n),
            np.empty((order, order)),
            new_eigen_workspace(order),
        )
        escape = _Escape(
            self.step,
            self.xi,
            _PURSUITS.index(self.pursue),
            self.momentum,
            self.shrinkage,
            self.equal_rates,
            self.radius,
            self.period,
            plateau,
            new_workspace(n_units),
            state,
            workspace,
        )
        state_checks: Checks = {"counts": lambda counts: counts[1] <= n_units, "signs": are_signs}
        return Stepper(_step(escape), state._asdict(), state_checks)


class _State(NamedTuple):
    previous: Floats
    signs: Floats
    """(clusters, units)"""
    counts: Integers
    """Epochs, and clusters."""
    stream: Stream


class _Workspace(NamedTuple):
    conditions: Floats
    rates: Floats
    step: Floats
    jacobian: Floats
    eigen: Floats


class _Escape(NamedTuple):
    step: float
    xi: float
    pursue: int
    momentum: float
    shrinkage: float
    equal_rates: bool
    radius: float
    period: int
    plateau: Plateau
    clustering: Workspace
    state: _State
    workspace: _Workspace


@inner
def _insert_sorted(greatest: Floats, value: float, count: int) -> None:
    """Insert `value` among the first `count` of a descending list."""
    for place in range(min(count + 1, len(greatest))):
        if place == count or value > greatest[place]:
            greatest[place], value = value, greatest[place]


@inner
def _fill_conditions(escape: _Escape, iterate: Iterate) -> int:
    """Write the gradient of each thing to raise, and return how many there are."""
    state = escape.state
    workspace = escape.workspace
    eigenvalues = iterate.record[OWN_COLUMNS + 1 :]
    clear(eigenvalues)
    if escape.pursue == _RANDOM or escape.pursue == _NOTHING:
        for i in range(len(iterate.weights)):
            workspace.conditions[0, i] = normal(state.stream) if escape.pursue == _RANDOM else 0.0
        return 1
    plateau = escape.plateau
    z = workspace.eigen[0]
    if state.counts[0] % escape.period == 0:
        state.counts[1] = assign_units(
            plateau.batch,
            plateau.midpoint,
            iterate.weights,
            escape.radius,
            plateau.scratch,
            escape.clustering,
            state.signs,
        )
        iterate.record[PASSES] += 1.0
    state.counts[0] += 1
    for cluster in range(state.counts[1]):
        fill_jacobian(plateau, iterate.weights, state.signs[cluster], workspace.jacobian)
        _insert_sorted(eigenvalues, top_eigenvalue(workspace.jacobian, workspace.eigen), cluster)
        if escape.pursue == _SUM:
            for i in range(len(z)):
                z[i] = 1.0
        fill_gradient(plateau, iterate.weights, state.signs[cluster], z, workspace.conditions[cluster])
    iterate.record[PASSES] += 2.0 * state.counts[1]
    iterate.record[OWN_COLUMNS] = state.counts[1]
    return state.counts[1]


@STEP.implement
def _step(escape: _Escape, iterate: Iterate) -> int:
    workspace = escape.workspace
    dw = escape.state.previous
    count = _fill_conditions(escape, iterate)
    if not escape.equal_rates:
        normalise(workspace.conditions[0])
        for m in range(1, count):
            normalise(workspace.conditions[m])
            axpy(workspace.conditions[0], 1.0, workspace.conditions[m])
        count = 1
    size = norm(iterate.weights)
    for m in range(count):
        slope = norm(workspace.conditions[m]) or 1.0
        axpy(workspace.conditions[m], slope * escape.momentum / escape.step, dw)
        axpy(workspace.conditions[m], -slope * escape.shrinkage / (size or 1.0), iterate.weights)
        workspace.rates[m] = 1.0
    _, status = solve_step(
        iterate.gradient,
        workspace.conditions[:count],
        workspace.rates[:count],
        escape.step,
        escape.xi,
        dw,
        workspace.step,
    )
    if status == STATIONARY:
        return CONVERGED
    if status == FLAT:
        normalise(dw)
        scale(dw, escape.step)
    axpy(iterate.weights, 1.0, dw)
    refresh(iterate)
    return RUNNING
