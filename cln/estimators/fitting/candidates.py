"""The kinds of network that a fit tries. docs/estimators.md says what each is for."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

from cln.estimators.fitting import fourier
from cln.estimators.fitting.cycles import find_cycles
from cln.estimators.fitting.evidence import exact_cost
from cln.estimators.fitting.fourier import Fourier
from cln.estimators.fitting.learner import Learner
from cln.estimators.fitting.rows import evenly
from cln.estimators.fitting.task import Task
from cln.methods.first_order.adam import Adam
from cln.methods.lbfgs import LBFGS
from cln.methods.lm import LM, DampedMethod
from cln.methods.method import Method
from cln.networks.architecture import Architecture
from cln.networks.mlp import MLP
from cln.networks.rbf import RBF
from cln.objectives.problem import pattern_cost

Model = Learner | Fourier

PLAIN_HIDDEN = (50,)
PLAIN_ACTIVATION = "tanh"
_ROUNDS = 40
_TARGETS_TIMES_ROUNDS = 20_000  # more targets are fitted in fewer rounds, down to half of _ROUNDS
_MIN_ROUNDS = 4
_LINEAR_ROUNDS = 12
_DAMPED_EPOCHS = 5
_OTHER_EPOCHS = 50
_SHARED = 1e9  # as `pooling`: one precision for all inputs
FEW_ROWS = 400  # up to here, time is no reason to stop short
MANY_ROWS = 2000
_ROWS_IN_A_CYCLE = 200_000  # some 1,500 steps of Adam
_CYCLES = 4
_ADAM = Adam(rate=0.02, beta2=0.99)  # a short memory, as its cycles are short
_MANY_INPUTS = 20
_MAX_WEIGHTS_FOR_LM = 60
_MAX_LM_PASSES = 120  # the gradients that one step may cost, and still beat L-BFGS on exact data
_FOR_CLASSES = 4  # labels are never exact, so a step is worth this much less
# In multiply-adds, of which a core does some 3e10 a second.
_MAX_LM_STEP_COST = 1e9
_MAX_RUN_COST = 3e11


@dataclass(frozen=True)
class Settings:
    """What the user has fixed. None is for the fit to choose."""

    hidden: tuple[int, ...] | None = None
    activation: str | None = None
    is_rbf: bool = False
    method: Method | None = None
    ridge: float | None = None
    max_epochs: int | None = None
    n_networks: int | None = None
    warm_start: bool = False

    def allows(self, architecture: Architecture) -> bool:
        """Whether a network with hidden units is as the user has fixed."""
        if isinstance(architecture, RBF):
            return self.is_rbf and self.hidden in (None, (architecture.n_units,))
        assert isinstance(architecture, MLP)
        is_shaped = self.hidden in (None, tuple(architecture.layers[1:-1]))
        return not self.is_rbf and is_shaped and self.activation in (None, architecture.activation)

    @property
    def is_open(self) -> bool:
        """Whether the fit may choose any network."""
        return self.hidden is None and self.activation is None and not self.is_rbf


def candidates(task: Task, settings: Settings) -> list[Model]:
    """The first is the one that suits most data."""
    if settings.ridge is not None:
        return [plain(task, settings)]
    n_rows, n_inputs = task.rows.X.shape
    n_outputs = task.rows.y.shape[1]
    narrow = (12 if n_rows <= MANY_ROWS else 16) + min(n_outputs - 1, 16)
    wide = 32 + 2 * min(n_outputs - 1, 16)
    sparsity = max(math.log(n_inputs), 1.0)  # the best of so many idle inputs explains about this much by chance
    needs = {each.needs for each in task.constraints}

    def model(hidden: tuple[int, ...], activation: str, **more: Any) -> Learner:
        return learner(task, settings, _architecture(task, settings, hidden, activation), **more)

    is_slow = not isinstance(settings.method, LM | LBFGS | None)  # too slow to race, and some need hidden units
    if is_slow or settings.is_rbf or not all(each.is_about_outputs for each in task.constraints):
        models = [model(PLAIN_HIDDEN, PLAIN_ACTIVATION)]
    elif not task.has_only_shape_constraints:  # each point takes up weights
        models = [model(PLAIN_HIDDEN, "tanh"), model((narrow, narrow), "tanh")]
    else:
        # A later fit may add `Monotone`, which needs units that never fall.
        smooth = "softplus" if "signs" in needs or settings.warm_start else "silu"
        models = [
            model((narrow, narrow), smooth),
            model((narrow, narrow), "tanh"),
            model((2 * narrow,), smooth),
            model((2 * narrow, narrow // 2), "tanh", steepness=3.0),
            model((wide, wide), "relu", pooling=10.0),
        ]
        if n_inputs > max(2 * n_rows, _MANY_INPUTS):  # too few rows to tell such networks apart, at a high cost
            models[1:] = [model((narrow,), "tanh", pooling=_SHARED)]
        if n_inputs > _MANY_INPUTS:
            models.append(model((narrow // 2,), smooth, sparsity=math.sqrt(sparsity)))
    if is_slow:
        return [*models]
    if settings.is_open and not task.constraints and not settings.warm_start:
        some = task.where(evenly(n_rows, 4 * MANY_ROWS))
        cycles = find_cycles(some.rows.X, some.filled_targets)
        if cycles:
            models.append(model((narrow, narrow), "sine", cycles=cycles))
    found: list[Model] = list(dict.fromkeys(models))
    is_small = n_inputs <= fourier.MAX_INPUTS and n_outputs <= fourier.MAX_OUTPUTS and n_rows <= fourier.MAX_ROWS
    is_plain = task.output == "linear" and task.fits_mean and not task.constraints
    if is_small and is_plain and settings.is_open and settings.method is None and not settings.warm_start:
        found.append(Fourier(n_inputs, n_outputs))
    if task.has_only_shape_constraints and settings.hidden != ():
        found += [linear(task, settings), dataclasses.replace(linear(task, settings), pooling=0.0, sparsity=sparsity)]
    return found


def linear(task: Task, settings: Settings) -> Learner:
    """Bayesian ridge regression, or its logistic form."""
    mlp = MLP([task.rows.X.shape[1], task.rows.y.shape[1]], output=task.output)
    return dataclasses.replace(learner(task, settings, mlp, pooling=_SHARED), rounds=_LINEAR_ROUNDS)


def plain(task: Task, settings: Settings, architecture: Architecture | None = None) -> Learner:
    """With the given ridge, for one long round."""
    architecture = architecture or _architecture(task, settings, PLAIN_HIDDEN, PLAIN_ACTIVATION)
    is_small = architecture.n_weights <= _MAX_WEIGHTS_FOR_LM
    method = settings.method or (LM() if is_small or _needs_lm(task) else LBFGS())
    one_epoch = Learner(architecture, method, 1, 1, ridge=settings.ridge)
    most = _ROUNDS * (_DAMPED_EPOCHS if isinstance(method, DampedMethod) else _OTHER_EPOCHS)
    affordable = int(_MAX_RUN_COST / one_epoch.round_cost(len(task.rows.X)))
    return dataclasses.replace(one_epoch, epochs=settings.max_epochs or max(min(most, affordable), most // 10))


def learner(task: Task, settings: Settings, architecture: Architecture, **more: Any) -> Learner:
    """With its method, and as many rounds as the table's size makes worth their time."""
    n_rows = len(task.rows.X)
    method = settings.method or _method(task, architecture)
    if method is _ADAM:
        result = Learner(architecture, method, math.ceil(_ROWS_IN_A_CYCLE / n_rows), _CYCLES, anneals=True, **more)
    else:
        epochs = _DAMPED_EPOCHS if isinstance(method, LM) else _OTHER_EPOCHS
        rounds = min(max(_TARGETS_TIMES_ROUNDS // task.rows.y.size, _ROUNDS // 2), _ROUNDS)
        result = Learner(architecture, method, epochs, rounds, **more)
    if settings.max_epochs is not None:
        # The evidence needs its rounds more than a round needs its epochs.
        epochs = min(result.epochs, max(settings.max_epochs // result.rounds, _DAMPED_EPOCHS))
        return dataclasses.replace(result, epochs=epochs, rounds=math.ceil(settings.max_epochs / epochs))
    affordable = max(int(_MAX_RUN_COST / result.round_cost(n_rows)), _MIN_ROUNDS)
    return dataclasses.replace(result, rounds=min(result.rounds, affordable))


def _method(task: Task, architecture: Architecture) -> Method:
    """Levenberg-Marquardt while its matrix is cheap and the units are smooth; then L-BFGS; and Adam on many rows."""
    n_rows = len(task.rows.X)
    passes = _MAX_LM_PASSES / (_FOR_CLASSES if task.loss.is_for_classes else 1)
    affordable = min(passes * n_rows * pattern_cost(architecture), _MAX_LM_STEP_COST)
    is_smooth = getattr(architecture, "activation", None) != "relu"
    if (is_smooth and exact_cost(architecture, n_rows) <= affordable) or _needs_lm(task):
        return LM()
    has_hidden_layers = isinstance(architecture, MLP) and len(architecture.layers) > 2
    return _ADAM if n_rows > MANY_ROWS and has_hidden_layers and task.has_only_shape_constraints else LBFGS()


def _needs_lm(task: Task) -> bool:
    return any(each.needs not in (None, *LBFGS.upholds) for each in task.constraints)


def _architecture(task: Task, settings: Settings, hidden: tuple[int, ...], activation: str) -> Architecture:
    n_inputs = task.rows.X.shape[1]
    n_outputs = task.rows.y.shape[1]
    sizes = hidden if settings.hidden is None else settings.hidden
    if not settings.is_rbf:
        return MLP([n_inputs, *sizes, n_outputs], settings.activation or activation if sizes else "tanh", task.output)
    if len(sizes) != 1:
        raise ValueError(f"an RBF net has one hidden layer, so hidden cannot be {sizes!r}")
    return RBF(n_inputs, sizes[0], n_outputs, output=task.output)
