"""A list of constraints, checked against one another and turned into what methods work with."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cln._jit.closures import NO_CLOSURE
from cln._typing import Floats
from cln.constraints._solver.conditions import Mapped, Pair, after_map, both, conditions_at
from cln.constraints._solver.feasible_set import TOLERANCE, FeasibleSet, new_feasible_set
from cln.constraints._solver.lm import damped_moves
from cln.constraints._solver.moves import new_tangent, tangent_moves
from cln.constraints.constraint import Conditions, Constraint, call_hook, no_limits
from cln.methods.feasible import DampedMoves, TangentMoves
from cln.methods.lm import Damped
from cln.objectives.standardization import Standardization
from cln.training.run import Outcome

_NO_CONDITIONS = Conditions(NO_CLOSURE, [], np.empty(0), [])


class ConstraintSet:
    """What `constraints` ask of a problem whose architecture they have already adapted.

    `weights` are where training would start, in the user's coordinates, and are worth keeping if `continued` says that
    they are a trained network's. All other weights, here and in the feasible sets, are in the internal `coordinates`.
    """

    def __init__(
        self, constraints: Sequence[Constraint], coordinates: Standardization, weights: Floats, continued: bool
    ) -> None:
        self.constraints = constraints
        self.coordinates = coordinates
        self.architecture = coordinates.given.architecture
        self.limits = no_limits(self.architecture)
        for limits in call_hook("weight_limits", constraints, self.architecture, weights if continued else None):
            self.limits = self.limits.clip(*limits)

        self._groups = call_hook("conditions", constraints, constraints, coordinates.given, weights)
        self._equalities = _joined(self._groups)
        self._internal_closure = self._internal(self._equalities).closure
        self._preferences = self._internal(_joined(call_hook("preferences", constraints, weights)))
        self.row_scales = TOLERANCE / np.array([each.tolerance for each in self._equalities.owners])
        """For each condition, what brings its tolerance to TOLERANCE."""
        self.identity = [*map(repr, constraints), *self._equalities.identity, *self._preferences.identity]
        """All that tells these constraints from others."""

    def _internal(self, conditions: Conditions) -> Conditions:
        """The same as functions of the internal weights."""
        mapping = self.coordinates.weight_map
        if mapping is None or not conditions.owners:
            return conditions
        workspace = np.empty((2, self.architecture.n_weights))
        return conditions._replace(closure=after_map(Mapped(conditions.closure, mapping, *workspace)))

    @property
    def points(self) -> Floats:
        """(points, inputs): the distinct inputs at which something is asked, sorted."""
        parts = [group.points for group in self._groups if group.points is not None]
        return self.coordinates.inputs(
            np.unique(np.vstack([np.empty((0, self.architecture.n_inputs)), *parts]), axis=0)
        )

    def feasible_set(self, row_scales: Floats) -> FeasibleSet:
        """The feasible set, with a new workspace. With empty `row_scales`, only the signs are limited."""
        return new_feasible_set(self.limits, self._internal_closure, row_scales)

    def feasible(self, equalities: bool = True) -> "_Feasible | None":
        """What keeps a method within the signs and, unless told otherwise, the equalities. None if it is free."""
        feasible_set = self.feasible_set(self.row_scales if equalities else np.empty(0))
        if len(feasible_set.basis) or self._preferences.owners:
            return _Feasible(feasible_set, self._preferences)
        return None

    def met_by(self, weights: Floats) -> bool:
        """Whether `weights` meet every equality."""
        return bool((self._errors(self.coordinates.to_user(weights)) * self.row_scales <= TOLERANCE).all())

    def _errors(self, weights: Floats) -> Floats:
        """The size of each condition at the user's `weights`."""
        values = np.empty(len(self.row_scales))
        if len(values):
            conditions_at(self._equalities.closure, weights, values, np.empty((0, len(weights))))
        return np.abs(values)

    def outcomes(self, weights: Floats) -> tuple[Outcome, ...]:
        """Measure each constraint on `weights`."""
        weights = self.coordinates.to_user(weights)
        errors = self._errors(weights)
        met = errors * self.row_scales <= TOLERANCE
        errors *= self._equalities.scales
        outcomes = []
        for each in self.constraints:
            violation = each.violation(self.architecture, weights)
            holds = violation == 0.0
            own = [row for row, owner in enumerate(self._equalities.owners) if owner is each]
            if own:
                violation += errors[own].max()
                holds &= met[own].all()
            outcomes.append(Outcome(str(each), float(violation), bool(holds)))
        return tuple(outcomes)


def _joined(groups: list[Conditions]) -> Conditions:
    closure, owners, scales, identity, _ = groups[0] if groups else _NO_CONDITIONS
    for group in groups[1:]:
        closure = both(Pair(closure, group.closure, len(owners)))
        owners = [*owners, *group.owners]
        scales = np.append(scales, group.scales)
        identity = identity + group.identity
    return Conditions(closure, owners, scales, identity)


class _Feasible(NamedTuple):
    """A `cln.methods.feasible.Feasible`."""

    feasible_set: FeasibleSet
    preferences: Conditions

    @property
    def limits(self) -> Floats:
        return self.feasible_set.limits

    def tangent_moves(self, xi: float) -> TangentMoves:
        return tangent_moves(new_tangent(*self, xi))

    def damped_moves(self, lm: Damped, weights: Floats, xi: float) -> tuple[DampedMoves, dict[str, Any]]:
        return damped_moves(lm, *self, weights, xi)
