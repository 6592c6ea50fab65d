"""The characteristic function of N − k on a few angles t, and what the trapezoid rule makes of it.

Throughout, C = |e^{it} − 1|² = 4·sin²(t/2). The angles are 2πj/L for an odd period L; their negatives
give the conjugates, so only j ≥ 0 is computed. Everything is in double, a lane an angle.
"""

import math
from typing import NamedTuple

import numpy as np

from logesp._methods.simd import vector
from logesp._methods.simd.elementary import exp2, sin_pi
from logesp._methods.simd.jit import inline, kernel, macro
from logesp._methods.simd.moments import MAX_SUMS, add_probability, coin, terms
from logesp._methods.simd.rows import Row
from logesp._methods.simd.scale import LOG2_E
from logesp._methods.simd.vector import Pointer, Vector

LANES = 8
#: No variance needs more than 30 angles.
MAX_ANGLES = 40
#: Where each quantity starts in the table of angles.
SIN, SIN2_HALF, COS2_HALF, REAL, IMAG = range(0, 5 * MAX_ANGLES, MAX_ANGLES)
TABLE_SPACE = 5 * MAX_ANGLES


class Spectrum(NamedTuple):
    angles: int
    #: P(N = k) and P(N = k − 1), times Π(1 + w) over the near coins.
    at_k: float
    below_k: float
    period: float


@inline
def _choose_angles(like: Pointer, variance: float, spread: float) -> tuple[float, int]:
    """A period at which aliases are below e^−depth, and how many angles are above that."""
    depth = vector.by_precision(like, 18.0, 38.0)
    # Bernstein's bound on the tails of N, and then the distance from its mean to the orders that are read.
    reach = depth / 3 + math.sqrt(depth * depth / 9 + 2 * depth * variance) + spread * math.sqrt(variance)
    half_period = int(reach / 2) + 1
    period = 2.0 * half_period + 1
    # Without any one coin, |φ| ≤ exp(−(V − ¼)·C/2).
    if 2 * (variance - 0.25) <= depth:
        return period, half_period + 1
    last = int(math.asin(math.sqrt(depth / (2 * (variance - 0.25)))) * period / math.pi)
    return period, min(last, half_period) + 1


@macro
def _far_factor(
    sums: Pointer, size: int, drift: float, t_over_pi: Vector, sin: Vector, chord: Vector
) -> tuple[Vector, Vector]:
    """The far coins' part of φ. ``drift`` is their mean, plus the high coins, less k."""
    log_modulus = twist = vector.full_like(sin, 0.0)
    power, integral = vector.full_like(sin, 1.0), math.pi * t_over_pi
    for m in range(1, size + 1):
        # ∫C^m dt from 0, by parts.
        integral = ((4 * m - 2) * integral - 2.0 * sin * power) * (1 / m)
        power *= chord
        log_modulus = vector.fma(power, sums[2 * m - 1] / m, log_modulus)
        twist = vector.fma(integral, sums[2 * m], twist)
    modulus = exp2(log_modulus * (-LOG2_E / 2))
    phase_over_pi = vector.fma(t_over_pi, drift, twist * (-0.5 / math.pi))
    return modulus * sin_pi(phase_over_pi + 0.5), modulus * sin_pi(phase_over_pi)


@inline
def _times_coin(real: Vector, imag: Vector, weight: float, cos: Vector, sin: Vector) -> tuple[Vector, Vector]:
    """Times 1 + w·e^{±it}. That factor is never rounded by itself: ties would repeat the error."""
    along, across = abs(weight) * cos, weight * sin
    return real + vector.fma(along, real, -across * imag), imag + vector.fma(along, imag, across * real)


@kernel
def characteristic_function(
    sums: Pointer,
    drift: float,
    near: Pointer,
    near_count: int,
    variance: float,
    spread: float,
    table: Pointer,
) -> Spectrum:
    """Fill the table from the far coins' sums and the near coins' signed weights.

    It will serve orders up to ``spread`` standard deviations from the mean.
    """
    period, angles = _choose_angles(near, variance, spread)
    near[near_count] = 0.0
    at_k = below_k = vector.filled(np.float64, LANES, 0.0)
    for first in range(0, angles, LANES):
        j = vector.lane_numbers(at_k) + first
        sin_half, cos_half = sin_pi(j / period), sin_pi((period / 2 - j) / period)
        sin, chord = 2.0 * sin_half * cos_half, 4.0 * sin_half * sin_half
        cos = vector.fma(chord, -0.5, 1.0)
        real, imag = _far_factor(sums, terms(near), drift, 2.0 * j / period, sin, chord)
        # Two products side by side, since one would wait on itself.
        other_real, other_imag = vector.full_like(sin, 1.0), vector.full_like(sin, 0.0)
        for i in range(0, near_count, 2):
            real, imag = _times_coin(real, imag, near[i], cos, sin)
            other_real, other_imag = _times_coin(other_real, other_imag, vector.opaque(near)[i + 1], cos, sin)
        real, imag = (
            vector.fma(real, other_real, -imag * other_imag),
            vector.fma(real, other_imag, imag * other_real),
        )
        copies = vector.where(j < angles, vector.minimum(j + 1.0, 2.0), 0.0)
        real, imag = real * copies, imag * copies
        at_k += real
        below_k += vector.fma(real, cos, -imag * sin)
        vector.store(table, SIN + first, sin)
        vector.store(table, SIN2_HALF + first, chord * 0.25)
        vector.store(table, COS2_HALF + first, cos_half * cos_half)
        vector.store(table, REAL + first, real)
        vector.store(table, IMAG + first, imag)
    return Spectrum(angles, vector.total(at_k) / period, vector.total(below_k) / period, period)


@kernel
def gradient_series(table: Pointer, spectrum: Spectrum, ratio: bool, size: int, series: Pointer) -> None:
    """π = P(heads) + v·Σ_t (A + y·B)/(1 − v·C). Put A and B in place of φ, and expand the sum in v."""
    zero = vector.filled(np.float64, LANES, 0.0)
    sums = vector.local(zero, MAX_SUMS)
    for j in range(2 * size):
        sums[j] = zero
    plus = 1 / (spectrum.at_k * spectrum.period)
    minus = 1 / (spectrum.below_k * spectrum.period) if ratio else 0.0
    for first in range(0, spectrum.angles, LANES):
        sin, chord = vector.load(table, SIN + first, zero), 4.0 * vector.load(table, SIN2_HALF + first, zero)
        real, imag = vector.load(table, REAL + first, zero), vector.load(table, IMAG + first, zero)
        # φ/P(k), less φ·e^{it}/P(k − 1) for the loss.
        along, across = vector.fma(chord, minus / 2, plus - minus), -minus * sin
        a = -sin * vector.fma(along, imag, across * real)
        b = -0.5 * chord * vector.fma(along, real, -across * imag)
        vector.store(table, REAL + first, a)
        vector.store(table, IMAG + first, b)
        for j in range(0, 2 * size, 2):
            sums[j] += a
            sums[j + 1] += b
            a, b = a * chord, b * chord
    for j in range(2 * size):
        series[j] = vector.total(sums[j])


@kernel
def near_gradient(row: Row, table: Pointer, angles: int, near: Pointer, near_count: int) -> None:
    """Replace the near coins' weights by their gradients, summing over the angles with no series."""
    zero = vector.twofold(near, 0.0)
    for i in range(0, near_count, vector.width(zero)):
        weight = vector.load_before(near, i, near_count, zero)
        signed_q, v, y = coin(weight)
        correction = zero
        for j in range(angles - 1, 0, -1):
            # 1 − v·C, in a form that does not cancel.
            denominator = vector.fma(y * y, table[SIN2_HALF + j], table[COS2_HALF + j])
            correction += vector.fma(y, table[IMAG + j], table[REAL + j]) / denominator
        value = add_probability(row, weight, signed_q, v * correction)
        vector.store(near, i, vector.minimum(vector.maximum(value, -1.0 if row.in_parts else 0.0), 1.0))
