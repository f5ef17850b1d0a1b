"""Architectures, and networks: architectures with weights."""

from cln.networks.mlp import MLP
from cln.networks.network import Network
from cln.networks.rbf import RBF
from cln.networks.sigma_pi import SigmaPi

__all__ = ["MLP", "RBF", "Network", "SigmaPi"]
