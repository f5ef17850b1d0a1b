"""A network as a list of matrices, and the symmetries of one hidden layer.

A layer has a row for each unit. The layer above has its biases in column 0, then a column for each unit below.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cln.kernels.compiler import Floats, Integers
from cln.networks.mlp import MLP
from cln.networks.network import Network
from cln.networks.rbf import RBF

Mask = NDArray[np.bool_]


class Mirror(NamedTuple):
    """f(-z) = sign * f(z) + offset"""

    sign: float
    offset: float


MIRRORS = {"tanh": Mirror(-1.0, 0.0), "logistic": Mirror(-1.0, 1.0), "gaussian": Mirror(1.0, 0.0)}


def unpack(name: str, network: Network) -> tuple[MLP | RBF, list[Floats]]:
    """The architecture, and copies of its matrices."""
    if not isinstance(network, Network):
        raise TypeError(f"{name} must be a Network, not {type(network).__name__}")
    architecture = network.architecture
    if not isinstance(architecture, MLP | RBF):
        raise TypeError(
            f"{name} must be an MLP or RBF network. A {type(architecture).__name__} has no hidden units to order: "
            "its factors can be rescaled and split anew, so compare the coefficients of their product"
        )
    return architecture, architecture.split(Network(architecture, network.weights).weights)


def pack(architecture: MLP | RBF, layers: list[Floats]) -> Network:
    """A network like `architecture` but of these sizes, with no -0.0. Past an empty layer all is constant."""
    if isinstance(architecture, RBF):
        architecture = dataclasses.replace(architecture, n_units=len(layers[0]))
    else:
        if not all(map(len, layers)):
            layers = [np.pad(layers[-1], [(0, 0), (0, architecture.n_inputs)])]
        architecture = dataclasses.replace(architecture, layers=[architecture.n_inputs, *map(len, layers)])
    return Network(architecture, np.concatenate(layers, axis=None) + 0.0)


def geometry_key(architecture: MLP | RBF) -> Integers:
    """The order in which the numbers of a first-layer unit are compared: centre then width, or weights then bias."""
    return np.roll(np.arange(architecture.n_inputs + 1), -1 if isinstance(architecture, MLP) else 0)


def weight_key(architecture: MLP | RBF, row_size: int) -> Integers:
    """The paper's order for a unit's row followed by its output weights: those, its width or bias, the rest."""
    row = np.roll(np.arange(row_size), 1 if isinstance(architecture, RBF) else 0)
    return np.concatenate([row_size + np.arange(architecture.n_outputs), row])


def row_order(keys: Floats) -> Integers:
    """The permutation that sorts rows lexicographically."""
    return np.lexsort(keys.T[::-1])


def reorder(units: Floats, above: Floats, order: Integers) -> tuple[Floats, Floats]:
    """Keep these units, in this order."""
    return units[order], above[:, np.concatenate([[0], 1 + order])]


def mirror(architecture: MLP | RBF, units: Floats, above: Floats, chosen: Mask) -> Floats:
    """Replace the chosen units by their mirror images, in place. Return terms still to be added to the biases above."""
    if isinstance(architecture, RBF):
        units[chosen, -1] *= -1.0
        return above[:, :0]
    sign, offset = MIRRORS[architecture.activation]
    outgoing = above[:, 1:]
    terms = offset * outgoing[:, chosen]
    units[chosen] *= -1.0
    outgoing[:, chosen] *= sign
    return terms


def is_mirrored(architecture: MLP | RBF, units: Floats) -> Mask:
    """Which units have a negative width, or a negative first non-zero number in (weights, bias)."""
    if isinstance(architecture, RBF):
        return units[:, -1] < 0.0
    keys = np.roll(units, -1, axis=1)
    return keys[np.arange(len(keys)), (keys != 0.0).argmax(axis=1)] < 0.0


def exact_sums(*terms: Floats) -> Floats:
    """The sum of each row across these matrices, correctly rounded, so that the order of the terms cannot matter."""
    try:
        return np.array([math.fsum(row) for row in np.hstack(terms).tolist()])
    except OverflowError:
        raise ValueError("the network's weights are so large that adding them up overflows") from None
