"""Damped Gauss-Newton steps with fewer residuals than weights, from a system the size of the residuals.

With D diagonal, Woodbury's identity gives (D + J'J)^-1 = D^-1 - D^-1 J' (I + J D^-1 J')^-1 J D^-1. J is never formed.
Its column for weight (u, i) of a block is deltas[u] * inputs[i], so each block adds to J D^-1 J' the
entrywise product of two small Gram matrices: of their deltas, and of their scaled inputs.
"""

import math
from typing import NamedTuple

import numpy as np

from cln._jit.closures import Closure
from cln._jit.compiler import inner
from cln._jit.lapack import gram
from cln._jit.pointers import Pointer, at
from cln._linalg.cholesky import unwhiten, whiten
from cln._linalg.preconditioners import PRECONDITIONER
from cln._linalg.vectors import axpy, clear, copy, dot, scale
from cln._simd.blocks import BREADTH, HEIGHT, block_product, new_strip
from cln._simd.tiles import WIDTH, columns_used, new_rows, row
from cln._simd.vector import REGISTER, fma, load_narrow, no_unroll, store
from cln._typing import Floats, Integers
from cln.networks.layout import DELTAS, FAN_IN, OFFSET, SWEEP, UNITS, block_inputs
from cln.networks.links import apply_links, back_from_output
from cln.objectives.gradient import Batch

# The columns of LowRank.groups: the first weight, and the group's rows of `deltas` and of `inputs`.
_FIRST_WEIGHT, _FIRST_UNIT, _END_UNIT, _FIRST_INPUT, _END_INPUT = range(5)


class DualForm(NamedTuple):
    batch: Batch
    weigh: Closure
    groups: Integers
    """A row for each block that has units."""
    deltas: Floats
    """(units of all blocks, residuals). Residuals go output by output, then pattern by pattern."""
    inputs: Floats
    """(inputs of all blocks, patterns)"""
    scaled: Floats
    sums: Floats
    """(patterns,)"""
    grams: Floats
    """A block of the inputs' Gram matrix, and one of the deltas'."""
    columns: Floats
    """Some columns of J, as rows."""
    system: Floats
    factors: Floats
    """The diagonal of D^-1/2."""
    solution: Floats
    scratch: Floats


def new_dual_form(batch: Batch, weigh: Closure) -> DualForm:
    groups = []
    unit = 0
    first_input = 0
    for offset, units, fan_in in batch.net.blocks[:, [OFFSET, UNITS, FAN_IN]].tolist():
        if units:
            groups.append((offset, unit, unit + units, first_input, first_input + fan_in))
        unit = unit + units
        first_input = first_input + fan_in
    p = batch.n_patterns
    m = batch.n_patterns * len(batch.net.ranges)
    return DualForm(
        batch,
        weigh,
        groups=np.array(groups, np.int64),
        deltas=_new_padded(unit, m),
        inputs=np.empty((first_input, p)),
        scaled=_new_padded(first_input, p),
        sums=np.empty(p),
        grams=new_strip(2 * HEIGHT),
        columns=np.empty((m, m)),
        system=np.empty((m, m)),
        factors=np.empty_like(batch.penalty),
        solution=np.empty(m),
        scratch=new_rows(batch.net.n_rows),
    )


def _new_padded(height: int, width: int) -> Floats:
    """A matrix past whose end a block may read."""
    return np.zeros(height * width + BREADTH)[:-BREADTH].reshape(height, width)


@inner
def _copy_columns(rows: Pointer, n_rows: int, out: Floats, first_row: int, first_column: int, count: int) -> None:
    for index in range(n_rows):
        source = row(rows, index)
        target = at(out[first_row + index], first_column)
        for p in range(count):
            target[p] = source[p]


@inner
def fill_factors(
    batch: Batch, weigh: Closure, weights: Pointer, scratch: Pointer, deltas: Floats, inputs: Floats
) -> None:
    """Write the `deltas` and `inputs` that `DualForm` describes."""
    net = batch.net
    blocks = batch.net.blocks
    for index in range(len(batch.tiles)):
        tile = at(batch.tiles[index], 0)
        first = index * WIDTH
        count = columns_used(batch.n_patterns, first)
        live = min(WIDTH, batch.n_patterns - first)
        SWEEP.call(net.forward, weights, tile, scratch, count)
        apply_links(net.ranges, net.softmax, scratch, count)
        for output in range(len(net.ranges)):
            column = output * batch.n_patterns + first
            back_from_output(net, weigh, output, weights, tile, scratch, count)
            unit = 0
            first_input = 0
            for block in range(len(blocks)):
                units = blocks[block, UNITS]
                fan_in = blocks[block, FAN_IN]
                _copy_columns(row(scratch, blocks[block, DELTAS]), units, deltas, unit, column, live)
                if output == 0:
                    _copy_columns(block_inputs(blocks, block, tile, scratch), fan_in, inputs, first_input, first, live)
                unit = unit + units
                first_input = first_input + fan_in


@inner
def vjp(dual: DualForm, inputs: Floats, residuals: Floats, out: Floats) -> None:
    """Out = J' residuals. With no residuals, the deltas stand in for them."""
    folded = dual.sums
    n_patterns = dual.batch.n_patterns
    for group in dual.groups:
        weight = group[_FIRST_WEIGHT]
        for unit in range(group[_FIRST_UNIT], group[_END_UNIT]):
            clear(folded)
            for start in range(0, len(dual.solution), n_patterns):
                deltas = at(dual.deltas[unit], start)
                others = at(residuals, start) if len(residuals) else deltas
                for p in range(n_patterns):
                    folded[p] += deltas[p] * others[p]
            for i in range(group[_FIRST_INPUT], group[_END_INPUT]):
                out[weight] = dot(folded, inputs[i])
                weight += 1


@inner
def jvp(dual: DualForm, step: Floats, out: Floats) -> None:
    """Out = J step."""
    sums = dual.sums
    n_patterns = dual.batch.n_patterns
    clear(out)
    for group in dual.groups:
        weight = group[_FIRST_WEIGHT]
        for unit in range(group[_FIRST_UNIT], group[_END_UNIT]):
            clear(sums)
            for i in range(group[_FIRST_INPUT], group[_END_INPUT]):
                axpy(sums, step[weight], dual.inputs[i])
                weight += 1
            for start in range(0, len(out), n_patterns):
                deltas = at(dual.deltas[unit], start)
                target = at(out, start)
                for p in range(n_patterns):
                    target[p] += deltas[p] * sums[p]


@inner
def linearise(dual: DualForm, weights: Floats, diagonal: Floats) -> None:
    """Take the Jacobian at `weights`, and write the Gauss-Newton matrix's diagonal."""
    fill_factors(dual.batch, dual.weigh, at(weights, 0), at(dual.scratch, 0), dual.deltas, dual.inputs)
    inputs = at(dual.inputs, 0)
    squares = at(dual.scaled, 0)
    for place in range(dual.inputs.size):
        squares[place] = inputs[place] * inputs[place]
    vjp(dual, dual.scaled, dual.solution[:0], diagonal)
    axpy(diagonal, 1.0, dual.batch.penalty)


@inner(forceinline=True)
def _gram_block(matrix: Floats, start: int, stop: int, top: int, left: int, out: Pointer) -> None:
    """Write the block at (top, left) of the Gram matrix of the columns of matrix[start:stop]."""
    step = matrix.shape[1]
    rows = at(matrix, start * step)
    block_product(at(rows, top), 1, step, at(rows, left), step, stop - start, out, BREADTH, False)


@inner(forceinline=True)
def _add_product(first: Pointer, second: Pointer, height: int, breadth: int, out: Pointer, step: int) -> None:
    """Add a corner of the entrywise product of two blocks."""
    whole = breadth - breadth % REGISTER
    for _ in range(height):
        for j in range(0, whole, REGISTER):
            no_unroll()
            store(out, j, fma(load_narrow(first, j), load_narrow(second, j), load_narrow(out, j)))
        for j in range(whole, breadth):
            no_unroll()
            out[j] += first[j] * second[j]
        first = at(first, BREADTH)
        second = at(second, BREADTH)
        out = at(out, step)


@inner(forceinline=True)
def _add_block(dual: DualForm, group: Integers, top: int, left: int) -> None:
    """Add a group's part of the system for the patterns from `top` by those from `left`, in each pair of outputs."""
    m = len(dual.system)
    n_patterns = dual.batch.n_patterns
    height = min(HEIGHT, n_patterns - top)
    breadth = min(BREADTH, n_patterns - left)
    inputs = at(dual.grams, 0)
    deltas = at(dual.grams, HEIGHT * BREADTH)
    _gram_block(dual.scaled, group[_FIRST_INPUT], group[_END_INPUT], top, left, inputs)
    for a in range(top, m, n_patterns):
        for b in range(left, a + height, n_patterns):
            _gram_block(dual.deltas, group[_FIRST_UNIT], group[_END_UNIT], a, b, deltas)
            _add_product(inputs, deltas, height, breadth, at(dual.system, a * m + b), m)


@inner
def fill_system(dual: DualForm, damping: float) -> None:
    """Write `factors`, and the lower triangle of I + J D^-1 J', for D = damping * I + the ridge."""
    system = dual.system
    n_patterns = dual.batch.n_patterns
    for i in range(len(dual.factors)):
        dual.factors[i] = 1.0 / math.sqrt(damping + dual.batch.penalty[i])
    for group in dual.groups:
        for i in range(group[_FIRST_INPUT], group[_END_INPUT]):
            copy(dual.scaled[i], dual.inputs[i])
            scale(dual.scaled[i], dual.factors[group[_FIRST_WEIGHT] + i - group[_FIRST_INPUT]])
    for a in range(len(system)):
        clear(system[a, : a + HEIGHT + BREADTH])  # as far as the blocks on the diagonal reach
        system[a, a] = 1.0
    for top in range(0, n_patterns, HEIGHT):
        # With several outputs, the lower triangle has every pair of patterns in both orders.
        stop = n_patterns if len(system) > n_patterns else min(top + HEIGHT, n_patterns)
        for left in range(0, stop, BREADTH):
            for group in dual.groups:
                _add_block(dual, group, top, left)


@inner
def remove_weights(dual: DualForm, marks: Integers, removed: int) -> None:
    """After `fill_system`, take out the weights marked `removed`, as if they were infinitely damped."""
    columns = dual.columns
    count = 0
    n_patterns = dual.batch.n_patterns
    for group in dual.groups:
        weight = group[_FIRST_WEIGHT]
        for unit in range(group[_FIRST_UNIT], group[_END_UNIT]):
            for i in range(group[_FIRST_INPUT], group[_END_INPUT]):
                if marks[weight] == removed:
                    for start in range(0, len(columns), n_patterns):
                        column = at(columns[count], start)
                        deltas = at(dual.deltas[unit], start)
                        inputs = dual.inputs[i]
                        for p in range(n_patterns):
                            column[p] = deltas[p] * inputs[p]
                    scale(columns[count], dual.factors[weight])
                    dual.factors[weight] = 0.0
                    count = (count + 1) % len(columns)
                    if count == 0:
                        gram(columns, -1.0, 1.0, dual.system)
                weight += 1
    gram(columns[:count], -1.0, 1.0, dual.system)


@inner
def woodbury_term(dual: DualForm, first: Floats, second: Floats, vector: Floats, out: Floats) -> None:
    """Out = J' second'^-1 first^-1 J vector, for two lower triangles. `out` may be `vector`."""
    jvp(dual, vector, dual.solution)
    whiten(first, dual.solution)
    unwhiten(second, dual.solution)
    vjp(dual, dual.inputs, dual.solution, out)


@inner
def solve_dual(dual: DualForm, gradient: Floats, dw: Floats) -> None:
    """Dw = -(B + damping * I)^-1 gradient, once the system is factored."""
    system = dual.system
    factors = dual.factors
    for i in range(len(dw)):
        dw[i] = gradient[i] * factors[i] * factors[i]
    woodbury_term(dual, system, system, dw, dw)
    for i in range(len(dw)):
        dw[i] = (dw[i] - gradient[i]) * factors[i] * factors[i]


class Woodbury(NamedTuple):
    """A factored dual system. With U = D^-1/2 J' and I + U'U = L L', M = D^-1/2 (I - U L'^-1 (L + I)^-1 U')."""

    dual: DualForm
    shifted: Floats
    """L + I, which `shift` writes."""
    workspace: Floats


@inner
def shift(lower: Floats, shifted: Floats) -> None:
    for k in range(len(lower)):
        copy(shifted[k, : k + 1], lower[k])
        shifted[k, k] += 1.0


@inner
def whiten_step(dual: DualForm, shifted: Floats, step: Floats, out: Floats) -> None:
    """Out = M^-1 step, where M^-1 = (I + U (L + I)'^-1 U') D^1/2. The step is zero at the removed weights."""
    jvp(dual, step, dual.solution)
    unwhiten(shifted, dual.solution)
    vjp(dual, dual.inputs, dual.solution, out)
    for i, factor in enumerate(dual.factors):
        out[i] = step[i] / factor + factor * out[i] if factor else 0.0


@PRECONDITIONER.implement
def woodbury_metric(metric: Woodbury, rows: Floats, is_gradient: bool) -> None:
    for k in range(len(rows)):
        _precondition(metric, rows[k, : len(metric.workspace)], is_gradient)


@inner(forceinline=True)
def _precondition(metric: Woodbury, vector: Floats, is_gradient: bool) -> None:
    dual, shifted, workspace = metric
    for i in range(len(vector)):
        vector[i] *= dual.factors[i] if is_gradient else 1.0
        workspace[i] = vector[i] * dual.factors[i]
    if is_gradient:
        woodbury_term(dual, dual.system, shifted, workspace, workspace)
    else:
        woodbury_term(dual, shifted, dual.system, workspace, workspace)
    for i in range(len(vector)):
        vector[i] = (vector[i] - dual.factors[i] * workspace[i]) * (1.0 if is_gradient else dual.factors[i])
