"""Cases that leave no gap, by construction.

Each axis gets a grid of values, drawn from the seed. Every value must then meet, in each dtype, every third
of each other axis that it can; and every threefold range of one axis (two decades of τ) must meet every such
range of each other. Cases are chosen greedily until all those pairs are met: a covering array of strength 2.
"""

import itertools
import math
import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple, TypeAlias

from logesp_verify.cases.axes import AXES, BATCH, REST, TAU, Axis, K, N
from logesp_verify.cases.case import Case

FAMILY = "tau_scale"
#: The most scores in a batch. It lets the longest row meet the largest third of the batches.
MAX_SCORES = 7_000_000
#: How many cases are weighed for each that is chosen.
_TRIES = 24
#: A case of this many scores has to meet one more pair than a small one, to be preferred.
_SCORES_A_PAIR = 100_000


class Point(NamedTuple):
    """A value on each of `AXES`, and a dtype."""

    n: int
    k: int
    rest: int
    batch: int
    tau: float
    dtype: str


#: An axis, by its place in `AXES`, with a way of grouping its values and one of the groups.
Group: TypeAlias = tuple[int, str, float]
#: Two groups that some case must join, and the dtype if it matters.
Pair: TypeAlias = tuple[Group, Group, str]


def covering_cases(seed: int, taus: Sequence[float], dtypes: Sequence[str]) -> list[tuple[Case, bool]]:
    """Each case, and whether it is essential: the cheapest one at some value of a grid.

    The essential cases alone leave no gap on any one axis. Without ``taus``, τ gets a grid too.
    """
    design = _Design(random.Random(seed), taus, dtypes)
    essential = design.cheapest()
    points = dict.fromkeys([*essential, *design.completed(essential), *design.halves()])
    return [(Case(FAMILY, p.n, p.k, p.tau, p.dtype, p.batch, seed), p in essential) for p in points]


def _size_grid(rng: random.Random, axis: Axis) -> list[int]:
    sizes = [int(axis.high)]
    while sizes[-1] > 1:
        sizes.append(min(math.ceil(sizes[-1] / rng.uniform(1.35, axis.gap)), sizes[-1] - 1))
    return sizes[::-1]


def _tau_grid(rng: random.Random) -> list[float]:
    """Steps of under two decades; then longer ones through float32's range and float64's; and the ends."""
    taus, exponent = [TAU.high, TAU.low, 5e-324, 0.0], math.log10(TAU.high)
    for lowest, decades in ((math.log10(TAU.low), 1.9), (-40, 7), (-320, 70)):
        while (exponent := exponent - decades * rng.uniform(0.7, 1)) > lowest:
            taus.append(float(f"{10**exponent:.2g}"))
        exponent = lowest
    return sorted(set(taus))


class _Design:
    def __init__(self, rng: random.Random, taus: Sequence[float], dtypes: Sequence[str]) -> None:
        self._rng, self._dtypes = rng, dtypes
        ns, ks, rests, self._batches = (_size_grid(rng, axis) for axis in (N, K, REST, BATCH))
        self._taus = list(taus or _tau_grid(rng))
        self._grids = [set[float](grid) for grid in (ns, ks, rests, self._batches, self._taus)]
        # Two of n, k and n − k fix the third. With k = 0 or n there is nothing to choose, but for n = 1.
        shapes = {(n, k) for n in ns for k in ks} | {(n, n - rest) for n in ns for rest in rests}
        shapes |= {(k + rest, k) for k in ks for rest in rests}
        self._shapes = sorted((n, k, n - k) for n, k in shapes if 0 < k < n or n == k == 1)
        self._groups = cache(self._groups_of)

    def cheapest(self) -> dict[Point, None]:
        """For each value of each grid and each dtype, a case that is small on the other axes."""
        points = []
        ordinary = [tau for tau in self._taus if TAU.low <= tau <= TAU.high] or self._taus
        for axis, grid in enumerate(self._grids):
            for value, dtype in itertools.product(sorted(grid), self._dtypes):
                shapes = [s for s in self._shapes if (s[axis] == value if axis < 3 else 3 < s[0] < 14)]
                shape = self._rng.choice(
                    sorted(shapes, key=lambda s: s[0] * (s[1] + 10))[: 3 if axis < 3 else None]
                )
                batch = int(value) if AXES[axis] is BATCH else 1
                tau = value if AXES[axis] is TAU else self._rng.choice(ordinary)
                points.append(Point(*shape, batch, tau, dtype))
        return dict.fromkeys(points)

    def completed(self, chosen: dict[Point, None]) -> Iterator[Point]:
        """The further cases that meet every pair, the largest sizes first since they leave least choice."""
        members: dict[Group, list[float]] = defaultdict(list)
        for axis, values in enumerate([*zip(*self._shapes, strict=True), self._batches, self._taus]):
            for value in sorted(set(values)):
                for group in self._groups(axis, value):
                    members[group].append(value)
        unmet = set[Pair]().union(*(_pairs_among(list(members), dtype) for dtype in self._dtypes))
        unmet.difference_update(*map(self._pairs, chosen))
        for pair in sorted(unmet, key=lambda pair: (pair[0][1] != "value", pair[0][0], -pair[0][2], pair)):
            if pair in unmet and (draw := self._sampler(pair, members)):
                options = {point: self._pairs(point) & unmet for point in (draw() for _ in range(_TRIES))}
                best = max(options, key=lambda p: len(options[p]) - p.n * p.batch / _SCORES_A_PAIR)
                unmet -= options[best]
                yield best

    def halves(self) -> Iterator[Point]:
        """Long rows on which both k and n − k lie past their grids."""
        past = int(max(K.high, REST.high)) + 1
        long = sorted(int(n) for n in self._grids[0] if n > 2 * past)
        for n, dtype in zip(long, itertools.cycle(self._dtypes)):
            k = self._rng.randint(past, n - past)
            yield Point(n, k, n - k, 2, self._rng.choice(self._taus[len(self._taus) // 2 :]), dtype)

    def _groups_of(self, axis: int, value: float) -> list[Group]:
        record = AXES[axis]
        groups: list[Group] = [(axis, "value", value)] if value in self._grids[axis] else []
        if record.low <= value <= record.high:
            steps = math.log(value / record.low, 100 if record is TAU else 3)
            groups += [(axis, "third", record.third(value)), (axis, "range", math.ceil(steps - 1e-9) or 1)]
        elif record is TAU:  # τ = 0 and the smallest τ often have code of their own.
            groups.append((axis, "range", -1 if value == 0 else 0 if value < record.low else 99))
        return groups

    def _pairs(self, point: Point) -> set[Pair]:
        groups = [group for axis in range(len(AXES)) for group in self._groups(axis, point[axis])]
        return _pairs_among(groups, point.dtype)

    def _sampler(self, pair: Pair, members: dict[Group, list[float]]) -> Callable[[], Point] | None:
        """A source of random cases that meet the pair, if there are any."""
        allowed = {group[0]: members[group] for group in pair[:2]}
        batches, taus = allowed.get(3, self._batches), allowed.get(4, self._taus)
        shapes = [shape for shape in self._shapes if shape[0] * batches[0] <= MAX_SCORES]
        for axis in allowed.keys() & {0, 1, 2}:
            values = set(allowed[axis])
            shapes = [shape for shape in shapes if shape[axis] in values]

        def draw() -> Point:
            n, k, rest = self._rng.choice(shapes)
            batch = self._rng.choice([int(batch) for batch in batches if batch * n <= MAX_SCORES])
            return Point(n, k, rest, batch, self._rng.choice(taus), pair[2] or self._rng.choice(self._dtypes))

        return draw if shapes else None


def _pairs_among(groups: Sequence[Group], dtype: str) -> set[Pair]:
    """The pairs of these groups that are asked for."""
    values, thirds, ranges = ([g for g in groups if g[1] == kind] for kind in ("value", "third", "range"))
    in_each_dtype = {(value, third, dtype) for value in values for third in thirds if value[0] != third[0]}
    return in_each_dtype | {
        (first, second, "") for first in ranges for second in ranges if first[0] < second[0]
    }
