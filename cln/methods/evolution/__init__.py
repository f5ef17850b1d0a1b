"""Methods that evolve a population of RBF or one-hidden-layer perceptron nets."""

from cln.methods.evolution.ga import GA, CanonicalGA
from cln.methods.evolution.memetic import Memetic

__all__ = ["GA", "CanonicalGA", "Memetic"]
