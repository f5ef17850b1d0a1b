"""Adam against its rule in NumPy, and what the loop promises of a method that reads mini-batches."""

import dataclasses
import tracemalloc

import numpy as np
import pytest

import cln
from cln._jit import threads
from cln.methods import Adam
from cln.methods.first_order import adam
from cln.objectives import problem as problem_module
from cln.objectives.objective import evaluate_at
from cln.objectives.problem import NetworkObjective, Problem
from cln.training import trainer as trainer_module
from cln.training.trainer import StopRules, Trainer

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (403, 6))
Y = np.column_stack([np.sin(2 * X[:, 0]) + X[:, 1], X[:, 2] * X[:, 3]])
SAMPLE_WEIGHT = RNG.uniform(0.5, 2, len(X))
MLP = cln.MLP([6, 7, 2])
START = RNG.uniform(-0.5, 0.5, MLP.n_weights)


def objective(ridge=0.0):
    return NetworkObjective(Problem.checked(MLP, X, Y, "squared", ridge, SAMPLE_WEIGHT), threads.team_of(1))


def scheduled_rate(method, step, n_batches):
    warmup = method.warmup_epochs * n_batches
    if step < warmup:
        return method.rate * min((step + 1) / warmup, 1)
    if method.decay_epochs is None:
        return method.rate
    return method.rate * (1 + np.cos(np.pi * (step - warmup) / (method.decay_epochs * n_batches - warmup))) / 2


def by_the_rule(method, orders, ridge):
    """The last weights, and each epoch's summed loss."""
    w = START
    m = v = step = 0
    size = min(method.batch_size, len(X))
    losses = []
    for order in orders:
        batches = np.split(order, range(size, len(X), size))
        losses.append(0.0)
        for rows in batches:
            loss, G = cln.Network(MLP, w).loss_and_gradient(X[rows], Y[rows], sample_weight=SAMPLE_WEIGHT[rows])
            G = (G + ridge * MLP.penalised() * w * len(rows) / len(X)) / size
            losses[-1] += loss
            rate = scheduled_rate(method, step, len(batches))
            step += 1
            m = method.beta1 * m + (1 - method.beta1) * G
            v = method.beta2 * v + (1 - method.beta2) * G**2
            direction = m / (1 - method.beta1**step) / (np.sqrt(v / (1 - method.beta2**step)) + method.epsilon)
            w = w - rate * (direction + method.weight_decay * MLP.penalised() * w)
        losses[-1] += ridge / 2 * MLP.penalised() @ w**2
    return w, losses


@pytest.mark.parametrize(
    "method",
    [
        Adam(),
        Adam(0.02, 1),
        Adam(0.02, 37, weight_decay=0.3, beta1=0.5, beta2=0.9, epsilon=1e-3),
        Adam(0.02, 300, warmup_epochs=1.25),
        Adam(0.02, 64, weight_decay=0.1, warmup_epochs=0.5, decay_epochs=3),
        Adam(0.02, 10**6, decay_epochs=5),
    ],
)
@pytest.mark.parametrize("ridge", [0.0, 3.0])
def test_it_follows_its_rule_in_a_new_order_each_epoch(method, ridge):
    orders = []
    trainer = Trainer(objective(ridge), START, method, StopRules(3))
    trainer.run([lambda _: orders.append(trainer.stepper.state["order"].copy())], every_epoch=True)
    assert len({tuple(order) for order in orders}) == 3
    assert (np.sort(orders) == np.arange(len(X))).all()
    weights, losses = by_the_rule(method, orders, ridge)
    np.testing.assert_allclose(trainer.weights, weights, atol=1e-11)
    np.testing.assert_allclose(trainer.history[:, 0], losses, rtol=1e-11)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_missing_targets_are_skipped_and_each_weight_has_its_own_ridge(dtype):
    missing = np.random.default_rng(1).random(Y.shape) < 0.3
    ridge = np.zeros(MLP.n_weights)
    ridge[3] = 1e6
    ends = []
    for y in (Y, np.where(missing, 50.0, Y)):
        problem = dataclasses.replace(Problem.checked(MLP, X, y, "huber"), ridge=ridge, missing=missing, dtype=dtype)
        trainer = Trainer(
            NetworkObjective(problem, threads.team_of(1)), START, Adam(0.05, 16, decay_epochs=20), StopRules()
        )
        ends.append(trainer.run().weights)
    assert np.array_equal(*ends)
    assert np.abs(ends[0]).argmin() == 3


def test_a_pass_in_place_has_the_bits_of_one_over_tiles():
    both = objective(0.5)
    tiled, in_place = np.empty((2, MLP.n_weights))
    assert evaluate_at(both.evaluate, START, tiled) == evaluate_at(both.evaluate_in_place, START, in_place)
    assert np.array_equal(tiled, in_place)


def test_the_run_describes_its_network_and_takes_one_pass_an_epoch():
    run = cln.train(MLP, X, Y, Adam(0.05, 32), ridge=0.1, max_epochs=4)
    assert run.loss == run.network.loss_and_gradient(X, Y, ridge=0.1)[0] != run.history["loss"][-1]
    assert run.max_error == np.abs(run.network.predict(X) - Y).max()
    assert run.passes == 5


@pytest.mark.parametrize("seed", range(5))
def test_an_estimate_that_meets_a_target_is_confirmed(seed):
    method = Adam(0.1, 16)  # noisy enough for the estimate to fall on either side
    free = cln.train(MLP, X, Y, method, max_epochs=30, seed=seed)
    target = np.quantile(free.history["loss"], 0.3)
    run = cln.train(MLP, X, Y, method, target_loss=target, seed=seed)
    assert run.stop == "target_loss"
    assert run.loss <= target


def test_the_schedule_ends_the_run():
    run = cln.train(MLP, X, Y, Adam(0.01, 16, warmup_epochs=2, decay_epochs=10))
    assert (run.stop, run.epochs) == ("schedule", 10)
    assert run.history["rate"][:2] == pytest.approx([0.005, 0.01])
    assert run.history["rate"][-1] < 1e-5


def test_validation_returns_the_best_weights():
    noisy = Y + np.random.default_rng(1).normal(size=Y.shape)
    run = cln.train(MLP, X[:40], noisy[:40], Adam(0.05, 8), validation=(X[40:], noisy[40:]), patience=5)
    assert run.stop == "validation"
    assert run.network.loss_and_gradient(X[40:], noisy[40:])[0] == run.history["validation_loss"].min()


def test_ctrl_c_within_an_epoch_resumes_to_the_same_bits(tmp_path, monkeypatch):
    method = Adam(0.02, 32, weight_decay=0.1, warmup_epochs=1, decay_epochs=4)
    whole = cln.train(MLP, X, Y, method)
    monkeypatch.setattr(adam, "_COST_BETWEEN_PAUSES", 1)
    advance = trainer_module.advance
    calls = []

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) == 20:
            raise KeyboardInterrupt
        return advance(*arguments)

    monkeypatch.setattr(trainer_module, "advance", interrupted)
    with pytest.raises(KeyboardInterrupt):
        cln.train(MLP, X, Y, method, log=tmp_path / "run.h5")
    assert cln.load(tmp_path / "run.h5").epochs == 1
    resumed = cln.train(MLP, X, Y, method, log=tmp_path / "run.h5")
    assert np.array_equal(resumed.network.weights, whole.network.weights)
    assert np.array_equal(resumed.history["loss"], whole.history["loss"])


def test_a_trainer_goes_on_to_the_same_bits_under_a_higher_limit():
    method = Adam(0.02, 32, decay_epochs=6)
    trainer = Trainer(objective(), START, method, StopRules(2)).run()
    trainer.rules = StopRules(6)
    assert np.array_equal(trainer.run().weights, Trainer(objective(), START, method, StopRules(6)).run().weights)


def test_threads_change_no_bit(monkeypatch):
    monkeypatch.setattr(threads, "MIN_COST_PER_THREAD", 1000)
    monkeypatch.setattr(problem_module, "MIN_COST_PER_THREAD", 1000)
    one, two = (cln.train(MLP, X, Y, Adam(0.02, 300), max_epochs=3, n_jobs=n_jobs) for n_jobs in (1, 2))
    assert np.array_equal(one.network.weights, two.network.weights)


def test_monotone_and_bounded_hold_after_every_epoch():
    constraints = [cln.Monotone(2), cln.Bounded(-0.5, 0.5)]
    line = np.zeros((200, 6))
    line[:, 2] = np.linspace(-30, 30, 200)
    runs = []
    y = np.sin(4 * X[:, 2]) + X[:, 1]
    cln.train(cln.MLP([6, 5, 4, 1]), X, y, Adam(0.05, 16), constraints=constraints, max_epochs=15, callback=runs.append)
    for run in runs:
        outputs = run.network.predict(line)[:, 0]
        assert [each.violation for each in run.constraints] == [0.0, 0.0]
        assert np.diff(outputs).min() >= -1e-15
        assert np.abs(outputs).max() <= 0.5
    assert runs[-1].loss < runs[0].loss


def test_it_makes_no_copy_of_the_data():
    inputs = np.random.default_rng(0).normal(size=(20_000, 50))
    mlp = cln.MLP([50, 2, 1])
    problem = Problem.checked(mlp, inputs, inputs[:, 0])

    def train():
        Trainer(NetworkObjective(problem, threads.team_of(1)), np.zeros(mlp.n_weights), Adam(), StopRules(1)).run()

    train()  # compiling takes memory too
    tracemalloc.start()
    train()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.15 * inputs.nbytes


def test_overflow_keeps_the_last_good_weights():
    run = cln.train(cln.Network(MLP, START), X, Y, Adam(1e300))
    assert run.stop == "diverged"
    assert np.array_equal(run.network.weights, START)


@pytest.mark.parametrize(
    "settings",
    [{"rate": 0}, {"batch_size": 0}, {"weight_decay": -1}, {"beta2": 1}, {"warmup_epochs": 3, "decay_epochs": 3}],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        Adam(**settings)
