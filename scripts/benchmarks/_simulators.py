"""Standard test functions for surrogates, on the unit cube. Surjanovic and Bingham's library lists their sources."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.stats import qmc


class Simulator(NamedTuple):
    function: Callable[..., np.ndarray]
    low: tuple[float, ...]
    high: tuple[float, ...]

    def design(self, runs: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """A Latin hypercube in the function's own units, and the values there."""
        X = qmc.scale(qmc.LatinHypercube(len(self.low), rng=seed).random(runs), self.low, self.high)
        return X, self.function(*X.T)


def _borehole(rw, r, Tu, Hu, Tl, Hl, L, Kw):
    spread = np.log(r / rw)
    return 2 * np.pi * Tu * (Hu - Hl) / (spread * (1 + 2 * L * Tu / (spread * rw**2 * Kw) + Tu / Tl))


def _wing(Sw, Wfw, A, sweep, q, taper, tc, Nz, Wdg, Wp):
    cosine = np.cos(np.radians(sweep))
    shape = (A / cosine**2) ** 0.6 * taper**0.04 * (100 * tc / cosine) ** -0.3
    return 0.036 * Sw**0.758 * Wfw**0.0035 * q**0.006 * shape * (Nz * Wdg) ** 0.49 + Sw * Wp


def _piston(M, S, V0, k, P0, Ta, T0):
    force = P0 * S + 19.62 * M - k * V0 / S
    gas = P0 * V0 * Ta / T0
    volume = S / (2 * k) * (np.sqrt(force**2 + 4 * k * gas) - force)
    return 2 * np.pi * np.sqrt(M / (k + S**2 * gas / volume**2))


def _circuit(Rb1, Rb2, Rf, Rc1, Rc2, beta):
    gain = beta * (Rc2 + 9)
    return ((12 * Rb2 / (Rb1 + Rb2) + 0.74) * gain + 11.35 * Rf + 0.74 * Rf * gain / Rc1) / (gain + Rf)


def _branin(a, b):
    return (b - 5.1 * a**2 / (4 * np.pi**2) + 5 * a / np.pi - 6) ** 2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10


def _friedman(a, b, c, d, e, *idle):
    return 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


def _ishigami(a, b, c):
    return np.sin(a) + 7 * np.sin(b) ** 2 + 0.1 * c**4 * np.sin(a)


def _franke(a, b):
    a = 9 * a
    b = 9 * b
    broad = 0.75 * np.exp(-((a - 2) ** 2 + (b - 2) ** 2) / 4) + 0.75 * np.exp(-((a + 1) ** 2) / 49 - (b + 1) / 10)
    return broad + 0.5 * np.exp(-((a - 7) ** 2 + (b - 3) ** 2) / 4) - 0.2 * np.exp(-((a - 4) ** 2) - (b - 7) ** 2)


def _on_cube(function: Callable[..., np.ndarray], inputs: int) -> Simulator:
    return Simulator(function, (0.0,) * inputs, (1.0,) * inputs)


SIMULATORS = {
    "borehole": Simulator(
        _borehole, (0.05, 100, 63070, 990, 63.1, 700, 1120, 9855), (0.15, 50000, 115600, 1110, 116, 820, 1680, 12045)
    ),
    "wing weight": Simulator(
        _wing, (150, 220, 6, -10, 16, 0.5, 0.08, 2.5, 1700, 0.025), (200, 300, 10, 10, 45, 1, 0.18, 6, 2500, 0.08)
    ),
    "piston": Simulator(_piston, (30, 0.005, 0.002, 1000, 90000, 290, 340), (60, 0.02, 0.01, 5000, 110000, 296, 360)),
    "OTL circuit": Simulator(_circuit, (50, 25, 0.5, 1.2, 0.25, 50), (150, 70, 3, 2.5, 1.2, 300)),
    "Branin": Simulator(_branin, (-5, 0), (10, 15)),
    "Friedman 1": _on_cube(_friedman, 10),
    "Ishigami": Simulator(_ishigami, (-np.pi,) * 3, (np.pi,) * 3),
    "Franke": _on_cube(_franke, 2),
    "kinks": _on_cube(lambda a, b, c, *idle: np.abs(a - b) + 2 * np.maximum(c - 0.6, 0) * (1 + a), 5),
    "saturation": _on_cube(lambda a, b, c, *idle: np.tanh(8 * a * b - 2) + c / (0.1 + c), 6),
}
STANDARD = [
    ("borehole", 80),
    ("borehole", 200),
    ("wing weight", 100),
    ("piston", 70),
    ("piston", 200),
    ("OTL circuit", 60),
    ("Branin", 40),
    ("Friedman 1", 100),
]
FURTHER = [("Ishigami", 120), ("Franke", 60), ("kinks", 100), ("saturation", 100)]
