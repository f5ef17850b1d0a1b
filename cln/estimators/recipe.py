"""Choosing the ridge by cross-validation, and training the networks that are averaged."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from cln.constraints import Constraint
from cln.estimators.knowledge import require_met
from cln.estimators.rows import N_FOLDS, Rows, deal
from cln.kernels.threads import allowed_threads
from cln.methods.method import Method
from cln.networks.architecture import Architecture
from cln.networks.network import Network
from cln.training.run import Run
from cln.training.train import train


@dataclass(frozen=True)
class Recipe:
    architecture: Architecture
    loss: str
    method: str | Method
    constraints: tuple[Constraint, ...]
    max_epochs: int | None
    n_jobs: int | None

    def choose_ridge(self, rows: Rows, rng: np.random.Generator) -> tuple[float, dict[str, np.ndarray]]:
        if len(rows.X) < N_FOLDS:
            return 0.01, {}
        folds = deal(rows, self.loss != "squared", rng)
        ridges, losses = 10.0 ** np.arange(1.5, -4, -0.5), []

        def score(fold: int) -> float:
            held = rows.where(folds == fold)
            net = self._train(self.architecture, rows.where(folds != fold), ridge, 200, fold).network
            return net.loss_and_gradient(held.X, held.y, self.loss, 0.0, held.weight, 1)[0]

        for ridge in ridges:  # noqa: B007
            with ThreadPoolExecutor(allowed_threads(self.n_jobs)) as pool:
                losses.append(sum(pool.map(score, range(N_FOLDS))))
            if len(losses) - np.argmin(losses) > 3:
                break
        return float(ridges[np.argmin(losses)]), {"ridge": ridges[: len(losses)], "loss": np.array(losses)}

    def fit(
        self, starts: Sequence[Architecture | Network], rows: Rows, ridge: float, rng: np.random.Generator
    ) -> list[Run]:
        seeds = rng.integers(2**31, size=len(starts))
        with ThreadPoolExecutor(allowed_threads(self.n_jobs)) as pool:
            epochs = self.max_epochs or 1000
            runs = list(pool.map(lambda start, seed: self._train(start, rows, ridge, epochs, seed), starts, seeds))
        for run in runs:
            require_met(run)
        return runs

    def _train(self, start: Architecture | Network, rows: Rows, ridge: float, epochs: int, seed: int) -> Run:
        return train(
            start,
            rows.X,
            rows.y,
            "lbfgs" if self.method == "auto" else self.method,
            loss=self.loss,
            ridge=ridge,
            sample_weight=rows.weight,
            constraints=self.constraints,
            max_epochs=epochs,
            seed=seed,
            n_jobs=1,
        )
