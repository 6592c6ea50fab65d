"""Any k, in O(n): tilt, sum the moments, and read P(N = k) off the characteristic function."""

import math

import numpy as np

from logesp._methods.simd import vector
from logesp._methods.simd.active import (
    Active,
    active_scores,
    extract,
    pivot_of,
    reach,
    share_of,
)
from logesp._methods.simd.batch import Batch
from logesp._methods.simd.excess import SMALL_EXCESS, misplaced_log_odds, one_subset, small_excess
from logesp._methods.simd.hard import SHRINK, settle, sum_largest
from logesp._methods.simd.inversion import invert, space_for
from logesp._methods.simd.jit import inline, macro
from logesp._methods.simd.loss import finish, rivals
from logesp._methods.simd.moments import far_gradient, terms
from logesp._methods.simd.rows import Row, note_centre, row_of
from logesp._methods.simd.scale import LOG2_E, scale_for
from logesp._methods.simd.select import WINDOW, count_beyond
from logesp._methods.simd.spectrum import gradient_series, near_gradient
from logesp._methods.simd.tilt import SPREAD, find_tilt
from logesp._methods.simd.vector import Pointer


@inline
def _largest_low(active: Active, weights: Pointer, low: float) -> float:
    """A limit that just the high coins' scores exceed, given one under all the active scores."""
    for i in range(active.size):
        if math.copysign(1.0, weights[i]) > 0 and active.scores[i] > low:
            low = active.scores[i]
    return low


@macro
def _solve(row: Row, scores: Pointer, centre: float, is_kth: bool, tau: float) -> tuple[float, float]:
    """F or its excess, and log(σ_k/σ_{k−1}) about the centre. Writes π⁽ᵏ⁾.

    For the loss it gives that logarithm twice, and writes π⁽ᵏ⁾ − π⁽ᵏ⁻¹⁾.
    """
    ratio, weights, scale = row.is_loss, row.scratch, scale_for(scores, tau)
    low, high, share = centre - reach(scores, tau), centre + reach(scores, tau), share_of(row)
    under, over = count_beyond(scores, row.n, low, high)
    is_settled = under == row.n - row.k and not ratio
    if not abs(centre) < math.inf or (is_settled and not row.in_parts):
        value = settle(row, scores, row.n, centre, row.grad)
        return value, value if ratio else 0.0
    if is_settled:
        return one_subset(row, extract(row, scores, row.n, low, high, share, row.grad), centre, scale)
    active = active_scores(row, scores, low, high, under + over, share)
    is_sparse = active.size < row.n
    n, k = active.size, row.k - active.certain

    eta, census = find_tilt(
        active.scores,
        n,
        k - 0.5,
        centre,
        scale,
        weights,
        vector.twofold(weights, 0.0),
        2 * WINDOW,
        row.wants_f,
    )
    if math.isnan(census.low_v):
        return math.nan, math.nan
    space = space_for(weights)
    spectrum, near_count, log_norm = invert(space, n, k, census, SPREAD)

    value = log_ratio = eta / LOG2_E + math.log(spectrum.at_k / spectrum.below_k)
    excess = math.inf
    if not ratio:
        left, log_sum = k - census.high_count, log_norm + math.log(spectrum.at_k)
        rest = tau * (left * eta / LOG2_E + log_sum)
        value = (active.certain_sum + census.high_scores) + (left * centre + rest)
        if row.in_parts or (is_kth and abs(value) < tau / 2):
            excess = misplaced_log_odds(active, weights, left, centre, scale, eta) + log_sum
        elif not abs(value) < math.inf:
            above = _largest_low(active, weights, np.nextafter(low, -math.inf))
            value = sum_largest(scores, row.n, row.k, centre, above, rest, SHRINK)

    if row.want_grad:
        grad = weights if is_sparse else row.grad
        gradient_series(space.table, spectrum, ratio, terms(scores), space.sums)
        far_gradient(row, weights, n, space.sums, grad)
        near_gradient(row, space.table, spectrum.angles, space.near, near_count)
        for i in range(near_count):
            grad[space.places[i]] = space.near[i]
        for i in range(n if is_sparse else 0):
            row.grad[active.places[i]] = grad[i]

    if excess < SMALL_EXCESS:
        excess = small_excess(row, active, centre, scale)
        closer = (
            value if row.in_parts else sum_largest(scores, row.n, row.k, centre, centre, tau * excess, 1.0)
        )
        value = closer if abs(closer) < math.inf else value
    return excess if row.in_parts else value, log_ratio


def solve_rows(batch: Batch) -> int:
    for j in range(batch.pending_count):
        r = batch.pending[j]
        row = row_of(batch, r)
        scores = rivals(row)
        temperature = row.k * batch.tau if row.is_loss else batch.tau
        # The parts are counted from the k-th largest itself.
        centre, is_kth = pivot_of(row, scores, 0.0 if row.in_parts else temperature)
        value, log_ratio = _solve(row, scores, centre, is_kth, temperature)
        batch.values[r] = finish(row, centre, value, batch.tau, batch.alpha)
        note_centre(batch, r, centre, log_ratio)
    return 0
