"""The most factors within a tolerance: split one factor at a time, and keep a split if the whole product still fits."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from cln.factorization.algebra import EXACT, ROUNDING, Fit, closest, measure, rescaled, trimmed
from cln.factorization.polish import polish
from cln.factorization.repeated import repeated_splits
from cln.factorization.ruppert import FORMS, Ruppert
from cln.kernels.polynomial import multiply

LEAST_TOL = 1e-14  # rounding alone would exceed less
ATTEMPTS = 3  # starts of each kind that are polished before a factor is left whole


def finest(target: np.ndarray, tol: float) -> Fit:
    """The split of target into the most factors that was found within tol. Trailing zero rows and columns go."""
    rows, columns = np.nonzero(target)
    monomials = [np.array([[0.0], [1.0]])] * rows.min() + [np.array([[0.0, 1.0]])] * columns.min()
    rest = trimmed(target[rows.min() :, columns.min() :])
    if rest.size == 1 and monomials:
        return Fit([monomials[0] * rest, *monomials[1:]], 0.0)
    search = _Search(rest, tol, seek_repeats=True)
    fit = search.run()
    if search.found_repeats and fit.error > EXACT:
        # Factors that are only close to each other may have been taken for equal, and hidden a better answer.
        rival = _Search(rest, tol, seek_repeats=False).run()
        fit = min(fit, rival, key=lambda option: (-len(option.factors), option.error))
    if len(fit.factors) > 1:
        cleaned = measure(rest, [_without_rounding(factor) for factor in fit.factors])
        fit = cleaned if cleaned.error <= max(fit.error, ROUNDING) else fit
    return Fit(monomials + fit.factors, fit.error)


def least_splitting_tol(target: np.ndarray) -> float | None:
    """The least tol found, to two digits, at which `finest` splits a target with no trailing zeros; None if none."""
    if sum(target.shape) <= 3:
        return None
    if not (target[0].any() and target[:, 0].any()):
        return LEAST_TOL
    tol = 1.0
    for starts, _ in _Search(target, tol, seek_repeats=True).starts(target):
        for start in _best(starts):
            tol = min(tol, polish(target, start.factors, to_beat=tol).error)
    tol = max(tol, LEAST_TOL)
    # What a search tries depends on its tolerance, so the answer is checked by the same steps.
    while (tol := _rounded_up(tol)) < 1:
        if any(fit.error <= tol for fit, _ in _Search(target, tol, seek_repeats=True).attempts([target], 0)):
            return tol
        tol *= 1.25
    return None


def _rounded_up(value: float) -> float:
    unit = 10 ** (np.floor(np.log10(value)) - 1)
    return float(f"{(value // unit + 1) * unit:.1e}")


def _best(starts: list[Fit]) -> list[Fit]:
    return sorted(starts, key=lambda start: start.error)[:ATTEMPTS]


def _without_rounding(f: np.ndarray) -> np.ndarray:
    """f with zeros for coefficients that are only rounding, unless that would lower its degree."""
    cleaned = np.where(np.abs(f) < 10 * ROUNDING * np.abs(f).max(), 0.0, f)
    return cleaned if cleaned[-1].any() and cleaned[:, -1].any() else f


def _by_roots(f: np.ndarray) -> list[Fit]:
    """The split of a polynomial in one variable into real linear and quadratic factors, if that is a split."""
    coefficients = f.ravel()[::-1] / np.abs(f).max()
    coefficients[0] = max(coefficients[0], ROUNDING**2, key=abs)  # keeps a root at infinity, and so the degree
    factors = []
    for root in np.roots(coefficients).astype(complex):
        if root.imag >= 0:
            factor = np.array([abs(root) ** 2, -2 * root.real, 1.0] if root.imag else [-root.real, 1.0])
            factors.append((factor / np.abs(factor).max()).reshape((1, -1) if len(f) == 1 else (-1, 1)))
    return [rescaled(f, factors)] if len(factors) > 1 else []


class _Search:
    def __init__(self, target: np.ndarray, tol: float, seek_repeats: bool) -> None:
        self.target, self.tol, self.seek_repeats = target, tol, seek_repeats
        # A factor is known less precisely than the product, so its splits are tried well beyond tol.
        self.reach = max(30 * tol, tol**0.5)
        self.found_repeats = False
        self.most_factors = sum(target.shape) - 2

    def run(self) -> Fit:
        fit = Fit([self.target], 0.0)
        misses: list[Fit] = []
        settled = 0
        while settled < len(fit.factors) < self.most_factors:
            for attempt, repeated in self.attempts(fit.factors, settled):
                if attempt.error <= self.tol:
                    fit, misses = attempt, []
                    self.found_repeats |= repeated
                    break
                misses.append(attempt)
            else:
                settled += 1
        if self.found_repeats:
            fit = polish(self.target, fit.factors)
        if fit.error <= EXACT or not misses:
            return fit
        return closest([fit, *self._rejoined(closest(misses), len(fit.factors))])

    def attempts(self, factors: list[np.ndarray], index: int) -> Iterator[tuple[Fit, bool]]:
        """The factors with the one at `index` split in promising ways, and whether each way assumes a repeat."""
        for starts, repeated in self.starts(factors[index]):
            # Equal factors drift apart by the square root of the noise if they are polished to the end.
            goal = self.tol if repeated or self.found_repeats else ROUNDING
            for start in _best(starts):
                if start.error <= 10 * self.reach:
                    split = factors[:index] + start.factors + factors[index + 1 :]
                    yield polish(self.target, split, goal, to_beat=self.tol), repeated

    def starts(self, f: np.ndarray) -> Iterator[tuple[list[Fit], bool]]:
        """Each kind of split of f, and whether it assumes a repeated factor."""
        if sum(f.shape) <= 3:
            return
        if 1 in f.shape:
            if self.seek_repeats:
                yield repeated_splits(f, self.reach), True
            yield _by_roots(f), False
            return
        ruppert = Ruppert(f)
        reach = self.reach
        if f is self.target:
            # Noise of size tol leaves distances under tol / 2, so those above tol limit the number of factors.
            reach = 3 * self.tol + EXACT
            if (close := int(np.count_nonzero(ruppert.distances <= self.tol + EXACT))) < FORMS:
                self.most_factors = 1 + max(close, 1)
        if ruppert.distances[0] > reach:
            return
        if self.seek_repeats and self.most_factors > 2 and ruppert.distances[1] <= reach:
            yield repeated_splits(f, self.reach), True
        yield ruppert.splits_at_gaps(reach), False
        if ruppert.distances[0] <= self.tol:
            yield ruppert.splits_with_small_factor(), False

    def _rejoined(self, miss: Fit, count: int) -> Iterator[Fit]:
        """Other splits into `count` factors, each from joining two factors of a finer split that just missed tol."""
        if len(miss.factors) == count + 1 and miss.error <= 10 * self.tol:
            for i, j in combinations(range(count + 1), 2):
                others = [factor for k, factor in enumerate(miss.factors) if k not in (i, j)]
                yield polish(self.target, [multiply(miss.factors[i], miss.factors[j]), *others])
