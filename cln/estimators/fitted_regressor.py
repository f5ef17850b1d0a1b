"""The part of a regressor that predicts."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

import cln._checks as checks
from cln._typing import Floats
from cln.estimators.error_bars import ErrorBars
from cln.estimators.fitted import Fitted, disagreement


class FittedRegressor(Fitted):
    """The part of `Regressor` that predicts."""

    _is_vector: bool
    _error_bars: ErrorBars | None = None

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """Predict the targets' means.

        Parameters
        ----------
        X : array-like or data frame of shape (rows, features)
        return_std : bool, default=False
            Whether to return standard deviations too.

        Returns
        -------
        mean : ndarray of shape (rows,) or (rows, outputs)
            Shaped like the y that was fitted.
        std : ndarray of the same shape
            Only with `return_std`. It is that of a new observation about `mean`, so it includes the noise.

        Examples
        --------
        >>> model = cln.Regressor(2, ridge=1e-6, random_state=0).fit([[0], [1], [2], [3]], [0, 2, 4, 6])
        >>> model.predict([[1.5]]).round(1)
        array([3.])
        """
        inputs, outputs = self._outputs(X)
        mean = self._encoding.decode(outputs)
        if not checks.flag("return_std", return_std):
            return self._shaped(mean)
        std = self._bars().deviations(self.networks_, inputs, outputs) * self.output_scaling_.scale
        logs = self.log_targets_
        # The mean square of a log-normal's logarithm, about that of its mean, is variance + variance^2 / 4.
        variances = 2.0 * std[:, logs] ** 2 / (1.0 + np.hypot(1.0, std[:, logs]))
        with np.errstate(over="ignore"):
            std[:, logs] = np.minimum(
                mean[:, logs] * np.sqrt(np.expm1(np.minimum(variances, 700.0))), np.finfo(float).max
            )
        return self._shaped(mean), self._shaped(std)

    def predict_interval(self, X: ArrayLike, confidence: float = 0.9) -> tuple[Floats, Floats]:
        """Predict where new observations will lie.

        The interval follows the skew of the held-out errors, holds the prediction, and stays inside any `Bounded`.

        Parameters
        ----------
        X : array-like or data frame of shape (rows, features)
        confidence : float, default=0.9
            The share of observations that it should hold, in (0, 1).

        Returns
        -------
        low, high : ndarray of shape (rows,) or (rows, outputs)

        Examples
        --------
        >>> x = np.linspace(0, 3, 30)[:, None]
        >>> y = 2 * x[:, 0] + np.random.default_rng(0).normal(0, 0.1, 30)
        >>> low, high = cln.Regressor(random_state=0).fit(x, y).predict_interval([[1.5]])
        >>> bool(2.7 < low[0] < 3 < high[0] < 3.3)
        True
        """
        confidence = checks.number("confidence", confidence, high=1.0)
        inputs, outputs = self._outputs(X)
        bars = self._bars()
        deviations = bars.deviations(self.networks_, inputs, outputs)
        limits = self.networks_[0].architecture.limits().T
        low, high = (np.clip(outputs + each * deviations, *limits) for each in bars.multiples(confidence))
        return self._shaped(self._encoding.decode(low)), self._shaped(self._encoding.decode(high))

    def _bars(self) -> ErrorBars:
        if self._error_bars is None:
            raise ValueError("this model was saved without error bars: fit it again")
        if not self._error_bars.suits(self.networks_):
            raise disagreement("its error bars are not those of its networks")
        return self._error_bars

    def _shaped(self, values: Floats) -> Floats:
        return values[:, 0] if self._is_vector else values

    def input_jacobian(self, X: ArrayLike) -> Floats:
        """Differentiate each prediction with respect to each feature, in your units.

        Parameters
        ----------
        X : array-like or data frame of shape (rows, features)

        Returns
        -------
        ndarray of shape (rows, outputs, features)
            NaN for a column of text.

        Examples
        --------
        >>> model = cln.Regressor(2, ridge=1e-6, random_state=0).fit([[0], [1], [2], [3]], [0, 2, 4, 6])
        >>> model.input_jacobian([[1.5]]).round(1)
        array([[[2.]]])
        """
        return self._jacobian(X)

    def _output_function(self) -> str:
        return "linear"

    def _output_counts(self) -> tuple[int, int]:
        count = 1 if self._is_vector else np.size(self.output_scaling_.scale)
        return count, count

    def to_tree(self) -> dict[str, Any]:
        bars = None if self._error_bars is None else self._error_bars.to_tree()
        return super().to_tree() | {"is_vector": self._is_vector, "error_bars": bars}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        self = super().from_tree(tree)
        self._is_vector = checks.flag("is_vector", tree["is_vector"])
        self._check_parts()
        if "error_bars" in tree:  # format 1 has none
            self._error_bars = ErrorBars.from_tree(tree["error_bars"])
            self._bars()
        return self
