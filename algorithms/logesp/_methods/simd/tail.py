"""The passes of the small-k regime over the scores outside the head.

``degree`` is a constant at each call, so the loops over it unroll and the polynomials stay in registers.
"""

import math
from typing import NamedTuple

from logesp._methods.simd import vector
from logesp._methods.simd.batch import MAX_K
from logesp._methods.simd.elementary import exp2
from logesp._methods.simd.jit import inline, kernel, macro
from logesp._methods.simd.underflow import start_flushing, stop_flushing
from logesp._methods.simd.vector import Pointer, Vector

MAX_DEGREE = MAX_K
#: The tail is compiled for this degree too, so that the commonest k do not pay for the largest.
SHORT_DEGREE = 5
#: Vectors between folds into double. More would let the rounding errors of tied scores add up.
_BLOCK = 32
#: Scores weighed at a time: whole blocks, and few enough to be multiplied while they are still in the cache.
CHUNK = 4096


class Tail(NamedTuple):
    """A row without its label, if it has one, and without its head, which is at ``places[:size]``."""

    row: Pointer
    n: int
    label: int
    places: Pointer
    size: int
    centre: float
    rate: float


@inline
def _gain(product: Pointer, factor: Pointer, j: int, start: Vector) -> Vector:
    """``start`` plus what entry j gains from a product. Entry j holds degree j + 1; degree 0 is 1."""
    for i in range(MAX_DEGREE):  # Not range(j): only loops of constant length are unrolled.
        if i < j:
            start = vector.fma(factor[i], product[j - 1 - i], start)
    return start


@kernel
def weigh_chunk(tail: Tail, start: int, weights: Pointer) -> None:
    """Write w = 2^((s − c)·rate) for the chunk at ``start``, and 0 for what is not in the tail."""
    masked = vector.fourfold(weights, -math.inf)
    scores = vector.offset(tail.row, start)
    n = min(tail.n - start, CHUNK)
    for i in range(0, n, vector.width(masked)):
        vector.store(weights, i, exp2((vector.load_before(scores, i, n, masked) - tail.centre) * tail.rate))
    for i in range(tail.size):
        if 0 <= tail.places[i] - start < n:
            weights[tail.places[i] - start] = 0.0
    if 0 <= tail.label - start < n:
        weights[tail.label - start] = 0.0


@macro
def _multiply_to_degree(
    tail: Tail, coefficients: Pointer, grad: Pointer, want_grad: bool, scratch: Pointer, degree: int
) -> None:
    """Write coefficients 1 to degree of Π(1 + w·z).

    The weights are left where their gradient will go, so that a long row touches no other memory. Those of
    the last chunk need padding, and are left in ``scratch``.
    """
    n, weights = tail.n, scratch
    like = vector.native(weights, 0.0)
    lanes, zero = vector.width(like), vector.widen(like)
    block, factor = vector.local(like, MAX_DEGREE), vector.local(zero, MAX_DEGREE)
    product, lost = vector.local(zero, MAX_DEGREE), vector.local(zero, MAX_DEGREE)
    for j in range(degree):
        product[j] = lost[j] = zero

    for start in range(0, n, _BLOCK * lanes):
        within = start % CHUNK
        if within == 0:
            weights = vector.offset(grad, start) if want_grad and start + CHUNK < n else scratch
            weigh_chunk(tail, start, weights)
        for j in range(degree):
            block[j] = like
        for i in range(within, within + min(n - start, _BLOCK * lanes), 2 * lanes):
            first, second = vector.load(weights, i, like), vector.load(weights, i + lanes, like)
            # Two factors at a time: the same work, and half as many additions that can lose a small w.
            linear, square = first + second, first * second
            for j in range(degree - 1, 1, -1):
                block[j] = vector.fma(linear, block[j - 1], vector.fma(square, block[j - 2], block[j]))
            block[1] = vector.fma(linear, block[0], block[1] + square)
            block[0] += linear
        for j in range(degree):
            factor[j] = vector.widen(block[j])
        for j in range(degree - 1, -1, -1):
            if vector.by_precision(like, True, False):
                product[j] = _gain(product, factor, j, factor[j] + product[j])
            else:  # Double has no digits to spare, so it takes Kahan's compensation.
                before, gain = product[j], _gain(product, factor, j, factor[j] + lost[j])
                product[j] = before + gain
                lost[j] = gain - (product[j] - before)

    # Each lane has the polynomial of its own scores; a butterfly multiplies them together.
    distance = lanes // 2
    while distance:
        for j in range(degree):
            factor[j] = vector.exchange(product[j], distance)
        for j in range(degree - 1, -1, -1):
            product[j] += _gain(product, factor, j, factor[j])
        distance //= 2
    for j in range(degree):
        coefficients[j + 1] = vector.lane(product[j], 0)


@kernel
def multiply_tail(tail: Tail, k: int, out: Pointer, grad: Pointer, want_grad: bool, scratch: Pointer) -> None:
    """`_multiply_to_degree`, for a degree of k or more."""
    state = start_flushing()
    if k <= SHORT_DEGREE:
        _multiply_to_degree(tail, out, grad, want_grad, scratch, SHORT_DEGREE)
    else:
        _multiply_to_degree(tail, out, grad, want_grad, scratch, MAX_DEGREE)
    stop_flushing(state)


@inline
def series_length(like: Pointer, coefficients: Pointer, k: int, limit: float) -> int:
    """How many terms of w·(r₁ − w·(r₂ − …)) matter, even to its derivative, for w up to the limit."""
    least, power, length = coefficients[k - 1] * vector.by_precision(like, 2.0**-25, 2.0**-54), limit, 1
    while length < k and (length + 1) * coefficients[k - 1 - length] * power > least:
        length, power = length + 1, power * limit
    return length


@kernel
def tail_gradient(scratch: Pointer, n: int, ratios: Pointer, length: int, gain: float, grad: Pointer) -> None:
    """gain·π, with π = w·(r₁ − w·(r₂ − …)), where r_m is ``ratios[m − 1]``.

    The weights are where ``multiply_tail`` left them.
    """
    like = vector.fourfold(grad, 0.0)
    for start in range(0, n, CHUNK):
        chunk, size = vector.offset(grad, start), min(n - start, CHUNK)
        weights = chunk if start + CHUNK < n else scratch
        for i in range(0, size, vector.width(like)):
            w, value = vector.load(weights, i, like), vector.full_like(like, ratios[length - 1])
            for j in range(length - 2, -1, -1):
                value = vector.fma(-w, value, vector.opaque(ratios)[j])
            vector.store_before(chunk, i, size, w * value * gain)
