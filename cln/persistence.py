"""Saving and loading networks, runs and fitted estimators. docs/files.md gives the layout."""

from pkgutil import resolve_name
from typing import Any

from cln.storage.atomic import PathLike
from cln.storage.hdf5 import read_tree, write_tree

# Each class has `to_tree` and `from_tree`. They are named, not imported, as the estimators load scikit-learn.
_KINDS = {
    "network": "cln.models.network:Network",
    "run": "cln.training.run:Run",
    "regressor": "cln.estimators:Regressor",
    "classifier": "cln.estimators:Classifier",
}
_PREDICTORS = {
    "regressor": "cln.estimators.fitted_regressor:FittedRegressor",
    "classifier": "cln.estimators.fitted_classifier:FittedClassifier",
}


def save(model: Any, path: PathLike) -> None:
    """Write a model to a plain HDF5 file.

    A file that is already there is replaced in one step, so a crash leaves either the old one or the new one.

    Parameters
    ----------
    model : Network, Run, Regressor or Classifier
        What to save. An estimator must be fitted.
    path : str or os.PathLike
        The file to write.

    Examples
    --------
    >>> cln.save(cln.Network(cln.MLP([1, 1]), [0.5, 2.0]), "net.h5")
    >>> cln.load("net.h5").weights.tolist()
    [0.5, 2.0]
    """
    for kind, name in _KINDS.items():
        if isinstance(model, resolve_name(name)):
            return write_tree(path, kind, model.to_tree())
    raise TypeError(f"save(model, path) takes a Network, a Run or a fitted estimator, not {type(model).__name__}")


def load(path: PathLike) -> Any:
    """Read a model that `save`, or ``train(log=...)``, wrote.

    Loading runs no code from the file, and follows no links to other files.

    Parameters
    ----------
    path : str or os.PathLike
        The file, from this release or an earlier one.

    Returns
    -------
    Network, Run, Regressor or Classifier
        What was saved. A log gives a `Run`.

    Raises
    ------
    ValueError
        If the file is damaged, is not cln's, or has a newer format.

    Examples
    --------
    >>> cln.save(cln.Network(cln.MLP([1, 1]), [0.5, 2.0]), "net.h5")
    >>> cln.load("net.h5").predict([3.0]).item()
    6.5
    """
    return _load(path, _KINDS)


def load_predictor(path: PathLike) -> Any:
    """The part of a saved estimator that predicts, which does not wait for scikit-learn to load."""
    return _load(path, _PREDICTORS)


def _load(path: PathLike, classes: dict[str, str]) -> Any:

    kind, tree = read_tree(path, *classes)
    try:
        return resolve_name(classes[kind]).from_tree(tree)
    except KeyError as error:
        raise ValueError(f"{path} is damaged: it lacks {error}") from None
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged: {error}") from None
