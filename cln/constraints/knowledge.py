"""A list of constraints, checked against one another and turned into what methods work with."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from cln.constraints.bounded import Bounded
from cln.constraints.constraint import Constraint, Outcome
from cln.constraints.functions import Functions, Maximize, Target
from cln.constraints.monotone import Monotone, sign_limits
from cln.constraints.points import AtPoints, PointTable
from cln.kernels.closures import Closure
from cln.kernels.compiler import Floats
from cln.kernels.conditions import Pair, both, conditions_at
from cln.kernels.region import TOLERANCE, Region, new_region
from cln.networks.objective import Problem

Kind = TypeVar("Kind", bound=Constraint)


def of_kind(kind: type[Kind], constraints: Sequence[Constraint]) -> list[Kind]:
    return [each for each in constraints if isinstance(each, kind)]


class Knowledge:
    """What `constraints` ask of a problem, whose architecture already carries any bounds.

    weights: where training would start. continued: whether they are a trained network's, and so worth keeping.
    """

    def __init__(self, constraints: Sequence[Constraint], problem: Problem, weights: Floats, continued: bool) -> None:
        self.constraints, self.architecture = constraints, problem.architecture
        monotones = of_kind(Monotone, constraints)
        self.limits = sign_limits(self.architecture, monotones, weights if continued else None)
        self.identity: list[object] = [*map(repr, constraints)]
        """All that tells these constraints from others. A function is known by its results."""
        self._conditions = np.empty(0, np.int64)
        self._owners: list[AtPoints | Target] = []
        self._scales = np.empty(0)

        if points := of_kind(AtPoints, constraints):
            table = PointTable.of(points, self.architecture)
            table.check_bounds(self.architecture, of_kind(Bounded, constraints))
            table.check_pairs(monotones, self.architecture.n_outputs)
            scales = table.scales(problem)
            self._add(table.compiled(problem, scales), [points[k] for k in table.owner], scales)
            self.identity += [table.X, table.wanted]
        self._targets = self.wishes = None
        if targets := of_kind(Target, constraints):
            self._targets = Functions(targets, weights)
            owners = [targets[k] for k in self._targets.owner]
            self._add(self._targets.closure, owners, np.ones(len(owners)))
        if wishes := of_kind(Maximize, constraints):
            self.wishes = Functions(wishes, weights)
        for functions in filter(None, (self._targets, self.wishes)):
            self.identity += [part.tobytes() for sample in functions.samples for part in sample]
        self.gains = TOLERANCE / np.array([each.tolerance for each in self._owners])
        """For each condition, what brings its tolerance to TOLERANCE."""

    def _add(self, conditions: Closure, owners: Sequence[AtPoints | Target], scales: Floats) -> None:
        self._conditions = both(Pair(self._conditions, conditions, len(self._owners))) if self._owners else conditions
        self._owners += owners
        self._scales = np.concatenate([self._scales, scales])

    def region(self, gains: Floats) -> Region:
        """The weights that are allowed, with fresh scratch. With no `gains`, only their signs are limited."""
        return new_region(self.limits, self._conditions, gains)

    def met_by(self, weights: Floats) -> bool:
        """Whether `weights` meet every Through, Slope and Target."""
        return bool((self._errors(weights) * self.gains <= TOLERANCE).all())

    def _errors(self, weights: Floats) -> Floats:
        values = np.empty(len(self._owners))
        if self._owners:
            conditions_at(self._conditions, weights, values, np.empty((0, len(weights))))
        return np.abs(values)

    def outcomes(self, weights: Floats) -> tuple[Outcome, ...]:
        """How `weights` stand with each constraint, measured anew."""
        errors, outcomes = self._errors(weights), []
        for each in self.constraints:
            if isinstance(each, Monotone):
                holds = (violation := each.violation(self.architecture, weights)) == 0.0
            elif isinstance(each, Bounded):
                holds = (violation := each.violation(self.architecture)) == 0.0
            else:
                own = np.array([owner is each for owner in self._owners], bool)
                violation = (errors * self._scales)[own].max(initial=0.0)
                holds = bool((errors * self.gains <= TOLERANCE)[own].all())
            outcomes.append(Outcome(str(each), float(violation), holds))
        return tuple(outcomes)
