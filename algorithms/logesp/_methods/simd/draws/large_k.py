"""A draw at any k, in O(n): flip the tilted coins, and accept or start again.

A coin whose unlikely side has probability q is a fair coin with probability 2q, and otherwise shows its
likely side. So only decide which coins are fair. If they are M and j places are left, accept in proportion
to C(M, j)/2^M, and fill those places uniformly. M is seldom far below its mean, so that chance can be
scaled up by about √M, and the expected number of tries is bounded whatever n and k.
"""

import math

import numpy as np

from logesp._methods.simd import vector
from logesp._methods.simd.active import Active, active_scores, centre_of, extract, reach
from logesp._methods.simd.batch import SCRATCH_ROWS, Batch
from logesp._methods.simd.draws.uniform import STATE_WORDS, random_word, uniform, uniforms
from logesp._methods.simd.jit import inline, kernel, macro
from logesp._methods.simd.rows import Row, row_of, scratch_row
from logesp._methods.simd.scale import scale_for
from logesp._methods.simd.select import count_beyond
from logesp._methods.simd.tilt import find_tilt
from logesp._methods.simd.vector import Pointer

#: The seed's turns: the vector generator's state, then the shuffle, and from here the tries.
_FIRST_TRY = 2**32


@inline
def _fair_chances(weights: Pointer, n: int) -> None:
    """Replace each signed weight by ±2q."""
    zero = vector.native(weights, 0.0)
    for i in range(0, n, vector.width(zero)):
        weight = vector.load(weights, i, zero)
        vector.store(weights, i, 2.0 * weight / (1.0 + abs(weight)))


@kernel
def _flip(chances: Pointer, n: int, saved: Pointer, numbers: Pointer) -> tuple[int, int]:
    """Write a number for each coin, which is fair if that is under 2q. Count those, and the high ones."""
    zero, state, fair, high = vector.native(chances, 0.0), vector.local(saved, STATE_WORDS), 0, 0
    for j in range(STATE_WORDS):
        state[j] = saved[j]
    for i in range(0, n, vector.width(zero)):
        chance, number = vector.load(chances, i, zero), uniforms(state, zero)
        vector.store(numbers, i, number)
        fair, high = fair + vector.count(number < abs(chance)), high + vector.count(number < -chance)
    for j in range(STATE_WORDS):
        saved[j] = state[j]
    return fair, high


@inline
def _peak(fair: float) -> float:
    """No C(M, j)/2^M is larger, for any M from ``fair`` up."""
    return 1 / math.sqrt(math.pi / 2 * fair) if fair > 1 else 1.0


@inline
def _is_accepted(threshold: float, fair: int, places: int) -> bool:
    if not (0 <= places <= fair and threshold <= _peak(fair)):
        return False
    ways = math.lgamma(fair + 1.0) - math.lgamma(places + 1.0) - math.lgamma(fair - places + 1.0)
    return math.log(threshold) <= ways - fair * math.log(2)


@kernel
def _choose_uniformly(candidates: Pointer, size: int, places: int, seed: int, out: Pointer) -> None:
    """Write 1 for so many of the candidates and 0 for the rest, by a shuffle of whichever are fewer."""
    picked, mark = (places, 1.0) if 2 * places <= size else (size - places, 0.0)
    for i in range(size, size - picked, -1):
        j = min(int(uniform(seed, STATE_WORDS + i) * i), i - 1)
        out[candidates[j]], candidates[j] = mark, candidates[i - 1]
    for i in range(size - picked):
        out[candidates[i]] = 1.0 - mark


@macro
def _draw_active(row: Row, active: Active, centre: float, tau: float, seed: int) -> bool:
    chances, n, k = row.scratch, active.size, row.k - active.certain
    zero = vector.native(chances, 0.0)
    scale = scale_for(chances, tau)
    census = find_tilt(active.scores, n, k - 0.5, centre, scale, chances, zero, 0.0, False)[1]
    if math.isnan(census.low_v):
        return False
    _fair_chances(chances, n)
    # By Chernoff's bound, fewer fair coins than this are rarer than a rounding error.
    mean = 2 * (census.low_q + census.high_q)
    peak = _peak(mean - math.sqrt(2 * vector.by_precision(chances, 18.0, 38.0) * mean))

    state = vector.local(np.uint64, STATE_WORDS)
    numbers = scratch_row(row, SCRATCH_ROWS - 1)
    turn = _FIRST_TRY
    for j in range(STATE_WORDS):
        state[j] = random_word(seed, j)
    while True:
        fair, high = _flip(chances, n, state, numbers)
        places, turn = k - (census.high_count - high), turn + 1
        if _is_accepted(uniform(seed, turn) * peak, fair, places):
            break

    size, candidates = 0, vector.cast(scratch_row(row, 1), np.int32)
    out = numbers if n < row.n else row.grad
    for i in range(0, n, vector.width(zero)):
        chance = vector.load(chances, i, zero)
        is_fair = vector.load(numbers, i, zero) < abs(chance)
        vector.store_positions(candidates, size, is_fair, i)
        size += vector.count(is_fair)
        vector.store_before(out, i, n, vector.where(vector.signbit(chance), 1.0, zero))
    _choose_uniformly(candidates, size, places, seed, out)
    for i in range(n if n < row.n else 0):
        row.grad[active.places[i]] = out[i]
    return True


@macro
def _draw(row: Row, tau: float, seed: int) -> bool:
    """Whether the row has a distribution."""
    centre, gap = centre_of(row, row.scores, row.n), reach(row.scores, tau)
    if tau > 0 and abs(centre) < math.inf:
        under, over = count_beyond(row.scores, row.n, centre - gap, centre + gap)
        if under < row.n - row.k:
            active = active_scores(row, row.scores, centre - gap, centre + gap, under + over, 1.0)
            return _draw_active(row, active, centre, tau, seed)
    ties = extract(row, row.scores, row.n, centre, centre, 1.0, row.grad)
    places, is_number = row.k - ties.certain, True
    for i in range(ties.size):
        is_number &= ties.scores[i] == centre
    if not is_number or (centre == -math.inf and places > 0):
        return False
    _choose_uniformly(ties.places, ties.size, places, seed, row.grad)
    return True


def solve_rows(batch: Batch) -> int:
    for j in range(batch.pending_count):
        r = batch.pending[j]
        batch.values[r] = 0.0 if _draw(row_of(batch, r), batch.tau, batch.seeds[r]) else math.nan
    return 0
