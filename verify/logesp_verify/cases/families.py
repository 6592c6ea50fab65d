"""The named families of scores. Each yields a few different rows for any n ≥ 1, 0 ≤ k ≤ n and τ."""

import math
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from logesp_verify.cases.arguments import Array

#: The most distinct numbers in a pooled draw.
POOL = 48
#: The same in the families that have the most cases.
SMALL_POOL = 4


@dataclass(frozen=True)
class Draw:
    """What a family may look at."""

    rng: np.random.Generator
    n: int
    k: int
    tau: float
    dtype: str

    @property
    def largest(self) -> float:
        return float(np.finfo(self.dtype).max)

    @property
    def gap(self) -> float:
        """τ, or the nearest gap that scores of this dtype can show."""
        smallest = float(np.finfo(self.dtype).smallest_subnormal)
        return min(max(self.tau, smallest), self.largest / 2**40)

    def normal(self) -> Array:
        return self.rng.standard_normal(self.n)

    def pooled(self, count: int, pool: int = POOL) -> Array:
        """Normal numbers. Many are drawn from a pool, since the reference pays for each distinct score."""
        if count <= POOL:
            return self.rng.standard_normal(count)
        return self.rng.choice(self.rng.standard_normal(pool), count)

    def scatter(self, row: Array, count: int, value: float | Array) -> Array:
        """``row`` with ``value`` at ``count`` random places, or as near that count as fits."""
        row[self.rng.permutation(self.n)[: max(count, 0)]] = value
        return row


Rows: TypeAlias = Iterator[Array]


def normal(d: Draw) -> Rows:
    """The best score comes first in one row and last in another, so that neither end can be lost."""
    for scale, place in ((1, 0), (2, -1), (3, d.n // 2)):
        row = scale * d.normal()
        best = int(row.argmax())
        row[[place, best]] = row[[best, place]]
        yield row


def confident(d: Draw) -> Rows:
    for lead in (8.0, 12.0, 20.0):
        yield d.scatter(2 * d.normal(), 1, lead)


def offset(d: Draw) -> Rows:
    for centre in (1e3, -1e5, 0.01 / float(np.finfo(d.dtype).eps)):
        yield centre + d.normal()


def heavy_tails(d: Draw) -> Rows:
    yield d.rng.standard_cauchy(d.n)
    yield np.exp(4 * d.normal())
    yield -np.exp(4 * d.normal())


def all_tied(d: Draw) -> Rows:
    for score in (0.0, 0.1, -1234.567):
        yield np.full(d.n, score)


def kth_tied(d: Draw) -> Rows:
    for above, below in ((0, 1), (2, 3)):
        row = np.sort(d.normal())[::-1]
        kth = max(d.k - 1, 0)
        row[max(kth - above, 0) : kth + below + 1] = row[kth]
        yield d.rng.permutation(row)
    yield np.round(2 * d.normal())


def tau_gaps(d: Draw) -> Rows:
    """Gaps about the size of τ, however small: a floor on τ or an early hard limit shows here."""
    yield d.gap * d.normal()
    yield 1 + 10 * d.gap * d.normal()
    # Leaders far above, which spoil centring on the maximum.
    yield d.scatter(3 * d.gap * d.normal(), d.k // 2, 1 + 100 * d.gap)


def neighbours(d: Draw) -> Rows:
    """Adjacent floats, subnormal ones too: a narrower dtype or a flush to zero ties them."""
    for centre in np.array([1.0, -1000.1, 0.0], d.dtype):
        yield float(centre) + float(np.spacing(centre)) * d.rng.integers(-4, 5, d.n)


def ordered(d: Draw) -> Rows:
    yield np.sort(3 * d.normal())
    yield np.sort(3 * d.normal())[::-1]
    yield np.linspace(10, 11, d.n)


def masks(d: Draw) -> Rows:
    spare = d.n - d.k
    for masked in ((spare + 1) // 2, spare, spare + 1):
        yield d.scatter(d.normal(), masked, -np.inf)
    # Real scores below any likely finite stand-in for −inf.
    yield d.scatter(-d.largest / (4 * d.n) * d.rng.uniform(0.5, 1, d.n), (spare + 1) // 2, -np.inf)


def sentinels(d: Draw) -> Rows:
    spare = d.n - d.k
    yield d.scatter(d.normal(), (spare + 1) // 2, -1e9)
    yield d.scatter(d.normal(), spare + 1, -1e9)
    yield d.scatter(d.normal(), spare // 2, -d.largest)


def huge_range(d: Draw) -> Rows:
    decades = math.log10(d.largest / (4 * d.n))
    yield d.rng.choice([-1, 1], d.n) * 10 ** d.rng.uniform(-decades, decades, d.n)
    yield d.largest / (4 * d.n) * d.rng.uniform(-1, 1, d.n)
    # Two scores whose difference overflows.
    yield d.scatter(d.normal(), 2, d.largest * np.array([0.6, -0.6])[: d.n])


def special(d: Draw) -> Rows:
    yield d.scatter(d.normal(), 1, np.nan)
    yield d.normal()  # its neighbours must leave it alone
    yield d.scatter(d.normal(), 1, np.inf)
    yield d.scatter(d.normal(), d.k + 1, np.inf)
    yield d.scatter(d.normal(), 2, np.array([np.inf, -np.inf])[: d.n])
    yield np.full(d.n, -np.inf)
    yield d.rng.choice([-0.0, 0.0], d.n)


def groups(d: Draw) -> Rows:
    """A few tied groups, which have a closed form at any size."""
    yield d.rng.choice([-0.7, 1.3], d.n)
    yield d.gap * d.rng.choice([-1.0, 2.0], d.n, p=[0.7, 0.3])
    yield d.scatter(d.scatter(np.full(d.n, 0.3), (d.n - d.k) // 4, -np.inf), min(d.k, 3), 5.1)


def progression(d: Draw) -> Rows:
    """Exact arithmetic progressions, which have a closed form at any size."""
    steps = np.arange(d.n, dtype=np.float64)
    yield steps / 1024
    yield d.rng.permutation(steps - d.n // 2) * 2.0 ** math.floor(math.log2(d.gap))


def strided(d: Draw) -> Rows:
    """Large scores crowded into 2k − 1 of 32 vector lanes, where lane maxima say little about them."""
    lanes = min(max(2 * d.k - 1, 1), 31)
    places = np.flatnonzero(np.arange(d.n) % 32 < lanes)
    for count in (63, 64, 65, d.n):
        row = d.rng.uniform(0, 1, d.n)
        row[places] -= 1
        row[places[:count]] += 3
        yield row


def variance(d: Draw) -> Rows:
    """Ties that put the count's variance either side of 30 and 80, past which simd has no near coins."""
    for target in (24, 29, 31, 36, 70, 79, 81, 95):
        half = min(2 * target, d.k, d.n - d.k)  # 2·half fair coins have variance half / 2
        counts = [d.k - half, 2 * half, d.n - d.k - half]
        yield d.rng.permutation(np.repeat([12 * d.gap, 0, -12 * d.gap], counts))


def drift(d: Draw) -> Rows:
    """Many terms that are each about half a rounding error, and so are all rounded the same way."""
    half_eps = float(np.finfo(d.dtype).eps) / 2
    ranks = np.arange(d.n)
    for weight in (0.99 * half_eps, math.sqrt(0.99 * half_eps), 1e-13):
        yield np.where(ranks < d.k, 0, d.gap * math.log(weight))
    one_lane = np.where(ranks % 32 == 0, d.gap * math.log(0.99 * half_eps), -100 * d.gap)
    yield np.where(ranks < d.k, 0, one_lane)
    yield np.where(ranks == 0, 1, 0.99 * half_eps)


def kth_gap(d: Draw) -> Rows:
    """A gap under the k-th score, across which 1 − π is tiny, out to where a weight is negligible."""
    negligible = 69.3 if d.dtype == "float32" else 623.8
    for gap in (d.rng.uniform(0, 4), d.rng.uniform(4, 40), negligible + d.rng.uniform(-2, 2)):
        depths = np.abs(d.pooled(d.n)) * 3
        yield d.gap * d.rng.permutation(np.where(np.arange(d.n) < d.k, depths, -gap - depths))
    # About half of these are certain, so that simd may or may not set the rest apart.
    for extra in (0, 1):
        certain = d.n // 2 + extra
        above = min(certain * d.k // d.n, max(d.k - 1, 0))
        yield d.gap * d.rng.permutation(
            d.pooled(d.n) + np.repeat([1000, -1000, 0], [above, certain - above, d.n - certain])
        )


def tau_scale(d: Draw) -> Rows:
    """Rows of any length on which a small error in τ shows.

    In the first, a few scores round the k-th place are in doubt, and the many above and below them are as
    likely, taken together, to change sides as one of those few. The last has gaps of the loss's kτ.
    """
    sides = []
    for count in (d.k, d.n - d.k):
        few = d.rng.uniform(0.25, 1.25, min(count, 3))
        sides.append(np.concatenate([few, math.log(count + 1) + d.pooled(count - len(few), SMALL_POOL)]))
    yield d.gap * d.rng.permutation(np.concatenate([sides[0], -sides[1]]))
    if d.n <= 10 * POOL:
        yield d.gap * d.pooled(d.n, SMALL_POOL)
    yield d.gap * max(d.k, 5) * d.pooled(d.n, SMALL_POOL)


def logits(d: Draw) -> Rows:
    """A classifier's scores, at any length and whatever τ is."""
    for scale in (3, 1):
        yield d.scatter(scale * d.pooled(d.n), min(d.n, 8), scale * (2 + d.pooled(min(d.n, 8))))


def ordinary(d: Draw) -> Rows:
    """Gaussian and confident logits in float32 and in bfloat16, with the ties that some real rows have.

    In the first, the k-th is no more than τ ahead of the next. In bfloat16 the two are equal.
    """

    def gaussian(scale: float) -> Array:
        row = scale * d.normal()
        # The reference pays for each distinct score, so the lower scores of a long row repeat a few.
        is_low = (row < 1.5 * scale) & (d.n > 2000)
        return np.where(is_low, np.round(row * 32) / 32, row).astype(np.float32)

    ranked = np.argsort(-(row := gaussian(1)))
    if 0 < d.k < d.n:
        kth = float(row[ranked[d.k - 1]])
        row[ranked[d.k]] = max(float(row[ranked[d.k]]), kth - max(d.tau, 2.0**-22 * abs(kth)))
    yield from (row, gaussian(3), d.scatter(gaussian(2), 1, 20.0))
    for row in (gaussian(1), gaussian(3), d.scatter(gaussian(2), 1, d.rng.uniform(8, 20))):
        rounded, ranked = ((row.view(np.uint32) + 0x8000) & 0xFFFF0000).view(np.float32), np.argsort(-row)
        if 0 < d.k < d.n:
            rounded[ranked[d.k]] = rounded[ranked[d.k - 1]]
        yield rounded


def masked(d: Draw) -> Rows:
    """Masks as a model makes them, with scores to spare: scattered, at the end and at the start."""
    count = (d.n - d.k) // 2
    yield d.scatter(d.normal(), count, -np.inf)
    yield np.where(np.arange(d.n) >= d.n - count, -np.inf, d.normal())
    yield np.where(np.arange(d.n) < count, -np.inf, d.normal())


def _placed(d: Draw, count: int, values: Array | float) -> Rows:
    """So many of the values: at the start, at the end, in whole blocks of 32, and in stripes."""
    places = np.arange(d.n)
    for order in (places, -places, places // 32 % 2 == 0, (places + 1) % 32):
        row = d.scatter(d.pooled(d.n, SMALL_POOL), min(d.n, 6), 1 + d.pooled(min(d.n, 6)) / 2)
        row[np.argsort(order, kind="stable")[:count]] = values
        yield row * (d.gap if d.tau else 1)


def placed_masks(d: Draw) -> Rows:
    return _placed(d, (d.n - d.k) * int(d.rng.integers(1, 4)) // 3, -np.inf)


def placed_ties(d: Draw) -> Rows:
    """The ties span the k-th place."""
    return _placed(d, min(d.k + int(d.rng.choice([1, 20, 70])), d.n), 1.5)


def placed_largest(d: Draw) -> Rows:
    count = min(d.k + int(d.rng.integers(2)) * (d.k + 1), d.n)
    return _placed(d, count, d.rng.choice([3, 100, 1000]) + d.pooled(count, SMALL_POOL))


def placed_specials(d: Draw) -> Rows:
    """One NaN or +inf, at either end."""
    for value, place in ((np.nan, 0), (np.nan, -1), (np.inf, 0), (np.inf, -1)):
        row = d.gap * d.pooled(d.n, SMALL_POOL)
        row[place] = value
        yield row


def two_levels(d: Draw) -> Rows:
    """Two runs of ties. A sum over both keeps only some digits of the lower; or just k − 1 scores lead."""
    places, digits = np.arange(d.n), -math.log(np.finfo(d.dtype).eps)
    for share, depth in zip(d.rng.uniform(0.3, 0.55, 12), d.rng.uniform(0.65, 1, 12), strict=True):
        yield np.where(places < share * d.n, depth * digits * d.gap, 0)
    for depth, scale in zip(np.geomspace(0.7, 9, 6), (1, max(d.k, 1)) * 3, strict=True):
        yield np.where(places < d.k - 1, depth * scale * d.gap, 0)


FAMILIES: dict[str, Callable[[Draw], Rows]] = {
    "normal": normal,
    "confident": confident,
    "offset": offset,
    "heavy_tails": heavy_tails,
    "all_tied": all_tied,
    "kth_tied": kth_tied,
    "tau_gaps": tau_gaps,
    "neighbours": neighbours,
    "sorted": ordered,
    "masks": masks,
    "sentinels": sentinels,
    "huge_range": huge_range,
    "special": special,
    "groups": groups,
    "progression": progression,
    "strided": strided,
    "variance": variance,
    "drift": drift,
    "kth_gap": kth_gap,
    "tau_scale": tau_scale,
    "logits": logits,
    "ordinary": ordinary,
    "masked": masked,
    "placed_masks": placed_masks,
    "placed_ties": placed_ties,
    "placed_largest": placed_largest,
    "placed_specials": placed_specials,
    "two_levels": two_levels,
}


def generate(family: str, n: int, k: int, tau: float, dtype: str, seed: int = 0) -> Array:
    """A family's rows. Its random numbers are the same at every τ and dtype."""
    rng = np.random.default_rng([zlib.crc32(family.encode()), n, k, seed])
    return np.array(list(FAMILIES[family](Draw(rng, n, k, tau, dtype))), dtype)
