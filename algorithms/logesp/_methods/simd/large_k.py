"""Any k, in O(n): tilt, sum the moments, and read P(N = k) off the characteristic function."""

import math

import numpy as np

from logesp._methods.simd.elementary import negligible, two_sum
from logesp._methods.simd.jit import inline, macro
from logesp._methods.simd.moments import (
    MAX_SUMS,
    NEAR_SPACE,
    far_gradient,
    near_threshold,
    sum_moments,
    terms,
)
from logesp._methods.simd.scale import LOG2_E, Scale, log_odds, scale_for
from logesp._methods.simd.spectrum import (
    TABLE_SPACE,
    characteristic_function,
    gradient_series,
    near_gradient,
)
from logesp._methods.simd.tilt import Census, find_tilt, weigh
from logesp._methods.simd.vector import (
    Pointer,
    count,
    load,
    load_before,
    local,
    native,
    signbit,
    store_before,
    where,
    width,
)

#: Scaled by this, no sum of doubles overflows on the way to a result that does not.
_SHRINK = 2.0**-64


@inline
def _count_active(row: Pointer, n: int, centre: float, scale: Scale) -> int:
    """How many scores are not negligible beside the k-th largest."""
    masked = native(row, -math.inf)
    found = 0
    for i in range(0, n, width(masked)):
        found += count(~(log_odds(load_before(row, i, n, masked), centre, scale) < negligible(masked)))
    return found


@inline
def _value(
    row: Pointer, n: int, k: int, centre: float, weights: Pointer, census: Census, rest: float
) -> float:
    """Σ_high s + (k − h)·c + rest."""
    value = census.high_scores + ((k - census.high_count) * centre + rest)
    if abs(value) < math.inf:
        return value
    value, lost = (k - census.high_count) * (centre * _SHRINK) + rest * _SHRINK, 0.0
    for i in range(n):
        if math.copysign(1.0, weights[i]) < 0:
            if row[i] == math.inf:
                return math.inf
            value, error = two_sum(value, row[i] * _SHRINK)
            lost += error
    return (value + lost) / _SHRINK


@macro
def solve(
    row: Pointer,
    n: int,
    k: int,
    centre: float,
    tau: float,
    ratio: bool,
    grad: Pointer,
    want_grad: bool,
    weights: Pointer,
) -> float:
    """F and π⁽ᵏ⁾; or, with ``ratio``, (F_k − F_{k−1} − c)/τ and π⁽ᵏ⁾ − π⁽ᵏ⁻¹⁾. The centre c is finite."""
    scale, zero = scale_for(row, tau), native(row, 0.0)
    if not ratio and _count_active(row, n, centre, scale) == k:
        # There is only one subset. Any tilt into the gap under it makes just its members high.
        census = weigh(row, n, centre, scale, -1.0, weights)
        for i in range(0, n if want_grad else 0, width(zero)):
            store_before(grad, i, n, where(signbit(load(weights, i, zero)), 1.0, zero))
        return math.nan if math.isnan(census.low_q) else _value(row, n, k, centre, weights, census, 0.0)

    eta, census = find_tilt(row, n, k, centre, scale, weights)
    variance = census.low_v + census.high_v
    if math.isnan(variance):
        return math.nan

    sums, table = local(np.float64, MAX_SUMS), local(np.float64, TABLE_SPACE)
    places, near = local(np.int32, NEAR_SPACE), local(row, NEAR_SPACE)
    near_count, log_norm = sum_moments(weights, n, near_threshold(row, variance), sums, places)
    for i in range(near_count):
        near[i] = weights[places[i]]
    drift = sums[0] + (census.high_count - k)
    spectrum = characteristic_function(sums, drift, near, near_count, variance, table)

    if want_grad:
        share = 0.0 if ratio else 1.0
        gradient_series(table, spectrum, ratio, terms(row), sums)
        far_gradient(weights, n, sums, share, grad)
        near_gradient(table, spectrum.angles, share, near, near_count)
        for i in range(near_count):
            grad[places[i]] = near[i]
    if ratio:
        return eta / LOG2_E + math.log(spectrum.at_k / spectrum.below_k)
    log_sigma = (k - census.high_count) * eta / LOG2_E + log_norm + math.log(spectrum.at_k)
    return _value(row, n, k, centre, weights, census, tau * log_sigma)
