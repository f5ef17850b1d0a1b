"""How a method moves within constraints, without knowing which they are.

A method is a direction and a way to accept it. Under constraints it takes the direction from the reduced gradient,
and accepts a point only after that has been brought back to the feasible set. A vector here has an entry for
each weight, followed by any that the constraints need for themselves; its length is called the width.
"""

from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from numba import types
from numpy.typing import NDArray

from cln._jit.closures import Closure, Interface
from cln._linalg.vectors import VECTOR
from cln._typing import Floats
from cln.methods.method import ITERATE, Checks
from cln.methods.trial import TRIAL

if TYPE_CHECKING:
    from cln.methods.lm import Damped

MAX_BACKTRACKS = 50

REDUCE = Interface(types.boolean(ITERATE, VECTOR))
"""(iterate, out) -> finite: begin an epoch, and write the gradient's projection on the tangent space."""
PROJECT = Interface(types.none(VECTOR))
"""(vector): project it on the tangent space of the feasible set."""
PREFER = Interface(types.none(VECTOR, types.float64, VECTOR))
"""(reduced gradient, length, dw): write the descending step of this length that the user's preferences favour."""
SOLVE = Interface(types.float64(ITERATE, VECTOR, types.float64, VECTOR))
"""(iterate, reduced gradient, damping, dw) -> predicted reduction, as `cln.methods.lm.worth_trying` gives it."""
ATTEMPT = Interface(types.float64(TRIAL, ITERATE, VECTOR))
"""(trial, iterate, dw) -> the loss at the feasible point next to weights + dw; infinity if none was found."""


class TangentMoves(NamedTuple):
    """For a method that works from gradients alone."""

    gradient: Floats
    """Where the reduced gradient goes. Its length is the width."""
    reduce: Closure
    project: Closure
    prefer: Closure
    """NO_CLOSURE if there are no preferences."""
    attempt: Closure


class DampedMoves(NamedTuple):
    """For the Levenberg-Marquardt family."""

    gradient: Floats
    reduce: Closure
    solve: Closure
    attempt: Closure


DAMPED_CHECKS: Checks = {"held": lambda held: held <= 2}
"""For the arrays that `Feasible.damped_moves` may carry. In the active set, a weight is free, active or blocking."""


class Feasible(Protocol):
    """What constraints offer to a method. `xi` is the share of the steepest descent that a preferred step keeps."""

    @property
    def limits(self) -> Floats:
        """(2, weights): the least and the greatest value of each weight."""

    def tangent_moves(self, xi: float) -> TangentMoves: ...

    def damped_moves(self, lm: "Damped", weights: Floats, xi: float) -> tuple[DampedMoves, dict[str, NDArray[Any]]]:
        """The moves from these initial weights, and the arrays that they carry from one epoch to the next."""
