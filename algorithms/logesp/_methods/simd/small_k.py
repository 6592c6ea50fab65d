"""k ≤ 10, with no root finding: a head of some 2k scores is treated exactly, and the rest as a tail.

With 2k scores at least as large as any in the tail, the terms of the tail's Horner form shrink.
"""

import math
from typing import NamedTuple

import numpy as np

from logesp._methods.simd.elementary import exp2, negligible, two_sum
from logesp._methods.simd.jit import inline, kernel, macro
from logesp._methods.simd.loss import loss_and_slope
from logesp._methods.simd.scale import log_odds, scale_for
from logesp._methods.simd.select import GROUP, at_rank, kth_largest, ranks
from logesp._methods.simd.tail import MAX_DEGREE, Tail, multiply_tail, tail_gradient
from logesp._methods.simd.vector import (
    Pointer,
    Vector,
    bits,
    by_precision,
    filled,
    fma,
    full_like,
    lane,
    lane_numbers,
    load,
    load_before,
    local,
    lowest_bit,
    maximum,
    native,
    shift_down,
    shift_up,
    store,
    store_before,
    total,
    where,
    width,
)

MAX_K = MAX_DEGREE
#: The tail is compiled for this degree too, so that the commonest k do not pay for the largest.
_SHORT_DEGREE = 5
_MAX_HEAD = 64
_HEAD_SPACE = _MAX_HEAD + GROUP
#: A polynomial is one vector of doubles, a coefficient a lane. Twelve would do, but between the steps of a
#: loop LLVM takes apart any vector whose length is no power of two.
_LANES = 16
_UNSOLVED = (False, 0.0)


class Head(NamedTuple):
    """The ``size`` scores above the threshold, their places in the row, and 2^−|log odds| of each."""

    scores: Pointer
    places: Pointer
    weights: Pointer
    size: int
    centre: float


@inline
def _find_head(
    row: Pointer, n: int, k: int, label: int, head: Pointer, places: Pointer
) -> tuple[bool, float, int]:
    """Whether the head is small and finite; a threshold that 2k scores reach; and the number above it.

    The label's score does not count.
    """
    masked = filled(row, GROUP, -math.inf)
    maxima = masked
    for i in range(0, n, GROUP):
        maxima = maximum(load_before(row, i, n, masked), maxima)
    store(head, 0, maxima)
    rank = 2 * k + (label >= 0)
    threshold = at_rank(head, ranks(head, n if n < GROUP else GROUP), rank) if n >= rank else -math.inf

    size = 0
    for i in range(0, n, GROUP):
        above = bits(~(load_before(row, i, n, masked) <= threshold))
        while above:
            place = i + lowest_bit(above)
            if size == _MAX_HEAD or not row[place] < math.inf:
                return False, threshold, size
            head[size], places[size] = row[place], place
            size += place != label
            above &= above - 1
    return True, threshold, size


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


@inline
def _one_hot(index: int, value: float) -> Vector:
    zero = filled(np.float64, _LANES, 0.0)
    return where(abs(lane_numbers(zero) - index) < 0.5, value, zero)


@inline
def _multiply_head(head: Head, coefficients: Pointer, prefixes: Pointer) -> None:
    """Multiply the head's factors into the coefficients, and keep the product before each."""
    product = load(coefficients, 0, filled(np.float64, _LANES, 0.0))
    lost = full_like(product, 0.0)
    for i in range(head.size):
        prefixes[i], is_high = product, head.scores[i] > head.centre
        kept, moved = (shift_up(product), product) if is_high else (product, shift_up(product))
        if by_precision(head.scores, False, True):
            # Kahan's compensation, or a full head of tiny weights could lose half a unit each.
            step = fma(head.weights[i], moved, shift_up(lost) if is_high else lost)
            product = kept + step
            lost = step - (product - kept)
        else:
            product = fma(head.weights[i], moved, kept)
    store(coefficients, 0, product)


@inline
def _plus_largest(head: Head, k: int, rest: float) -> float:
    """``rest`` plus the sum of the k largest scores."""
    top = top_error = 0.0
    places_left = k
    for i in range(head.size):
        top, error = two_sum(top, head.scores[i] if head.scores[i] > head.centre else 0.0)
        top_error += error
        places_left -= head.scores[i] > head.centre
    return top + (places_left * head.centre + (top_error + rest))


@inline
def _write_head_gradient(
    head: Head, k: int, coefficients: Pointer, prefixes: Pointer, ratio: bool, gain: float, grad: Pointer
) -> None:
    """Pair each prefix with the product of the factors after it."""
    suffix = _one_hot(k, 1 / coefficients[k]) - _one_hot(k - 1, 1 / coefficients[k - 1] if ratio else 0.0)
    for i in range(head.size - 1, -1, -1):
        weight, is_high = np.float64(head.weights[i]), head.scores[i] > head.centre
        a, b = (weight, 1.0) if is_high else (1.0, weight)
        if_chosen = shift_down(suffix)
        if not ratio:
            heads, tails = b * total(prefixes[i] * if_chosen), a * total(prefixes[i] * suffix)
            grad[head.places[i]] = heads / (heads + tails)
        elif is_high:  # Here heads = −tails, and each keeps its digits where it is small.
            grad[head.places[i]] = gain * (-a * total(prefixes[i] * suffix))
        else:
            grad[head.places[i]] = gain * (b * total(prefixes[i] * if_chosen))
        suffix = fma(b, if_chosen, a * suffix)


@kernel
def solve(
    row: Pointer,
    n: int,
    k: int,
    label: int,
    tau: float,
    alpha: float,
    grad: Pointer,
    want_grad: bool,
    scratch: Pointer,
) -> tuple[bool, float]:
    """Whether this regime can solve the row; and if so F, or the loss if there is a label."""
    scores, weights, places = local(row, _HEAD_SPACE), local(row, _HEAD_SPACE), local(np.int64, _MAX_HEAD)
    fits, threshold, size = _find_head(row, n, k, label, scores, places)
    if not fits:
        return _UNSOLVED
    centre = kth_largest(scores, size, k, weights, scratch) if size >= k else threshold
    if not abs(centre) < math.inf:
        return _UNSOLVED

    ratio = label >= 0
    scale, like = scale_for(row, k * tau if ratio else tau), native(row, -math.inf)
    for i in range(0, size, width(like)):
        store(weights, i, exp2(-abs(log_odds(load_before(scores, i, size, like), centre, scale))))
    head = Head(scores, places, weights, size, centre)

    coefficients, prefixes = local(np.float64, _LANES), local(_one_hot(0, 1.0), _MAX_HEAD)
    store(coefficients, 0, _one_hot(0, 1.0))
    has_tail = lane(log_odds(native(row, threshold), centre, scale), 0) >= negligible(like)
    if has_tail:
        if scale.lift != 1:  # Near ties at a τ under 1e-24: too rare to cost every row a multiplication.
            return _UNSOLVED
        tail = Tail(row, n, label, places, size, centre, scale.rate)
        _tail_polynomial(tail, k, coefficients, grad, want_grad, scratch)
    _multiply_head(head, coefficients, prefixes)

    if ratio:
        log_ratio = math.log(coefficients[k] / coefficients[k - 1])
        value, gain = loss_and_slope(np.float64(row[label]), centre, log_ratio, k, tau, alpha)
    else:
        value, gain = _plus_largest(head, k, tau * math.log(coefficients[k])), 1.0
    if not abs(value) < math.inf:
        return _UNSOLVED

    if want_grad:
        if has_tail:
            _write_tail_gradient(scratch, n, k, coefficients, ratio, gain, grad)
        else:
            for i in range(0, n, width(like)):
                store_before(grad, i, n, native(row, 0.0))
        _write_head_gradient(head, k, coefficients, prefixes, ratio, gain, grad)
        if ratio:
            grad[label] = 0.0 - gain
    return True, value
