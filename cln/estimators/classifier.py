"""`cln.Classifier`."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets, type_of_target

from cln.constraints import Constraint
from cln.estimators.base import Estimator
from cln.estimators.fitted import FittedClassifier
from cln.estimators.rows import Rows, Scaling
from cln.kernels.compiler import Floats
from cln.methods.method import Method

MOST_CLASSES = 1000


class Classifier(ClassifierMixin, FittedClassifier, Estimator):
    """Class probabilities from networks trained on cross-entropy. Parameters and attributes are as in `Regressor`.

    y holds labels (rows,), which may be text; or 0 and 1 (rows, labels), if a row may have several.
    class_weight: "balanced", or a weight for each label; it multiplies `sample_weight`.
    constraints: their `output` is a class, and they are about its probability. Of two classes, the default is the
        second in `classes_`, which is sorted.
    """

    def __init__(
        self,
        hidden: int | Sequence[int] = (50,),
        activation: str = "tanh",
        constraints: Sequence[Constraint] = (),
        random_state: Any = None,
        n_jobs: int | None = None,
        *,
        architecture: str = "mlp",
        method: str | Method = "auto",
        ridge: float | str = "auto",
        n_networks: int = 8,
        max_epochs: int | None = None,
        warm_start: bool = False,
        class_weight: str | Mapping[Any, float] | None = None,
    ) -> None:
        super().__init__(
            hidden,
            activation,
            constraints,
            random_state,
            n_jobs,
            architecture=architecture,
            method=method,
            ridge=ridge,
            n_networks=n_networks,
            max_epochs=max_epochs,
            warm_start=warm_start,
        )
        self.class_weight = class_weight

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _targets(self, y: Any, weight: Floats, continued: bool) -> tuple[Floats, Floats]:
        labels = _checked_labels(y)
        check_consistent_length(weight, labels)
        multilabel = labels.ndim == 2
        classes = np.arange(labels.shape[1]) if multilabel else np.unique(labels)
        if not continued:
            self.classes_, self.multilabel_ = classes, multilabel
        elif multilabel != self.multilabel_ or not set(classes) <= set(self.classes_):
            raise ValueError("warm_start continues the fitted networks, so y cannot have new classes")
        if multilabel:
            if self.class_weight is not None:
                raise ValueError("class_weight needs one label a row: with several, use sample_weight")
            return labels.astype(np.float64), weight
        if len(self.classes_) < 2:
            raise ValueError(f"y has only one class, {self.classes_.tolist()[0]!r}, so there is nothing to tell apart")
        codes = np.searchsorted(self.classes_, labels)
        if len(self.classes_) > MOST_CLASSES:
            raise ValueError(
                f"y has {len(self.classes_):,} classes, and a Classifier takes at most {MOST_CLASSES:,}: "
                "group the rare ones, or use a Regressor if they are quantities"
            )
        flags = (codes[:, None] == np.arange(len(self.classes_))).astype(np.float64)
        if self.class_weight == "balanced":
            weight = np.divide(weight, np.bincount(codes, weight)[codes], out=np.zeros(len(codes)), where=weight > 0.0)
        elif self.class_weight is not None:
            by_class = compute_class_weight(self.class_weight, classes=self.classes_, y=self.classes_)
            if not (np.isfinite(by_class) & (by_class >= 0.0)).all():
                raise ValueError(f"class_weight must be finite and not negative, not {self.class_weight!r}")
            weight = weight * by_class[codes]
        return flags[:, 1:] if self._is_binary else flags, weight

    def _output_scaling(self, rows: Rows) -> Scaling:
        return Scaling(np.zeros(rows.y.shape[1]), np.ones(rows.y.shape[1]))

    def _output_function(self) -> str:
        return "logistic" if self._is_binary or self.multilabel_ else "softmax"

    def _output_names(self) -> Sequence[Any]:
        return (self.multilabel_ and self.target_names_) or self.classes_.tolist()

    def to_tree(self) -> dict[str, Any]:
        tree = super().to_tree()
        if isinstance(self.class_weight, Mapping):
            weights = [self.class_weight.get(label, 1.0) for label in self.classes_.tolist()]
            tree["parameters"]["class_weight"] = np.array(weights, np.float64)
        return tree

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        self = super().from_tree(tree)
        if isinstance(weights := tree["parameters"].get("class_weight"), np.ndarray):
            self.class_weight = dict(zip(self.classes_.tolist(), weights.tolist(), strict=True))
        return self


def _checked_labels(y: Any) -> np.ndarray:
    import pandas as pd

    y = y.to_numpy() if isinstance(y, pd.Series) else y  # or nullable integers and booleans would become floats
    labels = check_array(y, ensure_2d=False, dtype=None, ensure_all_finite=False, input_name="y")
    if (missing := pd.isna(labels)).any():
        raise ValueError(f"y contains NaN or None at row {np.nonzero(missing)[0][0]}: each row needs a label")
    check_classification_targets(labels)
    if type_of_target(labels) != "multilabel-indicator":
        return column_or_1d(labels, warn=True)
    if not np.isin(labels, (0, 1)).all():
        raise ValueError("a y of several columns must hold only 0 and 1")
    return labels
