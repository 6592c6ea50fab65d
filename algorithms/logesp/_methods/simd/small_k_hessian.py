"""The Hessian's product for k ≤ 10: the derivative of each step of ``small_k`` along the vector d.

The tail's polynomial T changes by T·Σ_m (−1)^{m−1}·z^m·Σ d·w^m, so it needs only those power sums.
"""

from typing import NamedTuple

import numpy as np

from logesp._methods.simd.batch import Batch, Row, row_of, scratch_row
from logesp._methods.simd.direction import scales_for
from logesp._methods.simd.elementary import fold
from logesp._methods.simd.head import HEAD_SPACE, LANES, TWICE_HEAD_SPACE, Head, multiply_head, one_hot
from logesp._methods.simd.jit import inline, kernel, macro
from logesp._methods.simd.small_k import head_and_tail
from logesp._methods.simd.tail import CHUNK, MAX_DEGREE, SHORT_DEGREE, series_length
from logesp._methods.simd.underflow import start_flushing, stop_flushing
from logesp._methods.simd.vector import (
    Pointer,
    Vector,
    by_precision,
    clear,
    filled,
    fma,
    fourfold,
    full_like,
    lane,
    least,
    load,
    load_before,
    local,
    minimum,
    native,
    offset,
    opaque,
    shift_down,
    shift_up,
    store,
    store_before,
    total,
    where,
    width,
)

#: Vectors between folds. With more, tied tiny weights would each be rounded against a weight of 1.
_BLOCK = 8


class Direction(NamedTuple):
    """d is ``factor`` times the vector, less ``mean``: the Hessian ignores that, and sums of d stay small."""

    factor: float
    mean: float
    gain: float


@inline
def _raw_entries(row: Row, i: int, weight: Vector) -> Vector:
    """The vector from i on; 0 wherever the weight is, as at a masked score."""
    return where(weight > 0.0, load_before(row.vector, i, row.n, full_like(weight, 0.0)), 0.0)


@inline
def _entries(row: Row, direction: Direction, i: int, weight: Vector) -> Vector:
    return fma(_raw_entries(row, i, weight), direction.factor, -direction.mean)


@kernel
def _direction(row: Row, head: Head, weights: Pointer, size: int, divisor: float) -> Direction:
    """``size`` is n, or 0 if there is no tail. The mean is over the scores up to the centre, by weight."""
    negated = fourfold(weights, 0.0)
    for i in range(0, size, width(negated)):
        negated = minimum(-abs(_raw_entries(row, i, load(weights, i, negated))), negated)
    largest = -least(negated)
    for i in range(head.size):
        entry = abs(row.vector[head.places[i]]) if head.weights[i] > 0 else 0.0
        largest = entry if entry > largest else largest
    factors, gains = scales_for(native(weights, largest), divisor)
    factor = lane(factors, 0)

    tail_sum = tail_weight = fourfold(weights, 0.0)
    for i in range(0, size, width(tail_sum)):
        w = load(weights, i, tail_sum)
        tail_sum, tail_weight = fma(_raw_entries(row, i, w) * factor, w, tail_sum), tail_weight + w
    weighted, weight = total(tail_sum), total(tail_weight)
    for i in range(head.size):
        w = head.weights[i] if head.scores[i] <= head.centre else 0.0
        weighted, weight = weighted + (row.vector[head.places[i]] * factor * w if w > 0 else 0.0), weight + w
    return Direction(factor, lane(native(weights, weighted / weight), 0), lane(gains, 0))


@macro
def _sum_powers(row: Row, weights: Pointer, direction: Direction, sums: Pointer, degree: int) -> None:
    """Write Σ d·w^m for m from 1 to the degree."""
    zero = native(weights, 0.0)
    pending, settled = local(zero, MAX_DEGREE), local(zero, MAX_DEGREE)
    for j in range(degree):
        pending[j] = settled[j] = zero
    for start in range(0, row.n, _BLOCK * width(zero)):
        for i in range(start, min(row.n, start + _BLOCK * width(zero)), width(zero)):
            w = load(weights, i, zero)
            odd, square = _entries(row, direction, i, w) * w, w * w
            for j in range(0, degree, 2):
                pending[j] += odd
                if j + 1 < degree:
                    pending[j + 1] = fma(odd, w, pending[j + 1])
                odd *= square
        for j in range(degree):
            settled[j], pending[j] = fold(settled[j], pending[j])
    for j in range(degree):
        sums[j] = total(settled[j] + pending[j])


@kernel
def _tail_change(row: Row, weights: Pointer, direction: Direction, product: Vector) -> Vector:
    sums, state = local(np.float64, MAX_DEGREE), start_flushing()
    if row.k <= SHORT_DEGREE:
        _sum_powers(row, weights, direction, sums, SHORT_DEGREE)
    else:
        _sum_powers(row, weights, direction, sums, MAX_DEGREE)
    stop_flushing(state)
    change = full_like(product, 0.0)
    for j in range(row.k - 1, -1, -1):
        change = shift_up(fma(sums[j], product, -change))
    return change


@kernel
def _write_tail(
    row: Row, head: Head, weights: Pointer, direction: Direction, full: Pointer, d_full: Pointer
) -> None:
    """The derivative of w·(r₁ − w·(r₂ − …)): through the r_m, and through w itself."""
    k, by_others, by_own = row.k, local(weights, MAX_DEGREE), local(weights, MAX_DEGREE)
    length, reciprocal = series_length(weights, full, k, head.tail_limit), 1 / full[k]
    for m in range(1, length + 1):
        r = full[k - m] * reciprocal
        is_large = r > 2.0**-100  # Never subnormal.
        by_others[m - 1] = (d_full[k - m] - r * d_full[k]) * reciprocal if is_large else 0.0
        by_own[m - 1] = m * r if is_large else 0.0
    like = fourfold(weights, 0.0)
    for i in range(0, row.n, width(like)):
        w = load(weights, i, like)
        others, own = full_like(w, by_others[length - 1]), full_like(w, by_own[length - 1])
        for j in range(length - 2, -1, -1):
            others, own = fma(-w, others, opaque(by_others)[j]), fma(-w, own, by_own[j])
        product = w * fma(_entries(row, direction, i, w), own, others)
        store_before(row.grad, i, row.n, product * direction.gain * direction.gain)


@inline
def _centre_factors(head: Head, k: int, tail: Vector, d_weights: Pointer, shifts: Pointer) -> None:
    """Write about the mean of each factor's logarithmic derivative. Double has no digits to lose to them."""
    full = local(np.float64, LANES)
    store(full, 0, tail)
    multiply_head(head, full, local(tail, HEAD_SPACE))
    for i in range(head.size):
        odds = (full[k + 1] if head.scores[i] > head.centre else full[k - 1]) / full[k]
        shifts[i] = d_weights[i] * odds / (1 + head.weights[i] * odds)


@inline
def _solve(row: Row, tau: float, divisor: float) -> bool:
    """Whether this regime can solve the row."""
    space, places, full = (
        local(row.grad, TWICE_HEAD_SPACE),
        local(np.int32, HEAD_SPACE),
        local(np.float64, LANES),
    )
    weights = scratch_row(row, 1)
    fits, has_tail, head = head_and_tail(
        row, tau, space, places, full, weights, offset(weights, (row.n - 1) // CHUNK * CHUNK)
    )
    if not fits:
        return False
    direction = _direction(row, head, weights, row.n if has_tail else 0, divisor)

    product = load(full, 0, filled(np.float64, LANES, 0.0))
    change = _tail_change(row, weights, direction, product) if has_tail else full_like(product, 0.0)
    prefixes, d_weights, d_full = (
        local((product, product), HEAD_SPACE),
        local(np.float64, HEAD_SPACE),
        local(np.float64, LANES),
    )
    shifts = local(np.float64, HEAD_SPACE)
    for i in range(head.size):
        w = np.float64(head.weights[i])
        d_w = w * (row.vector[places[i]] * direction.factor - direction.mean) if w > 0 else 0.0
        d_weights[i], shifts[i] = -d_w if head.scores[i] > head.centre else d_w, 0.0
    if by_precision(weights, False, True):
        _centre_factors(head, row.k, product, d_weights, shifts)
    for i in range(head.size):
        w, prefixes[i] = np.float64(head.weights[i]), (product, change)
        raised, d_raised = shift_up(product), shift_up(change)
        if head.scores[i] > head.centre:  # Its factor is w + z.
            product, change, raised, d_raised = raised, d_raised, product, change
        product, change = fma(w, raised, product), fma(d_weights[i], raised, fma(w, d_raised, change))
        if by_precision(weights, False, True):
            change = fma(-shifts[i], product, change)
    store(full, 0, product)
    store(d_full, 0, change)

    if has_tail:
        _write_tail(row, head, weights, direction, full, d_full)
    else:
        clear(row.grad, row.n)
    _write_head(row, head, prefixes, d_weights, shifts, full[row.k], direction.gain)
    return True


@inline
def _write_head(
    row: Row, head: Head, prefixes: Pointer, d_weights: Pointer, shifts: Pointer, at_k: float, gain: float
) -> None:
    """Differentiate the chance that each score leaves its side, which keeps its digits however small."""
    suffix, d_suffix = one_hot(row.k, 1 / at_k), one_hot(0, 0.0)
    for i in range(head.size - 1, -1, -1):
        (prefix, d_prefix), w, is_high = (
            prefixes[i],
            np.float64(head.weights[i]),
            head.scores[i] > head.centre,
        )
        lowered, d_lowered = shift_down(suffix), shift_down(d_suffix)
        stay, d_stay, go, d_go = (
            (lowered, d_lowered, suffix, d_suffix) if is_high else (suffix, d_suffix, lowered, d_lowered)
        )
        go, d_go = w * go, fma(w, d_go, d_weights[i] * go)
        kept, moved = total(prefix * stay), total(prefix * go)
        change = total(fma(d_prefix, fma(kept, go, -moved * stay), prefix * fma(kept, d_go, -moved * d_stay)))
        row.grad[head.places[i]] = (-change if is_high else change) * gain * gain
        suffix, d_suffix = stay + go, d_stay + d_go
        if by_precision(row.grad, False, True):
            d_suffix = fma(-shifts[i], suffix, d_suffix)


def solve_rows(batch: Batch) -> int:
    left = 0
    for j in range(batch.pending.size):
        r = batch.pending[left] = batch.pending[j]
        left += not _solve(row_of(batch, r), batch.tau, batch.divisor)
    return left
