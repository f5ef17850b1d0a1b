"""`cln.train`: the one entry point for every architecture and method."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

import cln._checks as checks
from cln._jit.precision import DTYPES
from cln._jit.threads import threads
from cln.losses import Loss
from cln.losses.loss import as_loss
from cln.methods.method import Method, as_method
from cln.models.network import Network
from cln.networks.architecture import Architecture
from cln.objectives.problem import NetworkObjective, Problem
from cln.objectives.standardization import Standardization, standardize
from cln.storage.atomic import PathLike
from cln.training.progress import is_watched, progress_bar
from cln.training.run import Run
from cln.training.start import Start
from cln.training.trainer import Observer, StopRules, Trainer

if TYPE_CHECKING:
    from cln.constraints import Constraint


def train(
    model: Architecture | Network,
    X: ArrayLike,
    y: ArrayLike,
    method: str | Method = "lm",
    *,
    loss: str | Loss = "squared",
    ridge: float = 0.0,
    sample_weight: ArrayLike | None = None,
    constraints: Sequence[Constraint] = (),
    keep_constraints: bool = True,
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
    dtype: DTypeLike = "float64",
) -> Run:
    """Train a network, by minimising exactly the stated loss on the data as given.

    For the weights ``w``, the objective is::

        sum(sample_weight[p] * loss(network(X[p]), y[p]) for each pattern p) + ridge / 2 * |w|^2

    Parameters
    ----------
    model : MLP, RBF, SigmaPi or Network
        An architecture is initialised from `seed` and the data. A Network is continued, and is itself left unchanged.
    X : array_like of shape (patterns, inputs)
        A vector stands for a single column.
    y : array_like of shape (patterns, outputs)
        A vector stands for a single column.
    method : str or Method, default "lm"
        A name in `cln.methods.METHODS`, or settings such as ``cln.methods.ALECO(step=0.5)``.
    loss : str or Loss, default "squared"
        A name in `cln.losses.LOSSES`, or an instance such as ``cln.losses.Huber(delta=0.5)``. "squared" is half the
        squared error. "cross-entropy" needs logistic or softmax outputs.
    ridge : float, default 0.0
        The weight of the penalty, which leaves out biases, centres and widths.
    sample_weight : array_like of shape (patterns,), optional
        Multiplies each pattern's loss.
    constraints : sequence of Constraint, default ()
        Such as `Monotone`, `Bounded` or `Through`. They hold before the first epoch and after every one. If no weights
        are found that meet them, ``run.stop`` is "unmet".
    keep_constraints : bool, default True
        A Network keeps the constraints that it was trained under, except those that `constraints` replace. False drops
        them, and its `output_range`.
    max_epochs : int, default 1000
        Stop after this many epochs.
    max_seconds : float, optional
        Stop after this much training time.
    target_loss : float, optional
        Stop once the objective is at most this.
    target_max_error : float, optional
        Stop once no output is further than this from its target. The 40-20-40 criterion is 0.4.
    init : ("uniform", float), optional
        ``("uniform", r)`` draws every weight from [-r, r]. By default, the initial weights suit the data's scale.
    validation : (X, y), optional
        Stop once the loss on these has not fallen for `patience` epochs, and return the weights that did best.
    patience : int, default 50
        See `validation`.
    callback : callable, optional
        Called with the `Run` so far after each epoch. Returning True stops the training.
    log : str or path, optional
        An HDF5 file that holds the run as it goes. The same call again resumes it, to the same bits.
    seed : int, default 0
        For the initial weights, and for methods that draw random numbers.
    n_jobs : int, optional
        The most threads to use. By default, the allowed cores are used where they help. It never changes the result.
    dtype : {"float64", "float32"}, default "float64"
        The precision of the patterns and activations while training. "float32" is about twice as fast, and gives the
        loss and the outputs about six digits. The weights, the methods and the constraints stay in float64.

    Returns
    -------
    Run
        The trained `network`, its `loss`, why training stopped, and the history.

    Examples
    --------
    >>> x = np.linspace(-1, 1, 50)
    >>> run = cln.train(cln.MLP([1, 6, 1]), x, np.sin(3 * x), target_max_error=0.01)
    >>> run.stop
    'target_max_error'
    >>> run.network.predict([0.5]).round(1)
    array([[1.]])
    """
    method = as_method(method)
    loss = as_loss(loss)
    precision = _checked_dtype(dtype, method)
    start = Start(model, init, method)
    rules = StopRules(max_epochs, max_seconds, target_loss, target_max_error, patience)
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of the run, not {callback!r}")
    keep = checks.flag("keep_constraints", keep_constraints)
    if _involves_constraints(model, constraints, keep):
        from cln.constraints._solver.start import ConstrainedStart  # a free run need not wait for this import

        start = ConstrainedStart(start, constraints, keep, loss)
    problem = start.suit_limits(Problem.checked(start.architecture, X, y, loss, ridge, sample_weight))
    problem = problem.in_precision(precision)
    method.check_size(problem)
    held_out = None if validation is None else _validation_problem(problem, validation)
    rng = np.random.default_rng(checks.integer("seed", seed, minimum=0))
    coordinates = standardize(problem, method.standardizes)
    _check_range(coordinates.problem)
    weights = start.initial_weights(coordinates, rng)
    rules = _internal_rules(rules, coordinates)

    with ExitStack() as stack:
        team = stack.enter_context(threads(n_jobs, method.parallel_cost(problem)))
        validate = None if held_out is None else method.evaluator(NetworkObjective(coordinates.convert(held_out), team))
        objective = NetworkObjective(coordinates.problem, team)
        make_trainer = functools.partial(Trainer, objective, rng=rng, validate=validate)
        trainer, report, inputs = start.prepare(make_trainer, objective, coordinates, weights, rules)

        observers: list[Observer] = []
        if callback is not None:
            observers.append(lambda _: _is_true(callback(report(trainer))))
        if log is not None and inputs is not None:
            from cln.training.checkpoint import identity, logging_to

            inputs = [method, seed, weights, *inputs]
            for each in filter(None, [problem, held_out]):
                inputs += [each.architecture, each.X, each.y, each.sample_weight, *loss.to_tree().values(), each.ridge]
            inputs += coordinates.weight_map or ()  # the checkpoint is in those coordinates
            if precision != "float64":  # logs from before there was a choice still match
                inputs.append(precision)
            observers.append(stack.enter_context(logging_to(log, trainer, report, identity(inputs))))
        if is_watched():
            observers.append(stack.enter_context(progress_bar(coordinates.loss_unit)))
        return report(trainer.run(observers, every_epoch=callback is not None))


def _checked_dtype(dtype: DTypeLike, method: Method) -> str:
    """The name of a precision that the method can work in."""
    is_numpy = isinstance(dtype, np.dtype) or dtype is np.float32 or dtype is np.float64
    name = checks.choice("dtype", np.dtype(dtype).name if is_numpy else dtype, DTYPES)
    if name not in method.dtypes:
        raise ValueError(
            f'method "{method.name}" cannot work in {name}: leave out dtype, or use "adam", "lbfgs" or "lm"'
        )
    return name


def _involves_constraints(model: Architecture | Network, constraints: object, keep: bool) -> bool:
    """Whether any are given or carried, or a network's bounds are to be dropped."""
    if not isinstance(model, Network):
        return bool(constraints)
    return bool(constraints or model.constraints or (model.architecture.output_range and not keep))


def _check_range(problem: Problem) -> None:
    """Refuse sample weights that float32 would round to zero or to infinity: the loss would mean nothing."""
    if problem.dtype == "float32" and not 1e-25 < problem.sample_weight.max() < 1e25:
        raise ValueError(
            'sample_weight, or a bounded y, is too far from 1 for float32: scale it, or use dtype="float64"'
        )


def _internal_rules(rules: StopRules, coordinates: Standardization) -> StopRules:
    if coordinates.loss_unit == 1.0:
        return rules
    return dataclasses.replace(
        rules,
        target_loss=rules.target_loss and rules.target_loss / coordinates.loss_unit,
        target_max_error=rules.target_max_error and rules.target_max_error / coordinates.error_unit,
    )


def _is_true(answer: object) -> bool:
    """Not any truthy value: `lambda run: file.write(...)` returns a count, and does not mean stop."""
    return isinstance(answer, bool | np.bool_) and bool(answer)


def _validation_problem(training: Problem, validation: tuple[ArrayLike, ArrayLike]) -> Problem:
    if not isinstance(validation, tuple | list) or len(validation) != 2:
        raise ValueError("validation must be a pair (X, y)")
    held_out = Problem.checked(training.architecture, *validation, training.loss, prefix="validation ")
    return held_out.in_precision(training.dtype)
