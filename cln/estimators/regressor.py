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
    """A smooth model of one or more numbers, with error bars, which tunes and validates itself.

    It is the mean of a few small networks. X may hold text and missing values.

    Parameters
    ----------
    hidden : int, sequence of int or "auto", default="auto"
        The number of units in each hidden layer. "auto" tries several shapes.
    activation : str, default="auto"
        Of an MLP's hidden units: "tanh", "logistic", "gaussian", "relu", "softplus", "silu" or "sine". "auto" tries
        several.
    constraints : sequence of Constraint, default=()
        What the predictions must obey, such as ``cln.Monotone("load")``, in your units and column names.
    random_state : int or RandomState, optional
        Seeds the folds and the initial weights.
    n_jobs : int, optional
        The most threads; by default, the allowed cores. It never changes the result.
    architecture : {"mlp", "rbf"}, default="mlp"
        An RBF net has one hidden layer of Gaussian units, whatever `activation` is.
    method : str or Method, default="auto"
        Any method of `cln.train`. "auto" is "lm" where its steps are cheap; otherwise "lbfgs", or "adam" on many rows.
    ridge : float or "auto", default="auto"
        "auto" learns one for each input and layer, and lets linear models join the mean if they predict as well.
        A number adds ``ridge / 2 * sum(weights**2)`` to the loss on the scaled data, and ends all search: "auto" then
        means 50 tanh units and no transform, and no rows are held out unless `cv` or `groups` is given.
    n_networks : int or "auto", default="auto"
        How many networks are averaged. "auto" is 8, or 4 if they would take over about a second.
    max_epochs : int, optional
        The most epochs for each network in one fit.
    warm_start : bool, default=False
        Whether a further fit continues the networks, with the same transforms and regularisation.
    loss : str or Loss, default="auto"
        "auto" is "squared" without gross errors. Others are "huber", "quantile", or an instance such as
        ``cln.losses.Quantile(0.9)``.
        An instance has its settings in the targets' units. A name has its defaults on the scaled targets.
    missing_values : float or sequence of float, default=()
        Numbers that mean "no reading", such as -200. They are read as NaN, also when predicting.
    cv : int, splitter or list of (training, held-out) indices, optional
        As in scikit-learn. By default, five folds that keep groups and replicates whole.
    max_seconds : float, optional
        About how long a fit may take. The result then depends on the machine's speed.
    target_transform : {"auto", "log", None}, default="auto"
        Whether the networks fit the targets' logarithms. "auto" tries that for positive targets.

    Attributes
    ----------
    networks_ : list of Network
        They take `network_inputs(X)`. The linear ones come last.
    held_out_ : dict
        How the rows were "split", how many "rows" were held out, the scores on those, and a "linear" model's scores.
        It is empty if none were held out.
    feature_importances_ : ndarray of shape (features,)
        Each column's share in the variation of the predictions. They sum to 1.
    notes_ : list of str
        What was set aside, transformed or contradicted.
    set_aside_ : ndarray of int
        The positions of the rows with a target that was taken as a code or a gross error.
    input_scaling_, output_scaling_ : tuple of (shift, scale)
        The model's output is ``mean of the networks * scale + shift``, with those of `output_scaling_`.
    log_targets_ : ndarray of bool, of shape (outputs,)
        Where it is the exponential of that instead.
    input_knees_ : ndarray of shape (inputs,)
        Where not 0, an input is ``asinh(value / knee)`` before it is scaled.
    ridges_ : list of ndarray
        For each network, each weight's ridge.
    search_ : dict of ndarray
        Each "model" that was tried, its best "epochs", its held-out "loss", and how many "networks" it gave.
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
