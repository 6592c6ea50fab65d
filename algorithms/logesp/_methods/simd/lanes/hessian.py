"""The Hessian's product on short rows: the passes of ``solve``, with a derivative beside each number."""

import math

import numpy as np

from logesp._methods.simd.batch import Batch, order_of
from logesp._methods.simd.direction import scales_for
from logesp._methods.simd.jit import inline, kernel
from logesp._methods.simd.lanes.blocks import BLOCK, constant
from logesp._methods.simd.lanes.product import Side, end_of, multiply, pull_back, side_at, whole_blocks
from logesp._methods.simd.lanes.sides import (
    FEW_SPACE,
    MAX_FEW,
    locate,
    put_few,
    select,
    sign_and_few,
    take_few,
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
    bits,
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

#: With more among the few, it takes a second, centred product to keep the derivatives from cancelling.
_MAX_UNCENTRED = 8
#: A derivative may be this many times its value, which may itself be near the largest float32.
_HEADROOM = 256.0


@inline
def _largest_entry(weights: Pointer, vector: Pointer, n: int) -> Vector:
    """Set the vector to 0 wherever the weight is, as at a masked score, and give its largest magnitude."""
    size = full_like(vector[0], 0.0)
    for i in range(n):
        vector[i] = where(weights[i] > 0.0, vector[i], 0.0)
        size = maximum(abs(vector[i]), size)
    return size


@kernel
def _pair_up(side: Side, weights: Pointer, vector: Pointer, factor: Vector) -> None:
    for i in range(side.size):
        side.weights[i] = weights[i], weights[i] * (vector[i] * factor * (1 / _HEADROOM))


@kernel
def _centre_blocks(side: Side, own: Pointer, other: Pointer) -> None:
    """Shift each block's derivative by about its mean. An entry is a difference of two, which then stay small."""
    at_k = one_more = zero = full_like(own[0][0], 0.0)
    for m in range(side.degree + 1):
        at_k, one_more = fma(own[m][0], other[m][0], at_k), fma(own[m][0], other[m + 1][0], one_more)
    odds = one_more / at_k
    for start in range(0, side.size, BLOCK):
        mean = zero
        for i in range(start, start + BLOCK):
            w, d_w = side.weights[i]
            mean += d_w * odds / fma(w, odds, 1.0)
        side.shifts[start // BLOCK] = zero, mean


@inline
def _forget_shifts(side: Side) -> None:
    for i in range(whole_blocks(side.size) // BLOCK):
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
    weights, vector = offset(scores, whole_blocks(n)), offset(scores, 2 * whole_blocks(n))
    rows, starts, places = local(np.int64, MAX_LANES), local(np.int64, MAX_LANES), local(np.int32, FEW_SPACE)
    few_weights, few_vector, slots = local(like, MAX_FEW), local(like, MAX_FEW), local(numbers, FEW_SPACE)
    many = few = side_at(view(offset(vector, whole_blocks(n)), (like, like)), 0, 0)

    first = 0
    while first < batch.pending.size:
        tile, k = tile_at(batch, first, rows, starts), order_of(batch, batch.pending[first])
        first += tile.count
        sign, size = sign_and_few(n, k, False)
        size = size if batch.tau > 0 else 0
        read(tile, batch.scores, scores)
        split = select(scores, n, sign, size, few_weights)
        if size == 0:
            for i in range(n):
                scores[i] = split.poison
            write(tile, scores, batch.grads)
            continue

        if size != few.degree:
            many = side_at(many.weights, n, size)
            few = side_at(end_of(many), size, size)
        locate(scores, n, split, places, slots)
        weigh(numbers, n, split.centre, scale_for(numbers, batch.tau), view(weights, numbers))
        read(tile, batch.vectors, vector)
        factor, gain = scales_for(_largest_entry(weights, vector, n), batch.divisor)
        # No finite step moves a score past an infinite centre.
        is_finite = abs(split.centre) < math.inf
        for i in range(n if bits(~is_finite) else 0):
            vector[i] = where(is_finite, vector[i], 0.0)
        take_few(view(weights, numbers), places, slots, size * lanes, view(few_weights, numbers))
        take_few(view(vector, numbers), places, slots, size * lanes, view(few_vector, numbers))

        _pair_up(many, weights, vector, factor)
        _pair_up(few, few_weights, few_vector, -factor)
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

        _write_changes(many, 1.0, gain + split.poison, scores)
        _write_changes(few, -1.0, gain + split.poison, few_weights)
        put_few(view(few_weights, numbers), places, slots, size * lanes, numbers)
        write(tile, scores, batch.grads)
    return 0
