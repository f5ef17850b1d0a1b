"""Training in coordinates in which the data has an ordinary offset and scale.

The loss is the user's own, in other units and as a function of other weights. So no method need know about scale.
"""

import dataclasses
import math
from collections.abc import Collection

import numpy as np

from cln._jit.compiler import kernel
from cln._rounding import varies_by_rounding, without_rounding
from cln._simd.vector import no_unroll
from cln._typing import Floats
from cln.networks.architecture import Architecture, location_and_scale
from cln.networks.weight_map import WeightMap
from cln.objectives.problem import Problem

_MAX_SAMPLE = 1024  # patterns, which tell a scale far better than to a power of two
_GOLDEN_RATIO = (1.0 + math.sqrt(5.0)) / 2.0
_ORDINARY = 10.0  # a size within this factor of 1 is left as it is
_MAX_OFFSET = 2.0  # deviations; a column that is spread evenly from zero has its mean at 1.73
_MAX_UNIT = 1e100  # of the targets: its square must be a float


class Standardization:
    """Internal coordinates for a problem. This base class leaves everything as it is.

    Attributes
    ----------
    problem : Problem
        What methods minimise. Its loss times `loss_unit`, and its errors times `error_unit`, are the user's.
    weight_map : WeightMap or None
        From internal weights to the user's. It keeps the sign of every weight but biases and centres.
    shifted : bool
        Whether any input is centred. Only then does changing coordinates round anything.
    """

    shifted = False
    loss_unit = 1.0
    error_unit = 1.0
    weight_map: WeightMap | None = None

    def __init__(self, given: Problem) -> None:
        self.given = given
        self.problem = given

    def inputs(self, X: Floats) -> Floats:
        """Internal inputs, from the user's (patterns, inputs)."""
        return X

    def convert(self, problem: Problem) -> Problem:
        """Another problem for the same architecture, such as that of validation, in these coordinates."""
        return problem

    def to_internal(self, weights: Floats) -> Floats:
        """Internal weights, from the user's."""
        return weights

    def to_user(self, weights: Floats) -> Floats:
        """The user's weights, from internal ones."""
        return weights

    def initial_weights(self, model: Architecture, patterns: slice | np.ndarray, rng: np.random.Generator) -> Floats:
        """Random weights in the user's coordinates that suit these patterns."""
        return model.initial_weights(self.problem.X[patterns], self.given.y[patterns], rng)


class _Rescaled(Standardization):
    """Internal inputs are (X - shift) / scale. Scales are powers of two, which round nothing."""

    def __init__(self, given: Problem, shift: Floats, scale: Floats, unit: float, gains: Floats) -> None:
        architecture = given.architecture
        self.given = given
        self._shift = shift
        self._scale = scale
        self._unit = unit
        self.shifted = bool(shift.any())
        self._start: tuple[Floats, Floats] | None = None

        # A bounded output does not scale with its weights, so its targets stay in the user's units.
        self._scales_targets = architecture.output_range is None
        self._gains = None if self._scales_targets or (gains == 1.0).all() else gains
        size = given.loss.size(np.array([unit])).mean()
        self.loss_unit = 2.0 ** round(math.log2(size)) if 0.0 < size < math.inf else 1.0
        self.error_unit = unit if self._scales_targets else 1.0

        factors = architecture.output_factors(gains)
        self._input_map = architecture.input_map(shift, scale)
        self._inverse = architecture.input_map(-shift / scale, 1.0 / scale).then_scaled(1.0 / factors)
        self.weight_map = self._input_map.then_scaled(factors)
        self.problem = self.convert(given)

    def inputs(self, X: Floats) -> Floats:
        if not self.shifted and (self._scale == 1.0).all():
            return X
        inputs = X - self._shift
        inputs /= self._scale
        return _read_only(inputs)

    def convert(self, problem: Problem) -> Problem:
        assert self.weight_map is not None
        changes: dict = {"X": self.inputs(problem.X), "gains": self._gains}
        if self._scales_targets:
            changes["y"] = _read_only(problem.y / self._unit)
            changes["loss"] = problem.loss.rescaled(np.array([self._unit]), np.array([self.loss_unit]))
        else:
            changes["sample_weight"] = problem.sample_weight / self.loss_unit
        if problem.ridge:
            roots = math.sqrt(problem.ridge) / math.sqrt(self.loss_unit) * self.weight_map.diagonal
            changes["ridge"] = np.square(roots) * problem.architecture.penalised()
        return dataclasses.replace(problem, **changes)

    def to_internal(self, weights: Floats) -> Floats:
        self._start = (self._inverse.apply(weights), weights)
        return self._start[0].copy()

    def to_user(self, weights: Floats) -> Floats:
        assert self.weight_map is not None
        if self._start is not None and np.array_equal(weights, self._start[0]):  # there and back would round the biases
            return self._start[1]
        return self.weight_map.apply(weights)

    def initial_weights(self, model: Architecture, patterns: slice | np.ndarray, rng: np.random.Generator) -> Floats:
        X = self.problem.X[patterns]
        X = np.where(varies_by_rounding(self.given.X[patterns]), X[0], X)
        return self._input_map.apply(model.initial_weights(X, self.given.y[patterns], rng))


def standardize(problem: Problem, parts: Collection[str]) -> Standardization:
    """Coordinates in which these `parts` of the data, of "inputs" and "targets", are ordinary."""
    architecture = problem.architecture
    if not parts:
        return Standardization(problem)
    X = problem.X
    y = problem.y
    if len(X) > _MAX_SAMPLE:  # by the golden ratio, since every n-th row of a grid may miss a factor
        rows = (np.arange(_MAX_SAMPLE) * _GOLDEN_RATIO % 1.0 * len(X)).astype(np.intp)
        X = _read_only(X[rows])
        y = y[rows]
    can_centre = architecture.can_centre(problem.ridge > 0.0)
    shift, sizes = location_and_scale(X)
    ordinary = _measure_inputs(X, shift, sizes, can_centre)
    rounded = not ordinary and varies_by_rounding(X).any()
    if rounded:  # such a column is constant, and must not be magnified
        X = _read_only(without_rounding(X))
        shift, sizes = location_and_scale(X)
        _measure_inputs(X, shift, sizes, can_centre)

    # Where the ridge outweighs the data, magnifying the data would only make the ridge stiffer.
    ridge_floor = math.sqrt(problem.ridge / problem.sample_weight.sum()) if problem.ridge else 0.0
    unit = 1.0
    gains = None
    if "targets" in parts and architecture.output == "linear":
        unit, gains = _output_units(architecture, y, min(ridge_floor, 1.0))
    if ordinary and gains is None:
        return Standardization(problem)
    scale = _power_of_two(architecture.input_scales(sizes, ridge_floor, unit))
    if gains is None and not rounded and not shift.any() and (scale == 1.0).all():
        return Standardization(problem)
    return _Rescaled(problem, shift, scale, unit, np.ones(architecture.n_outputs) if gains is None else gains)


def _output_units(architecture: Architecture, y: Floats, least: float) -> tuple[float, Floats | None]:
    """The unit of the errors, and that of each output's pre-activation, or None if all are ordinary."""
    spreads = location_and_scale(y)[1]
    if architecture.output_range is not None:
        spreads = np.minimum(spreads, [high - low for low, high in architecture.limits().tolist()])
    largest = max(*spreads.tolist(), least, 1.0 / _MAX_UNIT)
    if largest > _MAX_UNIT or (architecture.output_range is None and 1.0 / _ORDINARY <= largest <= _ORDINARY):
        return 1.0, None
    unit = float(_power_of_two(largest))
    gains = np.full(architecture.n_outputs, unit)
    if architecture.output_range is not None:
        own = np.maximum(spreads / architecture.tangents(y)[1], least)
        own = np.clip(own, 1.0 / _MAX_UNIT, np.where(architecture.logistic_outputs(), 1.0, _MAX_UNIT))
        gains = np.where(np.isfinite(architecture.limits()).any(axis=1), _power_of_two(own), gains)
    return unit, None if unit == 1.0 and (gains == 1.0).all() else gains


@kernel
def _measure_inputs(X: Floats, shifts: Floats, sizes: Floats, centre: bool) -> bool:
    """Turn means into shifts, and deviations into sizes about those. Return whether all columns are ordinary."""
    ordinary = True
    for j in range(len(shifts)):
        if centre and abs(shifts[j]) > _MAX_OFFSET * sizes[j]:
            ordinary = False
        else:
            sizes[j] = math.hypot(shifts[j], sizes[j])
            shifts[j] = 0.0
        if sizes[j] < 1.0 / _ORDINARY:  # a rare flag is not a small number
            for p in range(len(X)):
                no_unroll()
                if abs(X[p, j] - shifts[j]) >= 0.5:
                    sizes[j] = 1.0
        ordinary &= 1.0 / _ORDINARY <= sizes[j] <= _ORDINARY
    return ordinary


def _power_of_two(sizes: Floats | float) -> Floats:
    """The power of two nearest each size; 1 for an ordinary size."""
    nearest = np.exp2(np.clip(np.rint(np.log2(sizes)), -1000, 1000))
    return np.where((sizes < 1.0 / _ORDINARY) | (sizes > _ORDINARY), nearest, 1.0)


def _read_only(array: Floats) -> Floats:
    """Like checked data, so that kernels see one type."""
    array.setflags(write=False)
    return array
