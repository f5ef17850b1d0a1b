"""The six UCI regression tables, and their published splits."""

from collections.abc import Iterator

import numpy as np

from cln.tables.files import read_table
from scripts.pages import public_data

FILES = {
    "yacht": "yacht_hydrodynamics.data",
    "energy": "ENB2012_data.csv",
    "concrete": "Concrete_Data.csv",
    "red wine": "winequality-red.csv",
    "kin8nm": "kin8nm.csv",
    "power": "power.csv",
}

Split = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""Training X and y, then test X and y."""


def load(name: str) -> tuple[np.ndarray, np.ndarray]:
    values = read_table(public_data(f"tables/{FILES[name]}"), ignore=["Y2"] if name == "energy" else []).to_numpy()
    return values[:, :-1], values[:, -1]


def splits(X: np.ndarray, y: np.ndarray, n_training: int | None = None, count: int = 20) -> Iterator[Split]:
    """The published splits, of which 90% train unless `n_training` says otherwise."""
    rng = np.random.RandomState(1)
    for _ in range(count):
        training, test = np.split(rng.choice(len(y), len(y), replace=False), [n_training or round(0.9 * len(y))])
        yield X[training], y[training], X[test], y[test]
