"""Fast, dependable training of small networks that obey what you know."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cln import methods as methods
    from cln import studies as studies
    from cln.constraints import Bounded as Bounded
    from cln.constraints import Maximize as Maximize
    from cln.constraints import Monotone as Monotone
    from cln.constraints import Slope as Slope
    from cln.constraints import Target as Target
    from cln.constraints import Through as Through
    from cln.estimators import Classifier as Classifier
    from cln.estimators import Regressor as Regressor
    from cln.factorization import Factorization as Factorization
    from cln.factorization import factorize as factorize
    from cln.methods.step import constrained_step as constrained_step
    from cln.networks import MLP as MLP
    from cln.networks import RBF as RBF
    from cln.networks import Network as Network
    from cln.networks import SigmaPi as SigmaPi
    from cln.networks.clusters import cluster_jacobian as cluster_jacobian
    from cln.networks.clusters import find_clusters as find_clusters
    from cln.networks.symmetry import align as align
    from cln.networks.symmetry import canonical as canonical
    from cln.networks.symmetry import equivalent as equivalent
    from cln.persistence import load as load
    from cln.persistence import save as save
    from cln.studies import read_results as read_results
    from cln.studies import run_study as run_study
    from cln.training.run import Run as Run
    from cln.training.train import train as train

# Names load on first use, so that nobody waits for a library that their work does not need.
_HOMES = {
    "cln.constraints": ("Bounded", "Maximize", "Monotone", "Slope", "Target", "Through"),
    "cln.estimators": ("Classifier", "Regressor"),
    "cln.factorization": ("Factorization", "factorize"),
    "cln.methods.step": ("constrained_step",),
    "cln.networks": ("MLP", "RBF", "Network", "SigmaPi"),
    "cln.networks.clusters": ("cluster_jacobian", "find_clusters"),
    "cln.networks.symmetry": ("align", "canonical", "equivalent"),
    "cln.persistence": ("load", "save"),
    "cln.studies": ("read_results", "run_study"),
    "cln.training.run": ("Run",),
    "cln.training.train": ("train",),
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names}

__all__ = ["methods", "studies", *_HOME_OF]


def __getattr__(name: str) -> Any:
    if name in ("methods", "studies"):
        return importlib.import_module(f"cln.{name}")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'cln' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(_HOME_OF[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
