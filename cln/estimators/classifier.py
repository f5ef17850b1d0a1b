"""`cln.Classifier`."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, type_of_target

from cln._text import listed
from cln._typing import Floats
from cln.estimators.base import Estimator
from cln.estimators.fitted_classifier import FittedClassifier
from cln.estimators.frames import as_pandas
from cln.estimators.labels import find_labels

MAX_CLASSES = 1000
MAX_ROWS_TIMES_CLASSES = 50_000_000  # 400 MB, of which a fit makes a few copies


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class Classifier(ClassifierMixin, FittedClassifier, Estimator):
    """A model of class probabilities, which scales, regularises and stops by itself.

    It is the mean of a few small networks. X may hold text and missing values. y holds labels (rows,), which may be
    text; or 0 and 1 (rows, labels), if a row may have several.

    Parameters
    ----------
    hidden : int, sequence of int or "auto", default="auto"
        The number of units in each hidden layer. "auto" tries several shapes.
    activation : str, default="auto"
        Of an MLP's hidden units: "tanh", "logistic", "gaussian", "relu", "softplus", "silu" or "sine". "auto" tries
        several.
    constraints : sequence of Constraint, default=()
        What the probabilities must obey, such as ``cln.Monotone("dose")``, in your units and column names. A
        constraint's `output` is a class. Of two classes, the default is the second in `classes_`.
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
        "auto" means "cross-entropy", ``-log(probability of the true class)``. Losses for numbers are refused.
    missing_values : float or sequence of float, default=()
        Numbers that mean "no reading", such as -200. They are read as NaN, also when predicting.
    cv : int, splitter or list of (training, held-out) indices, optional
        As in scikit-learn. By default, five folds that keep groups and replicates whole.
    max_seconds : float, optional
        About how long a fit may take. The result then depends on the machine's speed.
    class_weight : "balanced" or dict, optional
        A weight for each label, which multiplies `sample_weight`. "balanced" gives each class the same total.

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
    classes_ : ndarray of shape (classes,)
        The labels, sorted.
    multilabel_ : bool
        Whether y had a column for each label.

    Examples
    --------
    >>> x = np.linspace(0, 3, 40)[:, None]
    >>> model = cln.Classifier(hidden=5, random_state=0).fit(x, np.where(x[:, 0] > 2, "hot", "cold"))
    >>> model.predict([[0.5], [2.5]]).tolist()
    ['cold', 'hot']
    """

    class_weight: str | Mapping[Any, float] | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of rows whose label is predicted rightly.

        Parameters
        ----------
        X : array-like of shape (rows, features)
        y : array-like of shape (rows,) or (rows, labels)
            Labels are known in any spelling, such as True for the class "TRUE".
        sample_weight : array-like of shape (rows,), optional

        Returns
        -------
        float

        Examples
        --------
        >>> model = cln.Classifier(2, ridge=0.01, random_state=0).fit([[0], [1]], ["no", "yes"])
        >>> model.score([[0], [1]], ["no", "no"])
        0.5
        """
        predicted = self.predict(X)
        y = as_pandas(y)
        if self.multilabel_:
            return float(accuracy_score(y, predicted, sample_weight=sample_weight))
        actual = self._codes(column_or_1d(_plain_labels(y)))
        return float(accuracy_score(actual, self._codes(predicted), sample_weight=sample_weight))

    def _codes(self, labels: np.ndarray) -> np.ndarray:
        """Each label's place in `classes_`, or -1."""
        distinct, inverse = np.unique(labels, return_inverse=True)
        return np.array(find_labels(distinct.tolist(), self.classes_.tolist()))[inverse]

    def _targets(self, y: Any, weight: Floats, continued: bool) -> tuple[Floats, Floats]:
        labels = _checked_labels(y)
        check_consistent_length(weight, labels)
        multilabel = labels.ndim == 2
        if not continued:
            self.classes_ = np.arange(labels.shape[1]) if multilabel else np.unique(labels)
            self.multilabel_ = multilabel
        elif multilabel != self.multilabel_ or (multilabel and labels.shape[1] != len(self.classes_)):
            raise ValueError("warm_start continues the fitted networks, so the columns of y cannot change")
        if len(self.classes_) > MAX_CLASSES and not multilabel:
            raise ValueError(
                f"y has {len(self.classes_):,} classes, and a Classifier takes at most {MAX_CLASSES:,}: "
                "group the rare ones, or use a Regressor if they are quantities"
            )
        if len(labels) * len(self.classes_) > MAX_ROWS_TIMES_CLASSES:
            raise ValueError(
                f"rows times classes may be at most {MAX_ROWS_TIMES_CLASSES:,}, not {len(labels):,} x "
                f"{len(self.classes_):,}: use fewer rows, or group the rare classes"
            )
        if multilabel:
            if self.class_weight is not None:
                raise ValueError("class_weight needs one label a row: with several, use sample_weight")
            return labels.astype(np.float64), weight
        if len(self.classes_) < 2:
            raise ValueError(f"y has only one class, {self.classes_.tolist()[0]!r}, so there is nothing to tell apart")
        codes = self._codes(labels)
        if codes.min() < 0:
            raise ValueError("warm_start continues the fitted networks, so y cannot have new classes")
        indicators = (codes[:, None] == np.arange(len(self.classes_))).astype(np.float64)
        if self.class_weight == "balanced":
            weight = np.divide(weight, np.bincount(codes, weight)[codes], out=np.zeros(len(codes)), where=weight > 0.0)
        elif self.class_weight is not None:
            weight = weight * self._class_weights()[codes]
        return indicators[:, 1:] if self._is_binary else indicators, weight

    def _class_weights(self) -> Floats:
        """(classes,). A label that y lacks, as one fold's may, is allowed only if each class has its weight."""
        if not isinstance(self.class_weight, Mapping):
            raise ValueError(f'class_weight must be "balanced" or a dict, not {self.class_weight!r}')
        labels = [label.item() if isinstance(label, np.generic) else label for label in self.class_weight]
        places = np.array(find_labels(labels, self.classes_.tolist()), np.intp)
        known = places[places >= 0]
        if len(set(known)) < len(known):
            raise ValueError(f"class_weight names a class twice: {self.class_weight!r}")
        if len(known) < min(len(places), len(self.classes_)):
            raise ValueError(
                f"class_weight names {labels[places.argmin()]!r}, but the classes are "
                f"{listed(map(repr, self.classes_.tolist()))}"
            )
        weights = np.ones(len(self.classes_))
        weights[known] = np.array(list(self.class_weight.values()), np.float64)[places >= 0]
        if not (np.isfinite(weights) & (weights >= 0.0)).all():
            raise ValueError(f"class_weight must be finite and not negative, not {self.class_weight!r}")
        return weights

    def _output_names(self, n_outputs: int) -> Sequence[Any]:
        return (self.multilabel_ and self.target_names_) or self.classes_.tolist()

    def to_tree(self) -> dict[str, Any]:
        tree = super().to_tree()
        if isinstance(self.class_weight, Mapping):
            tree["parameters"]["class_weight"] = self._class_weights()
        return tree

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        self = super().from_tree(tree)
        weights = tree["parameters"].get("class_weight")
        if isinstance(weights, np.ndarray):
            self.class_weight = dict(zip(self.classes_.tolist(), weights.tolist(), strict=True))
        return self


def _plain_labels(y: Any) -> np.ndarray:
    import pandas as pd

    y = y.to_numpy() if isinstance(y, pd.Series) else y  # or nullable integers and booleans would become floats
    labels = check_array(y, ensure_2d=False, dtype=None, ensure_all_finite=False, input_name="y")
    missing = pd.isna(labels)
    if missing.any():
        raise ValueError(f"y contains NaN or None at row {np.nonzero(missing)[0][0]}: each row needs a label")
    if labels.dtype == object and not isinstance(labels.flat[0], str):  # as dropna() leaves a column
        numbers = np.array(labels.tolist())
        return numbers if numbers.dtype.kind in "biuf" else labels
    return labels


def _checked_labels(y: Any) -> np.ndarray:
    labels = _plain_labels(y)
    check_classification_targets(labels)
    if type_of_target(labels) != "multilabel-indicator":
        return column_or_1d(labels, warn=True)
    if not np.isin(labels, (0, 1)).all():
        raise ValueError("a y of several columns must hold only 0 and 1")
    return labels
