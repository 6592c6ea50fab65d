"""The Hessian's product for any k, in O(n): ``large_k``'s tilt and spectrum, and then ``covariance``."""

import math

import numpy as np

from logesp._methods.simd import covariance, vector
from logesp._methods.simd.active import Active, active_scores, has_nan, pivot_of, reach
from logesp._methods.simd.batch import PADDING, SCRATCH_ROWS, Batch
from logesp._methods.simd.covariance import SERIES_SPACE, WEIGHT_SPACE
from logesp._methods.simd.direction import scales_for
from logesp._methods.simd.inversion import invert, space_for
from logesp._methods.simd.jit import inline, kernel
from logesp._methods.simd.moments import NEAR_SPACE, near_threshold
from logesp._methods.simd.rows import Row, row_of, scratch_row
from logesp._methods.simd.scale import scale_for
from logesp._methods.simd.select import WINDOW, count_beyond, select
from logesp._methods.simd.spectrum import IMAG, REAL, SIN, SIN2_HALF, Spectrum
from logesp._methods.simd.tilt import SPREAD, find_tilt
from logesp._methods.simd.vector import Pointer

#: If P(N = k + 1)/P(N = k) is smaller, the chosen scores' 1 − π would lose digits at this tilt.
_LEAST_RATIO = 0.2


@kernel
def _scale_direction(
    row: Row, active: Active, low: float, high: float, divisor: float, direction: Pointer
) -> float:
    """Write the vector's active entries, at a size of about 1, and give the gain that undoes it."""
    source, n, negated = row.vector, active.size, vector.fourfold(direction, 0.0)
    if n < row.n:
        for i in range(n):
            direction[i] = row.vector[active.places[i]]
        source = direction
    for i in range(0, n, vector.width(negated)):
        scores = vector.load_before(active.scores, i, n, vector.full_like(negated, math.nan))
        entries = vector.where(
            (scores >= low) & (scores <= high) & (abs(scores) < math.inf),
            vector.load_before(source, i, n, negated),
            0.0,
        )
        negated = vector.minimum(-abs(entries), negated)
        vector.store(direction, i, entries)
    factor, gain = scales_for(vector.native(direction, -vector.least(negated)), divisor)
    for i in range(0, n, vector.width(factor)):
        vector.store(direction, i, vector.load(direction, i, factor) * factor)
    return vector.lane(gain, 0)  # type: ignore[no-any-return]


@inline
def _next_largest(active: Active, k: int, centre: float) -> float:
    """The (k + 1)-th largest score, given the k-th."""
    masked = vector.native(active.scores, -math.inf)
    negated, reached = -masked, 0
    for i in range(0, active.size, vector.width(masked)):
        scores = vector.load_before(active.scores, i, active.size, masked)
        negated = vector.minimum(vector.where(scores < centre, -scores, math.inf), negated)
        reached = reached + vector.count(scores >= centre)
    return centre if reached > k else -vector.least(negated)


@inline
def _chance_of_one_more(table: Pointer, spectrum: Spectrum) -> float:
    chance = 0.0
    for j in range(spectrum.angles):
        chance += table[REAL + j] * (1 - 2 * table[SIN2_HALF + j]) + table[IMAG + j] * table[SIN + j]
    return chance / spectrum.period


@inline
def _solve(row: Row, tau: float, divisor: float) -> bool:
    """Whether the row holds no NaN. If it does, nothing is written."""
    centre, is_kth = pivot_of(row, row.scores, tau) if tau > 0 else (math.inf, True)
    low, high = centre - reach(row.scores, tau), centre + reach(row.scores, tau)
    under, over = count_beyond(row.scores, row.n, low, high)
    if not abs(centre) < math.inf or under == row.n - row.k:  # No small step would change the subset.
        vector.clear(row.grad, row.n)
        return not has_nan(row.scores, row.n)
    active = active_scores(row, row.scores, low, high, under + over, 0.0)
    n, k, direction = active.size, row.k - active.certain, scratch_row(row, SCRATCH_ROWS - 1)
    out = vector.offset(direction, row.n // 2 + PADDING // 2) if n < row.n else row.grad
    gain = _scale_direction(row, active, low, high, divisor, direction)

    space, entries = space_for(row.scratch), vector.local(direction, NEAR_SPACE)
    by_angle, series = vector.local(np.float64, WEIGHT_SPACE), vector.local(np.float64, SERIES_SPACE)
    scale, like = scale_for(direction, tau), vector.twofold(direction, 0.0)
    # If need be, a second tilt, one place further down, solves the scores from the k-th largest up again.
    pivot, mean, start = centre, k - 0.5, -math.inf
    while True:
        census = find_tilt(active.scores, n, mean, pivot, scale, space.weights, like, 2 * WINDOW, False)[1]
        if math.isnan(census.low_v):
            return False
        spectrum, near_count, _ = invert(space, n, k, census, 2 * SPREAD)
        if vector.by_precision(
            direction, False, True
        ):  # The spectrum has no digits to spare for that cancelling.
            covariance.centre_direction(space.weights, direction, n)
        for i in range(near_count):
            entries[i] = direction[space.places[i]]
        covariance.sum_weighted_moments(
            space.weights, direction, n, near_threshold(direction, census.low_v + census.high_v), space.sums
        )
        covariance.sum_near(space, spectrum.angles, near_count, entries, by_angle)
        covariance.weigh_angles(space, spectrum, by_angle, series)
        covariance.far_products(active, space.weights, direction, series, gain, start, out)
        covariance.near_products(space, spectrum.angles, near_count, entries, by_angle, gain)
        for i in range(near_count):
            if active.scores[space.places[i]] >= start:
                out[space.places[i]] = entries[i]
        if mean > k or _chance_of_one_more(space.table, spectrum) > _LEAST_RATIO * spectrum.at_k:
            break
        if not is_kth:  # Scratch row 1 is free unless it holds the active scores, which are then under half.
            spare = vector.offset(space.weights, n + PADDING // 2) if n < row.n else scratch_row(row, 1)
            centre = select(active.scores, n, k, 0.0, space.weights, spare)[0]
        pivot, mean, start = _next_largest(active, k, centre), k + 0.5, centre
        if pivot == -math.inf:  # The reach overflowed, and so counted masks as active.
            vector.clear(out, n)
            break
    for i in range(n if n < row.n else 0):
        row.grad[active.places[i]] = out[i]
    return True


def solve_rows(batch: Batch) -> int:
    for j in range(batch.pending_count):
        row = row_of(batch, batch.pending[j])
        if not _solve(row, batch.tau, batch.divisor):
            for i in range(row.n):
                row.grad[i] = math.nan
    return 0
