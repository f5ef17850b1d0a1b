"""Initial weights that have the signs, and suit the output stage, which constraints ask for."""

from collections.abc import Sequence

import numpy as np

from cln.constraints.bounded import Bounded, squashed
from cln.constraints.constraint import Constraint
from cln.constraints.knowledge import of_kind
from cln.kernels.compiler import Floats
from cln.methods.constrained import check_upheld
from cln.methods.method import Method
from cln.networks.architecture import Architecture
from cln.networks.mlp import MLP
from cln.networks.network import Network
from cln.networks.objective import NetworkObjective, Problem
from cln.networks.rbf import RBF
from cln.training.meeting import Preparation


def bounded(architecture: Architecture, constraints: Sequence[Constraint], method: Method, loss: str) -> Architecture:
    """`architecture` with any bounds built in, once `method` is known to uphold the other constraints."""
    check_upheld(method, constraints)
    return squashed(architecture, of_kind(Bounded, constraints), loss)


def obedient_start(preparation: Preparation, model: Architecture | Network, weights: Floats, suit_data: bool) -> Floats:
    """Weights that obey, in place of `weights`: a Network's, or random ones that may suit the data's scale."""
    architecture, (low, high) = preparation.knowledge.architecture, preparation.knowledge.limits
    if isinstance(model, Network):
        start = np.clip(weights, low, high)
        if architecture != model.architecture or not np.array_equal(start, weights):
            start = _imitate(preparation, model, start)
    else:
        start = np.clip(np.where((weights < low) | (weights > high), -weights, weights), low, high)
        if suit_data and isinstance(architecture, MLP) and not np.array_equal(start, weights):
            _match_net_inputs(architecture, weights, start, preparation.problem.X, rescale=True)
    return preparation.meet(start, fitted=isinstance(model, Network))


def _imitate(preparation: Preparation, network: Network, clipped: Floats) -> Floats:
    """Fit the constrained net to `network`'s own outputs on the data, so that its function changes little."""
    architecture, X = preparation.problem.architecture, preparation.problem.X
    if isinstance(architecture, MLP):
        _match_net_inputs(architecture, network.weights, clipped, X, rescale=False)
    if isinstance(architecture, MLP | RBF):
        _restage(network.architecture, architecture, architecture.split(clipped)[-1])
    outputs = np.clip(network.predict(X, 1), *architecture.limits().T)
    return preparation.fit(NetworkObjective(Problem.checked(architecture, X, outputs), preparation.team), clipped, 30)


def _match_net_inputs(mlp: MLP, old: Floats, new: Floats, X: Floats, rescale: bool) -> None:
    """Change the biases of `new`, and its scales if asked, so that net inputs on X are distributed as with `old`."""
    for depth, matrix in enumerate(mlp.split(new)):
        head = MLP(mlp.layers[: depth + 2], mlp.activation)
        before, after = (Network(head, each[: head.n_weights]).predict(X, 1) for each in (old, new))
        gain, was, now = np.ones(len(matrix)), before.std(axis=0), after.std(axis=0)
        if rescale and depth:  # weights of one sign add up units that rise together
            np.divide(was, now, out=gain, where=(now > was) & (was > 0.0))
        matrix *= gain[:, None]
        matrix[:, 0] += before.mean(axis=0) - gain * after.mean(axis=0)


def _restage(old: Architecture, new: Architecture, rows: Floats) -> None:
    """Change the output rows so that the new output stage gives what the old did, where both are near linear."""
    for row, before, after in zip(rows, old.limits(), new.limits(), strict=True):
        (old_centre, old_slope), (new_centre, new_slope) = _tangent(*before), _tangent(*after)
        row *= old_slope / new_slope
        row[0] += (old_centre - new_centre) / new_slope


def _tangent(low: float, high: float) -> tuple[float, float]:
    """(a, b) such that an output with these limits is about a + b * its net input."""
    if np.isfinite(low) and np.isfinite(high):
        return 0.5 * (low + high), 0.25 * (high - low)
    return low if np.isfinite(low) else high if np.isfinite(high) else 0.0, 1.0
