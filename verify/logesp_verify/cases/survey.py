"""The cases of the verdict on a user's function: a grid of ordinary scores, and a checklist of hard ones."""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from logesp_verify.cases.case import ORDINARY, Case
from logesp_verify.cases.plan import DTYPES, Selection

NS, KS = (10, 100, 1000, 10_000), (1, 5, 50)
TAUS = (100.0, 10.0, 1.0, 0.3, 0.1, 0.03, 0.01, 1e-3, 1e-6, 1e-12, 1e-30)
#: The grid's own sizes stop at this n·k.
MAX_SIZE = 50_000
#: A smaller grid gets several seeds at each point, up to so many cases in each dtype.
FEW_CASES, MAX_SEEDS = 40, 8
#: Each line of the checklist, with its families and what they hold.
HARD_SCORES = {
    "masks": {"masked": "−inf among ordinary scores", "masks": "too few scores left, or very low ones"},
    "ties": {"kth_tied": "ties at the k-th place"},
    "large offsets": {"offset": "scores near 1e3, −1e5 and 0.01/ε"},
    "huge range": {"heavy_tails": "heavy tails", "huge_range": "scores near overflow"},
    "NaN and inf": {"special": "rows with NaN or +inf"},
}


class Box(NamedTuple):
    """The lowest and the highest value on each axis."""

    n: tuple[int, int]
    k: tuple[int, int]
    tau: tuple[float, float]

    def contains(self, case: Case) -> bool:
        return all(
            low <= value <= high for value, (low, high) in zip((case.n, case.k, case.tau), self, strict=True)
        )


class Item(NamedTuple):
    """A case of the checklist. It says something only if the ordinary case ``beside`` it holds."""

    line: str
    what: str
    case: Case
    beside: Case


class Survey:
    """An axis on which the user gave values has just those, and nothing between them."""

    def __init__(self, selection: Selection) -> None:
        self._selection, self.dtypes = selection, selection.dtypes or DTYPES
        self.taus = sorted({*selection.taus} or TAUS, reverse=True)
        self._ks = sorted({*selection.ks} or KS)
        longer = [2 * k for k in selection.ks if k >= NS[-2]]
        self._ns = sorted({*selection.ns} or {*NS, *longer})
        self.shapes = [(n, k) for n in self._ns for k in self._ks if self._takes(n, k)]
        self._seeds = min(max(FEW_CASES // max(len(self.shapes) * len(self.taus), 1), 1), MAX_SEEDS)

    def _takes(self, n: int, k: int) -> bool:
        if self._selection.ns or self._selection.ks:
            return k < n or (k == n and bool(self._selection.ns and self._selection.ks))
        return k < n and n * k <= MAX_SIZE

    def at(self, n: int, k: int, tau: float, dtype: str, family: str = ORDINARY) -> list[Case]:
        """The cases at one point."""
        seeds = range(self._selection.seed, self._selection.seed + (self._seeds if family == ORDINARY else 1))
        batch = min(self._selection.batches, default=None)
        return [Case(family, n, k, tau, dtype, batch, seed) for seed in seeds]

    def boxes(self) -> list[Box]:
        """Those between neighbouring points of the grid."""
        ns, ks, taus = self._selection.ns, self._selection.ks, self._selection.taus
        sides = _sides(self._ns, bool(ns)), _sides(self._ks, bool(ks)), _sides(self.taus, bool(taus))
        boxes = itertools.starmap(Box, itertools.product(*sides))
        return [box for box in boxes if set(itertools.product(box.n, box.k)) <= set(self.shapes)]

    def checklist(self, dtype: str) -> Iterator[Item]:
        """On the two smallest sizes, and at the τ nearest to 10, 1 and 0.1."""
        shapes = sorted(self.shapes, key=lambda shape: (not 1 < shape[1] < shape[0], shape))[:2]
        taus = [
            min(self.taus, key=lambda tau: abs(math.log(tau / aim)) if tau else math.inf)
            for aim in (10, 1, 0.1)
        ]
        for (n, k), tau in itertools.product(shapes, dict.fromkeys(taus)):
            beside = self.at(n, k, tau, dtype)[0]
            for line, families in HARD_SCORES.items():
                for family, what in families.items():
                    yield Item(line, what, self.at(n, k, tau, dtype, family)[0], beside)
            for what, edge in (("k = 0", 0), ("k = n", n)):
                if edge in (self._selection.ks or [edge]):
                    yield Item("k = 0 and n", what, self.at(n, edge, tau, dtype)[0], beside)
            if 0 in (self._selection.taus or [0]):
                yield Item("τ = 0", "τ = 0", self.at(n, k, 0.0, dtype)[0], beside)

    def cases(self) -> Iterator[Case]:
        """The grid, a point at random inside each box, and the checklist."""
        rng = random.Random(self._selection.seed)
        inside = [[_between(rng, *side) for side in box] for box in self.boxes()]
        for dtype in self.dtypes:
            for (n, k), tau in itertools.product(self.shapes, self.taus):
                yield from self.at(n, k, tau, dtype)
            for own_n, own_k, tau in inside:
                yield self.at(round(own_n), round(own_k), tau, dtype)[0]
            yield from (item.case for item in self.checklist(dtype))


def _sides(values: Sequence[float], are_given: bool) -> list[tuple[float, float]]:
    return [(each, each) for each in sorted(values)] if are_given else [*itertools.pairwise(sorted(values))]


def _between(rng: random.Random, low: float, high: float) -> float:
    return low if low == high else min(max(float(f"{low * (high / low) ** rng.random():.3g}"), low), high)
