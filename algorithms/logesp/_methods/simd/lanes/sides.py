"""Split each lane's row into the few and the many, and weigh them.

The few are the k largest scores; or, for k past n/2, the smallest, and then every score is negated.
The centre is the least of the few, and a score's weight is 2^−|log odds| against it.
"""

import math
from typing import NamedTuple

import numpy as np

from logesp._methods.simd import vector
from logesp._methods.simd.batch import BLOCK, MAX_LANES, MAX_SHORT
from logesp._methods.simd.elementary import exp2
from logesp._methods.simd.jit import inline, kernel
from logesp._methods.simd.lanes.blocks import read_block
from logesp._methods.simd.lanes.product import whole_blocks
from logesp._methods.simd.lanes.sorting import descending, merge_into
from logesp._methods.simd.scale import Scale, log_odds
from logesp._methods.simd.vector import Pointer, Vector

MOVES_SPACE = (MAX_SHORT + 1) * MAX_LANES
#: A move is an integer in a float's room: where a number lies in its buffer, plus this times where it goes.
_TARGET = 2**16


class Split(NamedTuple):
    centre: Vector
    #: How many of the few are tied with the centre.
    places: Vector
    #: 0, or NaN in a lane that held one.
    poison: Vector


class Arrangement(NamedTuple):
    """Where the sides lie in a buffer of `buffer_size` vectors, which starts with the rows in order.

    The few move past the rows. The many stay, with gaps of weight 0, unless it pays to pack them too.
    """

    few: int
    few_at: int
    many_at: int
    many: int


@inline
def buffer_size(n: int) -> int:
    return 2 * whole_blocks(n) + BLOCK


@inline
def sign_and_few(n: int, k: int, wants_ratio: bool) -> tuple[float, int]:
    """σ_k/σ_{k−1} must be centred on the k-th largest, so for that ratio it is among the few either way."""
    return (1.0, k) if 2 * k <= n else (-1.0, n - k + wants_ratio)


@kernel
def select(scores: Pointer, n: int, sign: float, few: int, largest: Pointer) -> Split:
    """Give the scores their sign, mask any NaN, and write the few in descending order."""
    masked = vector.full_like(scores[0], -math.inf)
    is_number, chunks = masked < 0.0, whole_blocks(few) // BLOCK
    for i in range(n):
        is_number = is_number & (scores[i] <= math.inf)
        scores[i] = vector.maximum(scores[i] * sign, masked)
    for i in range(n, whole_blocks(n)):
        vector.opaque(scores)[i] = masked
    for j in range(whole_blocks(few)):
        vector.opaque(largest)[j] = masked
    for i in range(whole_blocks(n) // BLOCK if few else 0):
        block, last = descending(read_block(vector.offset(scores, i * BLOCK))), min(i, chunks - 1)
        for j in range(last):
            block = merge_into(vector.offset(largest, j * BLOCK), block)
        merge_into(vector.offset(largest, last * BLOCK), block)
    centre, places = largest[few - 1] if few else -masked, vector.full_like(masked, 0.0)
    for j in range(few):
        places += vector.where(vector.opaque(largest)[j] == centre, 1.0, vector.full_like(masked, 0.0))
    return Split(centre, places, vector.where(is_number, vector.full_like(masked, 0.0), math.nan))


@inline
def arrangement(n: int, few: int, work: float) -> Arrangement:
    """``work`` is what a coefficient costs, in units of what moving a vector's numbers one by one does."""
    is_packed = few * (few + 5) * work > n - few
    few_at = whole_blocks(n)
    return Arrangement(
        few, few_at, few_at + whole_blocks(few) if is_packed else 0, n - few if is_packed else n
    )


@kernel
def locate(scores: Pointer, n: int, split: Split, sides: Arrangement, moves: Pointer) -> int:
    """List the numbers that move, and give how many they are. Of the ties, the first are among the few."""
    lanes, zero = vector.width(split.centre), vector.full_like(split.centre, 0.0)
    first_few = move = vector.with_bits(zero, sides.few_at * lanes * _TARGET, _TARGET + 1)
    # To the next score of the row, whose place on its side is the next one, or still the same.
    if_taken, if_passed = vector.with_bits(zero, lanes * (_TARGET + 1), 0), vector.with_bits(zero, lanes, 0)
    size = 0
    for i in range(0 if sides.many_at else n):  # This is quicker, and right unless a tie must be broken.
        is_few = scores[i] >= split.centre
        vector.store_chosen(moves, size, is_few, move)
        move, size = (
            vector.add_bits(move, vector.where(is_few, if_taken, if_passed)),
            size + vector.count(is_few),
        )
    if size == sides.few * lanes:
        return size

    # From here up, the next float is the next integer.
    ties = vector.full_like(zero, vector.by_precision(zero, 2.0**23, 2.0**52))
    size, last, is_packed = 0, ties + split.places, zero < sides.many_at
    as_few, as_many = first_few, vector.with_bits(zero, sides.many_at * lanes * _TARGET, _TARGET + 1)
    for i in range(n):
        score = vector.opaque(scores)[i]
        is_few = (score > split.centre) | ((score == split.centre) & (ties < last))
        vector.store_chosen(moves, size, is_few | is_packed, vector.where(is_few, as_few, as_many))
        as_few = vector.add_bits(as_few, vector.where(is_few, if_taken, if_passed))
        as_many = vector.add_bits(as_many, vector.where(is_few, if_passed, if_taken))
        ties, size = vector.tally(ties, score == split.centre), size + vector.count(is_few | is_packed)
    return size


@kernel
def weigh(scores: Pointer, n: int, centre: Vector, scale: Scale, weights: Pointer) -> None:
    """The pointers are to numbers. Equal infinities are ties."""
    like, centres = vector.fourfold(scores, 0.0), vector.local(centre, 4)
    centres[0] = centres[1] = centres[2] = centres[3] = centre
    repeated = vector.load(vector.cast(centres, scores), 0, like)
    for i in range(0, n * vector.width(centre), vector.width(like)):
        vector.store(
            weights,
            i,
            exp2(vector.minimum(-abs(log_odds(vector.load(scores, i, like), repeated, scale)), 0.0)),
        )


@inline
def _ends(moves: Pointer, j: int) -> tuple[int, int]:
    """Like the bits of a mask, this takes the low bytes to come first."""
    halves = vector.cast(vector.offset(moves, j), np.uint16)
    return halves[0], halves[1]


@kernel
def move_out(numbers: Pointer, moves: Pointer, count: int) -> None:
    """Leave 0 where they were."""
    for j in range(count):
        source, target = _ends(moves, j)
        numbers[target], numbers[source] = numbers[source], 0.0


@kernel
def move_back(numbers: Pointer, moves: Pointer, count: int) -> None:
    for j in range(count):
        source, target = _ends(moves, j)
        numbers[source] = numbers[target]
