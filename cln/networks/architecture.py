"""What all architectures share: the outputs' links, initial output weights, and their compiled form."""

import dataclasses
import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

import cln._checks as checks
from cln._jit.closures import NO_CLOSURE, Closure
from cln._properties import cached_property
from cln._settings import Settings, register
from cln._typing import Floats, Integers
from cln.networks.layout import FAN_IN, OFFSET, UNITS, Net
from cln.networks.links import MAX_LOGISTIC_WIDTH
from cln.networks.statistics import describe
from cln.networks.weight_map import WeightMap

Limit = float | Sequence[float | None] | None
OutputRange = tuple[Limit, Limit]

OUTPUTS = ("linear", "logistic", "softmax")
MAX_WEIGHTS = 10_000_000
_FAR = 100.0  # times the largest target: measuring from such a limit would cost two digits
_UNREACHABLE = 1e300


class Plan(NamedTuple):
    """How an architecture is computed."""

    forward: Callable[[Any, str], Closure]
    backward: Callable[[Any, str], Closure]
    to_inputs: Callable[[Any, str], Closure]
    data: Callable[[str], Any]
    """What they are bound to, given the precision."""
    blocks: Integers
    """See cln.networks.layout."""
    n_rows: int


class Architecture(Settings, ABC):
    """The shape of a network, without weights. Subclasses are frozen dataclasses."""

    KINDS: ClassVar[dict[str, type["Architecture"]]] = {}

    n_inputs: int
    n_outputs: int
    n_weights: int
    output: str
    output_range: OutputRange | None

    def __init_subclass__(cls) -> None:
        register(Architecture.KINDS, cls.__name__, cls, "architecture")

    @abstractmethod
    def plan(self) -> Plan:
        """Its kernels, and the layout of its weights and scratch."""

    @abstractmethod
    def initial_weights(self, X: Floats, y: Floats, rng: np.random.Generator) -> Floats:
        """Random weights (n_weights,) that suit the scale of X (patterns, inputs) and y (patterns, outputs)."""

    @abstractmethod
    def input_map(self, shift: Floats, scale: Floats) -> WeightMap:
        """From the weights of a net on (X - shift) / scale to those of the net that does the same on X."""

    def output_factors(self, gains: Floats) -> Floats:
        """(n_weights,): what to multiply the weights by, to multiply each output's pre-activation by its gain."""
        last = self.layout().blocks[-1]
        return np.concatenate([np.ones(last[OFFSET]), gains.repeat(last[FAN_IN])])

    def can_centre(self, ridge: bool) -> bool:
        """Whether shifting the inputs changes only weights that bear no ridge."""
        return True

    @abstractmethod
    def input_scales(self, sizes: Floats, ridge_floor: float, unit: float) -> Floats:
        """(inputs,): scales that `input_map` can take, for inputs of these sizes and errors of this unit.

        The ridge outweighs the data on a weight that moves the outputs by less than `ridge_floor` times itself.
        """

    def check_weights(self, weights: Floats) -> None:
        """Raise if these finite weights do not define a function."""

    def penalised(self) -> Floats:
        """(n_weights,): 1 where ridge applies, and 0 for biases, centres and widths."""
        return self._prepared.penalised

    def limits(self) -> Floats:
        """(outputs, 2): the least and the greatest value of each output, which may be infinite."""
        natural = (-math.inf, math.inf) if self.output == "linear" else (0.0, 1.0)
        given = (None, None) if self.output_range is None else self.output_range
        return np.clip(_range_matrix(given, self.n_outputs), *natural)

    def logistic_outputs(self) -> NDArray[np.bool_]:
        """(outputs,): whether each has the logistic link, so that its pre-activation is not in the targets' units."""
        low, high = self._prepared.ranges.T
        return 0.5 * high - 0.5 * low <= 0.5 * MAX_LOGISTIC_WIDTH

    def suited_to(self, y: Floats) -> Self:
        """With a second limit of 1e300 in size wherever a single one lies far from the targets y (patterns, outputs).

        An output with one limit measures its pre-activation from there, and one with two from zero.
        """
        if self.output_range is None or self.output != "linear":
            return self
        limits = self.limits()
        reach = np.maximum(np.abs(y).max(axis=0), 1.0 / _FAR)
        far = (limits[:, 0] / _FAR < -reach) & (limits[:, 1] / _FAR > reach) & np.isfinite(limits).any(axis=1)
        limits[far] = np.nan_to_num(limits[far], posinf=_UNREACHABLE, neginf=-_UNREACHABLE)
        return dataclasses.replace(self, output_range=tuple(limits.T))  # type: ignore[type-var]

    def inner_limits(self, spreads: Floats) -> tuple[Floats, Floats]:
        """The limits (outputs,), moved in to where outputs with these `spreads` are not yet saturated."""
        low, high = self.limits().T
        margins = np.minimum(0.5 * spreads, 0.2 * (0.5 * high - 0.5 * low))
        return low + margins, high - margins

    def tangents(self, y: Floats, within: "Architecture | None" = None) -> Floats:
        """(2, outputs): the pre-activation that gives about the mean of y (patterns, outputs), and the slope there.

        The level is kept inside the limits of `within`, which are by default its own.
        """
        means, spreads = location_and_scale(y)
        levels = np.clip(means, *(within or self).inner_limits(spreads))
        return np.array(list(map(_tangent, *self.limits().T.tolist(), levels.tolist()))).T

    def layout(self) -> Plan:
        """Its `plan`, made once. This compiles nothing."""
        return self._prepared.plan

    def compiled(self, dtype: str = "float64") -> Net:
        """The form that kernels take, for tiles of this precision."""
        return self._prepared.net if dtype == "float64" else _prepare(self, dtype).net

    def compiled_forward(self) -> Net:
        """The same without `backward`, which prediction need not wait for."""
        return self._prepared.forward_net

    def compiled_to_inputs(self) -> Closure:
        """A closure of INPUT_SWEEP, compiled only if it is asked for."""
        return self._prepared.to_inputs

    @cached_property
    def _prepared(self) -> "_Prepared":
        return _prepare(self, "float64")

    def __getstate__(self) -> dict[str, Any]:
        """Compiled parts hold addresses, which mean nothing in another process."""
        return {name: value for name, value in vars(self).items() if name != "_prepared"}

    def to_tree(self) -> dict[str, Any]:
        """What `cln.save` writes."""
        tree = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}  # type: ignore[arg-type]
        if self.output_range is not None:
            tree["output_range"] = _range_matrix(self.output_range, self.n_outputs).T
        return {"kind": type(self).__name__, **tree}

    @staticmethod
    def from_tree(tree: dict[str, Any]) -> "Architecture":
        """The inverse of `to_tree`."""
        kind = Architecture.KINDS[checks.choice("the architecture", tree["kind"], Architecture.KINDS)]
        return kind(**{name: value for name, value in tree.items() if name != "kind"})

    def _check_shared(self) -> None:
        if self.n_weights > MAX_WEIGHTS:
            raise ValueError(
                f"cln is for small networks, of at most {MAX_WEIGHTS:,} weights, not {self.n_weights:,}: "
                "use fewer units or inputs"
            )
        checks.choice("output", self.output, OUTPUTS)
        if self.output == "softmax" and self.n_outputs < 2:
            raise ValueError('output="softmax" needs at least two outputs; for one, use "logistic"')
        if self.output_range is None:
            return
        if self.output == "softmax":
            raise ValueError("softmax outputs must sum to 1, so they cannot have an output_range")
        low, high = self.limits().T
        if not (low < high).all():
            raise ValueError(f"output_range {self.output_range} leaves a {self.output} output no values to take")
        sides = tuple(_simplest(side) for side in _range_matrix(self.output_range, self.n_outputs).T)
        self._set(output_range=None if sides == (None, None) else sides)

    def _output_rows(self, fan_in: int, y: Floats, rng: np.random.Generator) -> Floats:
        """Initial weights (outputs, 1 + fan_in) that put other outputs than logistic ones near their targets' mean."""
        rows = rng.uniform(-1.0, 1.0, (self.n_outputs, 1 + fan_in)) / math.sqrt(fan_in)
        rows[:, 0] = 0.0
        if self.output == "linear":
            centre, spread = location_and_scale(y)
            origins = [link_origin(*limits) for limits in self._prepared.ranges.tolist()]
            free = ~self.logistic_outputs()
            rows[free] *= spread[free, None]
            rows[free, 0] = (centre - origins)[free]
        return rows


def link_origin(low: float, high: float) -> float:
    """What a softplus link measures its pre-activation from: a single limit, or else zero."""
    if math.isfinite(low) == math.isfinite(high):
        return 0.0
    return low if math.isfinite(low) else high


def _tangent(low: float, high: float, level: float) -> tuple[float, float]:
    """The pre-activation at which an output with these limits is `level`, and its slope there."""
    above = level - low
    below = high - level
    if not (above > 0.0 and below > 0.0):  # rounding has put it on a limit
        return math.nan, 1.0
    if high - low <= MAX_LOGISTIC_WIDTH:
        return math.log(above / below), above * (below / (high - low))
    from_low = -math.expm1(-above)
    from_high = -math.expm1(-below)
    origin = link_origin(low, high)
    return level - origin + math.log(from_low / from_high), from_low * from_high / -math.expm1(low - high)


def location_and_scale(columns: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and standard deviation. A constant column's scale is its size, or 1."""
    patterns = np.ascontiguousarray(columns).view()
    means, scales = np.empty((2, columns.shape[1]))
    patterns.setflags(write=False)
    describe(patterns, means, scales)
    return means, scales


def _range_matrix(output_range: OutputRange, n_outputs: int) -> Floats:
    matrix = np.empty((n_outputs, 2))
    try:
        for column, side, unlimited in zip(matrix.T, output_range, (-math.inf, math.inf), strict=True):
            column[:] = [unlimited if each is None else each for each in np.atleast_1d(np.array(side, object))]
    except (TypeError, ValueError):
        raise ValueError(
            f"output_range must be (low, high), each None, a number or one for each output, not {output_range!r}"
        ) from None
    return matrix


def _simplest(side: Floats) -> Limit:
    limits = tuple(None if math.isinf(each) else float(each) for each in side)
    return limits[0] if len(set(limits)) == 1 else limits


class _Prepared:
    """An architecture's compiled parts, each made on first use."""

    def __init__(self, architecture: Architecture, dtype: str) -> None:
        self._architecture = architecture
        self._dtype = dtype
        self.plan = architecture.plan()
        self.ranges = architecture.limits()

    @cached_property
    def _data(self) -> Any:
        return self.plan.data(self._dtype)

    @cached_property
    def net(self) -> Net:
        return self.forward_net._replace(backward=self.plan.backward(self._data, self._dtype))

    @cached_property
    def forward_net(self) -> Net:
        architecture = self._architecture
        plan = self.plan
        return Net(
            plan.forward(self._data, self._dtype),
            NO_CLOSURE,
            plan.blocks,
            self.ranges,
            architecture.output == "softmax",
            architecture.n_inputs,
            plan.n_rows,
        )

    @cached_property
    def to_inputs(self) -> Closure:
        return self.plan.to_inputs(self._data, self._dtype)

    @cached_property
    def penalised(self) -> Floats:
        mask = np.ones(self._architecture.n_weights)
        for block in self.plan.blocks:
            mask[block[OFFSET] : block[OFFSET] + block[UNITS] * block[FAN_IN] : block[FAN_IN]] = 0.0
        mask.setflags(write=False)
        return mask


_prepare = functools.lru_cache(256)(_Prepared)  # equal architectures share one
