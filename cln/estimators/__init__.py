"""scikit-learn estimators that scale, regularise and stop by themselves."""

from typing import TYPE_CHECKING

from cln._exports import lazily

if TYPE_CHECKING:
    from cln.estimators.classifier import Classifier as Classifier
    from cln.estimators.regressor import Regressor as Regressor

__getattr__, __dir__, __all__ = lazily(__name__)
