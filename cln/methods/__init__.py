"""Training methods. Pass one of these to `cln.train` for settings other than the defaults that its name gives."""

from cln.methods.constrained_learning.aleco import ALECO
from cln.methods.constrained_learning.escape import Escape
from cln.methods.evolution import GA, CanonicalGA, Memetic
from cln.methods.first_order.adam import Adam
from cln.methods.first_order.conjugate_gradients import FletcherReeves, PolakRibiere
from cln.methods.first_order.delta_bar_delta import DeltaBarDelta
from cln.methods.first_order.momentum import Momentum
from cln.methods.first_order.online_momentum import OnlineMomentum
from cln.methods.first_order.quickprop import Quickprop
from cln.methods.first_order.rprop import RPROP
from cln.methods.lbfgs import LBFGS
from cln.methods.lm import LM
from cln.methods.lmam import LMAM, OLMAM
from cln.methods.method import METHODS, Method

__all__ = [
    "ALECO",
    "GA",
    "LBFGS",
    "LM",
    "LMAM",
    "METHODS",
    "OLMAM",
    "RPROP",
    "Adam",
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
