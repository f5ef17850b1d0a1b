"""Values that cannot belong with the rest of their column: wild readings, and codes for "no reading"."""

import math
import re

import numpy as np

from cln._typing import Floats

MIN_DISTINCT = 10
_TAIL = (0.25, 0.07)  # the shares beyond the two quantiles that give a tail's weight; wild values must be fewer
_WILD_CHANCE = 0.01
_WILD_GAP = 4.0
_MIN_REPEATS = 3
_NINES = re.compile(r"-?9{2,}(\.9+)?")


def tail_limit(sizes: Floats, chance: float) -> float:
    """What the largest of these sizes would pass with this chance, if their tail went on as a power law.

    A power law outlasts the normal, exponential and log-normal tails, so it errs toward keeping values.
    """
    inner, outer = np.quantile(sizes, 1.0 - np.array(_TAIL), method="lower").tolist()
    if not inner > 0.0:
        return math.inf
    exponent = math.log(outer / inner) / math.log(_TAIL[0] / _TAIL[1])
    return outer * math.exp(min(exponent * math.log(_TAIL[1] * len(sizes) / chance), 100.0))


def unreadable(column: Floats) -> tuple[Floats, Floats]:
    """The column's codes, and the wild values among the rest."""
    low, high = np.fmin.reduce(column), np.fmax.reduce(column)
    inner = column[(column > low) & (column < high)]
    if not len(inner):
        return inner, inner
    found = codes(column)
    return found, wild_values(column[~np.isin(column, found)] if len(found) else column)


def wild_values(column: Floats) -> Floats:
    """The distinct values that lie beyond the column's tail, and beyond a wide gap."""
    values = np.unique(column[~np.isnan(column)])
    if len(values) < MIN_DISTINCT:
        return values[:0]
    sizes = np.abs(0.5 * values - 0.5 * np.median(values))
    ordered = np.sort(sizes)
    is_cut = (ordered[1:] > tail_limit(sizes, _WILD_CHANCE)) & (ordered[1:] / _WILD_GAP > ordered[:-1])
    return values[sizes > ordered[is_cut.argmax()]] if is_cut.any() else values[:0]


def codes(column: Floats) -> Floats:
    """The values at either end that stand apart and look chosen: all nines, or a recurring negative whole number."""
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if len(values) >= MIN_DISTINCT:
        for end, nearest, second, rest in ((0, 1, 2, values[1:]), (-1, -2, -3, values[:-1])):
            value = float(values[end])
            span = 0.5 * rest[-1] - 0.5 * rest[0]
            gap, next_gap = np.abs(np.diff(0.5 * values[[end, nearest, second]]))
            recurs = counts[end] >= _MIN_REPEATS * np.median(counts)
            looks_chosen = bool(_NINES.fullmatch(f"{value:.15g}")) or (recurs and value < 0.0 and value.is_integer())
            # A sign that no reading has says much by itself. Otherwise the gap must dwarf the readings.
            least_gap = 0.1 * span if value < 0.0 <= rest[0] else 2.0 * span
            if looks_chosen and gap > max(least_gap, _WILD_GAP**2 * next_gap):
                return np.append(codes(column[column != value]), value)
    return values[:0]
