"""A draw at k ≤ 10, with O(k) random numbers.

Replace each factor 1 + w·z of the tail by e^{wz}, which lets a score be drawn more than once. The tail's
members are then independent, each in proportion to w; and a draw with no repeat has the right distribution.
Since 2k scores are as large as any in the tail, repeats are not common.
"""

import math

import numpy as np

from logesp._methods.simd import vector
from logesp._methods.simd.batch import Batch
from logesp._methods.simd.draws.uniform import uniform
from logesp._methods.simd.head import (
    HEAD_SPACE,
    LANES,
    TWICE_HEAD_SPACE,
    Head,
    multiply_head,
    one_hot,
    tail_of,
    weighed_head,
)
from logesp._methods.simd.jit import inline, macro
from logesp._methods.simd.rows import Row, row_of, scratch_row
from logesp._methods.simd.tail import CHUNK, weigh_chunk
from logesp._methods.simd.vector import Pointer


@inline
def _weigh_tail(row: Row, head: Head, weights: Pointer, sums: Pointer) -> int:
    """Write the weights, and their sum before and after each group of four vectors. Count the groups."""
    zero, groups, running = vector.native(weights, 0.0), 0, 0.0
    lanes, sums[0] = vector.width(zero), 0.0
    for start in range(0, row.n, CHUNK):
        weigh_chunk(tail_of(row, head), start, vector.offset(weights, start))
        for i in range(start, min(row.n, start + CHUNK), 4 * lanes):
            first = vector.load(weights, i, zero) + vector.load(weights, i + lanes, zero)
            running += vector.total(
                first
                + (vector.load(weights, i + 2 * lanes, zero) + vector.load(weights, i + 3 * lanes, zero))
            )
            groups += 1
            sums[groups] = running
    return groups


@inline
def _from_tail(weights: Pointer, sums: Pointer, groups: int, number: float) -> int:
    """The place at which the running sum of the weights reaches that share of their total."""
    target, group, span = number * sums[groups], 0, groups
    while span > 1:
        group += span // 2 if sums[group + span // 2] < target else 0
        span -= span // 2
    size = 4 * vector.width(vector.native(weights, 0.0))
    place, running = group * size, sums[group]
    for i in range(group * size, (group + 1) * size):
        place = i if (running < target) & (weights[i] > 0) else place
        running += weights[i]
    return int(place)


@inline
def _from_head(head: Head, k: int, prefixes: Pointer, seed: int, turn: int, members: Pointer) -> int:
    """Decide the head's scores, from the last to the first. Gives how many places they leave."""
    left = k
    for i in range(head.size - 1, -1, -1):
        before, weight = vector.offset(prefixes, i * LANES), np.float64(head.weights[i])
        a, b = (weight, 1.0) if head.scores[i] > head.centre else (1.0, weight)
        heads, tails = b * before[max(left - 1, 0)] * (left > 0), a * before[left]
        members[k - left] = head.places[i]
        left -= (uniform(seed, turn + i) * (heads + tails) <= heads) & (heads > 0)
    return left


@macro
def _draw(row: Row, tau: float, seed: int) -> bool:
    """Whether this regime can take the row."""
    k, weights, sums = row.k, row.scratch, vector.cast(scratch_row(row, 1), np.float64)
    fits, head = weighed_head(
        row, tau, vector.local(weights, TWICE_HEAD_SPACE), vector.local(np.int32, HEAD_SPACE)
    )
    if not fits:
        return False
    groups = _weigh_tail(row, head, weights, sums) if head.tail_limit > 0 else 0
    coefficients, prefixes = vector.local(np.float64, LANES), vector.local(one_hot(0, 1.0), HEAD_SPACE)
    vector.store(coefficients, 0, one_hot(0, 1.0))
    for m in range(1, k + 1 if groups else 0):
        coefficients[m] = coefficients[m - 1] * (sums[groups] / m)
    multiply_head(head, coefficients, prefixes)

    members, turn, has_repeat = vector.local(np.int64, LANES), 0, True
    while has_repeat:
        left = _from_head(head, k, vector.cast(prefixes, coefficients), seed, turn, members)
        has_repeat = False
        for j in range(k - left, k):
            members[j] = _from_tail(weights, sums, groups, uniform(seed, turn + head.size + j))
            for earlier in range(k - left, j):
                has_repeat |= members[earlier] == members[j]
        turn += head.size + k
    vector.clear(row.grad, row.n)
    for j in range(k):
        row.grad[members[j]] = 1.0
    return True


def solve_rows(batch: Batch) -> int:
    left = 0
    for j in range(batch.pending_count):
        r = batch.pending[j]
        solved = _draw(row_of(batch, r), batch.tau, batch.seeds[r])
        batch.values[r], batch.pending[left] = 0.0 if solved else math.nan, r
        left += not solved
    return left
