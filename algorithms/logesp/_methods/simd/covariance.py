"""The passes that turn a spectrum into the Hessian's product. docs/simd.md derives it.

Along the vector d, with g = v·(i·sin t − y·C/2)/(1 − v·C) for each coin and G = Σ d·g, an entry is

    E[(G − E[G])·g] + d·v·E[(cos t + v·C + i·y·sin t)/(1 − v·C)²]
"""

import math

import numpy as np

from logesp._methods.simd import vector
from logesp._methods.simd.active import Active
from logesp._methods.simd.elementary import fold
from logesp._methods.simd.inversion import Space
from logesp._methods.simd.jit import kernel
from logesp._methods.simd.moments import BLOCK, MAX_SUMS, coin, terms
from logesp._methods.simd.spectrum import COS2_HALF, IMAG, LANES, MAX_ANGLES, REAL, SIN, SIN2_HALF, Spectrum
from logesp._methods.simd.underflow import start_flushing, stop_flushing
from logesp._methods.simd.vector import Pointer

#: Where each angle's weights start: of 1 and of y in the first term, and likewise in d's own.
_PLAIN, _SKEW, _OWN, _OWN_SKEW = range(0, 4 * MAX_ANGLES, MAX_ANGLES)
WEIGHT_SPACE, SERIES_SPACE = 4 * MAX_ANGLES, 2 * MAX_SUMS


@kernel
def centre_direction(weights: Pointer, direction: Pointer, n: int) -> None:
    """Subtract d's mean by variance. The Hessian ignores it, but the two terms would cancel it out."""
    weighted = variance = zero = vector.twofold(weights, 0.0)
    for i in range(0, n, vector.width(zero)):
        v = coin(vector.load(weights, i, zero))[1]
        weighted, variance = vector.fma(v, vector.load(direction, i, zero), weighted), variance + v
    mean = vector.full_like(zero, vector.total(weighted) / (vector.total(variance) + 2.0**-100))
    for i in range(0, n, vector.width(zero)):
        vector.store(direction, i, vector.load(direction, i, zero) - mean)


@kernel
def sum_weighted_moments(
    weights: Pointer, direction: Pointer, n: int, threshold: float, sums: Pointer
) -> None:
    """Σ d·v^m and Σ d·y·v^m over the far coins, in turn for m from 1."""
    zero = vector.twofold(weights, 0.0)
    lanes, size = vector.width(zero), 2 * terms(weights)
    pending, settled = vector.local(zero, MAX_SUMS), vector.local(zero, MAX_SUMS)
    for j in range(size):
        pending[j] = settled[j] = zero
    state = start_flushing()
    for start in range(0, n, BLOCK * lanes):
        for i in range(start, min(n, start + BLOCK * lanes), lanes):
            _, v, y = coin(vector.load(weights, i, zero))
            power = vector.where(v > threshold, 0.0, v) * vector.load(direction, i, zero)
            for j in range(0, size, 2):
                pending[j] += power
                pending[j + 1] = vector.fma(y, power, pending[j + 1])
                power *= v
        for j in range(size):
            settled[j], pending[j] = fold(settled[j], pending[j])
    stop_flushing(state)
    for j in range(size):
        sums[j] = vector.total(settled[j] + pending[j])


@kernel
def sum_near(space: Space, angles: int, near_count: int, entries: Pointer, out: Pointer) -> None:
    """The near coins' Σ d·v/(1 − v·C) and Σ d·y·v/(1 − v·C), at each angle."""
    zero = vector.twofold(entries, 0.0)
    plain, skew = vector.local(zero, MAX_ANGLES), vector.local(zero, MAX_ANGLES)
    for j in range(angles):
        plain[j] = skew[j] = zero
    for i in range(0, near_count, vector.width(zero)):
        _, v, y = coin(vector.load_before(space.near, i, near_count, zero))
        weighted = v * vector.load_before(entries, i, near_count, zero)
        for j in range(1, angles):
            term = weighted / vector.fma(y * y, space.table[SIN2_HALF + j], space.table[COS2_HALF + j])
            plain[j], skew[j] = plain[j] + term, vector.fma(y, term, skew[j])
    vector.clear(out, 2 * MAX_ANGLES)
    for j in range(1, angles if near_count else 0):
        out[_PLAIN + j], out[_SKEW + j] = vector.total(plain[j]), vector.total(skew[j])


@kernel
def weigh_angles(space: Space, spectrum: Spectrum, by_angle: Pointer, series: Pointer) -> None:
    """Turn the sums that make G into the four weights of each angle, and expand the sum over them in v."""
    zero, size, table = vector.filled(np.float64, LANES, 0.0), terms(space.weights), space.table
    mean, norm, sums = zero, 1 / (spectrum.at_k * spectrum.period), vector.local(zero, SERIES_SPACE)
    for first in range(0, spectrum.angles, LANES):
        chord, plain, skew = 4.0 * vector.load(table, SIN2_HALF + first, zero), zero, zero
        for j in range(2 * size - 2, -1, -2):
            plain, skew = vector.fma(plain, chord, space.sums[j]), vector.fma(skew, chord, space.sums[j + 1])
        real = -0.5 * chord * (skew + vector.load(by_angle, _SKEW + first, zero))
        imag = vector.load(table, SIN + first, zero) * (plain + vector.load(by_angle, _PLAIN + first, zero))
        mean += vector.fma(
            vector.load(table, REAL + first, zero), real, -vector.load(table, IMAG + first, zero) * imag
        )
        vector.store(by_angle, _SKEW + first, real)
        vector.store(by_angle, _PLAIN + first, imag)
    expected = vector.total(mean) * norm

    for j in range(4 * size):
        sums[j] = zero
    for first in range(0, spectrum.angles, LANES):
        sin, chord = vector.load(table, SIN + first, zero), 4.0 * vector.load(table, SIN2_HALF + first, zero)
        along = norm * vector.load(table, REAL + first, zero)
        across = norm * vector.load(table, IMAG + first, zero)
        real = vector.load(by_angle, _SKEW + first, zero) - expected
        imag = vector.load(by_angle, _PLAIN + first, zero)
        plain = -sin * vector.fma(along, imag, across * real)
        skew = -0.5 * chord * vector.fma(along, real, -across * imag)
        vector.store(by_angle, _PLAIN + first, plain)
        vector.store(by_angle, _SKEW + first, skew)
        vector.store(by_angle, _OWN + first, along)
        vector.store(by_angle, _OWN_SKEW + first, -sin * across)
        power, cos = vector.full_like(zero, 1.0), vector.fma(chord, -0.5, 1.0)
        for m in range(size):
            sums[4 * m] = vector.fma(power, plain, sums[4 * m])
            sums[4 * m + 1] = vector.fma(power, skew, sums[4 * m + 1])
            sums[4 * m + 2] = vector.fma(power, along * vector.fma(cos, m + 1, m), sums[4 * m + 2])
            sums[4 * m + 3] = vector.fma(power, -sin * across * (m + 1), sums[4 * m + 3])
            power *= chord
    for j in range(4 * size):
        series[j] = vector.total(sums[j])


@kernel
def far_products(
    active: Active,
    weights: Pointer,
    direction: Pointer,
    series: Pointer,
    gain: float,
    start: float,
    out: Pointer,
) -> None:
    """Write the entries of the scores from ``start`` up."""
    like, size, n = vector.twofold(weights, 0.0), 4 * terms(weights), active.size
    coefficients = vector.local(weights, SERIES_SPACE)
    for j in range(size):
        coefficients[j] = series[j]
    for i in range(0, n, vector.width(like)):
        (_, v, y), d = coin(vector.load(weights, i, like)), vector.load(direction, i, like)
        others, own = like, like
        for j in range(size - 4, -1, -4):
            others = vector.fma(others, v, vector.fma(y, coefficients[j + 1], coefficients[j]))
            own = vector.fma(own, v, vector.fma(y, coefficients[j + 3], coefficients[j + 2]))
        product = v * vector.fma(d, own, others) * gain * gain
        if start > -math.inf:
            product = vector.where(
                vector.load_before(active.scores, i, n, like) >= start,
                product,
                vector.load_before(out, i, n, like),
            )
        vector.store_before(out, i, n, product)


@kernel
def near_products(
    space: Space, angles: int, near_count: int, entries: Pointer, by_angle: Pointer, gain: float
) -> None:
    """Replace the near coins' entries of the vector by those of the product."""
    zero = vector.twofold(entries, 0.0)
    for i in range(0, near_count, vector.width(zero)):
        _, v, y = coin(vector.load_before(space.near, i, near_count, zero))
        others, own = zero, zero
        for j in range(angles - 1, -1, -1):
            # 1 − v·C and cos t + v·C, in forms that do not cancel.
            skewed = y * y * space.table[SIN2_HALF + j]
            level = vector.full_like(y, space.table[COS2_HALF + j])
            reciprocal = 1.0 / (level + skewed)
            others = vector.fma(vector.fma(y, by_angle[_SKEW + j], by_angle[_PLAIN + j]), reciprocal, others)
            own = vector.fma(
                vector.fma(level - skewed, by_angle[_OWN + j], y * by_angle[_OWN_SKEW + j]),
                reciprocal * reciprocal,
                own,
            )
        vector.store(
            entries,
            i,
            v * vector.fma(vector.load_before(entries, i, near_count, zero), own, others) * gain * gain,
        )
