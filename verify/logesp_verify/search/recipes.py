"""The inputs of the search: a row of a few levels, drawn at random and then changed a little at a time.

Rounding errors add up where many scores are tied, and what matters is the gaps in units of τ. So a recipe has
few numbers, and each of them changes the error in its own way.
"""

import math
from random import Random
from typing import Any, NamedTuple

import numpy as np

from logesp_verify.cases import subsets
from logesp_verify.cases.arguments import Arguments, Array
from logesp_verify.cases.case import ORDINARY
from logesp_verify.cases.families import generate
from logesp_verify.cases.plan import DTYPES, Selection
from logesp_verify.judging.quantities import HESSIAN, LOG_PROB, LOSS, Quantity

MAX_LEVELS, MAX_SIZE = 5, 5000
#: The reference pays for each distinct score, so a level that is spread out repeats this many.
_DISTINCT = 16


class Level(NamedTuple):
    """So many scores. They lie ``gap`` temperatures above the recipe's anchor, unless ``score`` is given."""

    size: int
    gap: float
    score: float | None
    #: Their standard deviation, in temperatures.
    spread: float
    #: What the Hessian's vector holds for them.
    entry: float


class Recipe(NamedTuple):
    dtype: str
    tau: float
    anchor: float
    levels: tuple[Level, ...]
    #: The length that the row is cut or repeated to, if the user chose one.
    n: int | None
    k: int
    #: 1 leaves the levels in their order and 0 shuffles them. Any other deals them into so many stripes.
    stripes: int
    #: Where in the row the label is, from 0 to 1; and how many temperatures past the hinge it is moved.
    label: float
    lead: float | None
    alpha: float
    vector_size: float
    subset: str
    seed: int


class Recipes:
    """The selection's k, τ, n and dtype, where it names any, confine them."""

    def __init__(self, quantity: Quantity, selection: Selection) -> None:
        self._quantity, self._selection, self.random = quantity, selection, Random(selection.seed)

    def dtype(self) -> str:
        """A step in float32 needs no reference, and so five cost about as much as one in float64."""
        return self.random.choice(self._selection.dtypes or (*["float32"] * 5, "float64"))

    def fresh(self, dtype: str) -> Recipe:
        random, selection = self.random, self._selection
        decades = int(math.log10(np.finfo(dtype).max)) - 1
        usual_taus = (1.0, 1.0, 1.0, 10 ** random.uniform(-3, 2), 10 ** random.uniform(-3, 2))
        taus = (*usual_taus, 10 ** random.uniform(-decades - 9, decades), self._rarely(0.0, 5e-324, 1.7e308))
        levels = tuple(
            self._level(dtype) for _ in range(random.choice((2, 2, 3, random.randint(1, MAX_LEVELS))))
        )
        n = random.choice(selection.ns) if selection.ns else None
        if n or random.getrandbits(1):  # Blocks and regimes end at powers of two.
            length = n or 2 ** random.choice((6, 7, 8, random.randint(3, 12))) + random.choice((0, 0, 0, 1))
            cuts = [0, *sorted(random.randint(0, length) for _ in levels[1:]), length]
            levels = tuple(each._replace(size=max(cuts[i + 1] - cuts[i], 1)) for i, each in enumerate(levels))
        return Recipe(
            dtype=dtype,
            tau=random.choice(selection.taus or [each for each in taus if each is not None]),
            anchor=self._rarely(random.uniform(-1e3, 1e3), self._any_number(dtype)) or 0.0,
            levels=levels,
            n=n,
            k=self._order(levels, n),
            stripes=random.choice((1, 1, 1, 0, 8, 32)),
            label=random.random(),
            lead=random.choice((None, self._gap(dtype))),
            alpha=random.choice((1.0, 0.0, 0.1, random.uniform(0, 10))),
            vector_size=self._rarely(10 ** random.uniform(-decades, decades)) or 1.0,
            subset=random.choice(subsets.KINDS),
            seed=random.getrandbits(16),
        )

    def changed(self, recipe: Recipe) -> Recipe:
        """With one of its numbers nudged or drawn again."""
        random, levels = self.random, [*recipe.levels]
        i, step = random.randrange(len(levels)), random.gauss() * 10 ** random.uniform(-2, 1)
        level, what = levels[i], random.choices(("gap", "size", "k", "level", "other"), (8, 5, 2, 3, 2))[0]
        if what == "k":
            near = self._selection.ks or (recipe.k - 1, recipe.k + 1, self._order(recipe.levels, recipe.n))
            return recipe._replace(k=random.choice(near))
        if what == "other":
            name = random.choice([name for name in Recipe._fields if name not in ("dtype", "levels", "k")])
            return recipe._replace(**{name: getattr(self.fresh(recipe.dtype), name)})
        if what == "gap":
            levels[i] = level._replace(gap=level.gap + step)
        elif what == "size":
            more = round(level.size * math.expm1(random.gauss(0, 0.3))) + random.randint(-1, 1)
            # An error often grows up to the longest row of a regime, so half the time another level pays.
            for j, change in ((i, more), (random.randrange(len(levels)), -more * random.getrandbits(1))):
                levels[j] = levels[j]._replace(size=min(max(levels[j].size + change, 1), MAX_SIZE))
        else:
            new, name = self._level(recipe.dtype), random.choice(Level._fields)
            others = levels[:i] + levels[i + 1 :]
            levels[i] = level._replace(**{name: getattr(new, name)})
            levels = random.choice(
                (levels, levels, levels, others or [new], [*recipe.levels, new][-MAX_LEVELS:])
            )
        return recipe._replace(levels=tuple(levels))

    @np.errstate(all="ignore")
    def arguments(self, recipe: Recipe) -> Arguments | None:
        """None if the user's k does not suit the row."""
        quantity, rng = self._quantity, np.random.default_rng(recipe.seed)
        total = sum(level.size for level in recipe.levels)
        n = recipe.n or (total if total >= recipe.k or not self._selection.ks else total + recipe.k)
        k, tau = min(max(recipe.k, quantity.lowest_k), n), recipe.tau
        if self._selection.ks and k != recipe.k:
            return None
        temperature = tau * k if quantity is LOSS else tau
        scores, vector = [], []
        for size, gap, score, spread, entry in recipe.levels:
            noise = spread * np.resize(rng.standard_normal(_DISTINCT), size) if spread else np.zeros(size)
            scores.append(
                (recipe.anchor + gap * temperature if score is None else score) + noise * temperature
            )
            vector.append(entry + noise / (1 + 5 * spread))
        order = (
            np.argsort(np.argsort(np.arange(n) % recipe.stripes, kind="stable")) if recipe.stripes else None
        )
        order = (rng.permutation(n) if order is None else order) % total
        row = np.concatenate(scores)[order].astype(recipe.dtype)

        if quantity is LOSS:
            label = int(recipe.label * n)
            if recipe.lead is not None and k < n:  # Near the hinge, the margin cancels.
                rival = float(np.sort(np.delete(row, label))[-k])
                row[label] = rival + k * recipe.alpha + temperature * recipe.lead
            return Arguments(row[None], k, tau, (np.array([label]),), (recipe.alpha,))
        operands: tuple[Array, ...] = ()
        if quantity is HESSIAN:
            largest = np.finfo(row.dtype).max
            sized = recipe.vector_size * np.concatenate(vector)[order]
            operands = (sized.clip(-largest, largest).astype(row.dtype)[None],)
        elif quantity is LOG_PROB:
            operands = (subsets.subset_of(row, k, tau, recipe.subset, rng)[None],)
        return Arguments(row[None], k, tau, operands)

    def ordinary(self) -> Arguments | None:
        """A row of the family of that name, with 0 < k < n and a τ that people use, if there is one."""
        random, selection = self.random, self._selection
        tau = random.choice(selection.taus or [float(f"{10 ** random.uniform(-3, 1):.2g}")])
        n = random.choice(selection.ns or [min(selection.ks, default=1) + round(2 ** random.uniform(0, 11))])
        orders = [k for k in selection.ks or (1, 2, 5, 10, 20, 50, n // 2) if 0 < k < n]
        if not (orders and tau):
            return None
        k, dtype = random.choice(orders), random.choice(selection.dtypes or DTYPES)
        rows = generate(ORDINARY, n, k, tau, dtype, random.getrandbits(16))
        return self._quantity.typical(rows[[random.randrange(len(rows))]], k, tau)

    def _level(self, dtype: str) -> Level:
        random = self.random
        sizes = [random.randint(1, most) for most in (4, 40, 130, 130, 400)]
        special = self._rarely(-math.inf, -math.inf, -1e9, math.inf, math.nan, self._any_number(dtype))
        return Level(
            size=self._rarely(round(MAX_SIZE ** random.random())) or random.choice(sizes),
            gap=self._gap(dtype),
            score=special,
            spread=random.choice((0, 0, 0, 0, 0, 0.01, 1, 5)),
            entry=random.choice((1, -1, 1, -1, 0, random.uniform(-1, 1))),
        )

    def _gap(self, dtype: str) -> float:
        """Out to where a weight is lost beside 1, and to where it underflows."""
        random = self.random
        lost = -math.log(np.finfo(dtype).eps) * random.uniform(0.5, 1.1)
        depth = (self._rarely(110, 750) or 0) * random.random() or random.choice(
            (0, lost, random.random() * lost)
        )
        return random.choice((-1, 1)) * depth

    def _order(self, levels: tuple[Level, ...], n: int | None) -> int:
        random, total = self.random, n or sum(level.size for level in levels)
        if self._selection.ks:
            return random.choice([k for k in self._selection.ks if not n or k <= n] or self._selection.ks)
        # The scores from some level up leave a gap under the k-th.
        lowest, few = random.choice(levels).gap, random.randint(0, 12)
        above = sum(level.size for level in levels if level.gap >= lowest)
        return max(random.choice((few, few, total - few, random.randint(0, total), above)), 0)

    def _any_number(self, dtype: str) -> float:
        decades = math.log10(np.finfo(dtype).max)
        return self.random.choice((-1, 1)) * math.pow(10, self.random.uniform(-decades - 7, decades - 1e-9))

    def _rarely(self, *values: Any) -> Any:
        """One of the values, one time in eight; and otherwise None."""
        return self.random.choice(values) if self.random.random() < 1 / 8 else None
