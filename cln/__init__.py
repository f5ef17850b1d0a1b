"""Fast, dependable training of small networks that obey what you know."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cln import methods as methods
    from cln.methods.step import constrained_step as constrained_step
    from cln.networks.mlp import MLP as MLP
    from cln.networks.network import Network as Network
    from cln.networks.rbf import RBF as RBF
    from cln.networks.sigma_pi import SigmaPi as SigmaPi
    from cln.persistence import load as load
    from cln.persistence import save as save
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

__all__ = ["methods", *_HOME_OF]


def __getattr__(name: str) -> Any:
    if name == "methods":
        return importlib.import_module("cln.methods")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'cln' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(_HOME_OF[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
