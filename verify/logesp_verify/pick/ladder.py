"""The user's problem, and smaller problems like it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from logesp_verify.cases.sample import evenly_spaced
from logesp_verify.judging.candidate import Array
from logesp_verify.judging.problem import Quantity
from logesp_verify.support.usage import UsageError, check_order

#: No more scores than this are held in memory.
MAX_SCORES = 2**24
#: Each size on the ladder is about this many times the one before.
STEP = 4
#: A shortened row keeps this much of k, and of n − k, since methods change algorithm at small k.
KEPT_ORDER = 32


class Size(NamedTuple):
    rows: int
    n: int


class Batch(NamedTuple):
    """The arguments of one call. ``labels`` is None for F."""

    scores: Array
    labels: Array | None
    k: int
    tau: float
    want_grad: bool


@dataclass(frozen=True)
class Workload:
    """``stored`` holds a file's rows; without it the scores are standard normal."""

    size: Size
    k: int
    tau: float
    dtype: str
    quantity: Quantity = "F"
    want_grad: bool = True
    stored: Array | None = None
    description: str = "standard normal scores"

    def __post_init__(self) -> None:
        check_order(self.k, self.size.n)
        if self.quantity == "loss" and self.k == 0:
            raise UsageError("the loss needs --k 1 or more")

    @cached_property
    def ladder(self) -> list[Size]:
        """Sizes up to the largest that is held: first one row grows, then the number of rows."""
        n = min(self.size.n, MAX_SCORES)
        sizes = [Size(min(self.size.rows, MAX_SCORES // n), n)]
        while (rows := sizes[-1].rows) > 1:
            sizes.append(Size(max(rows // STEP, 1), n))
        while (n := n // STEP) > 2 * KEPT_ORDER:
            sizes.append(Size(1, n))
        return sizes[::-1]

    def order(self, n: int) -> int:
        """The k of a row shortened to n scores: in proportion, but for the two ends."""
        lowest, highest = min(self.k, KEPT_ORDER), n - min(self.size.n - self.k, KEPT_ORDER)
        return min(max(round(self.k * n / self.size.n), lowest), highest)

    def batch(self, size: Size) -> Batch:
        """The first rows, for timing."""
        scores = _thinned(self._held[: size.rows], size.n)
        labels = (
            np.random.default_rng(0).integers(size.n, size=size.rows) if self.quantity == "loss" else None
        )
        return Batch(scores, labels, self.order(size.n), self.tau, self.want_grad)

    def sample(self, size: Size) -> Array:
        """Evenly spaced rows, for checking."""
        source = self._held if self.stored is None else self.stored
        rows = evenly_spaced(len(source), size.rows)
        return self._cast(np.array([_thinned(source[row], size.n) for row in rows]))

    @cached_property
    def _held(self) -> Array:
        rows, n = self.ladder[-1]
        if self.stored is not None:
            return self._cast(_thinned(self.stored[:rows], n))
        return self._cast(np.random.default_rng(0).standard_normal((rows, n)))

    def _cast(self, scores: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.array(scores, self.dtype, order="C")


def _thinned(scores: Array, n: int) -> Array:
    return scores if n == scores.shape[-1] else scores.take(evenly_spaced(scores.shape[-1], n), axis=-1)
