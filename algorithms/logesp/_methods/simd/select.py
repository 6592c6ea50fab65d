"""The k-th largest of a row, by Floyd and Rivest's bracketing with vector compares."""

import math

from logesp._methods.simd import vector
from logesp._methods.simd.jit import inline, kernel
from logesp._methods.simd.vector import Pointer, Vector

#: So many values are ranked at a time, by comparing each with all the others.
GROUP = 32
#: The bracket reaches this many standard deviations of the sample's rank each way.
_BRACKET = 1.3
#: 2³²/φ. Its multiples spread evenly over a row, and fall in step with no period that the row has.
_GOLDEN = 2654435769
#: A pivot may lie this many temperatures from the k-th largest. Rounding can double that.
WINDOW = 2.0
#: With so many ways to swap two scores of the window, the excess is not small: 16·e⁻⁴ > e^¼ − 1.
_PAIRS = 16
#: Within this, no limit of a window overflows.
_LARGE = 2.0**120


@inline
def ranks(values: Pointer, among: Pointer, n: int) -> Vector:
    """For each of GROUP values, how many of n others exceed it."""
    # From here up, the next float is the next integer.
    start = vector.by_precision(values, 2.0**23, 2.0**52)
    larger = vector.filled(values, GROUP, start)
    group = vector.load(values, 0, larger)
    for i in range(n):
        larger = vector.tally(larger, among[i] > group)
    return larger - start


@inline
def at_rank(values: Pointer, larger: Vector, k: float) -> float:
    """The k-th largest of GROUP values, given their ranks; +inf for k ≤ 0."""
    return vector.least(vector.where(larger < k, vector.load(values, 0, larger), math.inf))  # type: ignore[no-any-return]


@kernel
def _keep_between(source: Pointer, n: int, low: float, high: float, kept: Pointer) -> tuple[int, int]:
    """Copy the values strictly between the limits. Count those from ``high`` up, and those copied."""
    nothing = vector.twofold(source, math.nan)
    over = size = 0
    for i in range(0, n, vector.width(nothing)):
        values = vector.load_before(source, i, n, nothing)
        between = (values > low) & (values < high)
        vector.store_chosen(kept, size, between, values)
        size += vector.count(between)
        over += vector.count(values >= high)
    return over, size


@kernel
def count_beyond(scores: Pointer, n: int, low: float, high: float) -> tuple[int, int]:
    """How many scores lie under ``low``, and how many over ``high``."""
    nothing = vector.twofold(scores, math.nan)
    under = over = 0
    for i in range(0, n, vector.width(nothing)):
        values = vector.load_before(scores, i, n, nothing)
        under, over = under + vector.count(values < low), over + vector.count(values > high)
    return under, over


@inline
def _is_crowded(row: Pointer, n: int, k: int, pivot: float, window: float) -> bool:
    """Whether the window holds the k-th largest, and enough pairs of values either side of its place."""
    under, over = count_beyond(row, n, pivot - window, pivot + window)
    return over < k and (k - over) * (n - under - k) >= _PAIRS and abs(pivot) + window < _LARGE


@kernel
def select(row: Pointer, n: int, k: int, window: float, spare: Pointer, other: Pointer) -> tuple[float, bool]:
    """The k-th largest and True; or, if a sample finds one, a value in a crowded window round it and False.

    Overwrites two buffers of n + GROUP. If the row holds a NaN, the result means nothing.
    """
    sample = vector.local(row, GROUP)
    while n > 2 * GROUP:
        for j in range(GROUP):
            sample[j] = row[(((j + 1) * _GOLDEN & 0xFFFFFFFF) * n) >> 32]
        larger = ranks(sample, sample, GROUP)
        expected = GROUP * k / n
        reach = 1 + _BRACKET * math.sqrt(expected * (1 - k / n))
        high = at_rank(sample, larger, expected - reach)
        low = at_rank(sample, larger, expected + reach) if expected + reach < GROUP else -math.inf
        pivot = at_rank(sample, larger, expected)
        if min(high - pivot, pivot - low) < window and _is_crowded(row, n, k, pivot, window):
            return pivot, False
        # The limits themselves are dropped, so every round makes progress, even among ties.
        over, size = _keep_between(row, n, low, high, spare)
        if k <= over or k > over + size:
            low, high = (high, math.inf) if k <= over else (-math.inf, low)
            over, size = _keep_between(row, n, low, high, spare)
            if k <= over or k > over + size:
                return high if k <= over else low, True
        row, n, k = spare, size, k - over
        spare, other = other, spare
    found, masked = math.inf, vector.filled(row, GROUP, -math.inf)
    for start in range(0, n, GROUP):
        vector.store(sample, 0, vector.load_before(row, start, n, masked))
        found = min(found, at_rank(sample, ranks(sample, row, n), k))
    return found, True
