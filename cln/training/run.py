"""The result of training."""

import dataclasses
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from cln.kernels.compiler import Floats
from cln.kernels.objective import evaluate_at
from cln.methods.method import CONVERGED, DIVERGED, MAX_ERROR, PASSES, RUNNING, Method
from cln.networks.architecture import Architecture
from cln.networks.network import Network
from cln.training.loop import CALLBACK, EPOCH_LIMIT, NO_IMPROVEMENT, TARGET_ERROR, TARGET_LOSS, TIME_LIMIT
from cln.training.trainer import Trainer

if TYPE_CHECKING:
    from cln.constraints import Outcome

_STOPS = {
    RUNNING: ("running", "incomplete: still running at epoch {epochs}"),
    CONVERGED: ("converged", "converged: no step lowers the loss"),
    DIVERGED: ("diverged", "diverged: numbers overflowed after epoch {epochs}; scale the data or take smaller steps"),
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


@dataclass(frozen=True, eq=False)
class Run:
    """What `cln.train` returns.

    network: the last weights; with validation, those of the least validation loss.
    loss, max_error: that network's on the training data. The loss includes the ridge.
    epochs, passes, seconds: the work done. A pass computes the loss, or the Gauss-Newton matrix, on all patterns.
    reached_target: whether that network meets `target_loss` or `target_max_error`, and every constraint.
    stop, reason: why training ended, as a word and as a sentence. The words are "target_loss", "target_max_error",
        "converged", "diverged", "validation", "max_epochs", "max_seconds", "callback" and "running"; and "unmet",
        whatever else ended it, if that network breaks a constraint.
    constraints: for each one given, in order, its `name`, its `violation` and whether it `holds`.
    history: arrays (epochs,) of values after each epoch: "loss", "max_error", "passes", "validation_loss" if there
        was validation, and the method's own.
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
    constraints: tuple["Outcome", ...] = field(default=(), repr=False)

    @classmethod
    def of(cls, trainer: Trainer, architecture: Architecture) -> "Run":
        """The run so far."""
        record, weights = trainer.search.record, trainer.weights
        loss, max_error = trainer.loss, float(record[MAX_ERROR])
        stop, reason = _STOPS[trainer.status]
        reason = reason.format(epochs=trainer.epochs, rules=trainer.rules)
        history = dict(zip(trainer.columns, trainer.history.T, strict=True))
        if not trainer.validating:
            del history["validation_loss"]
        elif trainer.status != RUNNING and trainer.best[0] != trainer.epochs:
            epoch, weights = trainer.best
            loss, max_error = evaluate_at(trainer.search.evaluate, weights, np.empty(0))
            reason += f"; the weights are those of epoch {epoch}, the best on validation"
        outcomes = trainer.method.outcomes(weights)
        if unmet := [f"{each.name} is off by {each.violation:.3g}" for each in outcomes if not each.holds]:
            ending = (
                "time ran out"
                if (limit := trainer.rules.max_seconds) is not None and trainer.seconds >= limit
                else _NO_CLOSER
            )
            stop, reason = "unmet", f"unmet: {'; '.join(unmet)}; {ending}"
        return cls(
            Network(architecture, weights),
            trainer.method.chosen,
            loss,
            max_error,
            trainer.epochs,
            int(record[PASSES]),
            trainer.seconds,
            trainer.rules.reached(loss, max_error) and not unmet,
            stop,
            reason,
            history,
            outcomes,
        )

    def to_tree(self) -> dict[str, Any]:
        """What `cln.save` writes."""
        tree = {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}
        outcomes = {str(index): each._asdict() for index, each in enumerate(self.constraints)}
        return tree | {"network": self.network.to_tree(), "method": self.method.to_tree(), "constraints": outcomes}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> "Run":
        """The inverse of `to_tree`."""
        from cln.constraints import Outcome

        values = {each.name: tree[each.name] for each in dataclasses.fields(cls)}
        values.update(network=Network.from_tree(tree["network"]), method=Method.from_tree(tree["method"]))
        values.update(constraints=tuple(Outcome(**each) for each in tree["constraints"].values()))
        return cls(**values)
