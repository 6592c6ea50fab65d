"""F at every order of a row, in O(n^1.5): one tilt serves all the orders within a standard deviation or so.

The rows come in descending order, so the scores that matter to a tilt lie side by side.
"""

import math

import numpy as np

from logesp._methods.simd import vector
from logesp._methods.simd.batch import PADDING, Batch
from logesp._methods.simd.elementary import two_sum
from logesp._methods.simd.hard import SHRINK, sum_largest
from logesp._methods.simd.inversion import Space, invert, space_for
from logesp._methods.simd.jit import inline
from logesp._methods.simd.scale import LOG2_E, scale_for
from logesp._methods.simd.spectrum import IMAG, LANES, REAL, SIN, SIN2_HALF, Spectrum
from logesp._methods.simd.tilt import find_tilt
from logesp._methods.simd.vector import Pointer

#: An order is read off a tilt if it is at least this likely there, beside the likeliest that there can be.
_LEAST_CHANCE = 0.35
#: Such orders lie within this many standard deviations of the mean.
_SPREAD = 2.0
#: The next tilt aims this many standard deviations past the first order that is still wanted.
_LEAD = 1.0


@inline
def _chance_of_next(table: Pointer, spectrum: Spectrum) -> float:
    """Turn the spectrum of N − j into that of N − j − 1, and give P(N = j + 1) on the scale of ``at_k``."""
    chance = zero = vector.filled(np.float64, LANES, 0.0)
    for first in range(0, spectrum.angles, LANES):
        sin = vector.load(table, SIN + first, zero)
        versine = 2.0 * vector.load(table, SIN2_HALF + first, zero)
        real, imag = vector.load(table, REAL + first, zero), vector.load(table, IMAG + first, zero)
        real, imag = (
            real + vector.fma(imag, sin, -real * versine),
            imag - vector.fma(real, sin, imag * versine),
        )
        vector.store(table, REAL + first, real)
        vector.store(table, IMAG + first, imag)
        chance += real
    return vector.total(chance) / spectrum.period  # type: ignore[no-any-return]


@inline
def _count_from(scores: Pointer, n: int, limit: float, strictly: bool) -> int:
    """How many of the scores reach the limit, or exceed it."""
    low, high = 0, n
    while low < high:
        middle = (low + high) // 2
        low, high = (
            (middle + 1, high)
            if scores[middle] > limit or (scores[middle] == limit and not strictly)
            else (low, middle)
        )
    return low


@inline
def _sum_largest(scores: Pointer, count: int, sums: Pointer) -> None:
    """Write the sum of the 0, 1, … largest."""
    running = lost = sums[0] = 0.0
    for i in range(count):
        running, error = two_sum(running, np.float64(scores[i]))
        lost += error
        sums[i + 1] = running + lost


@inline
def _solve(scores: Pointer, n: int, tau: float, space: Space, sums: Pointer, values: Pointer) -> None:
    """The n scores are finite."""
    _sum_largest(scores, n, sums)
    # Further from the centre, all the scores together move F by less than a rounding error.
    reach = (vector.by_precision(scores, 27, 56) * math.log(2) + math.log(n + 1)) * tau
    scale, like = scale_for(scores, tau), vector.twofold(scores, 0.0)
    order, lead = 1, 0
    while order <= n:
        k = min(order + lead, n - 1) if order < n else n
        centre = np.float64(scores[k - 1])
        first = _count_from(scores, k, centre + reach, True)
        stop = _count_from(scores, n, centre - reach, False)
        if tau == 0 or (stop == k and k == order):
            values[order] = (
                sums[order]
                if abs(sums[order]) < math.inf
                else sum_largest(scores, n, k, centre, centre, 0.0, SHRINK)
            )
            order += 1
            continue
        size = stop - first
        eta, census = find_tilt(
            vector.offset(scores, first),
            size,
            k - first - 0.5,
            centre,
            scale,
            space.weights,
            like,
            0.0,
            False,
        )
        spectrum, _, log_norm = invert(space, size, order - first, census, _SPREAD)
        deviation, high = math.sqrt(census.low_v + census.high_v), first + census.high_count
        least = _LEAST_CHANCE * space.table[REAL] / math.sqrt(2 * math.pi * deviation**2 + 1)
        # If the variance has fallen, this tilt may lie too far past the first order, and is tried again.
        is_near = k - order <= 1 + _LEAD * 1.5 * deviation
        chance, start = spectrum.at_k if is_near else 0.0, order
        while order <= min(stop, n - 1) and (chance > least or order == k or (order == k - 1 and is_near)):
            rest = tau * ((order - high) * eta / LOG2_E + log_norm + math.log(chance))
            value = sums[high] + ((order - high) * centre + rest)
            if not abs(value) < math.inf:
                value = sum_largest(
                    scores, n, order, centre, scores[high] if high < n else -math.inf, rest, SHRINK
                )
            values[order], order, chance = value, order + 1, _chance_of_next(space.table, spectrum)
        lead = int(_LEAD * deviation) if order > start else lead // 2


def solve_rows(batch: Batch) -> int:
    """Of one row, in which a NaN comes first. ``values`` takes its n + 1 values."""
    n, scores, values, weights = batch.n, batch.scores, batch.values, vector.aligned(batch.scratch)
    unmasked = _count_from(scores, n, -math.inf, True)
    for order in range(n + 1):
        infinite = 0.0 if order == 0 else math.inf if order <= unmasked else -math.inf
        values[order] = scores[0] if math.isnan(scores[0]) else infinite
    if scores[0] < math.inf:
        sums = vector.cast(vector.aligned(vector.offset(weights, n + PADDING)), np.float64)
        _solve(scores, unmasked, batch.tau, space_for(weights), sums, values)
    return 0
