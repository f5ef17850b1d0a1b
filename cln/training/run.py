"""The result of training."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from cln._jit.threads import team_of
from cln._typing import Floats
from cln.methods.method import CONVERGED, DIVERGED, PASSES, RUNNING, SCHEDULE_ENDED, Method
from cln.models.network import Network
from cln.objectives.objective import evaluate_at
from cln.objectives.problem import NetworkObjective
from cln.objectives.standardization import Standardization
from cln.training.loop import CALLBACK, EPOCH_LIMIT, NO_IMPROVEMENT, TARGET_ERROR, TARGET_LOSS, TIME_LIMIT
from cln.training.trainer import Trainer

_STOPS = {
    RUNNING: ("running", "incomplete: still running at epoch {epochs}"),
    CONVERGED: ("converged", "converged: no step lowers the loss"),
    DIVERGED: ("diverged", "diverged: numbers overflowed after epoch {epochs}; scale the data or take smaller steps"),
    SCHEDULE_ENDED: ("schedule", "the learning rate has decayed to zero"),
    TARGET_LOSS: ("target_loss", "reached the target loss"),
    TARGET_ERROR: ("target_max_error", "reached the target for the largest error"),
    NO_IMPROVEMENT: ("validation", "the validation loss did not improve for {rules.patience} epochs"),
    EPOCH_LIMIT: ("max_epochs", "reached the limit of {rules.max_epochs} epochs"),
    TIME_LIMIT: ("max_seconds", "reached the time limit of {rules.max_seconds:g} seconds"),
    CALLBACK: ("callback", "stopped by the callback"),
}
_NO_CLOSER = (
    "no closer weights were found: check that the constraints agree, start a larger net afresh or raise tolerance="
)


class Outcome(NamedTuple):
    """How well a network meets one constraint.

    Attributes
    ----------
    name : str
        The constraint, as text.
    violation : float
        For Through, Slope and Target, the largest error in its own units. For Monotone and Bounded, how far the
        weights and the architecture are from guaranteeing it. For Maximize, which demands nothing, 0.
    holds : bool
        Whether the constraint is met.

    Examples
    --------
    >>> X = np.linspace(-1, 1, 20)
    >>> run = cln.train(cln.MLP([1, 3, 1]), X, X**3, constraints=[cln.Monotone(0)], max_epochs=10)
    >>> run.constraints[0].violation, run.constraints[0].holds
    (0.0, True)
    """

    name: str
    violation: float
    holds: bool


@dataclass(frozen=True, eq=False)
class Run:
    """The result of `cln.train`.

    Attributes
    ----------
    network : Network
        The last weights; with validation, those of the least validation loss.
    method : Method
        The method and its settings.
    loss : float
        That network's loss on the training data, including the ridge.
    max_error : float
        Its largest absolute error on the training data.
    epochs : int
        The number of epochs done.
    passes : int
        How often the loss, or the Gauss-Newton matrix, was computed on all patterns.
    seconds : float
        The time spent on training.
    reached_target : bool
        Whether the network meets `target_loss` or `target_max_error`, and every constraint.
    stop : str
        Why training ended: "target_loss", "target_max_error", "converged", "diverged", "validation", "schedule",
        "max_epochs", "max_seconds", "callback" or "running". It is "unmet", whatever ended it, if the network breaks a
        constraint.
    reason : str
        The same as a sentence.
    history : dict of ndarray of shape (epochs,)
        Values after each epoch: "loss", "max_error", "passes", "validation_loss" if there was validation, and the
        method's own.
    constraints : tuple of Outcome
        One for each constraint given, and then for each that a continued network kept.

    Examples
    --------
    >>> X = np.linspace(-1, 1, 20)
    >>> run = cln.train(cln.MLP([1, 4, 1]), X, X**2, max_epochs=5)
    >>> run.stop, run.history["loss"].shape
    ('max_epochs', (5,))
    """

    network: Network = field(repr=False)
    method: Method
    loss: float
    max_error: float
    epochs: int
    passes: int
    seconds: float
    reached_target: bool
    stop: str = field(repr=False)
    reason: str
    history: dict[str, Floats] = field(repr=False)
    constraints: tuple[Outcome, ...] = field(default=(), repr=False)

    def to_tree(self) -> dict[str, Any]:
        """What `cln.save` writes."""
        tree = {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}
        outcomes = {str(index): each._asdict() for index, each in enumerate(self.constraints)}
        return tree | {
            "network": {"constraints": {}} | self.network.to_tree(),
            "method": self.method.to_tree(),
            "constraints": outcomes,
        }

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> "Run":
        """The inverse of `to_tree`."""
        values = {each.name: tree[each.name] for each in dataclasses.fields(cls)}
        outcomes = tuple(Outcome(**each) for each in tree["constraints"].values())
        # Format 1 kept only the constraints' names. Bounds are in the architecture, and Maximize guarantees nothing.
        names = [each.name for each in outcomes if not each.name.startswith(("Bounded(", "Maximize("))]
        unsaved = {name: {"kind": "Unsaved", "name": name} for name in names}
        network = Network.from_tree({"constraints": unsaved} | tree["network"])
        values.update(network=network, method=Method.from_tree(tree["method"]), constraints=outcomes)
        return cls(**values)


class Reporter:
    """Turns a trainer, which works in internal `coordinates`, into a Run whose network carries `constraints`."""

    def __init__(
        self,
        coordinates: Standardization,
        constraints: Sequence[Any],
        outcomes: Callable[[Floats], tuple[Outcome, ...]] | None,
    ) -> None:
        self._outcomes = outcomes
        self._coordinates = coordinates
        self._constraints = constraints

    def units(self, columns: Sequence[str]) -> Floats:
        """What turns each column of a trainer's history into the user's units."""
        coordinates = self._coordinates
        units = {
            "loss": coordinates.loss_unit,
            "validation_loss": coordinates.loss_unit,
            "max_error": coordinates.error_unit,
        }
        return np.array([units.get(name, 1.0) for name in columns])

    def __call__(self, trainer: Trainer) -> Run:
        """The run so far."""
        coordinates = self._coordinates
        record = trainer.iterate.record
        weights = trainer.weights
        stop, reason = _STOPS[trainer.status]
        reason = reason.format(epochs=trainer.epochs, rules=trainer.rules)
        values = trainer.history if coordinates.loss_unit == 1.0 else trainer.history * self.units(trainer.columns)
        history = dict(zip(trainer.columns, values.T, strict=True))
        if not trainer.validating:
            del history["validation_loss"]
        if trainer.validating and trainer.status != RUNNING and trainer.best[0] != trainer.epochs:
            epoch, weights = trainer.best
            loss, max_error = evaluate_at(trainer.iterate.evaluate, weights, np.empty(0))
            reason += f"; the weights are those of epoch {epoch}, the best on validation"
        else:
            loss, max_error = trainer.loss_and_max_error()

        network = Network(coordinates.given.architecture, coordinates.to_user(weights), self._constraints)
        loss *= coordinates.loss_unit
        max_error *= coordinates.error_unit
        # Undoing a shift rounds the biases. That is lost in float32's own rounding, which needs the shifted inputs.
        if coordinates.shifted and trainer.status != RUNNING and coordinates.given.dtype == "float64":
            evaluate = trainer.method.evaluator(NetworkObjective(coordinates.given, team_of(1)))
            loss, max_error = evaluate_at(evaluate, network.weights, np.empty(0))
        reached = trainer.rules.reached(loss / coordinates.loss_unit, max_error / coordinates.error_unit)

        outcomes = () if self._outcomes is None else self._outcomes(weights)
        unmet = [f"{each.name} is off by {each.violation:.3g}" for each in outcomes if not each.holds]
        if unmet:
            limit = trainer.rules.max_seconds
            ending = "time ran out" if limit is not None and trainer.seconds >= limit else _NO_CLOSER
            stop = "unmet"
            reason = f"unmet: {'; '.join(unmet)}; {ending}"
        return Run(
            network,
            trainer.method,
            loss,
            max_error,
            trainer.epochs,
            int(record[PASSES]),
            trainer.seconds,
            reached and not unmet,
            stop,
            reason,
            history,
            outcomes,
        )
