"""The weights as a pass reads them: in float32 it takes a rounded copy, made once for all its tiles."""

import numpy as np
from numpy.typing import NDArray

from cln._jit.compiler import inner
from cln._jit.pointers import Pointer, at
from cln._jit.precision import by_precision
from cln._typing import Floats

Rounded = NDArray[np.float32] | None
"""Room for that copy, or None in float64."""


def new_rounded(n_weights: int, dtype: str) -> Rounded:
    return None if dtype == "float64" else np.empty(n_weights, np.float32)


@inner(forceinline=True)
def _as_given(scratch: Floats, weights: Floats, rounded: None) -> Pointer:
    return at(weights, 0)


@inner(forceinline=True)
def _round(scratch: Floats, weights: Floats, rounded: NDArray[np.float32]) -> Pointer:
    for i in range(len(weights)):
        rounded[i] = weights[i]
    return at(rounded, 0)


working_weights = by_precision(_as_given, _round)
"""(scratch, weights, rounded): a pointer to the weights, in the precision of `scratch`."""
