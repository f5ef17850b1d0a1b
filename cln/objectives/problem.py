"""A loss on data, as the objective that training methods minimise."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import cln._checks as checks
from cln._jit.closures import Closure
from cln._jit.threads import MIN_COST_PER_THREAD, Team, threads
from cln._properties import cached_property
from cln._simd.tiles import as_tiles, count_tiles, new_rows
from cln._typing import Floats
from cln.losses import Loss
from cln.losses.loss import as_loss
from cln.networks.architecture import Architecture
from cln.networks.weight_map import with_gains
from cln.objectives.gauss_newton import curvature_of
from cln.objectives.gradient import (
    SUMS_BEFORE_GRADIENT,
    AllPatterns,
    Batch,
    GradientPass,
    MiniBatchPass,
    Parts,
    gradient_pass,
    mini_batch_pass,
    pass_in_place,
    single_pass,
)
from cln.objectives.objective import Objective
from cln.objectives.ridge import Ridge
from cln.objectives.rounded import new_rounded
from cln.objectives.sum import Sum

MAX_FOR_MATRIX = 10_000
"""The most weights whose Gauss-Newton matrix is formed."""
_MAX_PARTS = 64


@dataclass(frozen=True, eq=False)
class Problem:
    """An architecture, checked data and a loss. Build one with `Problem.checked`."""

    architecture: Architecture
    X: Floats
    y: Floats
    sample_weight: Floats
    loss: Loss
    dtype: str = field(default="float64", kw_only=True)
    """The precision of a NetworkObjective's tiles and activations: "float64" or "float32". The arrays are float64."""
    ridge: Any
    """A number for all weights but biases, centres and widths; or one for each weight."""
    gains: Floats | None = None
    """What each output's pre-activation is multiplied by, in a NetworkObjective."""
    missing: NDArray[np.bool_] | None = None
    """(patterns, outputs): the targets that an `ErrorLoss` is to skip. `y` holds ordinary values there."""

    @classmethod
    def checked(
        cls,
        architecture: Architecture,
        X: ArrayLike,
        y: ArrayLike,
        loss: str | Loss = "squared",
        ridge: float = 0.0,
        sample_weight: ArrayLike | None = None,
        prefix: str = "",
    ) -> "Problem":
        """`prefix` goes before the names X and y in errors. Patterns of weight zero are left out."""
        inputs = checks.patterns(f"{prefix}X", X, architecture.n_inputs)
        if architecture.output == "softmax" and np.ndim(y) == 1:
            raise ValueError(
                f"{prefix}y needs a column for each class, such as np.eye({architecture.n_outputs})[labels]"
            )
        targets = checks.patterns(f"{prefix}y", y, architecture.n_outputs, len(inputs))
        loss = as_loss(loss)
        loss.check(f"{prefix}y", targets, architecture)
        if sample_weight is None:
            weights = np.ones(len(inputs))
        else:
            weights = checks.vector("sample_weight", sample_weight, len(inputs))
            if weights.min() < 0.0 or weights.max() == 0.0:
                raise ValueError("sample_weight must not be negative, or all zero")
            if not (kept := weights > 0.0).all():
                return cls.checked(architecture, inputs[kept], targets[kept], loss, ridge, weights[kept], prefix)
        return cls(architecture, inputs, targets, weights, loss, checks.number("ridge", ridge, low_allowed=True))

    def in_precision(self, dtype: str) -> "Problem":
        """The same problem with this `dtype`."""
        return self if dtype == self.dtype else replace(self, dtype=dtype)

    def loss_and_gradient(self, weights: Floats, n_jobs: int | None) -> tuple[float, Floats]:
        """In one pass in float64, to the same bits as a NetworkObjective."""
        net = self.architecture.compiled()
        gradient = np.empty(len(weights))
        loss = (self.X, self.y, self.sample_weight), self.loss.measure(), self.penalty()
        with threads(n_jobs, self.pass_cost) as team:
            scratch = new_rows(team.size, _rows_with_tile(self.architecture))
            parts = self.new_parts(len(self.X), team)
            return single_pass(team, net, *loss, scratch, parts, weights, gradient), gradient

    def penalty(self) -> Floats:
        """Each weight's ridge."""
        return self.ridge if np.ndim(self.ridge) else self.ridge * self.architecture.penalised()

    def new_parts(self, n_patterns: int, team: Team) -> Parts:
        """For a pass over this many patterns: a power of two of them, which shares out evenly among most teams."""
        cost = n_patterns * pattern_cost(self.architecture)
        most = min(_MAX_PARTS, count_tiles.py_func(n_patterns), cost // MIN_COST_PER_THREAD)
        n_parts = 1 << (most.bit_length() - 1) if most > 1 else 0
        n_rows = n_parts if team.size > 1 else min(n_parts, 1)
        return Parts(n_parts, np.empty((n_rows, SUMS_BEFORE_GRADIENT + self.architecture.n_weights)))

    @property
    def pass_cost(self) -> int:
        """About how many multiply-adds a gradient takes."""
        return len(self.X) * pattern_cost(self.architecture)

    @property
    def curvature_cost(self) -> int:
        """About how many of a Gauss-Newton matrix's multiply-adds can be shared among threads."""
        return self.y.size * self.architecture.n_weights**2 // 4


def pattern_cost(architecture: Architecture) -> int:
    return 2 * architecture.n_weights + 12 * architecture.layout().n_rows


def _rows_with_tile(architecture: Architecture) -> int:
    """Rows of scratch for the net, and then for a data tile."""
    return architecture.layout().n_rows + architecture.n_inputs + architecture.n_outputs + 2


def _batch_of(problem: Problem, tiles: Floats, dtype: str) -> Batch:
    net = problem.architecture.compiled(dtype)
    if problem.gains is not None:
        net = with_gains(net, problem.gains, dtype)
    return Batch(net, tiles, len(problem.X), problem.loss.measure(dtype), problem.penalty())


def _gradient_pass_of(problem: Problem, batch: Batch, team: Team, scratch: Floats, n_patterns: int) -> GradientPass:
    rounded = new_rounded(problem.architecture.n_weights, problem.dtype)
    return GradientPass(batch, team, scratch, problem.new_parts(n_patterns, team), rounded)


class NetworkObjective:
    """A problem with the compiled passes over it. Its data is copied into tiles when a pass first needs them."""

    def __init__(self, problem: Problem, team: Team) -> None:
        self.problem = problem
        self.team = team
        y = problem.y
        if problem.missing is not None:
            y = np.where(problem.missing, np.nan, y)
            y.setflags(write=False)
        self._patterns = problem.X, y, problem.sample_weight

    @cached_property
    def batch(self) -> Batch:
        """For code that looks inside the network. It is in float64, whatever the problem's precision."""
        return self._tiled("float64")

    def _tiled(self, dtype: str) -> Batch:
        return _batch_of(self.problem, as_tiles(*self._patterns, dtype), dtype)

    def mini_batch(self, size: int) -> Closure:
        """A closure of MINI_BATCH that suits batches of this size. It reads the problem's own arrays."""
        problem = self.problem
        scratch = new_rows(self.team.size, _rows_with_tile(problem.architecture), dtype=problem.dtype)
        batch = _batch_of(problem, scratch[:0], problem.dtype)
        whole = _gradient_pass_of(problem, batch, self.team, scratch, size)
        return mini_batch_pass(MiniBatchPass(whole, self._patterns))

    @cached_property
    def evaluate_in_place(self) -> Closure:
        """Like `evaluate`, to the same bits, but slower and without a copy of the data."""
        n_patterns = len(self.problem.X)
        return pass_in_place(AllPatterns(self.mini_batch(n_patterns), np.arange(n_patterns), self.problem.penalty()))

    @cached_property
    def _sum(self) -> Objective:
        batch = self.batch if self.problem.dtype == "float64" else self._tiled(self.problem.dtype)
        data_term = _DataTerm(batch, self.problem, self.team)
        if isinstance(self.problem.ridge, float) and not self.problem.ridge:
            return data_term
        return Sum(data_term, Ridge(batch.penalty))

    @property
    def evaluate(self) -> Closure:
        return self._sum.evaluate

    @property
    def curvature(self) -> Closure:
        return self._sum.curvature


@dataclass(eq=False)
class _DataTerm:
    batch: Batch
    problem: Problem
    team: Team

    @cached_property
    def evaluate(self) -> Closure:
        scratch = new_rows(self.team.size, self.batch.net.n_rows, dtype=self.problem.dtype)
        return gradient_pass(_gradient_pass_of(self.problem, self.batch, self.team, scratch, self.batch.n_patterns))

    @cached_property
    def curvature(self) -> Closure:
        dtype = self.problem.dtype
        return curvature_of(self.batch, self.problem.loss.weigh(dtype), self.team, dtype)
