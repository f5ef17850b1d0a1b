"""How far a new observation may lie from a regressor's prediction, in the networks' units."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from cln._typing import Floats, Integers
from cln.estimators.fitted import numbered
from cln.models.network import Network

NORMAL_SCORES = np.linspace(-4.0, 4.0, 41)
_NUMBERS_AT_ONCE = 250_000


class ErrorBars(NamedTuple):
    """The variance is ``(that of the weights + noise) * factor * exp(the correction networks' mean)``."""

    draws: list[Floats]
    """For each network, (draws, n_weights): errors that its weights may have."""
    noise: Floats
    factor: Floats
    corrections: list[Network]
    """They take the inputs `correction_inputs`, and then the outputs. There are none if the noise is even."""
    correction_inputs: Integers
    quantiles: Floats
    """(outputs, NORMAL_SCORES): those of the errors over their standard deviations."""
    gap_inputs: Integers = np.empty(0, np.int64)
    """The indicators of missing values. Where one is set, the variance is `gap_factor` times as large."""
    gap_factor: float = 1.0

    def deviations(self, networks: Sequence[Network], inputs: Floats, outputs: Floats) -> Floats:
        """(rows, outputs), where `outputs` is the networks' mean. It is never less than their own scatter."""
        pairs = zip(networks, self.draws, strict=True)
        variances = sum(weight_variances(network, draws, inputs) for network, draws in pairs) / len(networks)
        variances = (variances + self.noise) * self.factor * self.correction(inputs, outputs)
        variances[(inputs[:, self.gap_inputs] > 0.0).any(axis=1)] *= self.gap_factor
        scatter = sum(np.square(network.predict(inputs) - outputs) for network in networks) / len(networks)
        return np.sqrt(np.maximum(variances, scatter))

    def correction(self, inputs: Floats, outputs: Floats) -> Floats | float:
        if not self.corrections:
            return 1.0
        features = np.c_[inputs[:, self.correction_inputs], outputs]
        return np.mean([np.exp(network.predict(features)) for network in self.corrections], axis=0)

    def multiples(self, confidence: float) -> Floats:
        """(2, outputs): how many standard deviations an interval's ends are from the prediction, which it holds."""
        score = -NormalDist().inv_cdf(0.5 - 0.5 * confidence)
        ends = np.array([np.interp([-score, score], NORMAL_SCORES, each) for each in self.quantiles]).T
        ends *= max(score / NORMAL_SCORES[-1], 1.0)
        return np.array([np.minimum(ends[0], 0.0), np.maximum(ends[1], 0.0)])

    def suits(self, networks: Sequence[Network]) -> bool:
        """Whether its parts have the shapes that these networks call for."""
        shape = networks[0].architecture
        widths = [np.shape(each)[1:] for each in self.draws]
        corrections = {(each.architecture.n_inputs, each.architecture.n_outputs) for each in self.corrections}
        return (
            widths == [each.weights.shape for each in networks]
            and np.shape(self.noise) == np.shape(self.factor) == (shape.n_outputs,)
            and np.shape(self.quantiles) == (shape.n_outputs, len(NORMAL_SCORES))
            and {*self.correction_inputs.tolist(), *self.gap_inputs.tolist()} <= set(range(shape.n_inputs))
            and corrections <= {(len(self.correction_inputs) + shape.n_outputs, shape.n_outputs)}
        )

    def to_tree(self) -> dict[str, Any]:
        return self._asdict() | {
            "draws": numbered(self.draws),
            "corrections": numbered(each.to_tree() for each in self.corrections),
        }

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> "ErrorBars":
        corrections = [Network.from_tree(each) for each in tree["corrections"].values()]
        parts: dict[str, Any] = tree | {"draws": list(tree["draws"].values()), "corrections": corrections}
        bars = cls(**parts)
        numbers = [*bars.draws, bars.noise, bars.factor, bars.quantiles, np.asarray(bars.gap_factor)]
        if not all(np.isfinite(each).all() for each in numbers):
            raise ValueError("its error bars are not finite")
        return bars


def weight_variances(network: Network, draws: Floats, inputs: Floats) -> Floats:
    """(rows, outputs): the mean square of what `draws` of the weights' errors do to the outputs, to first order."""
    from cln.objectives.laplace import jacobian_times, output_factors  # a plain prediction need not wait for this

    variances = np.empty((len(inputs), network.architecture.n_outputs))
    step = max(_NUMBERS_AT_ONCE // (network.architecture.layout().n_rows * variances.shape[1]), 128)
    for start in range(0, len(inputs), step):
        factors = output_factors(network.architecture, network.weights, inputs[start : start + step])
        variances[start : start + step] = np.square(jacobian_times(factors, draws)).mean(axis=0).T
    return variances
