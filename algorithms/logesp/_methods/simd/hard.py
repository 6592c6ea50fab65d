"""Rows that τ does not matter to: at τ = 0, with only one subset, or with an infinite k-th largest score.

The scores tied at the k-th place share what is left.
"""

import math

import numpy as np

from logesp._methods.simd import vector
from logesp._methods.simd.active import centre_of, extract, has_nan, share_of
from logesp._methods.simd.batch import MAX_K, Batch, Goal
from logesp._methods.simd.elementary import log_binomial, two_sum
from logesp._methods.simd.head import HEAD_SPACE, find_head
from logesp._methods.simd.jit import inline, kernel
from logesp._methods.simd.loss import finish, loss_and_slope, rivals
from logesp._methods.simd.rows import Row, note_centre, row_of
from logesp._methods.simd.vector import Pointer

#: Scaled by this, no sum of doubles overflows on the way to a result that does not.
SHRINK = 2.0**-64


@kernel
def sum_largest(
    scores: Pointer, n: int, k: int, centre: float, above: float, rest: float, scale: float
) -> float:
    """``rest``, plus the scores over ``above``, plus the centre for each of the k places that they leave."""
    value, lost, left = rest * scale, 0.0, k
    for i in range(n):
        if scores[i] > above:
            value, error = two_sum(value, scores[i] * scale)
            lost, left = lost + error, left - 1
    if left and abs(centre) == math.inf:
        return centre
    return (value + (left * (centre * scale) + lost if left else lost)) / scale if value < math.inf else value


@kernel
def settle(row: Row, scores: Pointer, n: int, centre: float, grad: Pointer) -> float:
    """F or its excess, and π; or, for the loss, log(σ_k/σ_{k−1}) about the centre and π⁽ᵏ⁾ − π⁽ᵏ⁻¹⁾."""
    if row.k == 0:
        vector.clear(grad, n if row.want_grad else 0)
        return math.nan if has_nan(scores, n) else 0.0
    is_loss = row.is_loss
    ties = extract(row, scores, n, centre, centre, share_of(row), grad)
    places, is_number = row.k - ties.certain, True
    for i in range(ties.size):
        is_number &= ties.scores[i] == centre
    if not is_number:
        return math.nan
    if centre == -math.inf and places:  # Too few scores are unmasked.
        vector.clear(grad, n if row.want_grad else 0)
        return 0.0 if is_loss else math.nan if row.in_parts else centre
    share = (1 if is_loss else places) / ties.size
    for i in range(ties.size if row.want_grad else 0):
        grad[ties.places[i]] = share
    if is_loss:
        return math.log((ties.size - places + 1) / places)
    if row.in_parts:
        return log_binomial(ties.size, places)
    value = ties.certain_sum + (places * centre if places else 0.0)
    return value if abs(value) < math.inf else sum_largest(scores, n, row.k, centre, centre, 0.0, SHRINK)


@inline
def _solve_by_head(row: Row, tau: float, alpha: float) -> tuple[bool, float, float]:
    """At small k only the head need be looked at again, if it holds the k largest."""
    head = vector.local(row.scores, HEAD_SPACE)
    shares = vector.local(row.scores, HEAD_SPACE)
    places = vector.local(np.int32, HEAD_SPACE)
    fits, _, size = find_head(row, head, places)
    if not fits or size < row.k:
        return False, 0.0, 0.0
    centre, slope = centre_of(row, head, size), 1.0
    value = settle(row, head, size, centre, shares)
    if row.is_loss:
        value, slope = loss_and_slope(row, centre, value, tau, alpha)
    if row.want_grad:
        vector.clear(row.grad, row.n)
        for i in range(size):
            row.grad[places[i]] = slope * shares[i]
        if row.is_loss:
            row.grad[row.label] = 0.0 - slope
    return True, value, centre


@inline
def _kth_largest(row: Row) -> float:
    if 0 < row.k <= MAX_K:
        head = vector.local(row.scores, HEAD_SPACE)
        fits, threshold, size = find_head(row, head, vector.local(np.int32, HEAD_SPACE))
        if fits:
            return centre_of(row, head, size) if size >= row.k else threshold
    return centre_of(row, row.scores, row.n)


def solve_rows(batch: Batch) -> int:
    for j in range(batch.pending_count):
        row = row_of(batch, batch.pending[j])
        if batch.goal == Goal.CENTRE:
            batch.values[batch.pending[j]] = _kth_largest(row)
            continue
        solved, value, centre = False, 0.0, 0.0
        if 0 < row.k <= MAX_K:
            solved, value, centre = _solve_by_head(row, batch.tau, batch.alpha)
        if not solved:
            scores = rivals(row)
            centre = centre_of(row, scores, row.n)
            value = finish(row, centre, settle(row, scores, row.n, centre, row.grad), batch.tau, batch.alpha)
        batch.values[batch.pending[j]] = value
        note_centre(batch, batch.pending[j], centre, 0.0)
    return 0
