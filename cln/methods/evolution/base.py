"""The checks that the evolutionary methods share."""

from cln.methods.method import Method
from cln.networks.mlp import MLP
from cln.networks.objective import Problem
from cln.networks.rbf import RBF


def count_units(architecture: MLP | RBF) -> int:
    return architecture.n_units if isinstance(architecture, RBF) else architecture.layers[1]


class Evolutionary(Method):
    """A method that works on the units of one hidden layer."""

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
