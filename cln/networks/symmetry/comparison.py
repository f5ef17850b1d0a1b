"""Comparing two networks up to symmetry."""

import dataclasses

import numpy as np

from cln.kernels.compiler import Floats
from cln.networks import checks
from cln.networks.mlp import MLP
from cln.networks.network import Network
from cln.networks.rbf import RBF
from cln.networks.symmetry.layers import exact_sums, mirror, pack, reorder, unpack
from cln.networks.symmetry.reduction import canonical, constant_units, merge, without_shift


def align(network: Network, reference: Network) -> Network:
    """`network`, with its hidden units reordered and mirrored to lie as close to `reference`'s weights as they can.

    The function and the architecture do not change. Each hidden layer in turn, from the inputs up, is one linear
    assignment that minimises the squared distance between units' incoming and outgoing weights.
    """
    from scipy.optimize import linear_sum_assignment

    architecture, layers = unpack("network", network)
    other, targets = unpack("reference", reference)
    if type(architecture) is not type(other) or [each.shape for each in layers] != [each.shape for each in targets]:
        raise ValueError(f"network and reference must be of one kind and size, not {architecture} and {other}")
    for index in range(len(layers) - 1):
        pair, is_last = (layers[index], layers[index + 1]), index == len(layers) - 2
        images = _mirror_images(architecture, *pair)
        sides = (targets[index], targets[index + 1]), pair, images
        wanted, *choices = (_traits(architecture, units, above, is_last) for units, above in sides)
        size = max(np.abs(wanted).max(initial=0.0), np.abs(choices[0]).max(initial=0.0)) or 1.0
        plain, mirrored = (_squared_distances(wanted / size, each / size) for each in choices)
        places, order = linear_sum_assignment(np.minimum(plain, mirrored))
        units, above = reorder(*pair, order)
        terms = mirror(architecture, units, above, (mirrored < plain)[places, order])
        above[:, 0] = exact_sums(above[:, :1], terms)
        layers[index : index + 2] = units, above
    return pack(architecture, layers)


def equivalent(a: Network, b: Network, tol: float = 0.0) -> bool:
    """Whether two MLP or RBF networks, of any widths, are the same up to symmetry. If so, so are their functions.

    tol: 0 asks for identical canonical forms. Otherwise weights may differ by this much once units are matched, and
        units this close count as one. Mirroring a logistic unit rounds a bias, so such nets need about 1e-12.
    """
    (architecture, first), (other, second) = unpack("a", a), unpack("b", b)
    tol = checks.number("tol", tol, low_allowed=True)
    if _family(architecture) != _family(other):
        return False
    one, two = canonical(a), canonical(b)
    if one.architecture == two.architecture and np.array_equal(one.weights, two.weights):
        return True
    if tol == 0.0 or len(first) != len(second):
        return False
    for x, y in ((a, b), (one, two)):
        if x.architecture == y.architecture and np.abs(align(x, y).weights - y.weights).max() <= tol:
            return True
    return _halves_agree(architecture, _side_by_side(first, second), tol)


def _family(architecture: MLP | RBF) -> MLP | RBF:
    """The architecture without its hidden units."""
    if isinstance(architecture, RBF):
        return dataclasses.replace(architecture, n_units=0)
    return dataclasses.replace(architecture, layers=[architecture.n_inputs, architecture.n_outputs])


def _mirror_images(architecture: MLP | RBF, units: Floats, above: Floats) -> tuple[Floats, Floats]:
    units, above = units.copy(), above.copy()
    mirror(architecture, units, above, np.ones(len(units), bool))
    return units, above


def _traits(architecture: MLP | RBF, units: Floats, above: Floats, is_last: bool) -> Floats:
    """A row for each unit. The order and signs of a hidden layer above are not settled yet, so they must not count."""
    outgoing = above[:, 1:]
    if not is_last:
        outgoing = np.sort(np.abs(outgoing), axis=0)
    elif architecture.output == "softmax":
        outgoing = outgoing - (outgoing / len(outgoing)).sum(axis=0)
    return np.hstack([units, outgoing.T])


def _squared_distances(rows: Floats, columns: Floats) -> Floats:
    from scipy.spatial.distance import cdist

    return cdist(rows, columns, "sqeuclidean")


def _side_by_side(first: list[Floats], second: list[Floats]) -> list[Floats]:
    """The two networks side by side, as one whose outputs are the first's and then the second's."""
    layers = [np.vstack([first[0], second[0]])]
    for x, y in zip(first[1:], second[1:], strict=True):
        upper = np.pad(x, [(0, 0), (0, y.shape[1] - 1)])
        layers.append(np.vstack([upper, np.insert(y, [1] * (x.shape[1] - 1), 0.0, axis=1)]))
    return layers


def _halves_agree(architecture: MLP | RBF, layers: list[Floats], tol: float) -> bool:
    """Whether the two halves of the outputs agree, once units that are within `tol` of each other are merged."""
    units = layers[0]
    for above in layers[1:]:
        images = _mirror_images(architecture, units, above)[0]
        leaders, flipped = np.arange(len(units)), np.zeros(len(units), bool)
        sizes = np.abs(units[:, 0])  # one number rules out most pairs
        for unit in range(1, len(units)):
            earlier = np.flatnonzero((leaders[:unit] == np.arange(unit)) & (np.abs(sizes[:unit] - sizes[unit]) <= tol))
            gaps = np.abs(units[earlier, None] - np.stack([units[unit], images[unit]])).max(axis=2)
            if gaps.min(initial=np.inf) <= tol:
                nearest, flipped[unit] = divmod(int(gaps.argmin()), 2)
                leaders[unit] = earlier[nearest]
        terms = mirror(architecture, units, above, flipped)
        above[:, 0] = exact_sums(above[:, :1], terms)
        units, above = merge(units, above, leaders)
        constant, terms = constant_units(architecture, units, above, tol)
        above[:, 0] = exact_sums(above[:, :1], terms)
        units = reorder(units, above, np.flatnonzero(~constant))[1]
    first, second = np.split(units, 2)
    return bool(np.abs(without_shift(architecture, first) - without_shift(architecture, second)).max() <= tol)
