"""What a fitted estimator needs to predict. It loads no scikit-learn, which takes longer than most predictions."""

from __future__ import annotations

import functools
import itertools
import operator
import warnings
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

import cln._checks as checks
from cln._typing import Floats
from cln.estimators.columns import Columns, as_table
from cln.estimators.domain import Domain
from cln.estimators.frames import as_pandas
from cln.estimators.scaling import Encoding, Scaling
from cln.models.network import Network, summed_outputs


class Fitted:
    """The mean of a few networks on scaled data. `Regressor` describes the attributes."""

    columns_: Columns
    input_scaling_: Scaling
    output_scaling_: Scaling
    input_knees_: Floats
    log_targets_: np.ndarray
    _domain: Domain | None = None
    networks_: list[Network]
    target_names_: list[str]
    feature_names_in_: np.ndarray
    n_jobs: int | None = None
    _accepted: tuple[Any, ...] = ()
    """The `_parts` that were checked after fitting or loading."""
    _groups: list[list[Network]]
    """What `_checked_groups` gave for them."""

    def network_inputs(self, X: ArrayLike) -> Floats:
        """Encode and scale X as each of `networks_` takes it.

        Parameters
        ----------
        X : array-like or data frame of shape (rows, features)

        Returns
        -------
        ndarray of shape (rows, inputs)
            The numeric columns, then indicators of missing values, then indicators of labels.

        Examples
        --------
        >>> model = cln.Regressor(2, ridge=0.1, random_state=0).fit([[10], [30]], [0, 1])
        >>> model.network_inputs([[30], [40]]).round(6).tolist()
        [[1.0], [2.0]]
        """
        table = self._checked_table(X)
        self._current_groups()
        return self._encode(table)

    def outside(self, X: ArrayLike) -> np.ndarray:
        """Tell which rows lie beyond the data that the model was fitted on.

        A row does if a number is over a tenth of its column's range beyond that range, if its numbers break a strong
        correlation in the data, or if it has a label or a gap of a kind that was not learnt.

        Parameters
        ----------
        X : array-like or data frame of shape (rows, features)

        Returns
        -------
        ndarray of bool, of shape (rows,)

        Examples
        --------
        >>> model = cln.Regressor(2, ridge=0.1, random_state=0).fit([[10], [30]], [0, 1])
        >>> model.outside([[20], [35]]).tolist()
        [False, True]
        """
        table = self._checked_table(X)
        self._current_groups()
        if self._domain is None:
            raise ValueError("this model was saved without the range of its data: fit it again")
        columns = self.columns_
        matrix = columns.expand(table, warn=False)
        never_missing = ~np.isin(columns.owners, columns.with_missing)
        return self._domain.excludes(self._encoding.encode_inputs(matrix)) | np.isnan(matrix[:, never_missing]).any(
            axis=1
        )

    @property
    def _encoding(self) -> Encoding:
        return Encoding(self.input_knees_, self.input_scaling_, self.log_targets_, self.output_scaling_)

    def _output_function(self) -> str:
        raise NotImplementedError

    def _output_counts(self) -> tuple[int, int]:
        """How many outputs each network must have, and how many names the targets may have."""
        raise NotImplementedError

    def _parts(self) -> tuple[Any, ...]:
        classes = getattr(self, "classes_", None)
        return (
            self.columns_,
            self.input_scaling_,
            self.output_scaling_,
            self.input_knees_,
            self.log_targets_,
            classes,
            *self.networks_,
        )

    def _accept_parts(self) -> None:
        """Spare predictions the check, which would add a third to the time for one row."""
        self._groups = self._checked_groups()
        self._accepted = self._parts()

    def _current_groups(self) -> list[list[Network]]:
        parts = self._parts()
        if len(parts) == len(self._accepted) and all(map(operator.is_, parts, self._accepted)):
            return self._groups
        return self._checked_groups()

    def _checked_groups(self) -> list[list[Network]]:
        """The networks, grouped by architecture. Raise unless they suit the columns, scalings and targets."""
        n_inputs = self.columns_.n_inputs
        n_outputs, n_names = self._output_counts()
        parts = (*self.input_scaling_, *self.output_scaling_)
        if [getattr(part, "shape", None) for part in parts] != [(n_inputs,), (n_inputs,), (n_outputs,), (n_outputs,)]:
            raise disagreement(f"its scalings are not those of {n_inputs} inputs and {n_outputs} outputs")
        values = np.concatenate(parts[1::2] + parts[::2])
        if values.dtype.kind != "f" or not np.isfinite(values).all() or values[: n_inputs + n_outputs].min() <= 0.0:
            raise disagreement("a scaling is not finite, or a scale is not positive")
        knees = self.input_knees_
        if np.shape(knees) != (n_inputs,) or not (knees >= 0.0).all() or np.shape(self.log_targets_) != (n_outputs,):
            raise disagreement("its transforms are not those of its inputs and outputs")
        if self._domain is not None:
            n = len(self.columns_.numeric)
            limits, far, whitening = map(np.shape, self._domain)
            if (limits, far, whitening[:-1]) != ((2, n), (2, n), (n,)):
                raise disagreement("its data's range is not that of its columns")
        if len(self.target_names_) not in (0, n_names):
            raise disagreement(f"it has {len(self.target_names_)} names for {n_names} targets")
        if not self.networks_:
            raise disagreement("it has no networks")
        wanted = n_inputs, n_outputs, self._output_function(), self.networks_[0].architecture.output_range
        for index, network in enumerate(self.networks_):
            shape = network.architecture
            found = shape.n_inputs, shape.n_outputs, shape.output, shape.output_range
            if found != wanted:
                raise disagreement(f"network {index} has inputs, outputs, function and range {found}, not {wanted}")
        return [list(alike) for _, alike in itertools.groupby(self.networks_, lambda network: network.architecture)]

    def _check_parts(self) -> None:
        """Raise unless all the parts agree."""
        self.columns_.check()
        if list(getattr(self, "feature_names_in_", self.columns_.names)) != self.columns_.names:
            raise disagreement("feature_names_in_ are not the names of its columns")
        if not isinstance(self.target_names_, list) or not all(isinstance(name, str) for name in self.target_names_):
            raise disagreement("the targets' names are not a list of texts")
        self._accept_parts()

    def _checked_table(self, X: Any) -> Any:
        """A DataFrame's columns are matched by name, if they had names in training."""
        X = as_pandas(X)
        if hasattr(X, "columns") and hasattr(self, "feature_names_in_"):
            absent = [name for name in self.columns_.names if name not in X.columns]
            if absent:
                raise ValueError(f"it has no column {absent[0]!r}")
            X = X[self.columns_.names]
        table = as_table(X, bool(self.columns_.categories))
        if table.shape[1] != len(self.columns_.names):
            raise ValueError(f"it has {table.shape[1]} columns, not {len(self.columns_.names)}")
        return table

    def _encode(self, table: Any) -> Floats:
        return self._encoding.encode_inputs(self.columns_.expand(table))

    def _outputs(self, X: ArrayLike) -> tuple[Floats, Floats]:
        """The networks' inputs, and their mean output (rows, network outputs), in their own units."""
        table = self._checked_table(X)
        groups = self._current_groups()
        inputs = checks.finite_array("X, once scaled,", self._encode(table))
        self._warn_if_far(inputs)
        return inputs, self._mean(groups, inputs)

    def _warn_if_far(self, inputs: Floats) -> None:
        place = -1 if self._domain is None else self._domain.far_input(inputs)
        if place >= 0:
            name = self.columns_.names[self.columns_.numeric[place]]
            warnings.warn(
                f"predicting far beyond the data, as in column {name!r}: such predictions are guesses. "
                "outside(X) tells which rows lie beyond it",
                stacklevel=4,
            )

    def _mean(self, groups: list[list[Network]], inputs: Floats) -> Floats:
        sums = [
            summed_outputs(alike[0].architecture, np.array([each.weights for each in alike]), inputs, self.n_jobs)
            for alike in groups
        ]
        mean = functools.reduce(operator.iadd, sums)
        mean /= len(self.networks_)
        first = self.networks_[0].architecture
        if first.output_range is not None:  # the sum's rounding may have crossed a bound
            np.clip(mean, *first.compiled_forward().ranges.T, out=mean)
        return mean

    def _jacobian(self, X: ArrayLike) -> Floats:
        """Its derivatives, (rows, network outputs, features); NaN by columns of text."""
        table = self._checked_table(X)
        groups = self._current_groups()
        inputs = self._encode(table)
        numeric = self.columns_.numeric
        slopes = functools.reduce(operator.iadd, (each.input_jacobian(inputs, self.n_jobs) for each in self.networks_))
        slopes *= self.output_scaling_.scale[:, None] / self.input_scaling_.scale / len(self.networks_)
        if self.input_knees_.any():
            slopes *= self._encoding.warp_slopes(inputs)[:, None]
        if self.log_targets_.any():
            values = self._encoding.decode(self._mean(groups, checks.finite_array("X, once scaled,", inputs)))
            slopes *= np.where(self.log_targets_, values, 1.0)[:, :, None]
        jacobian = np.full((*slopes.shape[:2], len(self.columns_.names)), np.nan)
        jacobian[:, :, numeric] = slopes[:, :, : len(numeric)]
        return jacobian

    def to_tree(self) -> dict[str, Any]:
        """What `cln.save` writes. docs/estimators.md gives the layout."""
        self._check_parts()
        return {
            "columns": self.columns_.to_tree(),
            "input_scaling": self.input_scaling_._asdict(),
            "output_scaling": self.output_scaling_._asdict(),
            "input_knees": self.input_knees_,
            "log_targets": self.log_targets_,
            "domain": None if self._domain is None else self._domain._asdict(),
            "networks": numbered(network.to_tree() for network in self.networks_),
            "target_names": np.array(self.target_names_, object),
        }

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        """The inverse of `to_tree`."""
        self = cls()
        self.columns_ = Columns.from_tree(tree["columns"])
        if isinstance(self.columns_.names[0], str):
            self.feature_names_in_ = np.array(self.columns_.names, object)
        self.input_scaling_ = Scaling(**tree["input_scaling"])
        self.output_scaling_ = Scaling(**tree["output_scaling"])
        if "choice" in tree:  # of format 1, which has no transforms
            self.input_knees_ = np.zeros(np.shape(self.input_scaling_.scale))
            self.log_targets_ = np.zeros(np.shape(self.output_scaling_.scale), bool)
        else:
            self.input_knees_ = tree["input_knees"]
            self.log_targets_ = tree["log_targets"].astype(bool)
        if "domain" in tree:
            self._domain = Domain(**{name: part.astype(np.float64) for name, part in tree["domain"].items()})
        self.networks_ = list(map(self._read_network, tree["networks"].values()))
        self.target_names_ = tree["target_names"].tolist()
        return self

    def _read_network(self, tree: dict[str, Any]) -> Network:
        """Without its constraints: the weights obey them already, and reading them would load their solver."""
        return Network.from_tree(tree | {"constraints": {}})


def numbered(items: Iterable[Any]) -> dict[str, Any]:
    """A list as a file stores it."""
    return {str(index): item for index, item in enumerate(items)}


def disagreement(cause: str) -> ValueError:
    return ValueError(f"the model's parts disagree: {cause}; fit it again")
