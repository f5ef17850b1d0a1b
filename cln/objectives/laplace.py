"""The Laplace approximation: a normal distribution of the weights, with the Gauss-Newton matrix as its precision.

The precision is A = J'J + diag(penalty), where the penalty is alike for all units that share an input. Such an input
of a block is called a column here. Which of three forms is cheapest depends on the numbers of residuals and weights.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from cln._jit.closures import NO_CLOSURE, Closure
from cln._jit.compiler import kernel
from cln._jit.pointers import at
from cln._jit.threads import team_of
from cln._simd.tiles import new_rows
from cln._typing import Floats, Integers
from cln.networks.architecture import Architecture
from cln.networks.layout import FAN_IN, UNITS
from cln.objectives.dual_form import fill_factors
from cln.objectives.gradient import Batch
from cln.objectives.objective import curvature_at
from cln.objectives.problem import NetworkObjective, Problem


class Factor(NamedTuple):
    """One block of the Jacobian: residual (k, p) by weight (u, i) is deltas[u, k, p] * inputs[i, p]."""

    deltas: Floats
    inputs: Floats


@kernel
def _fill(batch: Batch, weigh: Closure, weights: Floats, scratch: Floats, deltas: Floats, inputs: Floats) -> None:
    fill_factors(batch, weigh, at(weights, 0), at(scratch, 0), deltas, inputs)


def jacobian_factors(batch: Batch, weigh: Closure, weights: Floats) -> list[Factor]:
    """Of the outputs if `weigh` is NO_CLOSURE, and otherwise of the weighted residuals."""
    units, fan_ins = batch.net.blocks[:, [UNITS, FAN_IN]].T
    shape = (len(batch.net.ranges), batch.n_patterns)
    deltas = np.empty((units.sum(), shape[0] * shape[1]))
    inputs = np.empty((fan_ins.sum(), batch.n_patterns))
    _fill(batch, weigh, weights, new_rows(batch.net.n_rows), deltas, inputs)
    return list(map(Factor, _split(deltas.reshape(-1, *shape), units), _split(inputs, fan_ins)))


def output_factors(architecture: Architecture, weights: Floats, X: Floats) -> list[Factor]:
    """Of the outputs at X (patterns, inputs)."""
    problem = Problem.checked(architecture, X, np.zeros((len(X), architecture.n_outputs)))
    return jacobian_factors(NetworkObjective(problem, team_of(1)).batch, NO_CLOSURE, weights)


def _split(array: Floats, lengths: Integers | list[int]) -> list[Floats]:
    ends = np.cumsum(lengths).tolist()
    return [array[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def columns_of(blocks: Integers) -> Integers:
    """(n_weights,): each weight's column."""
    units, fan_ins = blocks[:, [UNITS, FAN_IN]].T
    return np.concatenate(list(map(np.tile, _split(np.arange(fan_ins.sum()), fan_ins), units)))


def jacobian_times(factors: list[Factor], steps: Floats) -> Floats:
    """(steps, outputs, patterns): J times each row of `steps` (steps, n_weights)."""
    result = np.zeros((len(steps), *factors[0].deltas.shape[1:]))
    start = 0
    for deltas, inputs in factors:
        block = steps[:, start : start + len(deltas) * len(inputs)]
        start += block.shape[1]
        changes = block.reshape(-1, len(inputs)) @ inputs
        result += np.einsum("sup,ukp->skp", changes.reshape(len(steps), len(deltas), inputs.shape[1]), deltas)
    return result


class Posterior(ABC):
    """`determined` (columns,) counts the weights of each column that the data set, rather than the penalty."""

    determined: Floats

    @abstractmethod
    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """(count, n_weights): draws with mean 0 and covariance inv(A)."""


def _inverse_factor(matrix: Floats) -> Floats:
    """inv(L), where L L' has this lower triangle, which is the identity plus a Gram matrix."""
    diagonal = np.einsum("ii->i", matrix)
    diagonal += len(matrix) * np.finfo(float).eps * diagonal  # what rounding may have taken from an eigenvalue
    upper, _ = lapack.dpotrf(matrix.T, overwrite_a=True)
    return lapack.dtrtri(upper, overwrite_c=True)[0].T


class Primal(Posterior):
    """Exact, from the matrix of weights by weights."""

    def __init__(self, curvature: Closure, weights: Floats, penalty: Floats, columns: Integers) -> None:
        matrix = np.zeros((len(weights), len(weights)))
        curvature_at(curvature, weights, matrix)
        self._root = _inverse_factor(matrix)
        variances = np.einsum("ij,ij->j", self._root, self._root)
        self.determined = np.asarray(np.bincount(columns, 1.0 - penalty * variances), np.float64)

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        return rng.standard_normal((count, len(self._root))) @ self._root


class Dual(Posterior):
    """Exact, from the matrix of residuals by residuals, I + J inv(diag(penalty)) J'. `penalty` is by column."""

    def __init__(self, factors: list[Factor], penalty: Floats) -> None:
        self._factors = factors
        self._spreads = _split(penalty**-0.5, [len(each.inputs) for each in factors])
        n_outputs, n_patterns = factors[0].deltas.shape[1:]
        size = n_outputs * n_patterns
        shape = (n_outputs, n_patterns) * 2
        scaled = [each.inputs * spread[:, None] for each, spread in zip(factors, self._spreads, strict=True)]
        flat = [each.deltas.reshape(-1, size) for each in factors]
        grams = [(each.T @ each).reshape(shape) for each in flat]
        system = np.eye(size)
        for gram, inputs in zip(grams, scaled, strict=True):
            system += (gram * (inputs.T @ inputs)[:, None]).reshape(size, size)
        self._root = _inverse_factor(system)
        inverse = (self._root.T @ self._root).reshape(shape)
        folded = (np.einsum("kplq,kplq->pq", inverse, gram) for gram in grams)
        self.determined = np.concatenate([((x @ each) * x).sum(axis=1) for x, each in zip(scaled, folded, strict=True)])

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """Matheron's rule: a draw from the prior, less what the data would make of its noisy outputs."""
        pairs = list(zip(self._factors, self._spreads, strict=True))
        spreads = np.concatenate([np.tile(spread, len(each.deltas)) for each, spread in pairs])
        prior = spreads * rng.standard_normal((count, len(spreads)))
        outputs = jacobian_times(self._factors, prior)
        outputs += rng.standard_normal(outputs.shape)
        solved = (outputs.reshape(count, -1) @ self._root.T @ self._root).reshape(outputs.shape)
        pulled = [np.einsum("skp,ukp->sup", solved, deltas) @ inputs.T for deltas, inputs in self._factors]
        return prior - spreads**2 * np.hstack([each.reshape(count, -1) for each in pulled])


class Kronecker(Posterior):
    """Approximate, for any size: blocks are independent, and so are each one's deltas and inputs."""

    def __init__(self, factors: list[Factor], penalty: Floats, n_residuals: int) -> None:
        self._blocks = []
        determined = []
        for (deltas, inputs), own in zip(factors, _split(penalty, [len(each.inputs) for each in factors]), strict=True):
            deltas = deltas.reshape(len(deltas), inputs.shape[1] * deltas.shape[1])
            scaled = inputs / np.sqrt(own)[:, None]
            unit_values, unit_vectors = np.linalg.eigh(deltas @ deltas.T)
            input_values, input_vectors = _spectrum(scaled / np.sqrt(inputs.shape[1]))
            variances = 1.0 / (1.0 + np.outer(unit_values.clip(0.0), input_values.clip(0.0)))
            determined.append(input_vectors**2 @ (1.0 - variances).sum(axis=0))
            self._blocks.append((unit_vectors, 1.0 - np.sqrt(variances), input_vectors, own**-0.5))
        self.determined = np.concatenate(determined)
        # Each block counts as if it alone had all the data. Together they can determine no more than there is.
        self.determined *= n_residuals / (n_residuals + self.determined.sum())

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        draws = []
        for units, shrinkage, inputs, spreads in self._blocks:
            prior = rng.standard_normal((count, len(units), len(inputs)))
            draws.append(units @ (prior - (prior @ inputs * shrinkage) @ inputs.T) * spreads)
        return np.hstack([each.reshape(count, -1) for each in draws])


def _spectrum(matrix: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues and eigenvectors of matrix @ matrix', except those that its shape makes zero."""
    if len(matrix) <= matrix.shape[1]:
        return np.linalg.eigh(matrix @ matrix.T)
    vectors, values, _ = np.linalg.svd(matrix, full_matrices=False)
    return values**2, vectors
