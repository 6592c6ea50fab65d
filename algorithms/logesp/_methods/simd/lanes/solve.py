"""F and the loss on short rows.

With A and B the products over the few and over the many, σ_k over its largest term is Σ A_m·B_m: m scores
leave the few, and m enter. With one fewer among the few it is Σ A_{m+1}·B_m.
"""

import math
from typing import Any

import numpy as np

from logesp._methods.simd.active import SIGNED
from logesp._methods.simd.batch import Batch, note_centre, order_of
from logesp._methods.simd.elementary import log1p, log_binomial, logarithm, two_sum
from logesp._methods.simd.jit import inline, kernel
from logesp._methods.simd.lanes.product import (
    Side,
    end_of,
    multiply,
    pull_back,
    scale_of,
    side_at,
    whole_blocks,
)
from logesp._methods.simd.lanes.sides import (
    MAX_FEW,
    MOVES_SPACE,
    Split,
    arrangement,
    buffer_size,
    locate,
    move_back,
    move_out,
    select,
    sign_and_few,
    weigh,
)
from logesp._methods.simd.lanes.tile import MAX_LANES, as_rows, read, tile_at, write
from logesp._methods.simd.loss import losses_and_slopes
from logesp._methods.simd.scale import scale_for
from logesp._methods.simd.underflow import start_flushing, stop_flushing
from logesp._methods.simd.vector import (
    Pointer,
    Vector,
    address,
    aligned,
    bits,
    fma,
    full_like,
    lane,
    local,
    narrow,
    native,
    offset,
    opaque,
    view,
    where,
    widen,
    width,
)

#: Scaled by this, no sum of a short row overflows.
_SHRINK = 2.0**-9
#: As `arrangement` takes it, for one lane.
_WORK = 0.4


@kernel
def _sum_of_largest(scores: Pointer, size: int, sign: float, centre: Vector, k: int, scale: float) -> Vector:
    """The scores, which still have their sign, must include all that lie above the k-th largest."""
    zero, pivot = widen(full_like(centre, 0.0)), widen(centre) * sign
    total, lost, left = zero, zero, zero + k
    for i in range(size):
        score = widen(opaque(scores)[i]) * sign
        total, error = two_sum(total, where(score > pivot, score * scale, 0.0))
        lost += error
        left -= where(score > pivot, 1.0, zero)
    total += where(left > 0.0, left * (pivot * scale), 0.0)
    return where(abs(total) < math.inf, total + lost, total)


@inline
def _value_and_gain(
    scores: Pointer, size: int, sign: float, centre: Vector, k: int, rest: Vector
) -> tuple[Vector, Vector]:
    """F, given what it adds to the k largest; and 1, or 0 where fewer than k scores are unmasked."""
    total = _sum_of_largest(scores, size, sign, centre, k, 1.0)
    value, gain = total + rest, full_like(rest, 1.0)
    if bits(~(abs(total) < math.inf)):
        shrunk = _sum_of_largest(scores, size, sign, centre, k, _SHRINK)
        value = where(abs(total) < math.inf, value, shrunk / _SHRINK + rest)
        value, gain = where(shrunk > -math.inf, value, -math.inf), where(shrunk > -math.inf, gain, 0.0)
    return value, gain


@kernel
def _multiply_out(
    few: Side, many: Side, is_loss: bool, one_fewer: bool, want_grad: bool
) -> tuple[Vector, Vector]:
    """Σ A_m·B_m less its first term, which is 1; and Σ A_{m+1}·B_m.

    The gradient is that of the first sum, or with ``one_fewer`` of the second.
    """
    state = start_flushing()
    a, b = multiply(few), multiply(many)
    excess = fewer = widen(full_like(a[0], 0.0))
    for m in range(few.degree, 0, -1):
        excess, fewer = (
            fma(widen(opaque(a)[m]), widen(b[m]), excess),
            fma(widen(a[m]), widen(b[m - 1]), fewer),
        )
    unscale = 1 / (scale_of(few) * scale_of(many))
    excess, fewer = excess * unscale, fewer * unscale
    if want_grad:
        if is_loss:  # Its gradient is the difference between those of the two orders, and is linear in these.
            ratio, below = narrow((1.0 + excess) / fewer, a[0]), full_like(a[0], 0.0)
            for m in range(few.degree + 1):
                a[m], b[m], below = fma(-ratio, opaque(a)[m + 1], a[m]), fma(ratio, below, -b[m]), b[m]
        elif one_fewer:
            below = full_like(a[0], 0.0)
            for m in range(few.degree + 1):
                a[m], b[m], below = opaque(a)[m + 1], below, b[m]
        pull_back(many, a)
        pull_back(few, b)
    stop_flushing(state)
    return excess, fewer


@kernel
def _write_shares(side: Side, is_loss: bool, of_moved: bool, reciprocal: Vector, gain: Vector) -> None:
    """Replace the weights by gain times the chance of changing sides, of staying, or π⁽ᵏ⁾ − π⁽ᵏ⁻¹⁾."""
    chosen = side.weights if of_moved else side.kept
    for i in range(side.size):
        side.weights[i] = gain * (
            side.weights[i] * reciprocal if is_loss else chosen[i] / (side.weights[i] + side.kept[i])
        )


@kernel
def _write_signed_chances(side: Side, of_moved: bool) -> None:
    """Replace the weights by π or by π − 1, whichever is smaller."""
    chosen, passed_over = (side.weights, side.kept) if of_moved else (side.kept, side.weights)
    for i in range(side.size):
        heads, tails = chosen[i], passed_over[i]
        side.weights[i] = where(tails < heads, -tails, heads) / (heads + tails)


@inline
def _count_ties(scores: Pointer, n: int, centre: Vector) -> Vector:
    ties = zero = full_like(centre, 0.0)
    for i in range(n):
        ties += where(scores[i] == centre, 1.0, zero)
    return ties


@inline
def _write_hard_shares(
    scores: Pointer,
    n: int,
    sign: float,
    split: Split,
    ties: Vector,
    is_loss: bool,
    share: float,
    gain: Vector,
    out: Pointer,
) -> None:
    """The gradient at τ = 0, where the ties share the places that are left."""
    above = gain * share
    at = (full_like(gain, 1.0) if is_loss else split.places if sign > 0 else ties - split.places) / ties
    for i in range(n):
        chosen = scores[i] * sign > split.centre * sign
        opaque(out)[i] = where(scores[i] == split.centre, gain * at, where(chosen, above, gain * 0.0))


def solve_rows(batch: Batch) -> int:
    n, is_loss, want_grad = batch.n, batch.labels.size > 0, batch.grads.size > 0
    in_parts, wants_ratio = batch.centres.size > 0, is_loss or batch.centres.shape[1] > 1
    numbers = aligned(address(batch.scratch))
    like = native(numbers, 0.0)
    lanes, scores = width(like), view(numbers, like)
    weights = offset(scores, whole_blocks(n))
    rows, starts, largest, own = (
        local(np.int64, MAX_LANES),
        local(np.int64, MAX_LANES),
        local(like, MAX_FEW),
        local(like, 1),
    )
    moves, moved = local(numbers, MOVES_SPACE), 0
    many = few = Side(weights, offset(weights, buffer_size(n)), weights, weights, weights, 0, 0)

    first: Any = np.int64(0)  # A literal would have its callees compiled twice.
    while first < batch.pending.size:
        tile, k = tile_at(batch, first, rows, starts), order_of(batch, batch.pending[first])
        first += tile.size
        sign, size = sign_and_few(n, k, wants_ratio)
        read(tile, batch.scores, scores)
        for i in range(lanes if is_loss else 0):
            place = batch.labels[rows[i]] * lanes + i
            view(own, numbers)[i], numbers[place] = numbers[place], -math.inf
        split = select(scores, n, sign, size, largest)

        is_hard, ties = batch.tau == 0 or size == 0, like
        if is_hard:
            ties = _count_ties(scores, n, split.centre)
            excess, fewer = widen(like), widen(split.places)
            top = widen(ties - split.places) + 1.0
        else:
            sides = arrangement(n, size, _WORK / lanes)
            if size != few.degree:
                many = side_at(offset(weights, sides.many_at), many.kept, sides.many, size)
                few = side_at(offset(weights, sides.few_at), end_of(many), size, size)
            scale = scale_for(numbers, k * batch.tau if is_loss else batch.tau)
            weigh(numbers, n, split.centre, scale, view(weights, numbers))
            moved = locate(scores, n, split, sides, moves)
            move_out(view(weights, numbers), moves, moved)
            excess, fewer = _multiply_out(few, many, is_loss, wants_ratio and sign < 0, want_grad)
            top = 1.0 + excess

        poison = log_ratio = widen(split.poison)
        if wants_ratio:
            log_ratio = sign * logarithm(top / fewer, widen(like)) + poison
        if is_loss:
            value, gain = losses_and_slopes(
                widen(own[0]), sign * widen(split.centre), log_ratio, k, batch.tau, batch.alpha
            )
            gain *= 1 / batch.divisor
        else:
            candidates, count = (largest, size) if sign > 0 else (scores, n)
            excess = log1p(excess)
            value, gain = _value_and_gain(candidates, count, sign, split.centre, k, batch.tau * excess)
            value, gain = (where(gain > 0.0, excess, math.nan) if in_parts else value) + poison, gain + poison
        for i in range(tile.size):
            batch.values[rows[i]] = lane(value, i)
        for i in range(tile.size if in_parts else 0):
            note_centre(batch, rows[i], sign * lane(split.centre, i), lane(log_ratio, i))
            if is_hard and lane(ties, i) > lane(split.places, i):
                batch.values[rows[i]] += log_binomial(int(lane(ties, i)), int(lane(split.places, i)))
        if not want_grad:
            continue

        if is_hard:
            share = 0.0 if is_loss else SIGNED if in_parts else 1.0
            if (
                wants_ratio and sign < 0 and not is_loss
            ):  # The centre's own place among the few is a chosen one.
                split = Split(split.centre, split.places - 1.0, split.poison)
            _write_hard_shares(scores, n, sign, split, ties, is_loss, share, narrow(gain, like), weights)
        elif in_parts:
            _write_signed_chances(many, sign > 0)
            _write_signed_chances(few, sign < 0)
        else:
            reciprocal = narrow(1.0 / (top * scale_of(few)), like)
            _write_shares(many, is_loss, sign > 0, reciprocal, narrow(gain, like))
            _write_shares(few, is_loss, sign < 0, reciprocal, narrow(gain, like))
        move_back(view(weights, numbers), moves, 0 if is_hard else moved)
        for i in range(lanes if is_loss else 0):
            view(weights, numbers)[batch.labels[rows[i]] * lanes + i] = 0.0 - lane(gain, i)
        write(tile if batch.grad_stride == batch.stride else as_rows(tile, lanes), weights, batch.grads)
    return 0
