"""k ≤ 10, with no root finding: a head of some 2k scores is treated exactly, and the rest as a tail.

With 2k scores at least as large as any in the tail, the terms of the tail's Horner form shrink.
"""

import math

import numpy as np

from logesp._methods.simd.batch import Batch, Row, row_of
from logesp._methods.simd.elementary import exp2, negligible
from logesp._methods.simd.head import (
    HEAD_SPACE,
    LANES,
    Head,
    find_head,
    multiply_head,
    one_hot,
    plus_largest,
    write_head_gradient,
)
from logesp._methods.simd.jit import kernel, macro
from logesp._methods.simd.loss import loss_and_slope
from logesp._methods.simd.scale import log_odds, scale_for
from logesp._methods.simd.select import kth_largest
from logesp._methods.simd.tail import MAX_DEGREE, Tail, multiply_tail, tail_gradient
from logesp._methods.simd.vector import (
    Pointer,
    clear,
    lane,
    load_before,
    local,
    native,
    store,
    width,
)

#: The tail is compiled for this degree too, so that the commonest k do not pay for the largest.
_SHORT_DEGREE = 5
_UNSOLVED = (False, 0.0)


@kernel
def _tail_polynomial(
    tail: Tail, k: int, out: Pointer, grad: Pointer, want_grad: bool, scratch: Pointer
) -> None:
    if k <= _SHORT_DEGREE:
        multiply_tail(tail, out, grad, want_grad, scratch, _SHORT_DEGREE)
    else:
        multiply_tail(tail, out, grad, want_grad, scratch, MAX_DEGREE)


@macro
def _write_tail_gradient(
    scratch: Pointer, n: int, k: int, full: Pointer, ratio: bool, gain: float, grad: Pointer
) -> None:
    ratios = local(np.float64, MAX_DEGREE)
    plus, minus = 1 / full[k], 1 / full[k - 1] if ratio else 0.0
    for m in range(1, MAX_DEGREE + 1):
        r = (full[k - m] * plus if m <= k else 0.0) - (full[k - 1 - m] * minus if m < k else 0.0)
        ratios[m - 1] = r if abs(r) > 2.0**-100 else 0.0  # Never subnormal.
    if k <= _SHORT_DEGREE:
        tail_gradient(scratch, n, ratios, gain, grad, _SHORT_DEGREE)
    else:
        tail_gradient(scratch, n, ratios, gain, grad, MAX_DEGREE)


@macro
def _solve(row: Row, tau: float, alpha: float) -> tuple[bool, float]:
    """Whether this regime can solve the row; and if so F, or the loss if there is a label."""
    n, k, grad, ratio = row.n, row.k, row.grad, row.label >= 0
    scores, weights, places = local(grad, HEAD_SPACE), local(grad, HEAD_SPACE), local(np.int64, HEAD_SPACE)
    fits, threshold, size = find_head(row, scores, places)
    if not fits:
        return _UNSOLVED
    centre = kth_largest(scores, size, k, weights, row.scratch) if size >= k else threshold
    if not abs(centre) < math.inf:
        return _UNSOLVED

    scale, like = scale_for(grad, k * tau if ratio else tau), native(grad, -math.inf)
    for i in range(0, size, width(like)):
        store(weights, i, exp2(-abs(log_odds(load_before(scores, i, size, like), centre, scale))))
    head = Head(scores, places, weights, size, centre)

    coefficients, prefixes = local(np.float64, LANES), local(one_hot(0, 1.0), HEAD_SPACE)
    store(coefficients, 0, one_hot(0, 1.0))
    has_tail = lane(log_odds(native(grad, threshold), centre, scale), 0) >= negligible(like)
    if has_tail:
        if scale.lift != 1:  # Near ties at a τ under 1e-24: too rare to cost every row a multiplication.
            return _UNSOLVED
        tail = Tail(row.scores, n, row.label, places, size, centre, scale.rate)
        _tail_polynomial(tail, k, coefficients, grad, row.want_grad, row.scratch)
    multiply_head(head, coefficients, prefixes)

    if ratio:
        log_ratio = math.log(coefficients[k] / coefficients[k - 1])
        value, gain = loss_and_slope(np.float64(row.scores[row.label]), centre, log_ratio, k, tau, alpha)
    else:
        value, gain = plus_largest(head, k, tau * math.log(coefficients[k])), 1.0
    if not abs(value) < math.inf:
        return _UNSOLVED

    if row.want_grad:
        if has_tail:
            _write_tail_gradient(row.scratch, n, k, coefficients, ratio, gain, grad)
        else:
            clear(grad, n)
        write_head_gradient(head, k, coefficients, prefixes, ratio, gain, grad)
        if ratio:
            grad[row.label] = 0.0 - gain
    return True, value


def solve_rows(batch: Batch) -> int:
    left = 0
    for j in range(batch.pending.size):
        r = batch.pending[j]
        solved, batch.values[r] = _solve(row_of(batch, r), batch.tau, batch.alpha)
        batch.pending[left] = r
        left += not solved
    return left
