"""Monotone outputs, which the signs of an MLP's weights guarantee."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

import cln._checks as checks
from cln._typing import Floats
from cln.constraints.constraint import Column, Constraint, of_kind
from cln.constraints.point_table import PointTable
from cln.constraints.sign_patterns import sign_limits, wrong_way_flow
from cln.constraints.units import Units
from cln.networks.activations import ACTIVATIONS
from cln.networks.architecture import Architecture
from cln.networks.mlp import MLP

_usual_limits = functools.lru_cache(4)(sign_limits)  # an estimator asks for the same ones a hundred times


@dataclass(frozen=True, repr=False)
class Monotone(Constraint):
    """The output never falls, or never rises, as `feature` grows, for every input.

    It needs an MLP, of any depth, with a monotone activation: "tanh", "logistic", "relu" or "softplus". The last two
    need two hidden layers to follow an S-shaped curve.

    Parameters
    ----------
    feature : int or str
        An input's index, or in the estimators a column's name.
    increasing : bool, default True
        If False, the output never rises.
    output : int or str, optional
        Which output, if there are several: an index, or in the estimators a name.
    name : str, optional
        What reports and errors call it.

    Examples
    --------
    >>> x = np.linspace(0, 3, 20)
    >>> run = cln.train(cln.MLP([1, 3, 1]), x, np.sin(x), constraints=[cln.Monotone(0)], max_epochs=20)
    >>> bool(run.network.input_jacobian(x).min() >= 0)
    True
    """

    allows_flat = True
    is_about_outputs = True
    feature: Column
    increasing: bool = True
    output: Column | None = None

    def __post_init__(self) -> None:
        self._set(increasing=checks.flag("Monotone's increasing", self.increasing))

    def scaled(self, units: Units) -> Self:
        output, _, scale = units.output_of(self)
        feature, _ = units.input_of(self)
        return self._restated(feature=feature, increasing=self.increasing == (scale > 0.0), output=output)

    def remainder(self, given: Sequence[Constraint], architecture: Architecture) -> Constraint | None:
        subjects = [each._subject(architecture) for each in of_kind(Monotone, given)]
        return None if self._subject(architecture) in subjects else self

    def _subject(self, architecture: Architecture) -> tuple[int, int]:
        return self.feature_index(architecture.n_inputs), self.output_index(architecture.n_outputs)

    def violation(self, architecture: Architecture, weights: Floats) -> float:
        """The summed size of the paths that go the wrong way. Zero is a proof."""
        return wrong_way_flow(self._as_mlp(architecture), self, weights)

    def _as_mlp(self, architecture: Architecture) -> MLP:
        if not isinstance(architecture, MLP):
            raise ValueError(f"{self} can be guaranteed for an MLP, but not for {type(architecture).__name__} nets")
        if len(architecture.layers) > 2 and not ACTIVATIONS[architecture.activation].monotone:
            raise ValueError(f'{self} needs a monotone activation such as "tanh", not "{architecture.activation}"')
        return architecture

    @staticmethod
    def weight_limits(group: Sequence["Monotone"], architecture: Architecture, weights: Floats | None) -> Floats:
        mlp = group[0]._as_mlp(architecture)
        for each in group:
            each._subject(mlp)  # checks the indices before the cache, to which True is 1
        usual = _usual_limits(mlp, tuple(group))
        if weights is None or np.array_equal(weights.clip(*usual), weights):
            return usual
        return sign_limits(mlp, group, weights)

    @staticmethod
    def check_points(group: Sequence["Monotone"], points: PointTable) -> None:
        by_output: dict[int, dict[int, Monotone]] = {}
        for each in group:
            feature, output = each._subject(points.architecture)
            by_output.setdefault(output, {})[feature] = each
            for row in points.rows(output, feature):
                if points.wanted[row] * (1 if each.increasing else -1) <= 0.0:
                    raise _conflict(points.describe(row), [each], flat=points.wanted[row] == 0.0)
        for output, by_feature in by_output.items():
            _check_order(points, output, by_feature)


def _check_order(points: PointTable, output: int, monotones: dict[int, Monotone]) -> None:
    """Refuse two values of `output` that do not rise as `monotones`, which are by feature, say that they must."""
    rows = points.rows(output)
    X = points.X[rows]
    wanted = points.wanted[rows]
    ahead = np.ones((len(rows), len(rows)), bool)  # [a, b]: the output at a cannot be less than at b
    for feature, column in enumerate(X.T):
        allowed = column[:, None] == column
        if feature in monotones:
            allowed |= (column[:, None] > column) == monotones[feature].increasing
        ahead &= allowed
    for a, b in np.argwhere(ahead & ~ahead.T & (wanted[:, None] <= wanted)):
        involved = [each for feature, each in monotones.items() if X[a, feature] != X[b, feature]]
        pair = " with ".join(map(points.describe, sorted(rows[[a, b]])))
        raise _conflict(pair, involved, flat=wanted[a] == wanted[b])


def _conflict(points: str, monotones: Sequence[Monotone], flat: bool) -> ValueError:
    names = " and ".join(map(str, monotones))
    return ValueError(f"{points} would force a flat net, given {names}" if flat else f"{points} contradicts {names}")
