"""The passes that turn a spectrum into the Hessian's product. docs/simd.md derives it.

Along the vector d, with g = v·(i·sin t − y·C/2)/(1 − v·C) for each coin and G = Σ d·g, an entry is

    E[(G − E[G])·g] + d·v·E[(cos t + v·C + i·y·sin t)/(1 − v·C)²]
"""

import math

import numpy as np

from logesp._methods.simd.active import Active
from logesp._methods.simd.elementary import fold
from logesp._methods.simd.inversion import Space
from logesp._methods.simd.jit import kernel
from logesp._methods.simd.moments import BLOCK, MAX_SUMS, coin, terms
from logesp._methods.simd.spectrum import COS2_HALF, IMAG, LANES, MAX_ANGLES, REAL, SIN, SIN2_HALF, Spectrum
from logesp._methods.simd.underflow import start_flushing, stop_flushing
from logesp._methods.simd.vector import (
    Pointer,
    clear,
    filled,
    fma,
    full_like,
    load,
    load_before,
    local,
    native,
    store,
    store_before,
    total,
    twofold,
    where,
    width,
)

#: Where each angle's weights start: of 1 and of y in the first term, and likewise in d's own.
_PLAIN, _SKEW, _OWN, _OWN_SKEW = range(0, 4 * MAX_ANGLES, MAX_ANGLES)
WEIGHT_SPACE, SERIES_SPACE = 4 * MAX_ANGLES, 2 * MAX_SUMS


@kernel
def centre_direction(weights: Pointer, direction: Pointer, n: int) -> None:
    """Subtract d's mean by variance. The Hessian ignores it, but the two terms would cancel it out."""
    weighted = variance = zero = native(weights, 0.0)
    for i in range(0, n, width(zero)):
        v = coin(load(weights, i, zero))[1]
        weighted, variance = fma(v, load(direction, i, zero), weighted), variance + v
    mean = full_like(zero, total(weighted) / (total(variance) + 2.0**-100))
    for i in range(0, n, width(zero)):
        store(direction, i, load(direction, i, zero) - mean)


@kernel
def sum_weighted_moments(
    weights: Pointer, direction: Pointer, n: int, threshold: float, sums: Pointer
) -> None:
    """Σ d·v^m and Σ d·y·v^m over the far coins, in turn for m from 1."""
    zero = native(weights, 0.0)
    lanes, size = width(zero), 2 * terms(weights)
    pending, settled = local(zero, MAX_SUMS), local(zero, MAX_SUMS)
    for j in range(size):
        pending[j] = settled[j] = zero
    state = start_flushing()
    for start in range(0, n, BLOCK * lanes):
        for i in range(start, min(n, start + BLOCK * lanes), lanes):
            _, v, y = coin(load(weights, i, zero))
            power = where(v > threshold, 0.0, v) * load(direction, i, zero)
            for j in range(0, size, 2):
                pending[j] += power
                pending[j + 1] = fma(y, power, pending[j + 1])
                power *= v
        for j in range(size):
            settled[j], pending[j] = fold(settled[j], pending[j])
    stop_flushing(state)
    for j in range(size):
        sums[j] = total(settled[j] + pending[j])


@kernel
def sum_near(space: Space, angles: int, near_count: int, entries: Pointer, out: Pointer) -> None:
    """The near coins' Σ d·v/(1 − v·C) and Σ d·y·v/(1 − v·C), at each angle."""
    zero = native(entries, 0.0)
    plain, skew = local(zero, MAX_ANGLES), local(zero, MAX_ANGLES)
    for j in range(angles):
        plain[j] = skew[j] = zero
    for i in range(0, near_count, width(zero)):
        _, v, y = coin(load_before(space.near, i, near_count, zero))
        weighted = v * load_before(entries, i, near_count, zero)
        for j in range(1, angles):
            term = weighted / fma(y * y, space.table[SIN2_HALF + j], space.table[COS2_HALF + j])
            plain[j], skew[j] = plain[j] + term, fma(y, term, skew[j])
    clear(out, 2 * MAX_ANGLES)
    for j in range(1, angles if near_count else 0):
        out[_PLAIN + j], out[_SKEW + j] = total(plain[j]), total(skew[j])


@kernel
def weigh_angles(space: Space, spectrum: Spectrum, by_angle: Pointer, series: Pointer) -> None:
    """Turn the sums that make G into the four weights of each angle, and expand the sum over them in v."""
    zero, size, table = filled(np.float64, LANES, 0.0), terms(space.weights), space.table
    mean, norm, sums = zero, 1 / (spectrum.at_k * spectrum.period), local(zero, SERIES_SPACE)
    for first in range(0, spectrum.angles, LANES):
        chord, plain, skew = 4.0 * load(table, SIN2_HALF + first, zero), zero, zero
        for j in range(2 * size - 2, -1, -2):
            plain, skew = fma(plain, chord, space.sums[j]), fma(skew, chord, space.sums[j + 1])
        real = -0.5 * chord * (skew + load(by_angle, _SKEW + first, zero))
        imag = load(table, SIN + first, zero) * (plain + load(by_angle, _PLAIN + first, zero))
        mean += fma(load(table, REAL + first, zero), real, -load(table, IMAG + first, zero) * imag)
        store(by_angle, _SKEW + first, real)
        store(by_angle, _PLAIN + first, imag)
    expected = total(mean) * norm

    for j in range(4 * size):
        sums[j] = zero
    for first in range(0, spectrum.angles, LANES):
        sin, chord = load(table, SIN + first, zero), 4.0 * load(table, SIN2_HALF + first, zero)
        along, across = norm * load(table, REAL + first, zero), norm * load(table, IMAG + first, zero)
        real, imag = load(by_angle, _SKEW + first, zero) - expected, load(by_angle, _PLAIN + first, zero)
        plain, skew = -sin * fma(along, imag, across * real), -0.5 * chord * fma(along, real, -across * imag)
        store(by_angle, _PLAIN + first, plain)
        store(by_angle, _SKEW + first, skew)
        store(by_angle, _OWN + first, along)
        store(by_angle, _OWN_SKEW + first, -sin * across)
        power, cos = full_like(zero, 1.0), fma(chord, -0.5, 1.0)
        for m in range(size):
            sums[4 * m] = fma(power, plain, sums[4 * m])
            sums[4 * m + 1] = fma(power, skew, sums[4 * m + 1])
            sums[4 * m + 2] = fma(power, along * fma(cos, m + 1, m), sums[4 * m + 2])
            sums[4 * m + 3] = fma(power, -sin * across * (m + 1), sums[4 * m + 3])
            power *= chord
    for j in range(4 * size):
        series[j] = total(sums[j])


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
    like, size, n = twofold(weights, 0.0), 4 * terms(weights), active.size
    coefficients = local(weights, SERIES_SPACE)
    for j in range(size):
        coefficients[j] = series[j]
    for i in range(0, n, width(like)):
        (_, v, y), d = coin(load(weights, i, like)), load(direction, i, like)
        others, own = like, like
        for j in range(size - 4, -1, -4):
            others = fma(others, v, fma(y, coefficients[j + 1], coefficients[j]))
            own = fma(own, v, fma(y, coefficients[j + 3], coefficients[j + 2]))
        product = v * fma(d, own, others) * gain * gain
        if start > -math.inf:
            product = where(
                load_before(active.scores, i, n, like) >= start, product, load_before(out, i, n, like)
            )
        store_before(out, i, n, product)


@kernel
def near_products(
    space: Space, angles: int, near_count: int, entries: Pointer, by_angle: Pointer, gain: float
) -> None:
    """Replace the near coins' entries of the vector by those of the product."""
    zero = native(entries, 0.0)
    for i in range(0, near_count, width(zero)):
        _, v, y = coin(load_before(space.near, i, near_count, zero))
        others, own = zero, zero
        for j in range(angles - 1, -1, -1):
            # 1 − v·C and cos t + v·C, in forms that do not cancel.
            skewed, level = y * y * space.table[SIN2_HALF + j], full_like(y, space.table[COS2_HALF + j])
            reciprocal = 1.0 / (level + skewed)
            others = fma(fma(y, by_angle[_SKEW + j], by_angle[_PLAIN + j]), reciprocal, others)
            own = fma(
                fma(level - skewed, by_angle[_OWN + j], y * by_angle[_OWN_SKEW + j]),
                reciprocal * reciprocal,
                own,
            )
        store(entries, i, v * fma(load_before(entries, i, near_count, zero), own, others) * gain * gain)
