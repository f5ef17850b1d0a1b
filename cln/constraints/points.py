"""The base of Through and Slope."""

import dataclasses
import math
from abc import ABC
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

import cln._checks as checks
from cln._text import counted
from cln._typing import Floats
from cln.constraints._solver.conditions import NO_FEATURE
from cln.constraints.constraint import Conditions, Constraint, Equality, call_hook, of_kind
from cln.constraints.point_table import PointTable, check_count
from cln.constraints.units import Units
from cln.networks.architecture import Architecture
from cln.objectives.problem import Problem


class AtPoints(Equality, ABC):
    """A constraint that asks one number at each row of X."""

    is_about_outputs = True
    wanted_field: ClassVar[str]
    """The name of the field that holds those numbers."""
    X: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        if hasattr(self.X, "to_frame") and self.X.index.inferred_type == "string":  # a table's row, with its names
            self._set(X=self.X.to_frame().T.infer_objects())

    @staticmethod
    def conditions(group: Sequence[Any], known: Sequence[Constraint], problem: Problem, weights: Floats) -> Conditions:
        table = PointTable(group, problem.architecture)
        call_hook("check_points", known, table)
        table.check()
        owners = [group[k] for k in table.owner]
        scales = table.scales(problem)
        return Conditions(table.compiled(problem, scales), owners, scales, [table.X, table.wanted], table.X)

    def _arguments(self) -> list[str]:
        shape = _shape(self.X)
        count = max(math.prod(_shape(self.wanted)), shape[0] if len(shape) == 2 else 1)
        return [counted(count, "point"), *super()._arguments()]

    @property
    def wanted(self) -> Any:
        """What is asked at the points, as it was given."""
        return getattr(self, self.wanted_field)

    def carried(self, architecture: Architecture) -> Self:
        """With copies of its arrays, which the user may go on to change."""
        X = self.inputs(architecture).copy()
        return self._at(X, self.values(len(X)))

    def remainder(self, given: Sequence[Constraint], architecture: Architecture) -> Constraint | None:
        X = self.inputs(architecture)
        kept = np.ones(len(X), bool)
        for each in of_kind(AtPoints, given):
            if each.subject(architecture) == self.subject(architecture):
                restated = set(map(tuple, each.inputs(architecture).tolist()))
                kept &= [tuple(point) not in restated for point in X.tolist()]
        return self._at(X[kept], self.values(len(X))[kept]) if kept.any() else None

    def _at(self, X: Floats, wanted: Floats) -> Self:
        fields: dict[str, Any] = {"X": X, self.wanted_field: wanted}
        return dataclasses.replace(self, **fields)

    def inputs(self, architecture: Architecture) -> Floats:
        """X as checked (points, inputs)."""
        return checks.patterns(f"the X of {self}", self.rows(architecture.n_inputs), architecture.n_inputs)

    def subject(self, architecture: Architecture) -> tuple[int, int]:
        """The output that it is about, and the input that the slope is by, or NO_FEATURE."""
        return self.output_index(architecture.n_outputs), NO_FEATURE

    def rows(self, n_columns: int) -> Any:
        """X as (points, n_columns), unconverted: a number or a vector stands for one column, or else for one point."""
        rows = self.X
        if len(_shape(rows)) < 2:
            rows = np.array(rows, object).reshape((-1, 1) if n_columns == 1 else (1, -1))
        check_count(len(rows))
        return rows

    def values(self, n_points: int) -> Floats:
        """(n_points,): what is asked at each point."""
        values = checks.finite_array(f"what {self} asks", self.wanted)
        if values.shape not in ((), (n_points,), (n_points, 1)):
            raise ValueError(f"{self} needs one value, or one for each of {n_points} points, not shape {values.shape}")
        return np.resize(values, n_points)

    def _encoded(self, units: Units) -> Floats:
        rows = self.rows(len(units.features))
        try:
            return units.encode(rows)
        except ValueError as error:
            raise ValueError(f"the X of {self} must be like the table that is fitted: {error}") from None

    def to_tree(self) -> dict[str, Any]:
        tree = super().to_tree()
        if np.ndim(self.X) and getattr(self.X, "dtype", None) != np.float64:  # by columns, since some may be text
            columns = np.array(self.X, object).T
            tree["X"] = {str(index): _storable(column) for index, column in enumerate(columns)}
            tree["columns"] = getattr(self.X, "columns", None)
        return tree

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        X = fields["X"]
        names = fields.pop("columns", None)
        if names is not None:
            import pandas as pd

            X = pd.DataFrame(dict(zip(names, X.values(), strict=True)))
        elif isinstance(X, dict):
            X = np.array(list(X.values()), object).T
        return cls(**fields | {"X": X})


def _shape(given: Any) -> tuple[int, ...]:
    """Like `np.shape`, but a ragged list has one too."""
    return given.shape if hasattr(given, "shape") else np.array(given, object).shape


def _storable(column: Any) -> Any:
    """Cells of one type. Among text, the missing value is the empty one."""
    import pandas as pd

    cells = np.array(column, object)
    is_text = any(isinstance(cell, str) for cell in cells.flat)
    return np.where(pd.isna(cells), "" if is_text else np.nan, cells).tolist()
