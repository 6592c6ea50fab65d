"""Split each lane's row into the few and the many, and weigh them.

The few are the k largest scores; or, for k past n/2, the smallest, and then every score is negated.
The centre is the least of the few, and a score's weight is 2^−|log odds| against it.
"""

import math
from typing import NamedTuple

from logesp._methods.simd.elementary import exp2
from logesp._methods.simd.jit import inline, kernel
from logesp._methods.simd.lanes.blocks import BLOCK
from logesp._methods.simd.lanes.product import whole_blocks
from logesp._methods.simd.lanes.tile import MAX_LANES
from logesp._methods.simd.scale import Scale, log_odds
from logesp._methods.simd.vector import (
    Pointer,
    Vector,
    by_precision,
    count,
    fourfold,
    full_like,
    lane_numbers,
    load,
    local,
    maximum,
    minimum,
    store,
    store_chosen,
    store_positions,
    tally,
    view,
    where,
    width,
)

#: The few are never more than this.
MAX_FEW = 64
FEW_SPACE = (MAX_FEW + 1) * MAX_LANES


class Split(NamedTuple):
    centre: Vector
    #: How many of the few are tied with the centre.
    places: Vector
    #: 0, or NaN in a lane that held one.
    poison: Vector


@inline
def sign_and_few(n: int, k: int, is_loss: bool) -> tuple[float, int]:
    """The loss must be centred on the k-th largest, so that is among its few either way."""
    return (1.0, k) if 2 * k <= n else (-1.0, n - k + is_loss)


@kernel
def select(scores: Pointer, n: int, sign: float, few: int, largest: Pointer) -> Split:
    """Give the scores their sign, mask any NaN, and write the few in descending order."""
    masked = full_like(scores[0], -math.inf)
    is_number, block = masked < 0.0, local(masked, BLOCK)
    for i in range(n):
        is_number = is_number & (scores[i] <= math.inf)
        scores[i] = maximum(scores[i] * sign, masked)
    for i in range(n, whole_blocks(n)):
        scores[i] = masked
    for j in range(few):
        largest[j] = masked
    for start in range(0, n, BLOCK):
        for i in range(BLOCK):
            block[i] = scores[start + i]
        for j in range(min(few, start + BLOCK)):
            held = largest[j]
            for i in range(BLOCK):
                held, block[i] = maximum(held, block[i]), minimum(held, block[i])
            largest[j] = held
    centre, places = largest[few - 1] if few else -masked, full_like(masked, 0.0)
    for j in range(few):
        places += where(largest[j] == centre, 1.0, full_like(masked, 0.0))
    return Split(centre, places, where(is_number, full_like(masked, 0.0), math.nan))


@kernel
def locate(scores: Pointer, n: int, split: Split, places: Pointer, slots: Pointer) -> None:
    """List where each of the few lies among the many, and where it goes among the few. The first ties are taken.

    Both are counted in numbers, not in vectors.
    """
    lanes, slot = width(split.centre), lane_numbers(split.centre)
    # From here up, the next float is the next integer.
    ties = full_like(slot, by_precision(slot, 2.0**23, 2.0**52))
    last, size = ties + split.places, 0
    for i in range(n):
        is_few = (scores[i] > split.centre) | ((scores[i] == split.centre) & (ties < last))
        ties = tally(ties, scores[i] == split.centre)
        store_positions(places, size, is_few, i * lanes)
        store_chosen(slots, size, is_few, slot)
        slot += where(is_few, lanes, full_like(slot, 0.0))
        size += count(is_few)


@kernel
def weigh(scores: Pointer, n: int, centre: Vector, scale: Scale, weights: Pointer) -> None:
    """The pointers are to numbers. Equal infinities are ties."""
    like, centres = fourfold(scores, 0.0), local(centre, 4)
    centres[0] = centres[1] = centres[2] = centres[3] = centre
    repeated = load(view(centres, scores), 0, like)
    for i in range(0, n * width(centre), width(like)):
        store(weights, i, exp2(minimum(-abs(log_odds(load(scores, i, like), repeated, scale)), 0.0)))


@kernel
def take_few(many: Pointer, places: Pointer, slots: Pointer, count: int, few: Pointer) -> None:
    """Move ``count`` numbers out from among the many, and leave 0 there."""
    for j in range(count):
        few[int(slots[j])], many[places[j]] = many[places[j]], 0.0


@kernel
def put_few(few: Pointer, places: Pointer, slots: Pointer, count: int, many: Pointer) -> None:
    for j in range(count):
        many[places[j]] = few[int(slots[j])]
