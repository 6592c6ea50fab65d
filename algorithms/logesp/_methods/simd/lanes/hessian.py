"""The Hessian's product on short rows: the passes of ``solve``, with a derivative beside each number."""

import math
from typing import Any

import numpy as np

from logesp._methods.simd.batch import Batch, order_of
from logesp._methods.simd.direction import scales_for
from logesp._methods.simd.jit import inline, kernel
from logesp._methods.simd.lanes.blocks import block_size, constant
from logesp._methods.simd.lanes.product import (
    Side,
    blocks_of,
    end_of,
    multiply,
    pull_back,
    side_at,
    whole_blocks,
)
from logesp._methods.simd.lanes.sides import (
    MAX_FEW,
    MOVES_SPACE,
    arrangement,
    buffer_size,
    locate,
    move_back,
    move_out,
    select,
    sign_and_few,
    weigh,
)
from logesp._methods.simd.lanes.tile import MAX_LANES, read, tile_at, write
from logesp._methods.simd.scale import scale_for
from logesp._methods.simd.underflow import start_flushing, stop_flushing
from logesp._methods.simd.vector import (
    Pointer,
    Vector,
    address,
    aligned,
    fma,
    full_like,
    local,
    maximum,
    native,
    offset,
    view,
    where,
    width,
)

#: Derivatives cancel to about few² units. So with more among the few, a second, centred product is taken.
_MAX_UNCENTRED = 3
#: A derivative may be this many times its value, which may itself be near the largest float32.
_HEADROOM = 256.0
#: As `arrangement` takes it, for one lane.
_WORK = 0.7


@inline
def _largest_entry(weights: Pointer, vector: Pointer, n: int) -> Vector:
    """The vector counts only where the weight is not 0, and so not at a masked score."""
    size = full_like(vector[0], 0.0)
    for i in range(n):
        size = maximum(where(weights[i] > 0.0, abs(vector[i]), 0.0), size)
    return size


@kernel
def _pair_up(side: Side, weights: Pointer, vector: Pointer, factor: Vector) -> None:
    for i in range(side.size):
        w = weights[i]
        side.weights[i] = (
            w,
            where((w > 0.0) & (abs(factor) > 0.0), w * (vector[i] * factor * (1 / _HEADROOM)), 0.0),
        )


@kernel
def _centre_blocks(side: Side, own: Pointer, other: Pointer) -> None:
    """Shift each block's derivative by about its mean, so that the two that an entry subtracts stay small."""
    at_k = one_more = zero = full_like(own[0][0], 0.0)
    for m in range(side.degree + 1):
        at_k, one_more = fma(own[m][0], other[m][0], at_k), fma(own[m][0], other[m + 1][0], one_more)
    odds = one_more / at_k
    for i in range(blocks_of(side)):
        mean = zero
        for j in range(block_size(own)):
            w, d_w = side.weights[i * block_size(own) + j]
            mean += d_w * odds / fma(w, odds, 1.0)
        side.shifts[i] = zero, mean


@inline
def _forget_shifts(side: Side) -> None:
    for i in range(blocks_of(side)):
        side.shifts[i] = constant(side.shifts, 0.0)


@kernel
def _write_changes(side: Side, sign: float, gain: Vector, out: Pointer) -> None:
    """The derivative of the chance that each score changes sides, times the sign and twice the gain."""
    for i in range(side.size):
        (moved, d_moved), (kept, d_kept) = side.weights[i], side.kept[i]
        reciprocal = 1.0 / (moved + kept)
        change = fma(kept * reciprocal, d_moved, -(moved * reciprocal) * d_kept) * reciprocal
        out[i] = change * (sign * _HEADROOM) * gain * gain


def solve_rows(batch: Batch) -> int:
    n, numbers = batch.n, aligned(address(batch.scratch))
    like = native(numbers, 0.0)
    lanes, scores = width(like), view(numbers, like)
    weights = offset(scores, whole_blocks(n))
    vector = offset(weights, buffer_size(n))
    pairs = view(offset(vector, buffer_size(n)), (like, like))
    rows, starts, largest = local(np.int64, MAX_LANES), local(np.int64, MAX_LANES), local(like, MAX_FEW)
    moves = local(numbers, MOVES_SPACE)
    many = few = Side(pairs, pairs, pairs, pairs, pairs, 0, 0)

    first: Any = np.int64(0)
    while first < batch.pending.size:
        tile, k = tile_at(batch, first, rows, starts), order_of(batch, batch.pending[first])
        first += tile.size
        sign, size = sign_and_few(n, k, False)
        size = size if batch.tau > 0 else 0
        read(tile, batch.scores, scores)
        split = select(scores, n, sign, size, largest)
        if size == 0:
            for i in range(n):
                scores[i] = split.poison
            write(tile, scores, batch.grads)
            continue

        sides = arrangement(n, size, _WORK / lanes)
        if size != few.degree:
            many = side_at(pairs, offset(pairs, whole_blocks(n)), sides.many, size)
            few = side_at(end_of(many), offset(end_of(many), whole_blocks(size)), size, size)
        weigh(numbers, n, split.centre, scale_for(numbers, batch.tau), view(weights, numbers))
        read(tile, batch.vectors, vector)
        factor, gain = scales_for(_largest_entry(weights, vector, n), batch.divisor)
        # No finite step moves a score past an infinite centre.
        factor, gain = where(abs(split.centre) < math.inf, factor, 0.0), gain + split.poison
        moved = locate(scores, n, split, sides, moves)
        move_out(view(weights, numbers), moves, moved)
        move_out(view(vector, numbers), moves, moved)

        _pair_up(many, offset(weights, sides.many_at), offset(vector, sides.many_at), factor)
        _pair_up(few, offset(weights, sides.few_at), offset(vector, sides.few_at), -factor)
        state = start_flushing()
        a, b = multiply(few), multiply(many)
        if size > _MAX_UNCENTRED:
            _centre_blocks(few, a, b)
            _centre_blocks(many, b, a)
            a, b = multiply(few), multiply(many)
        pull_back(many, a)
        pull_back(few, b)
        stop_flushing(state)
        _forget_shifts(many)
        _forget_shifts(few)

        _write_changes(many, 1.0, gain, offset(weights, sides.many_at))
        _write_changes(few, -1.0, gain, offset(weights, sides.few_at))
        move_back(view(weights, numbers), moves, moved)
        write(tile, weights, batch.grads)
    return 0
