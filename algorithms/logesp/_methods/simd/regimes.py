"""Which compiled entries solve which rows. The choice depends on n, k and τ alone, and never on the batch."""

import math
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from logesp._methods.simd import library
from logesp._methods.simd.batch import (
    BLOCK,
    MAX_FEW,
    MAX_K,
    MAX_LANES,
    MAX_SHORT,
    PADDING,
    SCRATCH_ROWS,
    SHRINK_SIDE,
    Goal,
)
from logesp._problem import Array

#: Entries that take a row in turn, until one solves it.
Chain = tuple[library.Entry, ...]


class Regimes(NamedTuple):
    """The module of each."""

    short: str
    hard: str
    small: str
    large: str


_F = Regimes("lanes.solve", "hard", "small_k", "large_k")
_REGIMES = {
    Goal.HESSIAN: Regimes("lanes.hessian", "large_k_hessian", "small_k_hessian", "large_k_hessian"),
    Goal.DRAW: Regimes("draws.short", "draws.large_k", "draws.small_k", "draws.large_k"),
}


@lru_cache(maxsize=MAX_SHORT)
def _most_few(n: int) -> int:
    """The most that the few may be, if no sum over a short row is to overflow a float32."""

    def fits(few: int) -> bool:
        product, both = math.comb(n - few, min(few, (n - few) // 2)), math.comb(n, min(few + BLOCK, n // 2))
        return max(product, both * SHRINK_SIDE) < 2**125

    return next((few - 1 for few in range(min(MAX_FEW, n) + 1) if not fits(few)), MAX_FEW)


def _short_orders(goal: int, n: int) -> tuple[int, int]:
    """A row is short up to the first k, and again from the second.

    Where σ_k/σ_{k−1} is wanted, the k-th largest counts on either side.
    """
    most = _most_few(n) if n <= MAX_SHORT else -1
    return most, n + (goal in (Goal.LOSS, Goal.LOG_SOFTMAX, Goal.CENTRE)) - most


def is_short(goal: int, n: int, k: int) -> bool:
    below, above = _short_orders(goal, n)
    return not below < k < above


@lru_cache(maxsize=1024)
def chain(goal: Goal, n: int, k: int, is_hard: bool, dtype: np.dtype[np.floating]) -> Chain:
    regimes = _REGIMES.get(goal, _F)
    if is_short(goal, n, k):
        modules = [regimes.short]
    elif is_hard or k in (0, n):
        modules = [regimes.hard]
    else:
        modules = [regimes.small, regimes.large] if k <= MAX_K else [regimes.large]
    return tuple(entry(f"{module}.solve_rows", dtype) for module in modules)


@lru_cache
def entry(name: str, dtype: np.dtype[np.floating]) -> library.Entry:
    return library.entries()[name, dtype.name]


def groups(goal: int, n: int, orders: Array) -> list[tuple[int, Array]]:
    """The rows of each chain, with one of their k. They come in order of k, since a tile has only one."""
    rows = np.argsort(orders.astype(np.min_scalar_type(n)), kind="stable").astype(np.int64, copy=False)
    below, above = _short_orders(goal, n)
    cuts = {0, len(rows), *orders.searchsorted((1, MAX_K + 1, below + 1, above, n), sorter=rows).tolist()}
    return [(int(orders[rows[a]]), rows[a:b]) for a, b in pairwise(sorted(cuts))]


@lru_cache(maxsize=MAX_SHORT)
def scratch_size(n: int) -> int:
    """In numbers. A tile has a few vectors a score and a table a side, with room for derivatives."""
    blocks = 2 * (n // BLOCK + 1)
    tile = 5 * BLOCK * blocks + 2 * (blocks + 2) * (min(n // 2 + 1, MAX_FEW) + 2 + BLOCK)
    return SCRATCH_ROWS * (n + PADDING) + (3 * MAX_LANES * tile if n <= MAX_SHORT else 0)
