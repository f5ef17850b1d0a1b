"""Saving and loading networks, runs and fitted estimators. docs/files.md gives the layout."""

import importlib
from typing import Any

from cln.storage.atomic import PathLike
from cln.storage.hdf5 import read_tree, write_tree

# Each class has `to_tree` and `from_tree`. They are named, not imported, as the estimators load scikit-learn.
_KINDS = {
    "network": ("cln.networks.network", "Network"),
    "run": ("cln.training.run", "Run"),
    "regressor": ("cln.estimators", "Regressor"),
    "classifier": ("cln.estimators", "Classifier"),
}


def save(model: Any, path: PathLike) -> None:
    """Write a Network, a Run or a fitted estimator to `path` as plain HDF5. A file there is replaced in one step."""
    for kind in _KINDS:
        if isinstance(model, _class(kind)):
            return write_tree(path, kind, model.to_tree())
    raise TypeError(f"save(model, path) takes a Network, a Run or a fitted estimator, not {type(model).__name__}")


def load(path: PathLike) -> Any:
    """Read what `save`, or `train(log=...)`, wrote. Loading runs no code from the file and follows no links."""
    kind, tree = read_tree(path, *_KINDS)
    try:
        return _class(kind).from_tree(tree)
    except KeyError as error:
        raise ValueError(f"{path} is damaged: it lacks {error}") from None
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged: {error}") from None


def _class(kind: str) -> Any:
    module, name = _KINDS[kind]
    return getattr(importlib.import_module(module), name)
