"""The loss of every net in a population of nets with one hidden layer.

Individuals do not own their hidden units: they list slots in one pool. A unit never changes while anyone lists it, so
its values on the data are computed once, when it is made, however many descendants inherit it.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from cln._jit.closures import Closure, Interface
from cln._jit.compiler import inner
from cln._jit.pointers import POINTER, Pointer, at
from cln._jit.threads import Team, parallel_for, share
from cln._linalg.vectors import MATRIX
from cln._simd.matmul import affine
from cln._simd.tiles import WIDTH, columns_used, row
from cln._simd.vector import LANES, broadcast, fma, load, no_unroll, store
from cln._typing import Floats, Integers
from cln.losses.loss import MEASURE
from cln.networks.activations.activation import ACTIVATE
from cln.networks.layout import FAN_IN
from cln.networks.mlp import Layers
from cln.networks.rbf import RadialUnits, map_inputs, unit_values
from cln.objectives.gradient import Batch

_INDICES = types.int64[::1]
UNCACHED = -1

FILL = Interface(types.none(MATRIX, _INDICES, POINTER, POINTER, POINTER, types.int64))
"""(pool, slots, tile, scratch, plane, count): write the values of each of these units to its row of `plane`."""
SCORE = Interface(types.none(_INDICES, _INDICES))
"""(individuals, slots): set these individuals' losses. The slots are those whose units are new since the last call."""


class Population(NamedTuple):
    """Nets with one hidden layer, whose units lie in one pool."""

    pool: Floats
    """(slots, genes): a unit's row of the hidden layer, then its weight in each output."""
    members: Integers
    """(individuals, units): slots."""
    biases: Floats
    """(individuals, outputs)"""
    losses: Floats
    """(individuals,): infinity stands for any loss that is not finite."""


@FILL.implement
def fill_radial(
    rbf: RadialUnits, pool: Floats, slots: Integers, tile: Pointer, scratch: Pointer, plane: Pointer, count: int
) -> None:
    """FILL for RBF units (Neruda, equation 1)."""
    map_inputs(rbf, tile, scratch, count)
    for slot in slots:
        unit_values(rbf, at(pool[slot], 0), tile, scratch, row(scratch, rbf.exponents), row(plane, slot), count)


@FILL.implement
def fill_perceptrons(
    mlp: Layers, pool: Floats, slots: Integers, tile: Pointer, scratch: Pointer, plane: Pointer, count: int
) -> None:
    """FILL for perceptrons."""
    fan_in = mlp.blocks[0, FAN_IN]
    for slot in slots:
        affine(at(pool[slot], 0), tile, fan_in, scratch, 1, count)
        ACTIVATE.call(mlp.activate, scratch, row(plane, slot), 1, count)


class Fitness(NamedTuple):
    """The data, a population, and the stored values of its units."""

    batch: Batch
    team: Team
    population: Population
    fill: Closure
    midpoint: float
    """`Population.biases` are for units whose values have this subtracted; see `output_bias`."""
    ridges: Floats
    """(genes,)"""
    penalties: Floats
    """(slots,): each unit's share of the ridge penalty."""
    values: Floats
    """(planes, slots, WIDTH): a plane for each cached tile, after one for each worker if some are not cached."""
    planes: Integers
    """For each tile, its plane or UNCACHED. If any is not cached, the first is not."""
    warm: NDArray[np.bool_]
    """(1,): whether `values` holds anything yet. It is not saved with a run, so a resumed run fills it again."""
    listed: NDArray[np.bool_]
    """Workspace for `mark_listed`."""
    all_slots: Integers
    """Workspace for the slots that anyone lists."""
    scratch: Floats
    """(workers, rows, WIDTH)"""
    sums: Floats
    """(parts of the data, individuals). The parts do not depend on the team, so neither does the rounding."""


@inner
def mark_listed(members: Integers, listed: NDArray[np.bool_]) -> None:
    """listed[slot] = whether any individual has that unit."""
    for slot in range(len(listed)):
        listed[slot] = False
    for individual in range(len(members)):
        for place in range(members.shape[1]):
            listed[np.uint64(members[individual, place])] = True


@inner(forceinline=True)
def output_bias(population: Population, individual: int, output: int, midpoint: float) -> float:
    """The network's own output bias. Centring logistic units on 1/2 lets them be swapped and mirrored like tanh."""
    bias = population.biases[individual, output]
    gene = output - population.biases.shape[1]
    if midpoint != 0.0:
        for slot in population.members[individual]:
            bias -= midpoint * population.pool[slot, gene]
    return bias


@inner(forceinline=True)
def _add_units(
    n: int,
    first: bool,
    bias: float,
    slots: Integers,
    place: int,
    weights: Pointer,
    step: int,
    plane: Pointer,
    out: Pointer,
    count: int,
) -> None:
    """Add `n` (1 to 4) scattered units to `out`, or to `bias` if they are the first."""
    a = slots[place]
    b = slots[place + min(1, n - 1)]
    c = slots[place + min(2, n - 1)]
    d = slots[place + n - 1]
    wa = weights[a * step]
    wb = weights[b * step]
    wc = weights[c * step]
    wd = weights[d * step]
    for p in range(0, count, LANES):
        no_unroll()
        total = fma(wa, load(row(plane, a), p), broadcast(bias, out) if first else load(out, p))
        if n > 1:
            total = fma(wb, load(row(plane, b), p), total)
        if n > 2:
            total = fma(wc, load(row(plane, c), p), total)
        if n > 3:
            total = fma(wd, load(row(plane, d), p), total)
        store(out, p, total)


@inner(forceinline=True)
def _preactivation(
    bias: float, slots: Integers, weights: Pointer, step: int, plane: Pointer, out: Pointer, count: int
) -> None:
    """Out = bias + the sum over `slots` of weights[slot * step] * plane[slot]."""
    odd = (len(slots) - 1) % 4 + 1
    if odd == 1:
        _add_units(1, True, bias, slots, 0, weights, step, plane, out, count)
    elif odd == 2:
        _add_units(2, True, bias, slots, 0, weights, step, plane, out, count)
    elif odd == 3:
        _add_units(3, True, bias, slots, 0, weights, step, plane, out, count)
    else:
        _add_units(4, True, bias, slots, 0, weights, step, plane, out, count)
    for place in range(odd, len(slots), 4):
        _add_units(4, False, bias, slots, place, weights, step, plane, out, count)


@parallel_for
def _sum_parts(job: tuple[Fitness, Integers, Integers, Integers], worker: int, workers: int) -> None:
    fitness, individuals, new_slots, all_slots = job
    batch = fitness.batch
    population = fitness.population
    scratch = at(fitness.scratch[worker], 0)
    net = batch.net
    pool = population.pool
    for part in share(len(fitness.sums), worker, workers):
        sums = fitness.sums[part]
        for individual in individuals:
            sums[individual] = 0.0
        for index in share(len(batch.tiles), part, len(fitness.sums)):
            tile = at(batch.tiles[index], 0)
            count = columns_used(batch.n_patterns, index * WIDTH)
            cached = fitness.planes[index] != UNCACHED
            plane = at(fitness.values[fitness.planes[index] if cached else worker], 0)
            FILL.call(fitness.fill, pool, new_slots if cached else all_slots, tile, scratch, plane, count)
            targets = row(tile, 1 + net.n_inputs)
            for individual in individuals:
                for output in range(len(net.ranges)):
                    bias = output_bias(population, individual, output, fitness.midpoint)
                    weights = at(pool, 1 + net.n_inputs + output)
                    out = row(scratch, output)
                    _preactivation(bias, population.members[individual], weights, pool.shape[1], plane, out, count)
                loss, _ = MEASURE.call(batch.loss, net.ranges, net.softmax, targets, scratch, scratch, count)
                sums[individual] += loss


@SCORE.implement
def score(fitness: Fitness, individuals: Integers, new_slots: Integers) -> None:
    """SCORE: the loss on the data, plus the ridge penalty."""
    population = fitness.population
    n_listed = 0
    if not fitness.warm[0] or fitness.planes[0] == UNCACHED:
        mark_listed(population.members, fitness.listed)
        for slot in range(len(fitness.listed)):
            fitness.all_slots[n_listed] = slot
            n_listed += fitness.listed[slot]
    all_slots = fitness.all_slots[:n_listed]
    if not fitness.warm[0]:
        new_slots = all_slots
        fitness.warm[0] = True
    _sum_parts(fitness.team, (fitness, individuals, new_slots, all_slots))
    penalised = fitness.ridges[-1] > 0.0
    if penalised:
        for slot in new_slots:
            fitness.penalties[slot] = 0.0
            for gene, value in enumerate(population.pool[slot]):
                fitness.penalties[slot] += 0.5 * fitness.ridges[gene] * value * value
    for individual in individuals:
        loss = 0.0
        for part in range(len(fitness.sums)):
            loss += fitness.sums[part, individual]
        if penalised:
            for slot in population.members[individual]:
                loss += fitness.penalties[slot]
        population.losses[individual] = loss if loss < math.inf else math.inf
