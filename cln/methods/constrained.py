"""Which methods uphold which constraints, and a method that is kept within them."""

import math
import time
from collections.abc import Callable, Sequence

from cln.constraints import Bounded, Constraint, Maximize, Monotone, Slope, Target, Through
from cln.constraints.knowledge import Knowledge
from cln.methods.aleco import ALECO
from cln.methods.constrained_descent import start_aleco, start_lbfgs
from cln.methods.constrained_lm import start_damped
from cln.methods.lbfgs import LBFGS
from cln.methods.lm import LM
from cln.methods.lmam import LMAM, OLMAM
from cln.methods.method import PASSES, Method, Stepper, Task
from cln.methods.restoring import restore

_LIMITS = (Monotone, Through, Slope, Target)
_ALL = (*_LIMITS, Maximize)

# Bounded is the architecture's work, so every method upholds it. A subclass inherits nothing here: its step differs.
_WITHIN: dict[type[Method], tuple[Callable[..., Stepper], tuple[type[Constraint], ...]]] = {
    LM: (start_damped, _ALL),
    LMAM: (start_damped, _ALL),
    OLMAM: (start_damped, _ALL),
    ALECO: (start_aleco, _ALL),
    LBFGS: (start_lbfgs, _LIMITS),
}
_MOST_RESTORING_STEPS = 2000


def check_upheld(method: Method, constraints: Sequence[Constraint]) -> None:
    """Refuse a constraint that `method` would ignore."""
    for each in constraints:
        able = [kind for kind, (_, upheld) in _WITHIN.items() if isinstance(each, upheld)]
        if not isinstance(each, Bounded) and type(method) not in able:
            names = ", ".join(f'"{kind.name}"' for kind in able)
            raise ValueError(f'method "{method.name}" cannot uphold {each}; these can: {names}')


class Constrained(Method):
    """`method`, kept within `knowledge`. Its `start` moves the weights until they meet the conditions.

    So every epoch's weights obey, and the stop rules and validation need to know nothing of constraints.
    """

    def __init__(
        self, method: Method, knowledge: Knowledge, max_seconds: float | None, conditions: bool = True
    ) -> None:
        vars(self).update(name=method.name, columns=method.columns, uses_blas=method.uses_blas)
        self.method, self.knowledge, self._conditions = method, knowledge, conditions
        self._max_seconds = math.inf if max_seconds is None else max_seconds
        self.passes, self.seconds = 0, 0.0
        """The work done before the first epoch."""

    def start(self, task: Task) -> Stepper:
        task.search.record[PASSES] += self.passes
        if all(isinstance(each, Bounded) for each in self.knowledge.constraints):
            return self.method.start(task)
        region = self.knowledge.region(self._conditions)
        stepper = _WITHIN[type(self.method)][0](self.method, task, self.knowledge, region)
        if len(region.slacks):
            restore(stepper.step, task.search, region, 0)  # so that compiling is not counted as training
            began = time.perf_counter() - self.seconds
            for _ in range(_MOST_RESTORING_STEPS):
                unfinished = restore(stepper.step, task.search, region, 1)
                self.seconds = time.perf_counter() - began
                if not unfinished or self.seconds >= self._max_seconds:
                    break
        return stepper
