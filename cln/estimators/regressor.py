"""`cln.Regressor`."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import check_array, check_consistent_length

from cln._typing import Floats
from cln.estimators.base import Estimator
from cln.estimators.fitted_regressor import FittedRegressor


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class Regressor(RegressorMixin, FittedRegressor, Estimator):
    """A smooth model of one or more numbers, which scales, regularises and stops by itself.

    It is the mean of a few small networks. X may hold text and missing values.

    Parameters
    ----------
    hidden : int or sequence of int, default=(50,)
        The number of units in each hidden layer.
    activation : str, default="tanh"
        Of an MLP's hidden units: "tanh", "logistic", "gaussian", "relu", "softplus", "silu" or "sine".
    constraints : sequence of Constraint, default=()
        What the predictions must obey, such as ``cln.Monotone("load")``, in your units and column names.
    random_state : int or RandomState, optional
        Seeds the folds and the initial weights.
    n_jobs : int, optional
        The most threads; by default, the allowed cores. It never changes the result.
    architecture : {"mlp", "rbf"}, default="mlp"
        An RBF net has one hidden layer of Gaussian units, whatever `activation` is.
    method : str or Method, default="auto"
        Any method of `cln.train`. "auto" is "lm" up to 60 weights or with `Maximize`, and otherwise "lbfgs".
    ridge : float or "auto", default="auto"
        Adds ``ridge / 2 * sum(weights**2)`` to the loss on the scaled data. "auto" chooses it and the epochs by
        cross-validation, and makes some of the networks linear if those predict as well.
    n_networks : int, default=8
        How many networks are averaged.
    max_epochs : int, optional
        The most epochs for each network in one fit.
    warm_start : bool, default=False
        Whether a further fit continues the networks, with the same scaling and ridge.
    loss : str or Loss, default="auto"
        "squared" (which "auto" means), "huber", "quantile", or an instance such as ``cln.losses.Quantile(0.9)``.
        An instance has its settings in the targets' units. A name has its defaults on the scaled targets.

    Attributes
    ----------
    networks_ : list of Network
        They take `network_inputs(X)`. The linear ones come last.
    input_scaling_, output_scaling_ : tuple of (shift, scale)
        The model's output is ``mean of the networks * scale + shift``, with those of `output_scaling_`.
    choice_ : named tuple
        The `ridge` and `epochs` used, and the number `n_linear` of linear networks, with their `linear_ridge`.
    search_ : dict of ndarray
        Each "ridge" and "epochs" that was tried, and its held-out "loss".
    n_iter_ : int
        The most epochs that a network took in the last fit.
    loss_curves_ : list of ndarray
        Each network's training loss by epoch.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (features,)
        Their names, if they had any.
    target_names_ : list of str
        The names of y's columns, or empty.

    Examples
    --------
    >>> x = np.linspace(0, 3, 40)[:, None]
    >>> model = cln.Regressor(hidden=5, random_state=0).fit(x, np.sin(x[:, 0]))
    >>> model.predict([[1.0]]).round(2)
    array([0.84])
    """

    target_transform: str | None = "auto"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _targets(self, y: Any, weight: Floats, continued: bool) -> tuple[Floats, Floats]:
        given = np.asarray(y)
        if given.dtype.kind in "mM":
            raise ValueError(f"y has type {given.dtype}: turn it into numbers")
        values = check_array(y, ensure_2d=False, dtype=np.float64, ensure_all_finite="allow-nan", input_name="y")
        check_consistent_length(weight, values)
        targets = values.reshape(len(values), -1)
        if continued and targets.shape[1] != len(self.output_scaling_.scale):
            raise ValueError("warm_start continues the fitted networks, so the number of targets cannot change")
        if continued and (targets[:, self.log_targets_] <= 0.0).any():
            raise ValueError(
                "warm_start continues networks of y's logarithm, so y must be positive: set warm_start=False"
            )
        self._is_vector = values.ndim == 1
        return targets, weight

    def _checked_transform(self) -> str | None:
        if self.target_transform not in ("auto", "log", None):
            raise ValueError(f'target_transform must be "auto", "log" or None, not {self.target_transform!r}')
        return self.target_transform

    def _output_names(self, n_outputs: int) -> Sequence[Any]:
        return self.target_names_ or range(n_outputs)
