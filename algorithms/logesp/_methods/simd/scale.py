"""Gaps between scores, in binary units of the temperature."""

import math
from typing import NamedTuple

from logesp._methods.simd import vector
from logesp._methods.simd.jit import inline
from logesp._methods.simd.vector import Pointer, Vector

LOG2_E = 1 / math.log(2)


class Scale(NamedTuple):
    """log₂e/τ as two factors, since at tiny τ it overflows by itself. ``lift`` is a power of two."""

    lift: float
    rate: float


@inline
def scale_for(row: Pointer, tau: float) -> Scale:
    if tau >= vector.by_precision(row, 2.0**-80, 2.0**-900):
        return Scale(1.0, LOG2_E / tau)
    lift = vector.by_precision(row, 2.0**60, 2.0**200)
    # Below this, the least gap between two numbers already gives a weight of 0. So τ = 0 is no exception.
    lowest = vector.by_precision(row, 2.0**-110, 2.0**-900)
    return Scale(lift, LOG2_E / (tau * lift if tau * lift > lowest else lowest))


@inline
def log_odds(scores: Vector, centre: float, scale: Scale) -> Vector:
    """log₂ of exp((s − c)/τ). Subtract, then divide."""
    return (scores - centre) * scale.lift * scale.rate


@inline
def log_odds_against(scores: Vector, centre: float, scale: Scale, eta: float) -> Vector:
    """η − log₂ of exp((s − c)/τ)."""
    return vector.fma((centre - scores) * scale.lift, scale.rate, eta)
