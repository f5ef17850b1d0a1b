"""A learning rate that suits the problem, for the methods whose sources leave it to the user."""

import dataclasses
import math

import numpy as np

from cln.losses import Squared
from cln.methods.method import PASSES, RESOLUTIONS, Context
from cln.objectives.objective import evaluate_at
from cln.objectives.problem import NetworkObjective

_ROUNDS = 3


def natural_rate(context: Context) -> float:
    """One over the loss's greatest curvature at the start, by a few rounds of power iteration."""
    iterate = context.iterate
    evaluate = iterate.evaluate
    gradient = iterate.gradient
    share = 1.0
    objective = context.objective
    if isinstance(objective, NetworkObjective) and not objective.problem.loss.is_curved:
        # Where a loss is linear its curvature limits no step, but that of squared error is a safe stand-in.
        evaluate = NetworkObjective(dataclasses.replace(objective.problem, loss=Squared()), objective.team).evaluate
        gradient = np.empty(context.n_weights)
        evaluate_at(evaluate, iterate.weights, gradient)
        iterate.record[PASSES] += 1
        # Nor may the first step be longer than it would be on squared error.
        share = min(1.0, math.hypot(*gradient) / (math.hypot(*iterate.gradient) or 1.0)) or 1.0
    moved = np.empty(context.n_weights)
    direction = gradient
    curvature = 0.0
    closeness = 1e6 if iterate.resolution == RESOLUTIONS["float64"] else 1e2  # rounding must not swamp a difference
    with np.errstate(all="ignore"):
        for _ in range(_ROUNDS):
            nudge = 1.0 / closeness * direction / np.sqrt((direction * direction).sum())
            evaluate_at(evaluate, iterate.weights + nudge, moved)
            direction = closeness * (moved - gradient)
            curvature = max(curvature, float(np.sqrt((direction * direction).sum())))
    iterate.record[PASSES] += _ROUNDS
    return share / curvature if curvature > 0.0 else 1.0
