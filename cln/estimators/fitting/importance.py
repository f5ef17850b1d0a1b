"""How much each input matters to a fitted model."""

from collections.abc import Sequence

import numpy as np

from cln._typing import Floats, Integers
from cln.estimators.fitting.rows import evenly
from cln.models.network import Network

_ROWS = 512
_MAX_SLOPES = 2_000_000
_FEW_INPUTS = 8
_MAX_SHUFFLED = 32


def _mean_square_slopes(networks: Sequence[Network], X: Floats) -> Floats:
    """(inputs,), of the networks' mean, summed over the outputs."""
    X = X[evenly(len(X), min(_ROWS, max(_MAX_SLOPES // (X.shape[1] * networks[0].architecture.n_outputs), 8)))]
    slopes = sum(network.input_jacobian(X, 1) for network in networks) / len(networks)
    return np.square(slopes).sum(axis=1).mean(axis=0)


def relevant_inputs(networks: Sequence[Network], X: Floats) -> tuple[Integers, Floats]:
    """The few inputs with the steepest slopes, and those slopes."""
    slopes = np.sqrt(_mean_square_slopes(networks, X))
    chosen = np.sort(np.argsort(-slopes, kind="stable")[:_FEW_INPUTS])
    return chosen, slopes[chosen]


def importances(networks: Sequence[Network], X: Floats, owners: Integers, n_columns: int) -> Floats:
    """(columns,), summing to 1: Sobol's total effects, from shuffling each column. `owners` are the inputs' columns.

    Beyond the most important, they are taken from slopes, which is exact for a straight line.
    """
    X = X[np.resize(evenly(len(X), _ROWS), _ROWS)]
    effects = np.bincount(owners, _mean_square_slopes(networks, X) * X.var(axis=0), n_columns)
    shuffled = X[np.random.default_rng(0).permutation(len(X))]

    def outputs(inputs: Floats) -> Floats:
        return np.mean([network.predict(inputs, 1) for network in networks], axis=0)

    before = outputs(X)
    for column in np.argsort(-effects, kind="stable")[:_MAX_SHUFFLED]:
        after = outputs(np.where(owners == column, shuffled, X))
        effects[column] = 0.5 * np.square(after - before).sum(axis=1).mean()
    return effects / effects.sum() if effects.sum() > 0.0 else np.full(n_columns, 1.0 / n_columns)
