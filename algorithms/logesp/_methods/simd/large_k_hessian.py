"""The Hessian's product for any k, in O(n), from the spectrum of ``large_k``. docs/simd.md derives it.

Along the vector d, with g = v·(i·sin t − y·C/2)/(1 − v·C) for each coin and G = Σ d·g, an entry is

    E[(G − E[G])·g] + d·v·E[(cos t + v·C + i·y·sin t)/(1 − v·C)²]
"""

import math

import numpy as np

from logesp._methods.simd.active import Active, active_scores, centre_of, count_beyond, reach
from logesp._methods.simd.batch import PADDING, SCRATCH_ROWS, Batch, Row, row_of, scratch_row
from logesp._methods.simd.direction import scales_for
from logesp._methods.simd.elementary import fold
from logesp._methods.simd.inversion import Space, invert, space_for
from logesp._methods.simd.jit import inline, kernel
from logesp._methods.simd.moments import BLOCK, MAX_SUMS, NEAR_SPACE, coin, near_threshold, terms
from logesp._methods.simd.scale import scale_for
from logesp._methods.simd.spectrum import COS2_HALF, IMAG, LANES, MAX_ANGLES, REAL, SIN, SIN2_HALF, Spectrum
from logesp._methods.simd.tilt import SPREAD, find_tilt
from logesp._methods.simd.underflow import start_flushing, stop_flushing
from logesp._methods.simd.vector import (
    Pointer,
    clear,
    count,
    filled,
    fma,
    fourfold,
    full_like,
    lane,
    least,
    load,
    load_before,
    local,
    minimum,
    native,
    offset,
    store,
    store_before,
    total,
    twofold,
    where,
    width,
)

#: Where the four weights of each angle start: of 1 and y over 1 − v·C, and of the real and imaginary parts of d's own term.
_PLAIN, _SKEW, _OWN, _OWN_SKEW = range(0, 4 * MAX_ANGLES, MAX_ANGLES)
_WEIGHT_SPACE, _SERIES_SPACE = 4 * MAX_ANGLES, 2 * MAX_SUMS
#: If P(N = k + 1)/P(N = k) is smaller, the chosen scores' 1 − π would lose digits at this tilt.
_LEAST_RATIO = 0.2


@kernel
def _scale_direction(
    row: Row, active: Active, low: float, high: float, divisor: float, direction: Pointer
) -> float:
    """Write the vector's active entries, at a size of about 1, and give the gain that undoes it."""
    source, n, negated = row.vector, active.size, fourfold(direction, 0.0)
    if n < row.n:
        for i in range(n):
            direction[i] = row.vector[active.places[i]]
        source = direction
    for i in range(0, n, width(negated)):
        scores = load_before(active.scores, i, n, full_like(negated, math.nan))
        entries = where(
            (scores >= low) & (scores <= high) & (abs(scores) < math.inf),
            load_before(source, i, n, negated),
            0.0,
        )
        negated = minimum(-abs(entries), negated)
        store(direction, i, entries)
    factor, gain = scales_for(native(direction, -least(negated)), divisor)
    for i in range(0, n, width(factor)):
        store(direction, i, load(direction, i, factor) * factor)
    return lane(gain, 0)  # type: ignore[no-any-return]


@kernel
def _sum_weighted_moments(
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
def _sum_near(space: Space, angles: int, near_count: int, entries: Pointer, out: Pointer) -> None:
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
def _weigh_angles(space: Space, spectrum: Spectrum, by_angle: Pointer, series: Pointer) -> None:
    """Turn the sums that make G into the four weights of each angle, and expand the sum over them in v."""
    zero, size, table = filled(np.float64, LANES, 0.0), terms(space.weights), space.table
    mean, norm, sums = zero, 1 / (spectrum.at_k * spectrum.period), local(zero, _SERIES_SPACE)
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
def _far_products(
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
    coefficients = local(weights, _SERIES_SPACE)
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
def _near_products(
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


@inline
def _next_largest(active: Active, k: int, centre: float) -> float:
    """The (k + 1)-th largest score, given the k-th."""
    masked = native(active.scores, -math.inf)
    negated, reached = -masked, 0
    for i in range(0, active.size, width(masked)):
        scores = load_before(active.scores, i, active.size, masked)
        negated, reached = (
            minimum(where(scores < centre, -scores, math.inf), negated),
            reached + count(scores >= centre),
        )
    return centre if reached > k else -least(negated)  # type: ignore[no-any-return]


@inline
def _chance_of_one_more(table: Pointer, spectrum: Spectrum) -> float:
    chance = 0.0
    for j in range(spectrum.angles):
        chance += table[REAL + j] * (1 - 2 * table[SIN2_HALF + j]) + table[IMAG + j] * table[SIN + j]
    return chance / spectrum.period


@inline
def _has_nan(scores: Pointer, n: int) -> bool:
    found, zero = 0, native(scores, 0.0)
    for i in range(0, n, width(zero)):
        found += count(~(load_before(scores, i, n, zero) <= math.inf))
    return found > 0


@inline
def _solve(row: Row, tau: float, divisor: float) -> bool:
    """Whether the row holds no NaN. If it does, nothing is written."""
    centre = centre_of(row, row.scores, row.n) if tau > 0 else math.inf
    low, high = centre - reach(row.scores, tau), centre + reach(row.scores, tau)
    under, over = count_beyond(row.scores, row.n, low, high)
    if not abs(centre) < math.inf or under == row.n - row.k:  # No small step would change the subset.
        clear(row.grad, row.n)
        return not _has_nan(row.scores, row.n)
    active = active_scores(row, row.scores, low, high, under + over, 0.0)
    n, k, direction = active.size, row.k - active.certain, scratch_row(row, SCRATCH_ROWS - 1)
    out = offset(direction, row.n // 2 + PADDING // 2) if n < row.n else row.grad
    gain = _scale_direction(row, active, low, high, divisor, direction)

    space, entries = space_for(row.scratch), local(direction, NEAR_SPACE)
    by_angle, series = local(np.float64, _WEIGHT_SPACE), local(np.float64, _SERIES_SPACE)
    # If need be, a second tilt, one place further down, solves the scores from the k-th largest up again.
    pivot, mean, start = centre, k - 0.5, -math.inf
    while True:
        census = find_tilt(active.scores, n, mean, pivot, scale_for(direction, tau), space.weights)[1]
        if math.isnan(census.low_v):
            return False
        spectrum, near_count, _ = invert(space, n, k, census, 2 * SPREAD)
        for i in range(near_count):
            entries[i] = direction[space.places[i]]
        _sum_weighted_moments(
            space.weights, direction, n, near_threshold(direction, census.low_v + census.high_v), space.sums
        )
        _sum_near(space, spectrum.angles, near_count, entries, by_angle)
        _weigh_angles(space, spectrum, by_angle, series)
        _far_products(active, space.weights, direction, series, gain, start, out)
        _near_products(space, spectrum.angles, near_count, entries, by_angle, gain)
        for i in range(near_count):
            if active.scores[space.places[i]] >= start:
                out[space.places[i]] = entries[i]
        if mean > k or _chance_of_one_more(space.table, spectrum) > _LEAST_RATIO * spectrum.at_k:
            break
        pivot, mean, start = _next_largest(active, k, centre), k + 0.5, centre
        if pivot == -math.inf:  # The reach overflowed, and so counted masks as active.
            clear(out, n)
            break
    for i in range(n if n < row.n else 0):
        row.grad[active.places[i]] = out[i]
    return True


def solve_rows(batch: Batch) -> int:
    for j in range(batch.pending.size):
        row = row_of(batch, batch.pending[j])
        if not _solve(row, batch.tau, batch.divisor):
            for i in range(row.n):
                row.grad[i] = math.nan
    return 0
