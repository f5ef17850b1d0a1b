"""Laying out a population, and the cache of its units' values, for the fitness kernel."""

import numpy as np

from cln._simd.tiles import WIDTH, new_rows
from cln._typing import Floats, Integers
from cln.methods.evolution.population import UNCACHED, Fitness, Population, fill_perceptrons, fill_radial
from cln.networks.mlp import MLP
from cln.networks.rbf import RBF
from cln.objectives.problem import NetworkObjective

CACHE_BYTES = 2**28
"""The most memory for units' values. On the rest of the data, each distinct unit is computed once a generation."""
_MAX_PARTS = 64


def new_population(architecture: MLP | RBF, weights: Floats, size: int, midpoint: float) -> Population:
    """The first individual is the net with these weights. There is a spare slot for each child's new unit."""
    hidden, outputs = architecture.split(weights)
    n_units = len(hidden)
    pool = np.zeros((size * (n_units + 1), hidden.shape[1] + len(outputs)))
    pool[:n_units] = np.hstack([hidden, outputs[:, 1:].T])
    if isinstance(architecture, RBF):
        pool[:, architecture.n_inputs] = np.abs(pool[:, architecture.n_inputs])
    biases = np.zeros((size, len(outputs)))
    biases[0] = outputs[:, 0] + midpoint * outputs[:, 1:].sum(axis=1)
    return Population(pool, np.arange(size * n_units).reshape(size, n_units), biases, np.full(size, np.inf))


def new_fitness(
    objective: NetworkObjective, architecture: MLP | RBF, population: Population, midpoint: float
) -> Fitness:
    """What `score` needs for this population, with at most CACHE_BYTES for its units' values."""
    batch = objective.batch
    team = objective.team
    n_slots = len(population.pool)
    hidden, outputs = architecture.split(batch.penalty)
    planes = _assign_planes(len(batch.tiles), CACHE_BYTES // (n_slots * WIDTH * 8), team.size)
    n_planes = max(int(planes.max()) + 1, team.size if planes[0] == UNCACHED else 0)
    fill = fill_radial if isinstance(architecture, RBF) else fill_perceptrons
    return Fitness(
        batch,
        team,
        population,
        fill=fill(architecture.layout().data("float64")),
        midpoint=midpoint,
        ridges=np.concatenate([hidden[0], outputs[:, 1]]),
        penalties=np.empty(n_slots),
        values=new_rows(n_planes, n_slots),
        planes=planes,
        warm=np.zeros(1, bool),
        listed=np.empty(n_slots, bool),
        all_slots=np.empty(n_slots, np.int64),
        scratch=new_rows(team.size, batch.net.n_rows),
        sums=np.empty((min(len(batch.tiles), _MAX_PARTS), len(population.members))),
    )


def _assign_planes(n_tiles: int, n_planes: int, workers: int) -> Integers:
    """If not all tiles can be cached, those that are lie evenly through the data, so that workers finish together."""
    if n_tiles <= max(n_planes, workers):
        return np.arange(n_tiles)
    n_cached = max(0, n_planes - workers)
    planes = np.full(n_tiles, UNCACHED)
    planes[np.arange(1, n_cached + 1) * (n_tiles - 1) // max(n_cached, 1)] = workers + np.arange(n_cached)
    return planes
