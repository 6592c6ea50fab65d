"""Any k, in O(n): tilt, sum the moments, and read P(N = k) off the characteristic function."""

import math

import numpy as np

from logesp._methods.simd.active import Active, active_scores, centre_of, count_beyond, reach
from logesp._methods.simd.batch import Batch, Row, row_of
from logesp._methods.simd.hard import settle, sum_without_overflow
from logesp._methods.simd.inversion import invert, space_for
from logesp._methods.simd.jit import inline, macro
from logesp._methods.simd.loss import finish, rivals
from logesp._methods.simd.moments import (
    far_gradient,
    terms,
)
from logesp._methods.simd.scale import LOG2_E, scale_for
from logesp._methods.simd.spectrum import (
    gradient_series,
    near_gradient,
)
from logesp._methods.simd.tilt import SPREAD, find_tilt
from logesp._methods.simd.vector import (
    Pointer,
)


@inline
def _largest_low(active: Active, weights: Pointer, low: float) -> float:
    """A limit that just the high coins' scores exceed, given one under all the active scores."""
    for i in range(active.size):
        if math.copysign(1.0, weights[i]) > 0 and active.scores[i] > low:
            low = active.scores[i]
    return low


@macro
def _solve(row: Row, scores: Pointer, centre: float, tau: float) -> float:
    """F and π⁽ᵏ⁾; or, for the loss, (F_k − F_{k−1} − c)/τ and π⁽ᵏ⁾ − π⁽ᵏ⁻¹⁾."""
    ratio, weights = row.label >= 0, row.scratch
    low, high, share = centre - reach(scores, tau), centre + reach(scores, tau), 0.0 if ratio else 1.0
    under, over = count_beyond(scores, row.n, low, high)
    if not abs(centre) < math.inf or (under == row.n - row.k and not ratio):
        return settle(row, scores, row.n, centre, row.grad)
    active = active_scores(row, scores, low, high, under + over, share)
    is_sparse = active.size < row.n
    n, k = active.size, row.k - active.certain

    eta, census = find_tilt(active.scores, n, k - 0.5, centre, scale_for(scores, tau), weights)
    if math.isnan(census.low_v):
        return math.nan
    space = space_for(weights)
    spectrum, near_count, log_norm = invert(space, n, k, census, SPREAD)

    if ratio:
        value = eta / LOG2_E + math.log(spectrum.at_k / spectrum.below_k)
    else:
        left = k - census.high_count
        rest = tau * (left * eta / LOG2_E + log_norm + math.log(spectrum.at_k))
        value = (active.certain_sum + census.high_scores) + (left * centre + rest)
        if not abs(value) < math.inf:
            value = sum_without_overflow(
                scores,
                row.n,
                row.k,
                centre,
                _largest_low(active, weights, np.nextafter(low, -math.inf)),
                rest,
            )

    if row.want_grad:
        grad = weights if is_sparse else row.grad
        gradient_series(space.table, spectrum, ratio, terms(scores), space.sums)
        far_gradient(weights, n, space.sums, share, grad)
        near_gradient(space.table, spectrum.angles, share, space.near, near_count)
        for i in range(near_count):
            grad[space.places[i]] = space.near[i]
        for i in range(n if is_sparse else 0):
            row.grad[active.places[i]] = grad[i]
    return value


def solve_rows(batch: Batch) -> int:
    for j in range(batch.pending.size):
        row = row_of(batch, batch.pending[j])
        scores = rivals(row)
        centre = centre_of(row, scores, row.n)
        value = _solve(row, scores, centre, row.k * batch.tau if row.label >= 0 else batch.tau)
        batch.values[batch.pending[j]] = finish(row, centre, value, batch.tau, batch.alpha)
    return 0
