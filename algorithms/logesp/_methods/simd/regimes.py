"""Which compiled entries solve which rows. The choice depends on n, k and τ alone, and never on the batch."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from importlib import import_module
from itertools import pairwise
from typing import Any

import numpy as np

from logesp._method import Array, Orders
from logesp._methods.simd import jit
from logesp._methods.simd.batch import PADDING, SCRATCH_ROWS, batch_type
from logesp._methods.simd.distribution import parts_type
from logesp._methods.simd.head import MAX_K
from logesp._methods.simd.lanes.blocks import BLOCK
from logesp._methods.simd.lanes.product import SHRINK
from logesp._methods.simd.lanes.sides import MAX_FEW, MAX_SHORT
from logesp._methods.simd.lanes.tile import MAX_LANES


@dataclass(frozen=True, eq=False)
class Entry:
    """A module's ``solve_rows``, which is compiled when a call first needs it."""

    module: str
    description: str
    #: The Numba type of its one argument, for scores of a dtype.
    argument: Callable[[np.dtype[Any]], Any] = batch_type


#: Entries that take a row in turn, until one solves it.
Chain = tuple[Entry, ...]


@cache
def _dispatcher(entry: Entry, dtype: np.dtype[Any]) -> Any:
    function = import_module(f"{__package__}.{entry.module}").solve_rows
    return jit.entry(
        function, (entry.argument(dtype),), dtype.name, f"the {dtype} kernel for {entry.description}"
    )


@cache
def compiled(entry: Entry, dtype: np.dtype[Any]) -> Callable[[Any], int]:
    """It does not check the types of the batch's arrays."""
    return _dispatcher(entry, dtype).get_overload((entry.argument(dtype),))  # type: ignore[no-any-return]


def compile_ahead(entry: Entry, dtype: np.dtype[Any]) -> str | None:
    """The folder in which it is kept, if one is writable."""
    return _dispatcher(entry, dtype).stats.cache_path  # type: ignore[no-any-return]


@lru_cache(maxsize=MAX_SHORT)
def _most_few(n: int) -> int:
    """The most that the few may be, if no sum over a short row is to overflow a float32."""

    def fits(few: int) -> bool:
        product, both = math.comb(n - few, min(few, (n - few) // 2)), math.comb(n, min(few + BLOCK, n // 2))
        return max(product, both * SHRINK) < 2**125

    return next((few - 1 for few in range(min(MAX_FEW, n) + 1) if not fits(few)), MAX_FEW)


@dataclass(frozen=True, eq=False)
class Regimes:
    short: Entry
    hard: Entry
    small: Entry
    large: Entry
    #: 1 where σ_k/σ_{k−1} is wanted, as by the loss: the k-th largest then counts on either side.
    overlap: int = 0

    def _short_orders(self, n: int) -> tuple[int, int]:
        """A row is short up to the first k, and again from the second."""
        most = _most_few(n) if n <= MAX_SHORT else -1
        return most, n + self.overlap - most

    def chain(self, n: int, k: int, is_hard: bool) -> Chain:
        below, above = self._short_orders(n)
        if not below < k < above:
            return (self.short,)
        if is_hard or k in (0, n):
            return (self.hard,)
        return (self.small, self.large) if k <= MAX_K else (self.large,)

    def for_orders(self, n: int, k: Orders, is_hard: bool) -> tuple[Chain | None, Array]:
        """The chain if there is only one k, and k as an entry takes it."""
        return (
            self._for_order(n, k, is_hard)
            if isinstance(k, int)
            else (None, np.ascontiguousarray(k, np.int64))
        )

    @lru_cache(maxsize=1024)  # noqa: B019  The instances are constants.
    def _for_order(self, n: int, k: int, is_hard: bool) -> tuple[Chain, Array]:
        return self.chain(n, k, is_hard), np.array([k], np.int64)

    def groups(self, n: int, orders: Array, is_hard: bool) -> list[tuple[Chain, Array]]:
        """Each chain with its rows, in order of k, since a tile of short rows has only one."""
        rows = np.argsort(orders.astype(np.min_scalar_type(n)), kind="stable").astype(np.int64, copy=False)
        below, above = self._short_orders(n)
        cuts = {0, len(rows), *orders.searchsorted((1, MAX_K + 1, below + 1, above, n), sorter=rows).tolist()}
        return [(self.chain(n, orders[rows[a]], is_hard), rows[a:b]) for a, b in pairwise(sorted(cuts))]


F = Regimes(
    Entry("lanes.solve", "short rows"),
    Entry("hard", "τ = 0"),
    Entry("small_k", "small k"),
    Entry("large_k", "any k"),
)
WITH_RATIO = replace(F, overlap=1)
_ANY_HESSIAN = Entry("large_k_hessian", "the Hessian at any k")
HESSIAN = Regimes(
    Entry("lanes.hessian", "the Hessian on short rows"),
    _ANY_HESSIAN,
    Entry("small_k_hessian", "the Hessian at small k"),
    _ANY_HESSIAN,
)
ALL_ORDERS = Entry("all_orders", "all orders at once")
DISTRIBUTION = Entry("distribution", "log-probabilities and entropy", parts_type)
_ANY_DRAW = Entry("draws.large_k", "draws at any k")
DRAWS = Regimes(
    Entry("draws.short", "draws from short rows"),
    _ANY_DRAW,
    Entry("draws.small_k", "draws at small k"),
    _ANY_DRAW,
)

ENTRIES = (
    *(F.short, F.hard, F.small, F.large, HESSIAN.short, HESSIAN.small, HESSIAN.large, ALL_ORDERS),
    *(DISTRIBUTION, DRAWS.short, DRAWS.small, DRAWS.large),
)


@lru_cache(maxsize=MAX_SHORT)
def scratch_size(n: int) -> int:
    """In numbers. A tile has a few vectors a score and a table a side, with room for derivatives."""
    blocks = 2 * (n // BLOCK + 1)
    tile = 5 * BLOCK * blocks + 2 * (blocks + 2) * (min(n // 2 + 1, MAX_FEW) + 2 + BLOCK)
    return SCRATCH_ROWS * (n + PADDING) + (2 * MAX_LANES * tile if n <= MAX_SHORT else 0)
