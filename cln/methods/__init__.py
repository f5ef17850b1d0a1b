"""Training methods. Pass one of these to `cln.train` for settings other than the defaults that its name gives."""

from cln.methods.aleco import ALECO
from cln.methods.conjugate_gradients import FletcherReeves, PolakRibiere
from cln.methods.delta_bar_delta import DeltaBarDelta
from cln.methods.escape import Escape
from cln.methods.evolution import GA, CanonicalGA, Memetic
from cln.methods.lbfgs import LBFGS
from cln.methods.lm import LM
from cln.methods.lmam import LMAM, OLMAM
from cln.methods.method import METHODS, Method
from cln.methods.momentum import Momentum
from cln.methods.online_momentum import OnlineMomentum
from cln.methods.quickprop import Quickprop
from cln.methods.rprop import RPROP

__all__ = [
    "ALECO",
    "GA",
    "LBFGS",
    "LM",
    "LMAM",
    "METHODS",
    "OLMAM",
    "RPROP",
    "CanonicalGA",
    "DeltaBarDelta",
    "Escape",
    "FletcherReeves",
    "Memetic",
    "Method",
    "Momentum",
    "OnlineMomentum",
    "PolakRibiere",
    "Quickprop",
]
