"""The Hessian's product on short rows: the passes of ``solve``, with a derivative beside each number."""

import math
from typing import Any

import numpy as np

from logesp._methods.simd import vector
from logesp._methods.simd.batch import MAX_FEW, MAX_LANES, Batch
from logesp._methods.simd.direction import scales_for
from logesp._methods.simd.jit import inline, kernel
from logesp._methods.simd.lanes import product, sides
from logesp._methods.simd.lanes.blocks import block_size
from logesp._methods.simd.lanes.product import Side
from logesp._methods.simd.lanes.sides import MOVES_SPACE
from logesp._methods.simd.lanes.tile import read, tile_at, write
from logesp._methods.simd.rows import order_of
from logesp._methods.simd.scale import scale_for
from logesp._methods.simd.underflow import start_flushing, stop_flushing
from logesp._methods.simd.vector import Pointer, Vector

#: Derivatives cancel to about few² units. So with more among the few, a plain product first centres them.
_MAX_UNCENTRED = 3
#: A derivative may be this many times its value, which may itself be near the largest float32.
_HEADROOM = 256.0
#: As `arrangement` takes it, for one lane.
_WORK = 0.7


@inline
def _largest_entry(weights: Pointer, direction: Pointer, n: int) -> Vector:
    """The vector counts only where the weight is not 0, and so not at a masked score."""
    size = vector.full_like(direction[0], 0.0)
    for i in range(n):
        size = vector.maximum(vector.where(weights[i] > 0.0, abs(direction[i]), 0.0), size)
    return size


@kernel
def _pair_up(side: Side, weights: Pointer, direction: Pointer, factor: Vector) -> None:
    for i in range(side.size):
        w = weights[i]
        side.weights[i] = (
            w,
            vector.where((w > 0.0) & (abs(factor) > 0.0), w * (direction[i] * factor * (1 / _HEADROOM)), 0.0),
        )


@kernel
def _centre_blocks(side: Side, own: Pointer, other: Pointer) -> None:
    """Shift each block's derivative by about its mean, so that the two that an entry subtracts stay small.

    ``own`` and ``other`` are the two sides' products, without derivatives.
    """
    at_k = one_more = zero = vector.full_like(own[0], 0.0)
    for m in range(side.degree + 1):
        at_k = vector.fma(own[m], other[m], at_k)
        one_more = vector.fma(own[m], other[m + 1], one_more)
    odds, size = one_more / at_k, block_size(side.kept)
    for i in range(product.blocks_of(side)):
        mean = zero
        for j in range(i * size, min((i + 1) * size, side.size)):
            w, d_w = side.weights[j]
            mean += d_w * odds / vector.fma(w, odds, 1.0)
        side.shifts[i] = zero, mean


@kernel
def _write_changes(side: Side, sign: float, gain: Vector, out: Pointer) -> None:
    """The derivative of the chance that each score changes sides, times the sign and twice the gain."""
    for i in range(side.size):
        (moved, d_moved), (kept, d_kept) = side.weights[i], side.kept[i]
        reciprocal = 1.0 / (moved + kept)
        change = vector.fma(kept * reciprocal, d_moved, -(moved * reciprocal) * d_kept) * reciprocal
        out[i] = change * (sign * _HEADROOM) * gain * gain


def solve_rows(batch: Batch) -> int:
    n, numbers = batch.n, vector.aligned(batch.scratch)
    like = vector.native(numbers, 0.0)
    lanes, scores = vector.width(like), vector.cast(numbers, like)
    weights = vector.offset(scores, product.whole_blocks(n))
    direction = vector.offset(weights, sides.buffer_size(n))
    pairs = vector.cast(vector.offset(direction, sides.buffer_size(n)), (like, like))
    rows = vector.local(np.int64, MAX_LANES)
    starts = vector.local(np.int64, MAX_LANES)
    largest = vector.local(like, MAX_FEW)
    moves = vector.local(numbers, MOVES_SPACE)
    many = few = Side(pairs, pairs, pairs, pairs, pairs, 0, 0)
    plain_many = plain_few = Side(weights, weights, weights, weights, weights, 0, 0)

    first: Any = np.int64(0)
    while first < batch.pending_count:
        tile, k = tile_at(batch, first, rows, starts), order_of(batch, batch.pending[first])
        first += tile.size
        sign, size = sides.sign_and_few(n, k, False)
        size = size if batch.tau > 0 else 0
        read(tile, batch.scores, scores)
        split = sides.select(scores, n, sign, size, largest)
        if size == 0:
            for i in range(n):
                scores[i] = split.poison
            write(tile, scores, batch.grads)
            continue

        arranged = sides.arrangement(n, size, _WORK / lanes)
        if size != few.degree:
            many = product.side_at(pairs, vector.offset(pairs, product.whole_blocks(n)), arranged.many, size)
            few = product.side_at(
                product.end_of(many),
                vector.offset(product.end_of(many), product.whole_blocks(size)),
                size,
                size,
            )
            room = vector.cast(product.end_of(few), like)
            plain_many = product.side_at(vector.offset(weights, arranged.many_at), room, arranged.many, size)
            room = product.end_of(plain_many)
            plain_few = product.side_at(vector.offset(weights, arranged.few_at), room, size, size)
        sides.weigh(numbers, n, split.centre, scale_for(numbers, batch.tau), vector.cast(weights, numbers))
        read(tile, batch.vectors, direction)
        factor, gain = scales_for(_largest_entry(weights, direction, n), batch.divisor)
        # No finite step moves a score past an infinite centre.
        factor, gain = vector.where(abs(split.centre) < math.inf, factor, 0.0), gain + split.poison
        moved = sides.locate(scores, n, split, arranged, moves)
        sides.move_out(vector.cast(weights, numbers), moves, moved)
        sides.move_out(vector.cast(direction, numbers), moves, moved)

        _pair_up(
            many, vector.offset(weights, arranged.many_at), vector.offset(direction, arranged.many_at), factor
        )
        _pair_up(
            few, vector.offset(weights, arranged.few_at), vector.offset(direction, arranged.few_at), -factor
        )
        state = start_flushing()
        if size > _MAX_UNCENTRED:
            of_few, of_many = product.multiply(plain_few), product.multiply(plain_many)
            _centre_blocks(few, of_few, of_many)
            _centre_blocks(many, of_many, of_few)
        a, b = product.multiply(few), product.multiply(many)
        product.pull_back(many, a)
        product.pull_back(few, b)
        stop_flushing(state)

        _write_changes(many, 1.0, gain, vector.offset(weights, arranged.many_at))
        _write_changes(few, -1.0, gain, vector.offset(weights, arranged.few_at))
        sides.move_back(vector.cast(weights, numbers), moves, moved)
        write(tile, weights, batch.grads)
    return 0
