"""The Hessian's product for k ≤ 10: the derivative of each step of ``small_k`` along the vector d.

The tail's polynomial T changes by T·Σ_m (−1)^{m−1}·z^m·Σ d·w^m, so it needs only those power sums.
"""

from typing import NamedTuple

import numpy as np

from logesp._methods.simd import vector
from logesp._methods.simd.batch import Batch
from logesp._methods.simd.direction import scales_for
from logesp._methods.simd.elementary import fold
from logesp._methods.simd.head import HEAD_SPACE, LANES, TWICE_HEAD_SPACE, Head, multiply_head, one_hot
from logesp._methods.simd.jit import inline, kernel, macro
from logesp._methods.simd.rows import Row, row_of, scratch_row
from logesp._methods.simd.small_k import head_and_tail
from logesp._methods.simd.tail import CHUNK, MAX_DEGREE, SHORT_DEGREE, series_length
from logesp._methods.simd.underflow import start_flushing, stop_flushing
from logesp._methods.simd.vector import Pointer, Vector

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
    return vector.where(
        weight > 0.0, vector.load_before(row.vector, i, row.n, vector.full_like(weight, 0.0)), 0.0
    )


@inline
def _entries(row: Row, direction: Direction, i: int, weight: Vector) -> Vector:
    return vector.fma(_raw_entries(row, i, weight), direction.factor, -direction.mean)


@kernel
def _direction(row: Row, head: Head, weights: Pointer, size: int, divisor: float) -> Direction:
    """``size`` is n, or 0 if there is no tail. The mean is over the scores up to the centre, by weight."""
    negated = vector.fourfold(weights, 0.0)
    for i in range(0, size, vector.width(negated)):
        negated = vector.minimum(-abs(_raw_entries(row, i, vector.load(weights, i, negated))), negated)
    largest = -vector.least(negated)
    for i in range(head.size):
        entry = abs(row.vector[head.places[i]]) if head.weights[i] > 0 else 0.0
        largest = entry if entry > largest else largest
    factors, gains = scales_for(vector.native(weights, largest), divisor)
    factor = vector.lane(factors, 0)

    tail_sum = tail_weight = vector.fourfold(weights, 0.0)
    for i in range(0, size, vector.width(tail_sum)):
        w = vector.load(weights, i, tail_sum)
        tail_sum, tail_weight = vector.fma(_raw_entries(row, i, w) * factor, w, tail_sum), tail_weight + w
    weighted, weight = vector.total(tail_sum), vector.total(tail_weight)
    for i in range(head.size):
        w = head.weights[i] if head.scores[i] <= head.centre else 0.0
        weighted, weight = weighted + (row.vector[head.places[i]] * factor * w if w > 0 else 0.0), weight + w
    return Direction(factor, vector.lane(vector.native(weights, weighted / weight), 0), vector.lane(gains, 0))


@macro
def _sum_powers(row: Row, weights: Pointer, direction: Direction, sums: Pointer, degree: int) -> None:
    """Write Σ d·w^m for m from 1 to the degree."""
    zero = vector.native(weights, 0.0)
    pending, settled = vector.local(zero, MAX_DEGREE), vector.local(zero, MAX_DEGREE)
    for j in range(degree):
        pending[j] = settled[j] = zero
    for start in range(0, row.n, _BLOCK * vector.width(zero)):
        for i in range(start, min(row.n, start + _BLOCK * vector.width(zero)), vector.width(zero)):
            w = vector.load(weights, i, zero)
            odd, square = _entries(row, direction, i, w) * w, w * w
            for j in range(0, degree, 2):
                pending[j] += odd
                if j + 1 < degree:
                    pending[j + 1] = vector.fma(odd, w, pending[j + 1])
                odd *= square
        for j in range(degree):
            settled[j], pending[j] = fold(settled[j], pending[j])
    for j in range(degree):
        sums[j] = vector.total(settled[j] + pending[j])


@kernel
def _tail_change(row: Row, weights: Pointer, direction: Direction, product: Vector) -> Vector:
    sums, state = vector.local(np.float64, MAX_DEGREE), start_flushing()
    if row.k <= SHORT_DEGREE:
        _sum_powers(row, weights, direction, sums, SHORT_DEGREE)
    else:
        _sum_powers(row, weights, direction, sums, MAX_DEGREE)
    stop_flushing(state)
    change = vector.full_like(product, 0.0)
    for j in range(row.k - 1, -1, -1):
        change = vector.shift_up(vector.fma(sums[j], product, -change))
    return change


@kernel
def _write_tail(
    row: Row, head: Head, weights: Pointer, direction: Direction, full: Pointer, d_full: Pointer
) -> None:
    """The derivative of w·(r₁ − w·(r₂ − …)): through the r_m, and through w itself."""
    k, by_others, by_own = row.k, vector.local(weights, MAX_DEGREE), vector.local(weights, MAX_DEGREE)
    length, reciprocal = series_length(weights, full, k, head.tail_limit), 1 / full[k]
    for m in range(1, length + 1):
        r = full[k - m] * reciprocal
        is_large = r > 2.0**-100  # Never subnormal.
        by_others[m - 1] = (d_full[k - m] - r * d_full[k]) * reciprocal if is_large else 0.0
        by_own[m - 1] = m * r if is_large else 0.0
    like = vector.fourfold(weights, 0.0)
    for i in range(0, row.n, vector.width(like)):
        w = vector.load(weights, i, like)
        others, own = vector.full_like(w, by_others[length - 1]), vector.full_like(w, by_own[length - 1])
        for j in range(length - 2, -1, -1):
            others, own = vector.fma(-w, others, vector.opaque(by_others)[j]), vector.fma(-w, own, by_own[j])
        product = w * vector.fma(_entries(row, direction, i, w), own, others)
        vector.store_before(row.grad, i, row.n, product * direction.gain * direction.gain)


@inline
def _centre_factors(head: Head, k: int, tail: Vector, d_weights: Pointer, shifts: Pointer) -> None:
    """Write about the mean of each factor's logarithmic derivative. Double has no digits to lose to them."""
    full = vector.local(np.float64, LANES)
    vector.store(full, 0, tail)
    multiply_head(head, full, vector.local(tail, HEAD_SPACE))
    for i in range(head.size):
        odds = (full[k + 1] if head.scores[i] > head.centre else full[k - 1]) / full[k]
        shifts[i] = d_weights[i] * odds / (1 + head.weights[i] * odds)


@inline
def _solve(row: Row, tau: float, divisor: float) -> bool:
    """Whether this regime can solve the row."""
    space = vector.local(row.grad, TWICE_HEAD_SPACE)
    places = vector.local(np.int32, HEAD_SPACE)
    full = vector.local(np.float64, LANES)
    weights = scratch_row(row, 1)
    fits, has_tail, head = head_and_tail(
        row, tau, space, places, full, weights, vector.offset(weights, (row.n - 1) // CHUNK * CHUNK)
    )
    if not fits:
        return False
    direction = _direction(row, head, weights, row.n if has_tail else 0, divisor)

    product = vector.load(full, 0, vector.filled(np.float64, LANES, 0.0))
    change = _tail_change(row, weights, direction, product) if has_tail else vector.full_like(product, 0.0)
    prefixes = vector.local((product, product), HEAD_SPACE)
    d_weights = vector.local(np.float64, HEAD_SPACE)
    d_full = vector.local(np.float64, LANES)
    shifts = vector.local(np.float64, HEAD_SPACE)
    for i in range(head.size):
        w = np.float64(head.weights[i])
        d_w = w * (row.vector[places[i]] * direction.factor - direction.mean) if w > 0 else 0.0
        d_weights[i], shifts[i] = -d_w if head.scores[i] > head.centre else d_w, 0.0
    if vector.by_precision(weights, False, True):
        _centre_factors(head, row.k, product, d_weights, shifts)
    for i in range(head.size):
        w, prefixes[i] = np.float64(head.weights[i]), (product, change)
        raised, d_raised = vector.shift_up(product), vector.shift_up(change)
        if head.scores[i] > head.centre:  # Its factor is w + z.
            product, change, raised, d_raised = raised, d_raised, product, change
        product = vector.fma(w, raised, product)
        change = vector.fma(d_weights[i], raised, vector.fma(w, d_raised, change))
        if vector.by_precision(weights, False, True):
            change = vector.fma(-shifts[i], product, change)
    vector.store(full, 0, product)
    vector.store(d_full, 0, change)

    if has_tail:
        _write_tail(row, head, weights, direction, full, d_full)
    else:
        vector.clear(row.grad, row.n)
    _write_head(row, head, prefixes, d_weights, shifts, full[row.k], direction.gain)
    return True


@inline
def _write_head(
    row: Row, head: Head, prefixes: Pointer, d_weights: Pointer, shifts: Pointer, at_k: float, gain: float
) -> None:
    """Differentiate the chance that each score leaves its side, which keeps its digits however small."""
    suffix, d_suffix = one_hot(row.k, 1 / at_k), one_hot(0, 0.0)
    for i in range(head.size - 1, -1, -1):
        (prefix, d_prefix) = prefixes[i]
        w = np.float64(head.weights[i])
        is_high = head.scores[i] > head.centre
        lowered, d_lowered = vector.shift_down(suffix), vector.shift_down(d_suffix)
        stay, d_stay, go, d_go = (
            (lowered, d_lowered, suffix, d_suffix) if is_high else (suffix, d_suffix, lowered, d_lowered)
        )
        go, d_go = w * go, vector.fma(w, d_go, d_weights[i] * go)
        kept, moved = vector.total(prefix * stay), vector.total(prefix * go)
        change = vector.total(
            vector.fma(
                d_prefix,
                vector.fma(kept, go, -moved * stay),
                prefix * vector.fma(kept, d_go, -moved * d_stay),
            )
        )
        row.grad[head.places[i]] = (-change if is_high else change) * gain * gain
        suffix, d_suffix = stay + go, d_stay + d_go
        if vector.by_precision(row.grad, False, True):
            d_suffix = vector.fma(-shifts[i], suffix, d_suffix)


def solve_rows(batch: Batch) -> int:
    left = 0
    for j in range(batch.pending_count):
        r = batch.pending[left] = batch.pending[j]
        left += not _solve(row_of(batch, r), batch.tau, batch.divisor)
    return left
