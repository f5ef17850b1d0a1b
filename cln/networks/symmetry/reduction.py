"""The canonical form."""

import numpy as np

from cln.kernels.compiler import Floats, Integers
from cln.networks import checks
from cln.networks.mlp import MLP
from cln.networks.network import Network
from cln.networks.rbf import RBF
from cln.networks.symmetry.layers import (
    Mask,
    exact_sums,
    is_mirrored,
    mirror,
    pack,
    reorder,
    row_order,
    unpack,
    weight_key,
)


def canonical(network: Network, order: str = "geometry") -> Network:
    """The one representative of an MLP or RBF network's symmetry class: the same function, with no needless unit.

    Widths, and each perceptron's first non-zero input weight, become positive. Constant units are folded into the
    biases above, identical units are merged, units with no outgoing weight are dropped, and -0.0 becomes 0.0. Under
    softmax the first output's row is subtracted from every output's. So the result may have a smaller architecture.

    order: "geometry" sorts units by (centre, width) or (input weights, bias). "weight" sorts the last hidden layer
        by (output weights, width or bias, centre or input weights), as in Neruda's section 2.
    """
    architecture, layers = unpack("network", network)
    checks.choice("order", order, ("geometry", "weight"))
    hidden = range(len(layers) - 1)
    for index in hidden:
        layers[index : index + 2] = _sort_and_merge(architecture, *layers[index : index + 2])
    layers[-1] = without_shift(architecture, layers[-1])
    for index in reversed(hidden):  # dropping a unit can leave one below it with no outgoing weight
        units, above = layers[index : index + 2]
        layers[index : index + 2] = reorder(units, above, np.flatnonzero(above[:, 1:].any(axis=0)))
    if order == "weight" and hidden:
        units, above = layers[-2:]
        keys = np.hstack([units, above[:, 1:].T])[:, weight_key(architecture, units.shape[1])]
        layers[-2:] = reorder(units, above, row_order(keys))
    return pack(architecture, layers)


def without_shift(architecture: MLP | RBF, outputs: Floats) -> Floats:
    """Softmax ignores whatever all of its net inputs share."""
    if architecture.output != "softmax":
        return outputs
    pairs = np.stack(np.broadcast_arrays(outputs, -outputs[0]), axis=-1)
    return exact_sums(pairs.reshape(-1, 2)).reshape(outputs.shape)


def _sort_and_merge(architecture: MLP | RBF, units: Floats, above: Floats) -> tuple[Floats, Floats]:
    from_mirrors = mirror(architecture, units, above, is_mirrored(architecture, units))
    constant, from_constants = constant_units(architecture, units, above)
    above[:, 0] = exact_sums(above[:, :1], from_mirrors, from_constants)
    varying = np.flatnonzero(~constant)
    keys = np.roll(units, -1, axis=1) if isinstance(architecture, MLP) else units
    units, above = reorder(units, above, varying[row_order(keys[varying])])
    leaders = np.arange(len(units))
    leaders[1:][(units[1:] == units[:-1]).all(axis=1)] = 0
    return merge(units, above, np.maximum.accumulate(leaders))


def constant_units(architecture: MLP | RBF, units: Floats, above: Floats, tol: float = 0.0) -> tuple[Mask, Floats]:
    """Which units have no input weight larger than `tol`, and the terms that they add to the biases above."""
    if isinstance(architecture, MLP) and (constant := np.abs(units[:, 1:]).max(axis=1, initial=0.0) <= tol).any():
        activation = Network(MLP([1, 1, 1], architecture.activation), [0.0, 1.0, 0.0, 1.0])
        return constant, above[:, 1:][:, constant] * activation.predict(units[constant, 0]).T
    return np.zeros(len(units), bool), above[:, :0]


def merge(units: Floats, above: Floats, leaders: Integers) -> tuple[Floats, Floats]:
    """Give each unit's outgoing weights to its leader, and keep only the leaders."""
    kept, sizes = np.unique(leaders, return_counts=True)
    for leader in kept[sizes > 1]:
        above[:, 1 + leader] = exact_sums(above[:, 1:][:, leaders == leader])
    return reorder(units, above, kept)
