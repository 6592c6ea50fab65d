"""Draws from short rows, one to a vector lane.

m scores leave the few and m of the many enter, with probability in proportion to A_m·B_m. On either side,
coefficient m of the product over the first i weights grows with i, and is the distribution function of the
last of those m. So each costs one random number and a count.
"""

import math
from typing import Any

import numpy as np

from logesp._methods.simd import vector
from logesp._methods.simd.batch import MAX_FEW, MAX_LANES, Batch
from logesp._methods.simd.draws.uniform import uniform
from logesp._methods.simd.jit import inline, kernel
from logesp._methods.simd.lanes import sides
from logesp._methods.simd.lanes.product import whole_blocks
from logesp._methods.simd.lanes.sides import MOVES_SPACE
from logesp._methods.simd.lanes.tile import read, tile_at, write
from logesp._methods.simd.rows import order_of
from logesp._methods.simd.scale import scale_for
from logesp._methods.simd.underflow import start_flushing, stop_flushing
from logesp._methods.simd.vector import Pointer, Vector

#: As `arrangement` takes it, for one lane.
_WORK = 0.4


@kernel
def _tabulate(weights: Pointer, size: int, degree: int, table: Pointer) -> Pointer:
    """Row i, of degree + 1 entries, is the product over the first i weights. Gives the last row."""
    row, zero = table, vector.full_like(weights[0], 0.0)
    row[0] = zero + 1.0
    for m in range(1, degree + 1):
        vector.opaque(row)[m] = zero
    for i in range(size):
        before, row, weight = row, vector.offset(row, degree + 1), weights[i]
        row[0] = lower = zero + 1.0
        for m in range(1, degree + 1):
            row[m], lower = vector.fma(weight, lower, before[m]), before[m]
    return row


@inline
def _swaps(a: Pointer, b: Pointer, degree: int, seeds: Pointer) -> Vector:
    """How many scores change sides each way."""
    numbers, zero = vector.local(np.float64, MAX_LANES), vector.widen(vector.full_like(a[0], 0.0))
    for i in range(vector.width(zero)):
        numbers[i] = uniform(seeds[i], 0)
    whole = running = swaps = zero
    for m in range(degree + 1):
        whole += vector.widen(vector.opaque(a)[m]) * vector.widen(b[m])
    target = vector.load(numbers, 0, zero) * whole
    for m in range(degree):
        running += vector.widen(vector.opaque(a)[m]) * vector.widen(b[m])
        swaps += vector.where(running < target, 1.0, zero)
    return swaps


@kernel
def _choose(
    table: Pointer,
    size: int,
    degree: int,
    swaps: Pointer,
    most: int,
    seeds: Pointer,
    side: int,
    staying: float,
    out: Pointer,
) -> None:
    """Write ``staying`` for each score of a side, but the opposite for so many ``swaps``, lane by lane."""
    like = vector.native(out, staying)
    lanes, entries = vector.width(like), vector.cast(table, out)
    for i in range(size):
        vector.store(vector.opaque(out), i * lanes, like)
    stops, numbers = vector.local(np.int64, MAX_LANES), vector.local(out, MAX_LANES)
    for j in range(lanes):
        stops[j] = size
    # From here up, the next float is the next integer.
    start, tiny = vector.by_precision(out, 2.0**23, 2.0**52), vector.by_precision(out, 2.0**-126, 2.0**-1022)
    for m in range(most, 0, -1):
        for j in range(lanes):
            whole = entries[(stops[j] * (degree + 1) + m) * lanes + j]
            numbers[j] = min(max(uniform(seeds[j], 2 * m + side) * whole, tiny), whole)
        target, below = vector.load(numbers, 0, like), vector.full_like(like, start)
        for i in range(m, size):
            below = vector.tally(below, table[i * (degree + 1) + m] < target)
        vector.store(numbers, 0, below - start)
        for j in range(lanes):
            is_due, place = swaps[j] >= m, int(numbers[j]) + m - 1
            stops[j] = place if is_due else stops[j]
            out[place * lanes + j] = 1.0 - staying if is_due else staying


def solve_rows(batch: Batch) -> int:
    n, numbers = batch.n, vector.aligned(batch.scratch)
    like = vector.native(numbers, 0.0)
    lanes, scores = vector.width(like), vector.cast(numbers, like)
    weights = vector.offset(scores, whole_blocks(n))
    rows = vector.local(np.int64, MAX_LANES)
    starts = vector.local(np.int64, MAX_LANES)
    seeds = vector.local(np.int64, MAX_LANES)
    largest = vector.local(like, MAX_FEW)
    moves = vector.local(numbers, MOVES_SPACE)
    swaps = vector.local(np.float64, MAX_LANES)
    flat, scale = vector.cast(weights, numbers), scale_for(numbers, batch.tau)

    first: Any = np.int64(0)  # A literal would have its callees compiled twice.
    while first < batch.pending_count:
        tile, k = tile_at(batch, first, rows, starts), order_of(batch, batch.pending[first])
        first += tile.size
        sign, size = sides.sign_and_few(n, k, False)
        read(tile, batch.scores, scores)
        split, masks = sides.select(scores, n, sign, size, largest), like
        for i in range(n):
            masks += vector.where(scores[i] == sign * -math.inf, 1.0, like)
        status = vector.where(masks > n - k, math.nan, split.poison)
        for j in range(lanes):
            seeds[j], batch.values[rows[j]] = batch.seeds[rows[j]], vector.lane(status, j)

        arranged = sides.arrangement(n, size, _WORK / lanes)
        sides.weigh(numbers, n, split.centre, scale, flat)
        moved = sides.locate(scores, n, split, arranged, moves)
        sides.move_out(flat, moves, moved)
        few = vector.offset(weights, arranged.few_at)
        many = vector.offset(weights, arranged.many_at)
        state = start_flushing()
        few_table, heaviest, counts = vector.offset(weights, sides.buffer_size(n)), like, vector.widen(like)
        many_table = vector.offset(few_table, (size + 1) * (size + 1))
        for i in range(arranged.many):
            heaviest = vector.maximum(vector.opaque(many)[i], heaviest)
        if vector.bits(heaviest > 0.0):
            a, b = _tabulate(few, size, size, few_table), _tabulate(many, arranged.many, size, many_table)
            counts = _swaps(a, b, size, seeds)
        stop_flushing(state)

        vector.store(swaps, 0, counts)
        most, is_chosen = int(-vector.least(-counts)), 1.0 if sign > 0 else 0.0
        for side in range(2):
            table, out, length = (few_table, few, size) if side else (many_table, many, arranged.many)
            staying = is_chosen if side else 1.0 - is_chosen
            _choose(table, length, size, swaps, most, seeds, side, staying, vector.cast(out, numbers))
        sides.move_back(flat, moves, moved)
        write(tile, weights, batch.grads)
    return 0
