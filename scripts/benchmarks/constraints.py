"""Exact points and slopes beside SLSQP and Cooper, and the time that Monotone adds."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

import cln
from cln._jit.threads import team_of
from cln.objectives.objective import evaluate_at
from cln.objectives.problem import NetworkObjective, Problem
from scripts.benchmarks._timing import best_seconds, one_core
from scripts.benchmarks.monotone import TABLES, load
from scripts.pages import table

MLP = cln.MLP([2, 20, 1])
PENALTY = 30.0
COOPER_STEPS = 5000
SEEDS = range(100, 105)
MANY_POINTS = [([5, 97, 1], 199), ([3, 60, 1], 61)]
KINDS = ("`Through`", "`Slope`", "`Through`, from a free fit")


class Case(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    points: np.ndarray
    wanted: np.ndarray
    sloped: bool
    start: cln.Network
    continued: bool
    seed: int


def _case(kind: int, seed: int) -> Case:
    rng = np.random.default_rng(seed)
    inputs = rng.uniform(-1, 1, (520, 2))
    a, b = inputs.T
    values = np.sin(3 * a) * np.cos(2 * b) + a
    slopes = 3 * np.cos(3 * a) * np.cos(2 * b) + 1
    X = inputs[20:]
    y = values[20:] + 0.1 * rng.standard_normal(500)
    wanted = (values[:20], slopes[:20], values[:20] + 0.3 * rng.standard_normal(20))[kind]
    start = cln.train(MLP, X, y, seed=seed, max_epochs=1000 if kind == 2 else 0).network
    return Case(X, y, inputs[:20], wanted, kind == 1, start, kind == 2, seed)


def _errors(case: Case, weights: np.ndarray) -> np.ndarray:
    hidden, output = MLP.split(weights)
    h = np.tanh(hidden[:, 0] + case.points @ hidden[:, 1:].T)
    v = output[0, 1:]
    return ((1 - h * h) @ (v * hidden[:, 1]) if case.sloped else output[0, 0] + h @ v) - case.wanted


def _jacobian(case: Case, weights: np.ndarray) -> np.ndarray:
    hidden, output = MLP.split(weights)
    inputs = np.column_stack([np.ones(20), case.points])
    v = output[0, 1:]
    h = np.tanh(inputs @ hidden.T)
    gain = 1 - h * h
    if not case.sloped:
        return np.column_stack([((gain * v)[:, :, None] * inputs[:, None]).reshape(20, -1), np.ones(20), h])
    first = (-2 * h * gain * v * hidden[:, 1])[:, :, None] * inputs[:, None]
    first[:, :, 1] += gain * v
    return np.column_stack([first.reshape(20, -1), np.zeros(20), gain * hidden[:, 1]])


def _slsqp(case: Case) -> np.ndarray:
    evaluate = NetworkObjective(Problem.checked(MLP, case.X, case.y), team_of(1)).evaluate

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        gradient = np.empty_like(weights)
        return evaluate_at(evaluate, weights, gradient)[0], gradient

    conditions = {"type": "eq", "fun": partial(_errors, case), "jac": partial(_jacobian, case)}
    options = {"maxiter": 3000, "ftol": 1e-8}
    return minimize(
        loss_and_gradient, case.start.weights, jac=True, method="SLSQP", constraints=conditions, options=options
    ).x


def _cooper(case: Case) -> np.ndarray:
    """With L-BFGS in place of Adam, the loss was about as low and the violation larger."""
    import cooper
    import torch

    torch.set_num_threads(1)
    X, y, points, wanted = map(torch.tensor, case[:4])
    weights = torch.tensor(case.start.weights, requires_grad=True)

    class Fit(cooper.ConstrainedMinimizationProblem):
        def __init__(self) -> None:
            super().__init__()
            self.points = cooper.Constraint(
                cooper.ConstraintType.EQUALITY,
                cooper.formulations.AugmentedLagrangian,
                cooper.multipliers.DenseMultiplier(num_constraints=20, dtype=torch.float64),
                cooper.penalty_coefficients.DensePenaltyCoefficient(torch.tensor(PENALTY, dtype=torch.float64)),
            )

        def compute_cmp_state(self) -> "cooper.CMPState":
            hidden = weights[:60].view(20, 3)
            bias = weights[60]
            v = weights[61:]
            residuals = torch.tanh(torch.addmm(hidden[:, 0], X, hidden[:, 1:].T)) @ v + bias - y
            h = torch.tanh(torch.addmm(hidden[:, 0], points, hidden[:, 1:].T))
            errors = ((1 - h * h) @ (v * hidden[:, 1]) if case.sloped else bias + h @ v) - wanted
            observed = {self.points: cooper.ConstraintState(violation=errors)}
            return cooper.CMPState(loss=0.5 * residuals @ residuals, observed_constraints=observed)

    problem = Fit()
    primal = torch.optim.Adam([weights], lr=0.02)
    dual = torch.optim.SGD(problem.dual_parameters(), 1.0, maximize=True)
    optimizer = cooper.optim.AlternatingDualPrimalOptimizer(problem, primal, dual)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(primal, COOPER_STEPS)
    for _ in range(COOPER_STEPS):
        optimizer.roll()
        schedule.step()
    return weights.detach().numpy()


def _cln(case: Case, target: float | None) -> np.ndarray:
    constraint = cln.Slope(case.points, 0, case.wanted) if case.sloped else cln.Through(case.points, case.wanted)
    model = case.start if case.continued else MLP  # the seed gives the same initial weights
    return cln.train(
        model, case.X, case.y, constraints=[constraint], target_loss=target, seed=case.seed
    ).network.weights


def _score(solve: Callable[[Case], np.ndarray], case: Case) -> tuple[float, float, float]:
    """Seconds, loss and largest violation."""
    started = time.perf_counter()
    weights = solve(case)
    seconds = time.perf_counter() - started
    return seconds, cln.Network(MLP, weights).loss_and_gradient(case.X, case.y)[0], np.abs(_errors(case, weights)).max()


def _points_table() -> str:
    rows = []
    for kind, name in enumerate(KINDS):
        cases = [_case(kind, seed) for seed in SEEDS]
        _cln(cases[0], None)  # loads the kernels
        slsqp = np.array([_score(_slsqp, case) for case in cases])
        ours = np.array(
            [_score(partial(_cln, target=1.02 * peer[1]), case) for case, peer in zip(cases, slsqp, strict=True)]
        )
        cooper = np.array([_score(_cooper, case) for case in cases[:2]])
        for solver, scores in (("SLSQP", slsqp), ("Cooper", cooper), ("cln", ours)):
            seconds, loss, violation = scores.T
            ratio = loss / slsqp[: len(loss), 1]
            lead = slsqp[: len(loss), 0] / seconds
            spread = f"{np.median(lead):.3g} ({lead.min():.3g})", f"{np.median(ratio):.3f} ({ratio.max():.3f})"
            rows.append(
                [name, solver, np.median(seconds), *spread, f"{np.median(violation):.0e} ({violation.max():.0e})"]
            )
    return table(["conditions", "solver", "seconds", "lead over SLSQP", "loss over SLSQP's", "violation"], rows)


def _many_points_rows(layers: list[int], count: int) -> Iterator[list[object]]:
    rng = np.random.default_rng(7)
    mlp = cln.MLP(layers)
    inputs = rng.uniform(-1, 1, (count + 5003, layers[0]))
    angles = inputs @ np.arange(1.0, layers[0] + 1.0) / 3
    values = np.sin(angles)
    X = inputs[count:]
    y = values[count:] + 0.1 * rng.standard_normal(5003)
    points = inputs[:count]
    slopes = np.cos(angles[:count]) / 3
    for name, known in ("`Through`", cln.Through(points, values[:count])), ("`Slope`", cln.Slope(points, 0, slopes)):
        for method, epochs in ("lm", 30), ("lbfgs", 200):
            free = partial(cln.train, mlp, X, y, method, ridge=0.01, max_epochs=epochs, n_jobs=1)
            run = free(constraints=[known])
            seconds = best_seconds(partial(free, constraints=[known]), 1), best_seconds(free, 1)
            case = "-".join(map(str, layers)), f"{count} {name}", f"`{method}`"
            yield [*case, run.epochs, *seconds, f"{run.constraints[0].violation:.0e}"]


def _many_points_table() -> str:
    rows = [row for layers, count in MANY_POINTS for row in _many_points_rows(layers, count)]
    return table(["net", "conditions", "method", "epochs", "seconds", "free fit", "violation"], rows)


def _monotone_table() -> str:
    rows = []
    for name, directions in TABLES.items():
        X, y = load(name)
        for count in (40, len(X)):
            some = np.random.default_rng(0).permutation(len(X))[:count]
            inputs, targets = ((part[some] - part.mean(axis=0)) / part.std(axis=0) for part in (X, y))
            mlp = cln.MLP([X.shape[1], 50, 1])
            monotone = [cln.Monotone(*each) for each in directions.items()]
            fits = (
                lambda known: cln.Regressor(constraints=known, random_state=0, n_jobs=1).fit(inputs, targets),  # noqa: B023
                lambda known: cln.train(mlp, inputs, targets, "lbfgs", ridge=0.1, constraints=known, n_jobs=1),  # noqa: B023
                lambda known: cln.train(mlp, inputs, targets, ridge=0.1, constraints=known, max_epochs=40, n_jobs=1),  # noqa: B023
            )
            ratios = [best_seconds(partial(fit, monotone), 2) / best_seconds(partial(fit, []), 2) for fit in fits]
            rows.append([name, count, *ratios])
    return table(["table", "rows", "`Regressor`", "`lbfgs`, 1000 epochs", "`lm`, 40 epochs"], rows)


def measure() -> str:
    import cooper  # noqa: F401  (so that loading it is not timed)

    with one_core():
        return f"""
## Constraints

Twenty exact points or slopes on a 2-20-1 net with 500 noisy patterns, on one core, all from the same weights. In the
last case the points are three noise deviations off the data. SLSQP has exact derivatives, cln's compiled loss and up to
3000 iterations. Cooper's augmented Lagrangian has {COOPER_STEPS} Adam steps. cln (`lm`) stops within 2% of SLSQP's
final loss, or after 1000 epochs. Figures are medians over {len(SEEDS)} problems (2 for Cooper), with the worst
in brackets.

{_points_table()}

Many conditions, with 5,003 patterns, beside a free fit allowed as many epochs, which is the limit.

{_many_points_table()}

The time of a monotone fit over that of a free one, with 50 hidden units. `Regressor` chooses its own number of epochs,
which moves its ratio either way.

{_monotone_table()}
"""
