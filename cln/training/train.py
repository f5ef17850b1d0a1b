"""`cln.train`: the one entry point for every architecture and method."""

import functools
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from cln.kernels.compiler import Floats
from cln.kernels.threads import threads
from cln.methods.method import Method, as_method
from cln.networks import checks
from cln.networks.architecture import Architecture
from cln.networks.network import Network
from cln.networks.objective import NetworkObjective, Problem
from cln.storage.atomic import PathLike
from cln.training.progress import is_watched, progress_bar
from cln.training.run import Run
from cln.training.trainer import Observer, StopRules, Trainer

if TYPE_CHECKING:
    from cln.constraints import Constraint

_PATTERNS_FOR_INIT = 4096


def train(
    model: Architecture | Network,
    X: ArrayLike,
    y: ArrayLike,
    method: str | Method = "lm",
    *,
    loss: str = "squared",
    ridge: float = 0.0,
    sample_weight: ArrayLike | None = None,
    constraints: Sequence["Constraint"] = (),
    max_epochs: int = 1000,
    max_seconds: float | None = None,
    target_loss: float | None = None,
    target_max_error: float | None = None,
    init: tuple[str, float] | None = None,
    validation: tuple[ArrayLike, ArrayLike] | None = None,
    patience: int = 50,
    callback: Callable[[Run], bool | None] | None = None,
    log: PathLike | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
) -> Run:
    """Minimise exactly the stated loss on the data as given, and return a `Run`.

    model: an architecture, which is initialised from `seed` and the data; or a Network, which is continued.
    X, y: (patterns, inputs) and (patterns, outputs). A vector stands for a single column.
    method: a name in `cln.methods.METHODS`, or settings such as `cln.methods.ALECO(step=0.5)`.
    loss: "squared" (half the sum of squared errors) or "cross-entropy" (summed; for logistic or softmax outputs).
    ridge: adds ridge / 2 * |w|^2 over all weights but biases, centres and widths.
    sample_weight: (patterns,), multiplies each pattern's loss.
    constraints: Monotone, Bounded, Through, Slope, Target and Maximize. The weights are made to obey before the first
        epoch, and every epoch keeps them so. `run.stop` is "unmet" if that could not be done.
    max_epochs, max_seconds: limits. target_loss, target_max_error: stop on reaching either (40-20-40 is 0.4).
    init: ("uniform", r) draws every weight from [-r, r], as the papers do.
    validation: (X, y). Stop once their loss has not fallen for `patience` epochs, and return the best weights.
    callback: called with the run so far after each epoch; returning True stops.
    log: an HDF5 file that holds the run as it goes. The same call again resumes it, to the same bits.
    n_jobs: the most threads; None uses the allowed cores where they help. It never changes the result.
    """
    architecture = model.architecture if isinstance(model, Network) else model
    if not isinstance(architecture, Architecture):
        raise TypeError(f"model must be an MLP, RBF, SigmaPi or Network, not {type(model).__name__}")
    method = as_method(method)
    rules = StopRules(max_epochs, max_seconds, target_loss, target_max_error, patience)
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of the run, not {callback!r}")
    known: Sequence[Constraint] = ()
    if constraints:
        from cln.training import obeying  # a free run need not wait for it

        known, architecture = obeying.checked(constraints, architecture, method, loss)
    problem = Problem.checked(architecture, X, y, loss, ridge, sample_weight)
    method.check_size(problem)
    held_out = None if validation is None else _validation_problem(architecture, validation, loss)
    rng = np.random.default_rng(checks.whole("seed", seed, least=0))
    weights = _initial_weights(model, problem, init, rng)

    with ExitStack() as stack:
        team = stack.enter_context(threads(n_jobs, method.parallel_cost(problem)))
        validate = None if held_out is None else NetworkObjective(held_out, team).evaluate
        objective = NetworkObjective(problem, team)
        make_trainer = functools.partial(Trainer, objective, rng=rng, validate=validate)
        if known:
            trainer, knowledge = obeying.start(make_trainer, objective, known, model, weights, init, method, rules)
            asked, log = knowledge.identity, log if knowledge.met_by(trainer.weights) else None  # nothing to resume
        else:
            trainer, asked = make_trainer(weights, method, rules), []
        observers: list[Observer] = []
        if callback is not None:
            observers.append(lambda _: _is_true(callback(Run.of(trainer, architecture))))
        if log is not None:
            from cln.training.checkpoint import identity, logging_to

            problems = (vars(each).values() for each in (problem, held_out) if each is not None)
            run_identity = identity([method, seed, weights, *asked, *(part for parts in problems for part in parts)])
            observers.append(stack.enter_context(logging_to(log, trainer, architecture, run_identity)))
        if is_watched():
            observers.append(stack.enter_context(progress_bar()))
        return Run.of(trainer.run(observers, every_epoch=callback is not None), architecture)


def _is_true(answer: object) -> bool:
    """Not any truthy value: `lambda run: file.write(...)` returns a count, and does not mean stop."""
    return isinstance(answer, bool | np.bool_) and bool(answer)


def _validation_problem(architecture: Architecture, validation: tuple[ArrayLike, ArrayLike], loss: str) -> Problem:
    if not isinstance(validation, tuple | list) or len(validation) != 2:
        raise ValueError("validation must be a pair (X, y)")
    return Problem.checked(architecture, validation[0], validation[1], loss, prefix="validation ")


def _initial_weights(
    model: Architecture | Network, problem: Problem, init: tuple[str, float] | None, rng: np.random.Generator
) -> Floats:
    if isinstance(model, Network):
        if init is not None:
            raise ValueError("init cannot apply to a Network, which is continued: pass its architecture to start anew")
        return checks.vector("the network's weights", model.weights, model.architecture.n_weights)
    if init is None:
        n = len(problem.X)
        some = slice(None) if n <= _PATTERNS_FOR_INIT else rng.integers(n, size=_PATTERNS_FOR_INIT)
        return model.initial_weights(problem.X[some], problem.y[some], rng)
    if not isinstance(init, tuple | list) or len(init) != 2 or init[0] != "uniform":
        raise ValueError(f'init must be None or ("uniform", radius), not {init!r}')
    radius = checks.number("init's radius", init[1])
    return rng.uniform(-radius, radius, model.n_weights)
