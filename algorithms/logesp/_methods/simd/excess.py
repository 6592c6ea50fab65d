"""The excess E = log(σ_k over its largest term) in the large-k regime. F is the k largest plus τ·E."""

import math

import numpy as np

from logesp._methods.simd import vector
from logesp._methods.simd.active import Active, share_of
from logesp._methods.simd.batch import SCRATCH_ROWS
from logesp._methods.simd.elementary import exp2, fold
from logesp._methods.simd.head import LANES
from logesp._methods.simd.jit import kernel
from logesp._methods.simd.moments import BLOCK
from logesp._methods.simd.rows import Row, scratch_row
from logesp._methods.simd.scale import LOG2_E, Scale, log_odds, log_odds_against
from logesp._methods.simd.tail import MAX_DEGREE, Tail, multiply_tail
from logesp._methods.simd.vector import Pointer

#: Below this, E would lose its digits against the 1 of the largest term.
SMALL_EXCESS = 0.25
_TWO_POLYNOMIALS = 2 * LANES


@kernel
def misplaced_log_odds(
    active: Active, weights: Pointer, left: int, centre: float, scale: Scale, eta: float
) -> float:
    """Σ|log odds| of the coins that the k largest put on their unlikely side, which are |``left``| in all.

    The high coins leave ``left`` places. E is this sum plus Σlog(1 + w) plus log P(N = k).
    """
    masked, zero = vector.native(weights, -math.inf), vector.native(weights, 0.0)
    settled, pending, tied = zero, zero, abs(left)
    for start in range(0, active.size, BLOCK * vector.width(zero)):
        for i in range(start, min(active.size, start + BLOCK * vector.width(zero)), vector.width(zero)):
            scores = vector.load_before(active.scores, i, active.size, masked)
            is_high = vector.signbit(vector.load(weights, i, zero))
            is_misplaced = (is_high & (scores < centre)) | (~is_high & (scores > centre))
            pending += vector.where(is_misplaced, abs(log_odds_against(scores, centre, scale, eta)), 0.0)
            tied -= vector.count(is_misplaced)
        settled, pending = fold(settled, pending)
    return (vector.total(vector.widen(settled) + vector.widen(pending)) + tied * abs(eta)) / LOG2_E  # type: ignore[no-any-return]


@kernel
def small_excess(row: Row, active: Active, centre: float, scale: Scale) -> float:
    """E = log Σ A_m·B_m, with A the product over the k largest and B that over the rest.

    No tie spans the k-th place, and the terms fall as fast as (A₁B₁)^m/m!². It overwrites the weights.
    """
    masked, side = vector.native(active.scores, -math.inf), scratch_row(row, SCRATCH_ROWS - 1)
    products = vector.local(np.float64, _TWO_POLYNOMIALS)
    for is_chosen in range(2):
        for i in range(0, active.size, vector.width(masked)):
            scores = vector.load_before(active.scores, i, active.size, masked)
            is_own = scores >= centre if is_chosen else scores < centre
            vector.store(side, i, vector.where(is_own, -abs(log_odds(scores, centre, scale)), masked))
        # The row's own label, k and wish for a gradient spare compiling this anew for constants.
        tail = Tail(side, active.size, row.label, active.places, 0 * row.k, 0.0, 1.0)
        degree, product = max(row.k, MAX_DEGREE), vector.offset(products, is_chosen * LANES)
        multiply_tail(tail, degree, product, row.scratch, row.k < 0, row.scratch)
    others = 0.0
    for m in range(MAX_DEGREE, 0, -1):
        others += products[m] * products[LANES + m]
    return math.log1p(others)


@kernel
def one_subset(row: Row, active: Active, centre: float, scale: Scale) -> tuple[float, float]:
    """E and log(σ_k/σ_{k−1}) where every active score is chosen. σ_{k−1} drops one of them."""
    masked, settled = vector.native(active.scores, math.inf), vector.native(active.scores, 0.0)
    pending = settled
    for i in range(0, active.size, vector.width(masked)):
        weights = exp2(-log_odds(vector.load_before(active.scores, i, active.size, masked), centre, scale))
        settled, pending = fold(settled, pending + weights)
    for i in range(active.size if row.want_grad else 0):
        row.grad[active.places[i]] = share_of(row)
    log_ratio = -math.log(vector.total(settled + pending))
    return abs(0.0 * log_ratio), log_ratio
