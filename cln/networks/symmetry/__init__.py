"""Weight-space symmetry: one representative for each function, and comparing networks up to symmetry."""

from cln.networks.symmetry.comparison import align, equivalent
from cln.networks.symmetry.reduction import canonical

__all__ = ["align", "canonical", "equivalent"]
