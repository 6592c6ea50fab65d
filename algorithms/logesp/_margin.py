"""The margin kα + c − s_y of the loss, without cancellation.

The loss divides the margin by kτ, so near the hinge a rounding error in it would grow like 1/τ.
These functions are plain arithmetic: they serve numbers, arrays and compiled kernels alike.
"""

import math
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np

from logesp._problem import Array, Orders


@lru_cache(maxsize=256)
def _exact_product(k: int, alpha: float) -> tuple[float, float]:
    high = k * alpha
    return high, float(k * Fraction(alpha) - Fraction(high)) if math.isfinite(high) else 0.0


def split_product(k: Orders, alpha: float) -> tuple[Any, Any]:
    """kα as the unevaluated sum of two doubles."""
    if isinstance(k, int):
        return _exact_product(k, alpha)
    distinct, where = np.unique(k, return_inverse=True)
    high, low = np.array([_exact_product(int(order), alpha) for order in distinct]).T
    return high[where], low[where]


def two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """a + b rounded, and the rounding error (Knuth)."""
    total = a + b
    b_rounded = total - a
    return total, (a - (total - b_rounded)) + (b - b_rounded)


def exact_margin(centre: Array, own: Array, k_alpha_high: Array, k_alpha_low: Array) -> Array:
    """kα + centre − own, to one rounding of the result; not finite if anything overflows."""
    gap_high, gap_low = two_sum(centre, -own)
    high, high_error = two_sum(gap_high, k_alpha_high)
    low, low_error = two_sum(gap_low, k_alpha_low)
    high, carry = two_sum(high, high_error + low)
    return high + (carry + low_error)
