"""The gradient of Σ g·log π, in a pass either side of the Hessian's product. See docs/mathematics.md.

A score is "near" if its π is large enough to divide by. The g of the others, the "far", are added up and
shared among the near scores, each in proportion to π·e^−x.
"""

import math
from typing import NamedTuple

from logesp._methods.simd import vector
from logesp._methods.simd.batch import Batch
from logesp._methods.simd.direction import scales_for
from logesp._methods.simd.elementary import exp2, fold
from logesp._methods.simd.jit import inline, kernel
from logesp._methods.simd.moments import BLOCK
from logesp._methods.simd.scale import LOG2_E, Scale, log_odds, scale_for
from logesp._methods.simd.vector import Pointer, Vector


class _Row(NamedTuple):
    scores: Pointer
    logs: Pointer
    incoming: Pointer
    out: Pointer
    n: int
    #: Under this log π, all the scores together hold less than a rounding error.
    limit: float
    scale: Scale


@inline
def _row(batch: Batch, r: int, log_n: float) -> _Row:
    start = r * batch.n
    return _Row(
        vector.offset(batch.scores, start),
        vector.offset(batch.logs, start),
        vector.offset(batch.vectors, start),
        vector.offset(batch.grads, start),
        batch.n,
        vector.by_precision(batch.scores, -17.0, -37.0) - log_n,
        scale_for(batch.scores, batch.tau),
    )


@inline
def _read(row: _Row, i: int) -> tuple[Vector, Vector, Vector, Vector]:
    """The scores; log π; which are near; and the g of the far, among which no masked score counts."""
    masked = vector.twofold(row.scores, -math.inf)
    scores, logs = (
        vector.load_before(row.scores, i, row.n, masked),
        vector.load_before(row.logs, i, row.n, masked),
    )
    is_near, incoming = logs > row.limit, vector.load_before(row.incoming, i, row.n, masked)
    return scores, logs, is_near, vector.where(~is_near & (scores > masked), incoming, 0.0)


@inline
def _decay(row: _Row, scores: Vector, is_near: Vector, lowest: float) -> Vector:
    """e^−x, counted from the lowest near score."""
    return vector.where(is_near, exp2(-log_odds(scores, lowest, row.scale)), 0.0)


@kernel
def _divide(row: _Row) -> tuple[float, float, bool]:
    """Write g/π of the near. Gives the lowest of them, the far ones' Σg, and whether those matter."""
    settled = pending = zero = vector.twofold(row.scores, 0.0)
    lowest, has_far = vector.full_like(zero, math.inf), zero > 0.0
    for i in range(0, row.n, vector.width(zero)):
        scores, logs, is_near, far = _read(row, i)
        divided = vector.load_before(row.incoming, i, row.n, zero) * exp2(logs * -LOG2_E)
        vector.store_before(row.out, i, row.n, vector.where(is_near, divided, 0.0))
        lowest = vector.minimum(vector.where(is_near, scores, math.inf), lowest)
        settled, pending = fold(settled, pending + far)
        has_far = has_far | ~(far == 0.0)
    if not vector.bits(has_far):
        return math.inf, 0.0, False
    return vector.least(lowest), vector.total(settled + pending), vector.least(lowest) < math.inf


@kernel
def _share_out(row: _Row, lowest: float, total: float) -> float:
    """Add the near scores' shares of the total, over π. Gives the factor that makes a share of π·e^−x."""
    settled = pending = zero = vector.twofold(row.scores, 0.0)
    for start in range(0, row.n, BLOCK * vector.width(zero)):
        for i in range(start, min(row.n, start + BLOCK * vector.width(zero)), vector.width(zero)):
            scores, logs, is_near, _ = _read(row, i)
            pending = vector.fma(_decay(row, scores, is_near, lowest), exp2(logs * LOG2_E), pending)
        settled, pending = fold(settled, pending)
    factor = total / vector.total(settled + pending)
    for i in range(0, row.n, vector.width(zero)):
        scores, _, is_near, _ = _read(row, i)
        divided = vector.load_before(row.out, i, row.n, zero)
        vector.store_before(
            row.out, i, row.n, vector.fma(_decay(row, scores, is_near, lowest), factor, divided)
        )
    return factor  # type: ignore[no-any-return]


def divide_rows(batch: Batch) -> int:
    """Write the Hessian's vectors to ``grads``. ``centres`` takes what the far scores need afterwards."""
    log_n = math.log(batch.n)
    for r in range(batch.pending_count):
        row = _row(batch, r, log_n)
        lowest, total, has_far = _divide(row)
        batch.centres[2 * r] = lowest
        batch.centres[2 * r + 1] = _share_out(row, lowest, total) if has_far else 0.0
    return 0


def finish_rows(batch: Batch) -> int:
    """To the Hessian's products, add g/τ for a far score, and take a near one's share over τ."""
    log_n, zero = math.log(batch.n), vector.twofold(batch.scores, 0.0)
    root = scales_for(zero + 1.0, batch.tau)[1]
    for r in range(batch.pending_count if batch.tau > 0 else 0):
        row, lowest, factor = _row(batch, r, log_n), batch.centres[2 * r], batch.centres[2 * r + 1]
        for i in range(0, row.n if lowest < math.inf else 0, vector.width(zero)):
            scores, logs, is_near, far = _read(row, i)
            shares = _decay(row, scores, is_near, lowest) * factor * exp2(logs * LOG2_E)
            product = vector.load_before(row.out, i, row.n, zero)
            vector.store_before(row.out, i, row.n, vector.fma((far - shares) * root, root, product))
    return 0
