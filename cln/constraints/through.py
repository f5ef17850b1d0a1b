"""Exact outputs at given points."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Self

from numpy.typing import ArrayLike

from cln.constraints._solver.feasible_set import TOLERANCE
from cln.constraints.constraint import Column
from cln.constraints.points import AtPoints
from cln.constraints.units import Units


@dataclass(frozen=True, eq=False, repr=False)
class Through(AtPoints):
    """The output is exactly `y` at the points `X`.

    Parameters
    ----------
    X : array_like of shape (points, inputs)
        A number or a vector stands for one column if there is one input, and otherwise for one point.
    y : float or array_like of shape (points,)
        The output at each point, or one number for all.
    output : int or str, optional
        Which output, if there are several: an index, or in the estimators a name.
    tolerance : float, default 1e-8
        It holds when ``|output - y| <= tolerance * std``, where ``std`` is the targets' standard deviation.
    name : str, optional
        What reports and errors call it.

    Examples
    --------
    >>> x = np.linspace(0, 1, 20)
    >>> run = cln.train(cln.MLP([1, 3, 1]), x, x**2, constraints=[cln.Through(0.5, 0.3)], max_epochs=20)
    >>> run.network.predict([0.5]).round(6)
    array([[0.3]])
    """

    wanted_field = "y"
    X: ArrayLike = field(repr=False)
    y: ArrayLike = field(repr=False)
    output: Column | None = None
    tolerance: float = TOLERANCE

    def scaled(self, units: Units) -> Self:
        output, shift, scale = units.output_of(self)
        X = self._encoded(units)
        y = self.values(len(X))
        if units.is_logged[output]:
            y = units.logarithm(self, y)
        return self._restated(X=X, y=(y - shift) / scale, output=output)
