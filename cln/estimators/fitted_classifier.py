"""The part of a classifier that predicts."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

import cln._checks as checks
from cln._typing import Floats
from cln.estimators.fitted import Fitted, disagreement


class FittedClassifier(Fitted):
    """The part of `Classifier` that predicts."""

    classes_: np.ndarray
    multilabel_: bool

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict the most probable label.

        Parameters
        ----------
        X : array-like or data frame of shape (rows, features)

        Returns
        -------
        ndarray of shape (rows,) or (rows, labels)
            The second form holds 0 and 1, if y was like that.

        Examples
        --------
        >>> model = cln.Classifier(2, ridge=0.01, random_state=0).fit([[0], [1]], ["no", "yes"])
        >>> model.predict([[0.9]]).tolist()
        ['yes']
        """
        outputs = self._outputs(X)[1]
        if self.multilabel_:
            return (outputs > 0.5).astype(np.int64)
        codes = (outputs[:, 0] > 0.5).astype(np.intp) if self._is_binary else outputs.argmax(axis=1)
        return self.classes_[codes]

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Predict the probability of each class.

        Parameters
        ----------
        X : array-like or data frame of shape (rows, features)

        Returns
        -------
        ndarray of shape (rows, classes)
            In the order of `classes_`.

        Examples
        --------
        >>> model = cln.Classifier(2, ridge=0.01, random_state=0).fit([[0], [1]], ["no", "yes"])
        >>> model.predict_proba([[1]]).round()
        array([[0., 1.]])
        """
        outputs = self._outputs(X)[1]
        return np.hstack([1.0 - outputs, outputs]) if self._is_binary else outputs

    def predict_log_proba(self, X: ArrayLike) -> Floats:
        """Predict the natural logarithm of each class's probability.

        Parameters
        ----------
        X : array-like or data frame of shape (rows, features)

        Returns
        -------
        ndarray of shape (rows, classes)
            Always finite: at least -708.

        Examples
        --------
        >>> model = cln.Classifier(2, ridge=0.01, random_state=0).fit([[0], [1]], ["no", "yes"])
        >>> np.exp(model.predict_log_proba([[1]])).round()
        array([[0., 1.]])
        """
        return np.log(np.maximum(self.predict_proba(X), np.finfo(float).tiny))

    def input_jacobian(self, X: ArrayLike) -> Floats:
        """Differentiate each probability with respect to each feature, in your units.

        Parameters
        ----------
        X : array-like or data frame of shape (rows, features)

        Returns
        -------
        ndarray of shape (rows, classes, features)
            NaN for a column of text.

        Examples
        --------
        >>> model = cln.Classifier(2, ridge=0.01, random_state=0).fit([[0], [1]], ["no", "yes"])
        >>> np.sign(model.input_jacobian([[0.5]])).tolist()
        [[[-1.0], [1.0]]]
        """
        jacobian = self._jacobian(X)
        return np.hstack([-jacobian, jacobian]) if self._is_binary else jacobian

    @property
    def _is_binary(self) -> bool:
        """Two classes share one output, the probability of the second."""
        return len(self.classes_) == 2 and not self.multilabel_

    def _output_function(self) -> str:
        return "logistic" if self._is_binary or self.multilabel_ else "softmax"

    def _output_counts(self) -> tuple[int, int]:
        count = len(self.classes_)
        if self.multilabel_:
            return count, count
        return 1 if self._is_binary else count, 1

    def _check_parts(self) -> None:
        if np.ndim(self.classes_) != 1 or not np.array_equal(np.unique(self.classes_), self.classes_):
            raise disagreement("its classes are not distinct and sorted")
        super()._check_parts()
        if self.output_scaling_.shift.any() or (self.output_scaling_.scale != 1.0).any():
            raise disagreement("its probabilities are scaled")

    def to_tree(self) -> dict[str, Any]:
        return super().to_tree() | {"classes": self.classes_, "multilabel": self.multilabel_}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        self = super().from_tree(tree)
        self.classes_ = tree["classes"]
        self.multilabel_ = checks.flag("multilabel", tree["multilabel"])
        self._check_parts()
        return self
