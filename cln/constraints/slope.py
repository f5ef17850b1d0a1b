"""Exact derivatives at given points."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Self

from numpy.typing import ArrayLike

from cln.constraints._solver.feasible_set import TOLERANCE
from cln.constraints.constraint import Column
from cln.constraints.points import AtPoints
from cln.constraints.units import Units
from cln.networks.architecture import Architecture


@dataclass(frozen=True, eq=False, repr=False)
class Slope(AtPoints):
    """The output's derivative by `feature` is exactly `slope` at the points `X`.

    Parameters
    ----------
    X : array_like of shape (points, inputs)
        A number or a vector stands for one column if there is one input, and otherwise for one point.
    feature : int or str
        An input's index, or in the estimators a column's name.
    slope : float or array_like of shape (points,)
        The derivative at each point, or one number for all.
    output : int or str, optional
        Which output, if there are several: an index, or in the estimators a name.
    tolerance : float, default 1e-8
        It holds when ``|derivative - slope| <= tolerance * std(targets) / std(feature)``, over the data.
    name : str, optional
        What reports and errors call it.

    Examples
    --------
    >>> x = np.linspace(0, 1, 20)
    >>> run = cln.train(cln.MLP([1, 3, 1]), x, x**2, constraints=[cln.Slope(1.0, 0, 1.5)], max_epochs=20)
    >>> run.network.input_jacobian([1.0]).round(6)
    array([[[1.5]]])
    """

    wanted_field = "slope"
    X: ArrayLike = field(repr=False)
    feature: Column
    slope: ArrayLike = field(repr=False)
    output: Column | None = None
    tolerance: float = TOLERANCE

    def scaled(self, units: Units) -> Self:
        output, _, scale = units.output_of(self)
        feature, step = units.input_of(self)
        if units.is_logged[output]:
            raise ValueError(f"{self} cannot hold for a logged target: set target_transform=None")
        X = self._encoded(units)
        slope = self.values(len(X)) * step / units.warp_slopes(X)[:, feature] / scale
        return self._restated(X=X, feature=feature, slope=slope, output=output)

    def subject(self, architecture: Architecture) -> tuple[int, int]:
        return self.output_index(architecture.n_outputs), self.feature_index(architecture.n_inputs)
