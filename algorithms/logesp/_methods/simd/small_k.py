"""k ≤ 10, with no root finding: a head of some 2k scores is treated exactly, and the rest as a tail.

With 2k scores at least as large as any in the tail, the terms of the tail's Horner form shrink.
"""

import math

import numpy as np

from logesp._methods.simd.batch import Batch, Row, row_of
from logesp._methods.simd.elementary import exp2
from logesp._methods.simd.head import (
    HEAD_SPACE,
    LANES,
    Head,
    find_head,
    multiply_head,
    one_hot,
    plus_largest,
    trim_head,
    write_head_gradient,
)
from logesp._methods.simd.jit import inline, kernel, macro
from logesp._methods.simd.loss import loss_and_slope
from logesp._methods.simd.scale import log_odds, scale_for
from logesp._methods.simd.tail import MAX_DEGREE, Tail, multiply_tail, series_length, tail_gradient
from logesp._methods.simd.underflow import start_flushing, stop_flushing
from logesp._methods.simd.vector import (
    Pointer,
    clear,
    lane,
    load_before,
    local,
    native,
    offset,
    store,
    width,
)

#: The tail is compiled for this degree too, so that the commonest k do not pay for the largest.
SHORT_DEGREE = 5
_UNSOLVED = (False, 0.0)
TWICE_HEAD_SPACE = 2 * HEAD_SPACE


@kernel
def _tail_polynomial(
    tail: Tail, k: int, out: Pointer, grad: Pointer, want_grad: bool, scratch: Pointer
) -> None:
    state = start_flushing()
    if k <= SHORT_DEGREE:
        multiply_tail(tail, out, grad, want_grad, scratch, SHORT_DEGREE)
    else:
        multiply_tail(tail, out, grad, want_grad, scratch, MAX_DEGREE)
    stop_flushing(state)


@inline
def _write_tail_gradient(row: Row, head: Head, full: Pointer, gain: float) -> None:
    k, ratios = row.k, local(row.grad, MAX_DEGREE)
    plus, minus = 1 / full[k], 1 / full[k - 1] if row.label >= 0 else 0.0
    degree = series_length(row.grad, full, k, head.tail_limit)
    for m in range(1, degree + 1):
        r = full[k - m] * plus - (full[k - 1 - m] * minus if m < k else 0.0)
        ratios[m - 1] = r if abs(r) > 2.0**-100 else 0.0  # Never subnormal.
    tail_gradient(row.scratch, row.n, ratios, degree, gain, row.grad)


@inline
def head_and_tail(
    row: Row,
    temperature: float,
    space: Pointer,
    places: Pointer,
    coefficients: Pointer,
    weights: Pointer,
    last: Pointer,
) -> tuple[bool, bool, Head]:
    """Whether this regime can solve the row; whether it has a tail; and its head, in twice HEAD_SPACE.

    Writes the tail's polynomial, and leaves its weights as ``multiply_tail`` does.
    """
    fits, threshold, size = find_head(row, space, places)
    head_weights = offset(space, HEAD_SPACE)
    size, threshold, centre = trim_head(row.k, space, places, size if fits else 0, threshold)
    scale, like = scale_for(space, temperature), native(space, -math.inf)
    limit = lane(exp2(log_odds(native(space, threshold), centre, scale)), 0)
    head, has_tail = Head(space, places, head_weights, size, centre, limit), limit > 0
    # Near ties at a τ under 1e-24 are too rare to cost every row a multiplication.
    if not (fits and abs(centre) < math.inf) or (has_tail and scale.lift != 1):
        return False, False, head

    for i in range(0, size, width(like)):
        store(head_weights, i, exp2(-abs(log_odds(load_before(space, i, size, like), centre, scale))))
    store(coefficients, 0, one_hot(0, 1.0))
    if has_tail:
        tail = Tail(row.scores, row.n, row.label, places, size, centre, scale.rate)
        _tail_polynomial(tail, row.k, coefficients, weights, row.want_grad, last)
    return True, has_tail, head


@macro
def _solve(row: Row, tau: float, alpha: float) -> tuple[bool, float]:
    """Whether this regime can solve the row; and if so F, or the loss if there is a label."""
    n, k, grad, ratio = row.n, row.k, row.grad, row.label >= 0
    space, places, coefficients = (
        local(grad, TWICE_HEAD_SPACE),
        local(np.int32, HEAD_SPACE),
        local(np.float64, LANES),
    )
    fits, has_tail, head = head_and_tail(
        row, k * tau if ratio else tau, space, places, coefficients, grad, row.scratch
    )
    if not fits:
        return _UNSOLVED
    prefixes, centre = local(one_hot(0, 1.0), HEAD_SPACE), head.centre
    multiply_head(head, coefficients, prefixes)

    if ratio:
        log_ratio = math.log(coefficients[k] / coefficients[k - 1])
        value, gain = loss_and_slope(row, centre, log_ratio, tau, alpha)
    else:
        value, gain = plus_largest(head, k, tau * math.log(coefficients[k])), 1.0
    if not abs(value) < math.inf:
        return _UNSOLVED

    if row.want_grad:
        if has_tail:
            _write_tail_gradient(row, head, coefficients, gain)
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
