"""Constraints in the user's units and column names, translated for a network that sees scaled data."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from cln.constraints import Bounded, Constraint, Monotone, Slope, Through
from cln.constraints.constraint import as_constraints
from cln.constraints.functions import OwnCondition
from cln.constraints.points import AtPoints
from cln.kernels.compiler import Floats
from cln.training.run import Run

_MONOTONE_SPREAD = 3.0
_FEW_AND_MANY = (100, 250)  # rows
_SAVED = {kind.__name__: kind for kind in (Monotone, Bounded, Through, Slope)}


class Units(NamedTuple):
    """How an estimator turns the user's table into a network's inputs, and its outputs back."""

    features: Sequence[Any]
    """The user's columns: their names, or a range."""
    inputs: Mapping[int, tuple[int, float]]
    """For each numeric column, the network's input that it becomes and the positive scale that it is divided by."""
    encode: Callable[[Any], Floats]
    """Rows in the user's form to the network's inputs."""
    outputs: Sequence[Any]
    """The names of the targets or classes, or a range. Two classes may share one output, the second's probability."""
    shift: Floats
    scale: Floats
    """A prediction is the network's output * scale + shift."""


def scaled(constraints: Any, units: Units) -> tuple[Constraint, ...]:
    """The same knowledge about the network. Each constraint keeps the name by which the user knows it."""
    return tuple(
        each if isinstance(each, OwnCondition) else _scaled(each, units) for each in as_constraints(constraints)
    )


def emphasis(constraints: Any, features: Sequence[Any], numeric: Sequence[int], n_inputs: int, n_rows: int) -> Floats:
    """(n_inputs,): the standard deviation to scale each input to. `numeric` lists the columns of the first inputs.

    A monotone feature is known to matter, and its signs already keep it from wiggling, so it needs less of the ridge.
    Many rows show what matters by themselves.
    """
    monotones = [each for each in as_constraints(constraints) if isinstance(each, Monotone)]
    columns = [_position("feature", each.feature, features, each) for each in monotones]
    spreads = np.ones(n_inputs)
    spreads[np.flatnonzero(np.isin(numeric, columns))] = np.interp(n_rows, _FEW_AND_MANY, (_MONOTONE_SPREAD, 1.0))
    return spreads


def require_met(run: Run) -> None:
    """Raise if the network breaks a constraint."""
    if unmet := [each.name for each in run.constraints if not each.holds]:
        raise ValueError(
            f"the fit could not meet {' and '.join(unmet)}: check that they agree, add hidden units or raise tolerance="
        )


def _scaled(constraint: Constraint, units: Units) -> Constraint:
    output, shift, scale = _output(constraint, units)
    common: dict[str, Any] = {"output": output, "name": str(constraint)}
    if isinstance(constraint, Monotone):
        return Monotone(_input(constraint, units)[0], constraint.increasing == (scale > 0.0), **common)
    if isinstance(constraint, Bounded):
        low, high = constraint.sides
        low, high = sorted(_inward(side, inward, shift, scale) for side, inward in ((low, 1.0), (high, -1.0)))
        return Bounded(low, high, **common)
    assert isinstance(constraint, AtPoints)
    common["tolerance"] = constraint.tolerance
    try:
        X = units.encode(constraint.rows(len(units.features)))
    except ValueError as error:
        raise ValueError(f"the X of {constraint} must be like the table that is fitted: {error}") from None
    if isinstance(constraint, Through):
        return Through(X, (constraint.values(len(X)) - shift) / scale, **common)
    feature, input_scale = _input(constraint, units)
    return Slope(X, feature, constraint.values(len(X)) * input_scale / scale, **common)


def _position(what: str, key: Any, names: Sequence[Any], constraint: Constraint) -> int:
    """A name comes before an index, since classes may be named by numbers."""
    if key in list(names) and not isinstance(key, float):
        return list(names).index(key)
    if isinstance(key, Integral) and 0 <= int(key) < len(names) and all(isinstance(name, str) for name in names):
        return int(key)
    shown = ", ".join([repr(np.asarray(name).item()) for name in names[:20]] + ["..."] * (len(names) > 20))
    raise ValueError(f"the {what} of {constraint} must be one of {shown}")


def _input(constraint: Any, units: Units) -> tuple[int, float]:
    column = _position("feature", constraint.feature, units.features, constraint)
    if column not in units.inputs:
        raise ValueError(f"{constraint} needs a numeric column, and {units.features[column]!r} is not one")
    return units.inputs[column]


def _output(constraint: Any, units: Units) -> tuple[int, float, float]:
    """The network's output, and the shift and scale that turn it into what the constraint is about."""
    if constraint.output is None:
        output = constraint.output_index(len(units.scale))
    else:
        output = _position("output", constraint.output, units.outputs, constraint)
        if len(units.outputs) > len(units.scale):
            return (0, 0.0, 1.0) if output else (0, 1.0, -1.0)
    return output, float(units.shift[output]), float(units.scale[output])


def _inward(bound: float, inward: float, shift: float, scale: float) -> float:
    """A scaled bound that rounding cannot carry past the user's own on the way back."""
    result = (bound - shift) / scale
    while (result * scale + shift - bound) * inward < 0.0:
        result += math.copysign(max(math.ulp(result), math.ulp(bound) / abs(scale)), inward * scale)
    return result


def constraints_to_tree(constraints: Any) -> dict[str, Any]:
    """The constraints as arrays, without those that are the user's functions."""
    kept = [each for each in as_constraints(constraints) if not isinstance(each, OwnCondition)]
    return {str(index): {"kind": type(each).__name__, **_fields(each)} for index, each in enumerate(kept)}


def constraints_from_tree(tree: dict[str, Any]) -> tuple[Constraint, ...]:
    constraints = []
    for saved in tree.values():
        fields = {name: value for name, value in saved.items() if name not in ("kind", "columns", "X")}
        if "X" in saved:
            fields["X"] = _points_from_tree(saved["X"], saved.get("columns"))
        constraints.append(_SAVED[saved["kind"]](**fields))
    return tuple(constraints)


def _fields(constraint: Constraint) -> dict[str, Any]:
    fields = {each.name: getattr(constraint, each.name) for each in dataclasses.fields(constraint)}
    if isinstance(constraint, AtPoints) and np.ndim(constraint.X):  # by columns, since some may be text
        columns = np.array(constraint.X, object).T
        fields["X"] = {str(index): np.array(column).tolist() for index, column in enumerate(columns)}
        fields["columns"] = getattr(constraint.X, "columns", None)
    return fields


def _points_from_tree(X: Any, names: Any) -> Any:
    if not isinstance(X, dict):
        return X
    if names is None:
        return np.array(list(X.values()), object).T
    import pandas as pd

    return pd.DataFrame(dict(zip(names, X.values(), strict=True)))
