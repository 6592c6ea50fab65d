"""CuPy's own operations, casts included, read a float32 subnormal as 0.

At tiny τ that would tie scores that differ, so the array code is given them in float64.
"""

import numpy as np

from logesp._arrays.ops import is_instance, namespace
from logesp._method import FLUSH_SAFE_TAU
from logesp._problem import Array

_MAGNITUDE_BITS = 2**31 - 1
_SMALLEST_NORMAL_BITS = 2**23
_SMALLEST_SUBNORMAL = 2.0**-149


def unflushed(scores: Array, tau: float) -> Array:
    """The scores, in a dtype in which their library tells apart all that τ does."""
    if tau >= FLUSH_SAFE_TAU or not is_instance(scores, "cupy", "ndarray") or scores.dtype != np.float32:
        return scores
    xp, bits = namespace(scores), scores.view(np.int32)
    magnitude = bits & _MAGNITUDE_BITS
    subnormal = xp.where(bits < 0, -magnitude, magnitude).astype(np.float64) * _SMALLEST_SUBNORMAL
    return xp.where(magnitude < _SMALLEST_NORMAL_BITS, subnormal, scores.astype(np.float64))
