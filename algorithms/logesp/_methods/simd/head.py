"""The head of the small-k regime: some 2k of the largest scores, which are treated exactly and in double."""

import math
from typing import NamedTuple

import numpy as np

from logesp._methods.simd import vector
from logesp._methods.simd.elementary import exp2, two_sum
from logesp._methods.simd.jit import inline
from logesp._methods.simd.rows import Row
from logesp._methods.simd.scale import log_odds, scale_for
from logesp._methods.simd.select import GROUP, at_rank, ranks
from logesp._methods.simd.tail import Tail
from logesp._methods.simd.vector import Pointer, Vector

_MAX_HEAD = 64
HEAD_SPACE = _MAX_HEAD + 2 * GROUP
TWICE_HEAD_SPACE = 2 * HEAD_SPACE
#: A polynomial is one vector of doubles, a coefficient a lane. Twelve would do, but between the steps of a
#: loop LLVM takes apart any vector whose length is no power of two.
LANES = 16


class Head(NamedTuple):
    """The ``size`` scores above the threshold, their places in the row, and 2^−|log odds| of each."""

    scores: Pointer
    places: Pointer
    weights: Pointer
    size: int
    centre: float
    #: No weight in the tail is larger.
    tail_limit: float
    #: What turns a gap into log odds in the tail.
    rate: float


@inline
def find_head(row: Row, head: Pointer, places: Pointer) -> tuple[bool, float, int]:
    """Whether the head is small and finite; a threshold that 2k scores reach; and the number above it.

    The label's score does not count.
    """
    scores, n, k, label = row.scores, row.n, row.k, row.label
    masked = vector.filled(scores, GROUP, -math.inf)
    maxima = masked
    for i in range(0, n, GROUP):
        maxima = vector.maximum(vector.load_before(scores, i, n, masked), maxima)
    vector.store(head, 0, maxima)
    rank = 2 * k + (label >= 0)
    threshold = at_rank(head, ranks(head, head, n if n < GROUP else GROUP), rank) if n >= rank else -math.inf

    # The groups that hold any are listed first, since a branch on each would often be guessed wrong.
    starts, patterns, groups = vector.local(np.int64, HEAD_SPACE), vector.local(np.int64, HEAD_SPACE), 0
    for i in range(0, n, GROUP):
        above = vector.bits(~(vector.load_before(scores, i, n, masked) <= threshold))
        starts[groups], patterns[groups] = i, above
        groups += above != 0
        if groups > _MAX_HEAD:
            return False, threshold, 0
    size = 0
    for i in range(groups):
        above = patterns[i]
        while above:
            place = starts[i] + vector.lowest_bit(above)
            if size == _MAX_HEAD or not scores[place] < math.inf:
                return False, threshold, 0
            head[size], places[size] = scores[place], place
            size += place != label
            above &= above - 1
    return True, threshold, size


@inline
def trim_head(
    k: int, scores: Pointer, places: Pointer, size: int, threshold: float
) -> tuple[int, float, float]:
    """Keep the scores above the 2k-th largest. Those up to the k-th go first, so that no branch is random.

    Gives how many they are, and the 2k-th and the k-th largest.
    """
    if size < k:
        return size, threshold, threshold
    masked = vector.filled(scores, GROUP, -math.inf)
    vector.store(scores, size, masked)
    cut = centre = math.inf
    for start in range(0, size, GROUP):
        group = vector.offset(scores, start)
        larger = ranks(group, scores, size)
        centre, cut = min(centre, at_rank(group, larger, k)), min(cut, at_rank(group, larger, 2 * k))
    cut = cut if size >= 2 * k else threshold
    high_scores, high_places, lows, highs = vector.local(scores, LANES), vector.local(places, LANES), 0, 0
    for i in range(size):
        score, place = scores[i], places[i]
        scores[lows], places[lows], high_scores[highs], high_places[highs] = score, place, score, place
        lows, highs = lows + ((score > cut) & (score <= centre)), highs + (score > centre)
    for i in range(highs):
        scores[lows + i], places[lows + i] = high_scores[i], high_places[i]
    return lows + highs, cut, centre


@inline
def weighed_head(row: Row, temperature: float, space: Pointer, places: Pointer) -> tuple[bool, Head]:
    """Whether the row suits this regime; and its head, in TWICE_HEAD_SPACE."""
    fits, threshold, size = find_head(row, space, places)
    size, threshold, centre = trim_head(row.k, space, places, size if fits else 0, threshold)
    weights = vector.offset(space, HEAD_SPACE)
    scale = scale_for(space, temperature)
    like = vector.native(space, -math.inf)
    limit = vector.lane(exp2(log_odds(vector.native(space, threshold), centre, scale)), 0)
    for i in range(0, size, vector.width(like)):
        vector.store(
            weights, i, exp2(-abs(log_odds(vector.load_before(space, i, size, like), centre, scale)))
        )
    # Near ties at a τ under 1e-24 are too rare to cost every row a multiplication.
    fits = fits and abs(centre) < math.inf and not (limit > 0 and scale.lift != 1)
    return fits, Head(space, places, weights, size, centre, limit, scale.rate)


@inline
def tail_of(row: Row, head: Head) -> Tail:
    return Tail(row.scores, row.n, row.label, head.places, head.size, head.centre, head.rate)


@inline
def one_hot(index: int, value: float) -> Vector:
    zero = vector.filled(np.float64, LANES, 0.0)
    return vector.where(abs(vector.lane_numbers(zero) - index) < 0.5, value, zero)


@inline
def multiply_head(head: Head, coefficients: Pointer, prefixes: Pointer) -> None:
    """Multiply the head's factors into the coefficients, and keep the product before each."""
    product = vector.load(coefficients, 0, vector.filled(np.float64, LANES, 0.0))
    lost = vector.full_like(product, 0.0)
    for i in range(head.size):
        prefixes[i], is_high = product, head.scores[i] > head.centre
        kept, moved = (vector.shift_up(product), product) if is_high else (product, vector.shift_up(product))
        if vector.by_precision(head.scores, False, True):
            # Kahan's compensation, or a full head of tiny weights could lose half a unit each.
            step = vector.fma(head.weights[i], moved, vector.shift_up(lost) if is_high else lost)
            product = kept + step
            lost = step - (product - kept)
        else:
            product = vector.fma(head.weights[i], moved, kept)
    vector.store(coefficients, 0, product)


@inline
def small_excess(head: Head, prefixes: Pointer) -> float:
    """The logarithm of coefficient k where that is under 2, without rounding its leading 1.

    No tie then spans the k-th place. With A the product over the k largest and B that over the rest, the
    coefficient is Σ A_m·B_m.
    """
    others, chosen = prefixes[0], one_hot(0, 1.0)
    for i in range(head.size):
        if head.scores[i] < head.centre:
            others = vector.fma(head.weights[i], vector.shift_up(others), others)
        else:
            chosen = vector.fma(head.weights[i], vector.shift_up(chosen), chosen)
    return math.log1p(vector.total(vector.shift_down(chosen * others)))


@inline
def plus_largest(head: Head, k: int, rest: float) -> float:
    """``rest`` plus the sum of the k largest scores."""
    top = top_error = 0.0
    places_left = k
    for i in range(head.size):
        top, error = two_sum(top, head.scores[i] if head.scores[i] > head.centre else 0.0)
        top_error += error
        places_left -= head.scores[i] > head.centre
    return top + (places_left * head.centre + (top_error + rest))


@inline
def write_head_gradient(row: Row, head: Head, coefficients: Pointer, prefixes: Pointer, gain: float) -> None:
    """Pair each prefix with the product of the factors after it."""
    k, ratio, grad = row.k, row.is_loss, row.grad
    suffix = one_hot(k, 1 / coefficients[k]) - one_hot(k - 1, 1 / coefficients[k - 1] if ratio else 0.0)
    for i in range(head.size - 1, -1, -1):
        weight, is_high = np.float64(head.weights[i]), head.scores[i] > head.centre
        a, b = (weight, 1.0) if is_high else (1.0, weight)
        if_chosen = vector.shift_down(suffix)
        if not ratio:
            heads, tails = b * vector.total(prefixes[i] * if_chosen), a * vector.total(prefixes[i] * suffix)
            grad[head.places[i]] = (-tails if row.in_parts and is_high and tails < heads else heads) / (
                heads + tails
            )
        elif is_high:  # Here heads = −tails, and each keeps its digits where it is small.
            grad[head.places[i]] = gain * (-a * vector.total(prefixes[i] * suffix))
        else:
            grad[head.places[i]] = gain * (b * vector.total(prefixes[i] * if_chosen))
        suffix = vector.fma(b, if_chosen, a * suffix)
