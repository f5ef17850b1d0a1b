"""Starting a constrained run, from weights that have the signs and suit the output stage which are asked for."""

import dataclasses
import math
from collections.abc import Callable, Sequence

import numpy as np

from cln.constraints.bounded import Bounded, squashed
from cln.constraints.constraint import Constraint, as_constraints, of_kind
from cln.constraints.knowledge import Knowledge
from cln.kernels.compiler import Floats
from cln.kernels.outputs import WIDEST_LOGISTIC
from cln.methods.constrained import Constrained, check_upheld
from cln.methods.method import PASSES, Method
from cln.networks.architecture import Architecture, location_and_scale
from cln.networks.mlp import MLP
from cln.networks.network import Network
from cln.networks.objective import NetworkObjective, Problem
from cln.networks.rbf import RBF
from cln.training.meeting import Preparation
from cln.training.trainer import StopRules, Trainer


def checked(
    constraints: Sequence[Constraint], architecture: Architecture, method: Method, loss: str
) -> tuple[tuple[Constraint, ...], Architecture]:
    """The constraints, which `method` upholds; and `architecture` with any bounds built in."""
    known = as_constraints(constraints)
    check_upheld(method, known)
    return known, squashed(architecture, of_kind(Bounded, known), loss)


def start(
    make_trainer: Callable[[Floats, Method, StopRules], Trainer],
    objective: NetworkObjective,
    constraints: Sequence[Constraint],
    model: Architecture | Network,
    weights: Floats,
    init: object,
    method: Method,
    rules: StopRules,
) -> tuple[Trainer, Knowledge]:
    """A trainer at weights that obey, which keeps them so. If no such weights were found, it will take no step."""
    knowledge = Knowledge(constraints, objective.problem, weights, continued=isinstance(model, Network))
    preparation = Preparation(knowledge, objective, method, rules.max_seconds)
    weights = _obedient(preparation, model, weights, suit_data=init is None)
    if not knowledge.met_by(weights):
        rules = dataclasses.replace(rules, max_epochs=0)
    trainer = make_trainer(weights, Constrained(method, knowledge), rules)
    trainer.seconds = preparation.seconds
    trainer.search.record[PASSES] += preparation.passes
    return trainer, knowledge


def _obedient(preparation: Preparation, model: Architecture | Network, weights: Floats, suit_data: bool) -> Floats:
    """Weights that obey, in place of `weights`: a Network's, or random ones that may suit the data's scale."""
    architecture, (low, high) = preparation.knowledge.architecture, preparation.knowledge.limits
    if isinstance(model, Network):
        signed = np.clip(weights, low, high)
        if architecture != model.architecture or not np.array_equal(signed, weights):
            signed = _imitate(preparation, model, signed)
    else:
        signed = np.clip(np.where((weights < low) | (weights > high), -weights, weights), low, high)
        if suit_data and isinstance(architecture, MLP) and not np.array_equal(signed, weights):
            _match_net_inputs(architecture, weights, signed, preparation.problem.X, rescale=True)
        if suit_data:
            _restage(model, architecture, signed, preparation.problem.y)
    return preparation.meet(signed, fitted=isinstance(model, Network))


def _imitate(preparation: Preparation, network: Network, clipped: Floats) -> Floats:
    """Fit the constrained net to `network`'s own outputs on the data, so that its function changes little."""
    architecture, X = preparation.problem.architecture, preparation.problem.X
    if isinstance(architecture, MLP):
        _match_net_inputs(architecture, network.weights, clipped, X, rescale=False)
    outputs = np.clip(network.predict(X, 1), *architecture.limits().T)
    _restage(network.architecture, architecture, clipped, outputs)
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


def _restage(old: Architecture, new: Architecture, weights: Floats, outputs: Floats) -> None:
    """Change the output weights so that, near the mean of `outputs`, the new output stage gives what the old did."""
    if old == new or not isinstance(new, MLP | RBF):
        return
    stages = zip(new.split(weights)[-1], old.limits(), new.limits(), *location_and_scale(outputs), strict=True)
    for row, (old_low, old_high), (low, high), mean, spread in stages:
        margin = min(0.5 * spread, 0.1 * (high - low))
        level = min(max(mean, low + margin), high - margin)
        old_input, old_slope = _tangent(old_low, old_high, level)
        new_input, new_slope = _tangent(low, high, level)
        if (old_low, old_high) != (low, high) and math.isfinite(old_slope + new_slope):
            row[0] -= old_input
            row *= old_slope / new_slope
            row[0] += new_input


def _tangent(low: float, high: float, level: float) -> tuple[float, float]:
    """The net input at which an output with these limits is `level`, and its slope there."""
    above, below = level - low, high - level
    if not (above > 0.0 and below > 0.0):
        return 0.0, math.nan
    if high - low <= WIDEST_LOGISTIC:
        return math.log(above / below), above * (below / (high - low))
    from_low, from_high = -math.expm1(-above), -math.expm1(-below)
    origin = 0.0 if math.isfinite(low) == math.isfinite(high) else low if math.isfinite(low) else high
    return level - origin + math.log(from_low / from_high), from_low * from_high / -math.expm1(low - high)
