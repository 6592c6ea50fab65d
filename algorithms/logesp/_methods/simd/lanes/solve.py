"""F, the loss, or the parts of F, from the sums of each tile of short rows."""

import math
from typing import Any

import numpy as np

from logesp._methods.simd import vector
from logesp._methods.simd.batch import MAX_FEW, MAX_LANES, Batch, Goal
from logesp._methods.simd.elementary import log1p, log_binomial, logarithm, two_sum
from logesp._methods.simd.jit import inline, kernel
from logesp._methods.simd.lanes import product, sides
from logesp._methods.simd.lanes.product import Side
from logesp._methods.simd.lanes.sides import MOVES_SPACE
from logesp._methods.simd.lanes.sums import Space, Sums, sums_of
from logesp._methods.simd.lanes.tile import Tile, as_rows, read, tile_at, write
from logesp._methods.simd.loss import losses_and_slopes
from logesp._methods.simd.rows import is_in_parts, note_centre, order_of
from logesp._methods.simd.vector import Pointer, Vector

#: Scaled by this, no sum of a short row overflows.
_SHRINK = 2.0**-9


@kernel
def _sum_of_largest(scores: Pointer, size: int, sign: float, centre: Vector, k: int, scale: float) -> Vector:
    """The scores, which still have their sign, must include all that lie above the k-th largest."""
    zero, pivot = vector.widen(vector.full_like(centre, 0.0)), vector.widen(centre) * sign
    total, lost, left = zero, zero, zero + k
    for i in range(size):
        score = vector.widen(vector.opaque(scores)[i]) * sign
        total, error = two_sum(total, vector.where(score > pivot, score * scale, 0.0))
        lost += error
        left -= vector.where(score > pivot, 1.0, zero)
    total += vector.where(left > 0.0, left * (pivot * scale), 0.0)
    return vector.where(abs(total) < math.inf, total + lost, total)


@inline
def _value_and_gain(
    scores: Pointer, size: int, sign: float, centre: Vector, k: int, rest: Vector
) -> tuple[Vector, Vector]:
    """F, given what it adds to the k largest; and 1, or 0 where fewer than k scores are unmasked."""
    total = _sum_of_largest(scores, size, sign, centre, k, 1.0)
    value, gain = total + rest, vector.full_like(rest, 1.0)
    if vector.bits(~(abs(total) < math.inf)):
        shrunk = _sum_of_largest(scores, size, sign, centre, k, _SHRINK)
        value = vector.where(abs(total) < math.inf, value, shrunk / _SHRINK + rest)
        value = vector.where(shrunk > -math.inf, value, -math.inf)
        gain = vector.where(shrunk > -math.inf, gain, 0.0)
    return value, gain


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
        side.weights[i] = vector.where(tails < heads, -tails, heads) / (heads + tails)


@inline
def _log_ratio(sums: Sums) -> Vector:
    """log(σ_k/σ_{k−1}) about the centre."""
    log_ratio = logarithm(sums.top / sums.fewer, vector.full_like(sums.top, 0.0))
    return sums.sign * log_ratio + vector.widen(sums.split.poison)


@inline
def _hard_chance(sums: Sums, places: Vector) -> Vector:
    """That of a score tied with the centre, where the ties share the places that are left."""
    return (places if sums.sign > 0 else sums.ties - places) / sums.ties


@inline
def _write_hard_gradient(n: int, space: Space, sums: Sums, above: float, at: Vector, gain: Vector) -> None:
    """Gain times these, for the scores above the centre and those at it."""
    scores, sign, centre = space.scores, sums.sign, sums.split.centre
    for i in range(n):
        other = vector.where(scores[i] * sign > centre * sign, gain * above, gain * 0.0)
        vector.opaque(space.weights)[i] = vector.where(scores[i] == centre, gain * at, other)


@inline
def _write_gradient(space: Space, sums: Sums, is_loss: bool, gain: Vector) -> None:
    reciprocal = vector.narrow(1.0 / (sums.top * product.scale_of(sums.few)), gain)
    _write_shares(sums.many, is_loss, sums.sign > 0, reciprocal, gain)
    _write_shares(sums.few, is_loss, sums.sign < 0, reciprocal, gain)
    sides.move_back(vector.cast(space.weights, space.moves), space.moves, sums.moved)


@inline
def _finish_value(batch: Batch, tile: Tile, space: Space, sums: Sums) -> None:
    candidates, count = (space.largest, sums.size) if sums.sign > 0 else (space.scores, batch.n)
    centre, poison, rest = sums.split.centre, vector.widen(sums.split.poison), batch.tau * log1p(sums.excess)
    value, gain = _value_and_gain(candidates, count, sums.sign, centre, sums.k, rest)
    for i in range(tile.size):
        batch.values[tile.rows[i]] = vector.lane(value + poison, i)
    gain = vector.narrow(gain + poison, centre)
    if batch.want_grad and sums.is_hard:
        _write_hard_gradient(batch.n, space, sums, 1.0, _hard_chance(sums, sums.split.places), gain)
    elif batch.want_grad:
        _write_gradient(space, sums, batch.goal == Goal.LOSS, gain)


@inline
def _mask_labels(batch: Batch, tile: Tile, space: Space) -> Vector:
    """Gives their scores."""
    own, numbers = vector.local(space.scores[0], 1), vector.cast(space.scores, batch.scores)
    for i in range(vector.width(own[0])):
        place = batch.labels[tile.rows[i]] * vector.width(own[0]) + i
        vector.cast(own, numbers)[i], numbers[place] = numbers[place], -math.inf
    return own[0]


@inline
def _finish_loss(batch: Batch, tile: Tile, space: Space, sums: Sums, own: Vector) -> None:
    centre = sums.sign * vector.widen(sums.split.centre)
    loss, slope = losses_and_slopes(
        vector.widen(own), centre, _log_ratio(sums), sums.k, batch.tau, batch.alpha
    )
    for i in range(tile.size):
        batch.values[tile.rows[i]] = vector.lane(loss, i)
    if not batch.want_grad:
        return
    slope *= 1 / batch.divisor
    if sums.is_hard:
        _write_hard_gradient(batch.n, space, sums, 0.0, 1.0 / sums.ties, vector.narrow(slope, own))
    else:
        _write_gradient(space, sums, batch.goal == Goal.LOSS, vector.narrow(slope, own))
    for i in range(vector.width(own)):
        vector.cast(space.weights, batch.scores)[batch.labels[tile.rows[i]] * vector.width(own) + i] = (
            0.0 - vector.lane(slope, i)
        )


@inline
def _finish_parts(batch: Batch, tile: Tile, space: Space, sums: Sums) -> None:
    candidates, count = (space.largest, sums.size) if sums.sign > 0 else (space.scores, batch.n)
    (centre, places, _), poison, excess = sums.split, vector.widen(sums.split.poison), log1p(sums.excess)
    gain = _value_and_gain(candidates, count, sums.sign, centre, sums.k, excess)[1]
    excess = vector.where(gain > 0.0, excess, math.nan) + poison
    log_ratio = _log_ratio(sums) if batch.goal == Goal.LOG_SOFTMAX else poison
    for i in range(tile.size):
        batch.values[tile.rows[i]] = vector.lane(excess, i)
        note_centre(batch, tile.rows[i], sums.sign * vector.lane(centre, i), vector.lane(log_ratio, i))
        if sums.is_hard and vector.lane(sums.ties, i) > vector.lane(places, i):
            batch.values[tile.rows[i]] += log_binomial(
                int(vector.lane(sums.ties, i)), int(vector.lane(places, i))
            )
    if batch.want_grad and sums.is_hard:
        if batch.goal == Goal.LOG_SOFTMAX and sums.sign < 0:
            places -= 1.0  # The centre's own place among the few is a chosen one.
        # π − 1 is −0 above the centre.
        _write_hard_gradient(
            batch.n, space, sums, -0.0, _hard_chance(sums, places), vector.narrow(gain + poison, centre)
        )
    elif batch.want_grad:
        _write_signed_chances(sums.many, sums.sign > 0)
        _write_signed_chances(sums.few, sums.sign < 0)
        sides.move_back(vector.cast(space.weights, space.moves), space.moves, sums.moved)


@inline
def _write_centres(batch: Batch, tile: Tile, space: Space, k: int) -> None:
    sign, size = sides.sign_and_few(batch.n, k, True)
    centre = sides.select(space.scores, batch.n, sign, size, space.largest).centre
    for i in range(tile.size):
        batch.values[tile.rows[i]] = sign * vector.lane(centre, i)


def solve_rows(batch: Batch) -> int:
    like = own = vector.native(batch.scores, 0.0)
    scores = vector.cast(vector.aligned(batch.scratch), like)
    weights = vector.offset(scores, product.whole_blocks(batch.n))
    space = Space(scores, weights, vector.local(like, MAX_FEW), vector.local(batch.scores, MOVES_SPACE))
    rows, starts = vector.local(np.int64, MAX_LANES), vector.local(np.int64, MAX_LANES)
    many = few = Side(
        weights, vector.offset(weights, sides.buffer_size(batch.n)), weights, weights, weights, 0, 0
    )

    first: Any = np.int64(0)  # A literal would have its callees compiled twice.
    while first < batch.pending_count:
        tile, k = tile_at(batch, first, rows, starts), order_of(batch, batch.pending[first])
        first += tile.size
        read(tile, batch.scores, scores)
        if batch.goal == Goal.CENTRE:
            _write_centres(batch, tile, space, k)
            continue
        if batch.goal == Goal.LOSS:
            own = _mask_labels(batch, tile, space)
        sums = sums_of(batch, k, space, few, many)
        few, many = sums.few, sums.many
        if batch.goal == Goal.LOSS:
            _finish_loss(batch, tile, space, sums, own)
        elif is_in_parts(batch):
            _finish_parts(batch, tile, space, sums)
        else:
            _finish_value(batch, tile, space, sums)
        if batch.want_grad:
            write(
                tile if batch.grad_stride == batch.stride else as_rows(tile, vector.width(like)),
                weights,
                batch.grads,
            )
    return 0
