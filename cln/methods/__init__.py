"""Training methods. Pass one of these to `cln.train` for settings other than the defaults that its name gives."""

from cln.methods.aleco import ALECO
from cln.methods.lbfgs import LBFGS
from cln.methods.lm import LM
from cln.methods.lmam import LMAM, OLMAM
from cln.methods.method import METHODS, Method

__all__ = ["ALECO", "LBFGS", "LM", "LMAM", "METHODS", "OLMAM", "Method"]
