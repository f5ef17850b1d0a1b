"""Fitting, and scikit-learn's conventions, for the regressor and the classifier."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

import cln._checks as checks
from cln._typing import Floats
from cln.constraints import Constraint
from cln.constraints.constraint import as_constraints
from cln.estimators.columns import as_table, unmasked
from cln.estimators.domain import Domain
from cln.estimators.fitted import Fitted, numbered
from cln.estimators.fitting import notes, table_rows
from cln.estimators.fitting.candidates import Settings
from cln.estimators.fitting.evidence import State
from cln.estimators.fitting.fit import Result, continue_fit, fit
from cln.estimators.fitting.given import Given
from cln.estimators.fitting.importance import importances
from cln.estimators.fitting.splits import given_splits
from cln.estimators.fitting.workers import Workers
from cln.estimators.frames import as_pandas
from cln.losses import LOSSES, Loss
from cln.losses.loss import as_loss
from cln.methods.method import Method, as_method
from cln.models.network import Network
from cln.networks.activations import ACTIVATIONS
from cln.storage.atomic import PathLike


@dataclasses.dataclass(eq=False, repr=False)
class Estimator(Fitted, BaseEstimator):
    """The base of `Regressor` and `Classifier`, which describe the parameters."""

    hidden: int | Sequence[int] | str = "auto"
    activation: str = "auto"
    constraints: Sequence[Constraint] = ()
    random_state: Any = None
    n_jobs: int | None = None
    _: dataclasses.KW_ONLY
    architecture: str = "mlp"
    method: str | Method = "auto"
    ridge: float | str = "auto"
    n_networks: int | str = "auto"
    max_epochs: int | None = None
    warm_start: bool = False
    loss: str | Loss = "auto"
    missing_values: float | Sequence[float] = ()
    cv: Any = None
    max_seconds: float | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "networks_")

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Fit the model. A fit that fails leaves the estimator as it was.

        Parameters
        ----------
        X : array-like or data frame of shape (rows, features)
            It may hold text and NaN.
        y : array-like of shape (rows,) or (rows, outputs)
            Numbers for a regressor, with NaN for any that are not known. For a classifier, labels; or columns of
            0 and 1 if a row may have several.
        sample_weight : array-like of shape (rows,), optional
            A row of weight 2 counts as two rows.
        groups : array-like of shape (rows,), optional
            Rows that share a value, such as a specimen's name, never validate one another.

        Returns
        -------
        self

        Examples
        --------
        >>> X = pd.DataFrame({"metal": ["tin", "lead"] * 5, "size": range(10)})
        >>> cln.Regressor(2, ridge=0.1, random_state=0).fit(X, X["size"] ** 2).n_features_in_
        2
        """
        before = dict(vars(self))
        try:
            continued = bool(self.warm_start) and self.__sklearn_is_fitted__() and self._can_continue()
            self._fit(as_pandas(X), as_pandas(y), sample_weight, as_pandas(groups), continued)
        except BaseException:
            self.__dict__ = before
            raise
        return self

    def _fit(self, X: Any, y: Any, sample_weight: ArrayLike | None, groups: Any, continued: bool) -> None:
        settings = self._settings()
        loss = self._checked_loss()
        seconds = None if self.max_seconds is None else checks.number("max_seconds", self.max_seconds)
        workers = Workers(self.n_jobs, seconds)
        if continued:
            self._check_parts()
        table = as_table(X, continued and bool(self.columns_.categories))
        validate_data(self, X if hasattr(X, "columns") else table, y, reset=not continued, skip_check_array=True)
        self._name_targets(_given_names(y), continued)
        counts = _checked_weight(sample_weight, len(table))
        relative = np.ldexp(counts, -np.frexp(counts.max())[1])  # exactly the same ratios, in sums that cannot overflow
        targets, weight = self._targets(unmasked(y), relative, continued)
        if not weight.any():
            raise ValueError("every row has a weight of zero")
        constraints = as_constraints(self.constraints)
        _check_features(constraints, X)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        names = list(getattr(self, "feature_names_in_", range(table.shape[1])))
        codes = np.unique(checks.finite_array("missing_values", self.missing_values))
        user = table_rows.Table(
            table, names, targets, weight, counts, table_rows.group_numbers(groups, len(table)), codes
        )
        splits = None
        if self.cv is not None and not continued:
            splits = given_splits(self.cv, X, y, user.groups, len(table), loss.is_for_classes)
        holds_out = not continued and (settings.ridge is None or groups is not None)
        with workers:
            prepared = table_rows.prepare(user, self.columns_ if continued else None, splits, holds_out, loss, rng)
            self.columns_ = prepared.columns
            given = Given(
                prepared.columns,
                prepared.rows,
                prepared.splits,
                self._output_function(),
                self._output_names(targets.shape[1]),
                loss,
                self.loss,
                self._checked_transform(),
                constraints,
                lambda points: self.columns_.expand(Fitted._checked_table(self, points)),
            )
            if continued:
                result = continue_fit(given, self._encoding, self._states(settings), settings, workers, rng)
            else:
                result = fit(given, settings, workers, rng)
            self._keep(result, given, continued)
        self.columns_ = prepared.lasting_columns
        self.set_aside_, alarms, remarks = notes.describe(
            prepared, result, self.target_names_, getattr(X, "index", None)
        )
        self.notes_ = alarms + remarks
        self._accept_parts()
        for message in alarms:
            warnings.warn(message, stacklevel=3)

    def _keep(self, result: Result, given: Given, continued: bool) -> None:
        self.input_knees_, self.input_scaling_, self.log_targets_, self.output_scaling_ = result.encoding
        states = [member.state for member in result.members]
        self.networks_ = [state.network for state in states]
        self.ridges_ = [state.ridge for state in states]
        self.loss_curves_ = [state.curve for state in states]
        self.n_iter_ = max(map(len, self.loss_curves_))
        self._noises = np.array([[state.noise, *state.balance] for state in states])
        self._error_bars = result.error_bars
        self.held_out_ = result.held_out
        self._held_out_values = result.held_out_values
        self.search_: dict[str, np.ndarray] = self.search_ if continued else result.search
        columns = given.columns
        self.feature_importances_ = importances(self.networks_, result.task.rows.X, columns.owners, len(columns.names))
        domain = Domain.of(given.rows.X, len(columns.numeric), result.encoding)
        self._domain = self._domain.joined(domain) if continued and self._domain is not None else domain

    def _can_continue(self) -> bool:
        """Not if networks that a fit chose cannot take the constraints that were added since. It warns of that."""
        constraints = as_constraints(self.constraints)
        activations = {getattr(network.architecture, "activation", "tanh") for network in self.networks_}
        may_fall = self.activation == "auto" and not all(ACTIVATIONS[name].monotone for name in activations)
        has_fixed_units = not all(np.isfinite(ridge).all() for ridge in self.ridges_)
        if (has_fixed_units and constraints) or (may_fall and any(each.needs == "signs" for each in constraints)):
            warnings.warn(
                "the fitted networks cannot take these constraints, so this fit starts afresh: "
                "a first fit with warm_start=True chooses networks that can",
                stacklevel=3,
            )
            return False
        return True

    def _states(self, settings: Settings) -> list[State]:
        """Those that a warm start continues from."""
        curved = [each.architecture for each in self.networks_ if len(getattr(each.architecture, "layers", ())) != 2]
        if settings.n_networks not in (None, len(self.networks_)) or not all(map(settings.allows, curved)):
            raise ValueError(
                "warm_start continues the fitted networks, so their number and shape cannot change, "
                "nor their activation: set warm_start=False"
            )
        parts = zip(self.networks_, self.ridges_, self._noises, strict=True)
        return [State(network, ridge, noises[1:], float(noises[0])) for network, ridge, noises in parts]

    def _name_targets(self, names: list[str], continued: bool) -> None:
        if not (continued and self.target_names_):
            self.target_names_ = names
        elif names and names != self.target_names_:
            raise ValueError(
                f"warm_start continues the fitted networks, so y must hold {self.target_names_}, in that order, "
                f"not {names}: pass those columns, or set warm_start=False"
            )

    def _settings(self) -> Settings:
        def is_auto(value: Any) -> bool:
            return isinstance(value, str) and value == "auto"

        hidden = None
        if not is_auto(self.hidden):
            sizes: Any = (self.hidden,) if np.ndim(self.hidden) == 0 else self.hidden
            hidden = tuple(checks.integer("each of hidden", size) for size in sizes)
        activation = checks.choice("activation", self.activation, ["auto", *ACTIVATIONS])
        return Settings(
            hidden,
            None if activation == "auto" else activation,
            checks.choice("architecture", self.architecture, ("mlp", "rbf")) == "rbf",
            None if is_auto(self.method) else as_method(self.method),
            None if is_auto(self.ridge) else checks.number('ridge, unless it is "auto",', self.ridge, low_allowed=True),
            None if self.max_epochs is None else checks.integer("max_epochs", self.max_epochs),
            None if is_auto(self.n_networks) else checks.integer("n_networks", self.n_networks),
            bool(self.warm_start),
        )

    def _checked_transform(self) -> str | None:
        return None

    def _checked_loss(self) -> Loss:
        classifies = self.__sklearn_tags__().estimator_type == "classifier"
        if self.loss == "auto":
            return as_loss("cross-entropy" if classifies else "squared")
        loss = as_loss(self.loss)
        if loss.is_for_classes != classifies:
            names = ", ".join(f'"{name}"' for name, kind in LOSSES.items() if kind.is_for_classes == classifies)
            raise ValueError(f"a {type(self).__name__} cannot take the loss {self.loss!r}; it can take {names}")
        return loss

    def _targets(self, y: Any, weight: Floats, continued: bool) -> tuple[Floats, Floats]:
        """Note what y is like. Return it as (rows, network outputs), and the rows' final weights."""
        raise NotImplementedError

    def _output_names(self, n_outputs: int) -> Sequence[Any]:
        raise NotImplementedError

    def _checked_table(self, X: Any) -> Any:
        """As elsewhere in scikit-learn, the columns must be in the order of training."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        X = as_pandas(X)
        table = as_table(X, bool(self.columns_.categories))
        given = X.columns.tolist() if hasattr(X, "iloc") else list(getattr(X, "columns", range(table.shape[1])))
        if given != self.columns_.names:  # scikit-learn is slow to say that all is well
            validate_data(self, X if hasattr(X, "columns") else table, reset=False, skip_check_array=True)
        return table

    def to_tree(self) -> dict[str, Any]:
        check_is_fitted(self)
        if isinstance(self.loss, Loss) and type(self.loss) not in LOSSES.values():
            raise ValueError(f"a model with the loss {self.loss!r} cannot be saved until that class has its own `name`")
        parameters = {
            name: value.to_tree() if isinstance(value, Method | Loss) else value
            for name, value in self.get_params(deep=False).items()
        }
        parameters |= {
            "constraints": numbered(each.to_tree() for each in as_constraints(self.constraints)),
            "random_state": self.random_state if isinstance(self.random_state, Integral) else None,
            "cv": self.cv if isinstance(self.cv, Integral) else None,
        }
        return super().to_tree() | {
            "parameters": parameters,
            "loss_curves": numbered(self.loss_curves_),
            "ridges": numbered(self.ridges_),
            "noises": self._noises,
            "importances": getattr(self, "feature_importances_", None),
            "held_out": self.held_out_,
            "set_aside": self.set_aside_,
            "notes": np.array(self.notes_, object),
            "search": self.search_,
        }

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        parameters = dict(tree["parameters"])
        parameters["constraints"] = tuple(map(Constraint.from_tree, parameters["constraints"].values()))
        if isinstance(parameters["method"], dict):
            parameters["method"] = Method.from_tree(parameters["method"])
        if isinstance(parameters.get("loss"), dict):
            parameters["loss"] = as_loss(parameters["loss"])
        for name in ("hidden", "missing_values"):
            if np.ndim(parameters.get(name, 0)):
                parameters[name] = tuple(parameters[name].tolist())
        self = super().from_tree(tree)
        if "target_transform" in self.get_params():
            parameters.setdefault("target_transform", None)  # a file leaves out None, and format 1 had no transform
        self.set_params(**parameters)
        self.n_features_in_ = len(self.columns_.names)
        self.loss_curves_ = list(tree["loss_curves"].values())
        self.n_iter_ = max(map(len, self.loss_curves_))
        self.search_ = tree["search"]
        tree = _migrated(tree, self.networks_) if "choice" in tree else tree
        self.ridges_ = list(tree["ridges"].values())
        self._noises = tree["noises"]
        shapes = [np.shape(each) for each in (*self.ridges_, self._noises)]
        n_outputs = len(self.log_targets_)
        if shapes != [*(each.weights.shape for each in self.networks_), (len(self.networks_), 1 + n_outputs)]:
            raise ValueError("its ridges are not those of its networks")
        if "importances" in tree:
            self.feature_importances_ = tree["importances"]
        self.held_out_ = tree["held_out"]
        self.set_aside_ = tree["set_aside"]
        self.notes_ = tree["notes"].tolist()
        return self

    def _read_network(self, tree: dict[str, Any]) -> Network:
        return Network.from_tree(tree)

    def to_onnx(self, path: PathLike | None = None, dtype: DTypeLike = np.float64) -> Any:
        """Export an MLP model with numeric inputs as ONNX. It needs `cln[onnx]`.

        Parameters
        ----------
        path : str or path, optional
            A file to write it to.
        dtype : {np.float64, np.float32}, default=np.float64
            float32 is refused if, on 1,000 random inputs, it changes a prediction by over 0.001 of the target's
            standard deviation, or a probability by over 0.001.

        Returns
        -------
        onnx.ModelProto
            Its input "X" is (rows, features), in your units. A regressor's output is "prediction" (rows, outputs);
            a classifier's are "label" and "probabilities".

        Examples
        --------
        >>> model = cln.Regressor(2, ridge=0.1, random_state=0).fit([[0], [1], [2]], [0, 1, 4])
        >>> [output.name for output in model.to_onnx("model.onnx").graph.output]
        ['prediction']
        """
        from cln.estimators.export import to_onnx

        check_is_fitted(self)
        self._check_parts()
        return to_onnx(self, path, dtype)


def _migrated(tree: dict[str, Any], networks: list[Network]) -> dict[str, Any]:
    """The parts that format 1 lacks. It has one ridge for the networks with hidden units, and one for the others."""
    choice = tree["choice"]
    n_curved = len(networks) - choice["n_linear"]
    ridges = [choice["ridge"] if place < n_curved else choice["linear_ridge"] for place in range(len(networks))]
    return {
        "ridges": numbered(ridge * each.architecture.penalised() for ridge, each in zip(ridges, networks, strict=True)),
        "noises": np.ones((len(networks), 1 + networks[0].architecture.n_outputs)),
        "held_out": {},
        "set_aside": np.empty(0, np.int64),
        "notes": np.empty(0, object),
    }


def _checked_weight(sample_weight: ArrayLike | None, n_rows: int) -> Floats:
    if sample_weight is None:
        return np.ones(n_rows)
    given = np.asarray(sample_weight)
    weight = checks.vector("sample_weight", given if given.ndim else np.full(n_rows, given), n_rows)
    if weight.min() < 0.0:
        raise ValueError("sample_weight must not be negative")
    return weight


def _check_features(constraints: Sequence[Constraint], X: Any) -> None:
    """Only text counts as a column's name, so a number is a position."""
    labels = list(getattr(X, "columns", ()))
    for each in constraints:
        key = getattr(each, "feature", None)
        if isinstance(key, Integral) and key in labels and labels.index(key) != key:
            raise ValueError(
                f"{each} could mean the column at that position, or the one with that number for a name: "
                "give the columns names of text"
            )


def _given_names(y: Any) -> list[str]:
    """The names of a DataFrame's columns or of a Series, if they are text."""
    names: list[Any] = list(y.columns) if hasattr(y, "columns") else [getattr(y, "name", None)]
    return names if all(isinstance(name, str) for name in names) else []
