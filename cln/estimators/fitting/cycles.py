"""Finding fast cycles in the targets, which no network finds from smooth starting weights."""

import math

import numpy as np

from cln._typing import Floats

_BINS = 1024
_PADDING = 8  # frequencies for each cycle over the range, so that a start is within a sixteenth of one
_MIN_CYCLES = 3
_MAX_INPUTS = 64
_MAX_FOUND = 3
_CHANCE = 0.01


def find_cycles(X: Floats, y: Floats) -> tuple[tuple[int, float], ...]:
    """The inputs along which a target's periodogram has a peak beyond chance, each with its angular frequency."""
    if X.shape[1] > _MAX_INPUTS:
        return ()
    design = np.c_[np.ones(len(X)), X]
    residuals = y - design @ np.linalg.lstsq(design, y)[0]
    residuals /= np.maximum(np.linalg.norm(residuals, axis=0), 1e-300)
    peaks = []
    for j, column in enumerate(X.T):
        span = np.ptp(column)
        places = ((column - column.min()) / (span or 1.0) * (_BINS - 1)).round().astype(np.intp)
        most = min(len(np.unique(places)) // 4, _BINS // 8)
        if most > _MIN_CYCLES:
            sums = np.array([np.bincount(places, each, _BINS) for each in residuals.T])
            powers = np.square(np.abs(np.fft.rfft(sums, _PADDING * _BINS))).max(axis=0)[: _PADDING * most]
            best = int(powers.argmax())
            # Noise has exponential powers of mean 1.
            if best >= _PADDING * _MIN_CYCLES and powers[best] > math.log(
                len(powers) * y.shape[1] * X.shape[1] / _CHANCE
            ):
                peaks.append((powers[best], j, 2.0 * math.pi * best / (_PADDING * _BINS) * (_BINS - 1) / span))
    return tuple((j, float(frequency)) for _, j, frequency in sorted(peaks, reverse=True)[:_MAX_FOUND])
