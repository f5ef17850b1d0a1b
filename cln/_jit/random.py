"""Random numbers for compiled code (SplitMix64). The whole state is one array, so a run can be saved and resumed."""

import math

import numpy as np
from numpy.typing import NDArray

from cln._jit.compiler import inner
from cln._typing import Integers

Stream = NDArray[np.uint64]


def new_stream(rng: np.random.Generator) -> Stream:
    return rng.integers(2**64, size=1, dtype=np.uint64)


@inner
def uniform(stream: Stream) -> float:
    """A number in [0, 1)."""
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    z = stream[0]
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@inner
def below(stream: Stream, stop: int) -> int:
    """An integer in [0, stop)."""
    return int(uniform(stream) * stop)


@inner
def shuffle(stream: Stream, order: Integers) -> None:
    for place in range(len(order)):
        pick = place + below(stream, len(order) - place)
        order[place], order[pick] = order[pick], order[place]


@inner
def normal(stream: Stream) -> float:
    return math.sqrt(-2.0 * math.log(1.0 - uniform(stream))) * math.cos(2.0 * math.pi * uniform(stream))
