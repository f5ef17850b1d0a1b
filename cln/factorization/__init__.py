"""Approximate real factors of polynomials in two variables."""

from cln.factorization.interface import factorize, splitting_tolerance
from cln.factorization.result import Factorization

__all__ = ["Factorization", "factorize", "splitting_tolerance"]
