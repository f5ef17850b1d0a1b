"""scikit-learn estimators that scale, regularise and stop by themselves."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cln.estimators.classifier import Classifier as Classifier
    from cln.estimators.regressor import Regressor as Regressor

__all__ = ["Classifier", "Regressor"]


def __getattr__(name: str) -> Any:
    """They load scikit-learn, which the rest of this package does not need."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{name.lower()}"), name)
