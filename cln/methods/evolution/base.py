"""The checks that the evolutionary methods share."""

from cln.methods.method import Method
from cln.networks.mlp import MLP
from cln.networks.rbf import RBF
from cln.objectives.problem import Problem

MAX_GENES = 100_000_000  # 800 MB


def count_units(architecture: MLP | RBF) -> int:
    """The number of hidden units."""
    return architecture.n_units if isinstance(architecture, RBF) else architecture.layers[1]


class Evolutionary(Method):
    """A method that works on the units of one hidden layer."""

    standardizes = ("inputs",)  # their ranges follow the targets, and their history holds losses
    dtypes = ("float64",)
    population: int

    def check_size(self, problem: Problem) -> None:
        self._limit("weights", self._architecture(problem).n_weights, MAX_GENES)

    def _limit(self, what: str, each: int, limit: int) -> None:
        if self.population * each > limit:
            raise ValueError(
                f"population times {what} must be at most {limit:,}, not {self.population * each:,}: "
                f"use a smaller net, or a population of at most {limit // each:,}"
            )

    def _architecture(self, problem: Problem) -> MLP | RBF:
        architecture = problem.architecture
        if isinstance(architecture, MLP) and len(architecture.layers) == 3:
            return architecture
        if isinstance(architecture, RBF) and architecture.n_units:
            return architecture
        raise ValueError(
            f'"{self.name}" evolves hidden units, so it needs an RBF or an MLP with one hidden layer, '
            f'not {architecture}: use method="lm" or "lbfgs"'
        )

    def _probability(self, name: str) -> None:
        self._number(name, low_allowed=True)
        if getattr(self, name) > 1.0:
            raise ValueError(f"{name} is a probability, so it must be at most 1, not {getattr(self, name)!r}")
