"""k ≤ 10, with no root finding: a head of some 2k scores is treated exactly, and the rest as a tail.

With 2k scores at least as large as any in the tail, the terms of the tail's Horner form shrink.
"""

import math

import numpy as np

from logesp._methods.simd import vector
from logesp._methods.simd.batch import Batch
from logesp._methods.simd.head import (
    HEAD_SPACE,
    LANES,
    TWICE_HEAD_SPACE,
    Head,
    multiply_head,
    one_hot,
    plus_largest,
    small_excess,
    tail_of,
    weighed_head,
    write_head_gradient,
)
from logesp._methods.simd.jit import inline, macro
from logesp._methods.simd.loss import loss_and_slope
from logesp._methods.simd.rows import Row, note_centre, row_of
from logesp._methods.simd.tail import MAX_DEGREE, multiply_tail, series_length, tail_gradient
from logesp._methods.simd.vector import Pointer

_UNSOLVED = (False, 0.0, 0.0, 0.0)


@inline
def _write_tail_gradient(row: Row, head: Head, full: Pointer, gain: float) -> None:
    k, ratios = row.k, vector.local(row.grad, MAX_DEGREE)
    plus, minus = 1 / full[k], 1 / full[k - 1] if row.is_loss else 0.0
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
    fits, head = weighed_head(row, temperature, space, places)
    vector.store(coefficients, 0, one_hot(0, 1.0))
    has_tail = fits and head.tail_limit > 0
    if has_tail:
        multiply_tail(tail_of(row, head), row.k, coefficients, weights, row.want_grad, last)
    return fits, has_tail, head


@macro
def _solve(row: Row, tau: float, alpha: float) -> tuple[bool, float, float, float]:
    """Whether this regime can solve the row; F, its excess or the loss; the centre; and log(σ_k/σ_{k−1})."""
    n, k, grad, ratio = row.n, row.k, row.grad, row.is_loss
    space = vector.local(grad, TWICE_HEAD_SPACE)
    places = vector.local(np.int32, HEAD_SPACE)
    coefficients = vector.local(np.float64, LANES)
    fits, has_tail, head = head_and_tail(
        row, k * tau if ratio else tau, space, places, coefficients, grad, row.scratch
    )
    if not fits:
        return _UNSOLVED
    prefixes, centre = vector.local(one_hot(0, 1.0), HEAD_SPACE), head.centre
    multiply_head(head, coefficients, prefixes)

    whole = coefficients[k]
    log_ratio = math.log(whole / coefficients[k - 1]) if ratio or row.in_parts else 0.0
    if ratio:
        value, gain = loss_and_slope(row, centre, log_ratio, tau, alpha)
    else:
        value, gain = math.log(whole) if row.in_parts else plus_largest(head, k, tau * math.log(whole)), 1.0
        if whole < 1.25 and (row.in_parts or abs(value) < tau / 2):
            excess = small_excess(head, prefixes)
            value = excess if row.in_parts else plus_largest(head, k, tau * excess)
    if not abs(value) < math.inf:
        return _UNSOLVED

    if row.want_grad:
        if has_tail:
            _write_tail_gradient(row, head, coefficients, gain)
        else:
            vector.clear(grad, n)
        write_head_gradient(row, head, coefficients, prefixes, gain)
        if ratio:
            grad[row.label] = 0.0 - gain
    return True, value, centre, log_ratio


def solve_rows(batch: Batch) -> int:
    left = 0
    for j in range(batch.pending_count):
        r = batch.pending[j]
        solved, batch.values[r], centre, log_ratio = _solve(row_of(batch, r), batch.tau, batch.alpha)
        note_centre(batch, r, centre, log_ratio)
        batch.pending[left] = r
        left += not solved
    return left
