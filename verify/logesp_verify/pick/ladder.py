"""The user's workload, and a ladder of smaller ones like it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from logesp_verify.cases.arguments import Arguments, Array
from logesp_verify.cases.sample import evenly_spaced
from logesp_verify.cases.workloads import Workload
from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.quantities import BY_NAME, HESSIAN, LOSS, SOFTMAX, Quantity
from logesp_verify.support.timing import Timer
from logesp_verify.support.usage import UsageError, check_order

#: No more scores than this are held in memory.
MAX_SCORES = 2**24
FEW_SCORES = 2**16
#: Each size on the ladder is about this many times the one before.
STEP = 4
#: A shortened row keeps this much of k, and of n − k, since methods change algorithm at small k.
KEPT_ORDER = 32


class Size(NamedTuple):
    rows: int
    n: int


@dataclass(frozen=True)
class Ladder:
    """``stored`` and ``labels`` are a file's. Without one, the scores are standard normal.

    If it ``keeps_n``, its rows are never shortened.
    """

    workload: Workload
    stored: Array | None = None
    description: str = "standard normal scores"
    labels: Array | None = None
    keeps_n: bool = False

    def __post_init__(self) -> None:
        check_order(self.workload.k, self.workload.n)
        if self.workload.k < self.quantity.lowest_k:
            raise UsageError(f"{self.quantity.title.lower()} needs --k {self.quantity.lowest_k} or more")

    @property
    def quantity(self) -> Quantity:
        return BY_NAME[self.workload.quantity]

    @property
    def timed(self) -> Quantity:
        """π and its backward pass are timed as the Hessian's product that the pass gives."""
        return HESSIAN if self.quantity is SOFTMAX and self.workload.library == "torch" else self.quantity

    @property
    def size(self) -> Size:
        return Size(self.workload.rows, self.workload.n)

    @cached_property
    def sizes(self) -> list[Size]:
        """Sizes up to the largest that is held: first one row grows, then the number of rows."""
        n = min(self.size.n, MAX_SCORES)
        sizes = [Size(min(self.size.rows, MAX_SCORES // n), n)]
        while (rows := sizes[-1].rows) > 1:
            sizes.append(Size(max(rows // STEP, 1), n))
        while not self.keeps_n and (n := n // STEP) > 2 * KEPT_ORDER:
            sizes.append(Size(1, n))
        return sizes[::-1]

    @property
    def first_rows(self) -> Size:
        """A quick call that needs the same kernels as the whole."""
        rows, n = self.sizes[-1]
        return Size(min(rows, max(FEW_SCORES // n, 1)), n)

    def scaled_down(self, size: Size) -> Workload:
        return replace(self.workload, rows=size.rows, n=size.n, k=self.order(size.n))

    def order(self, n: int) -> int:
        """The k of a row shortened to n scores: in proportion, but for the two ends."""
        lowest, highest = min(self.workload.k, KEPT_ORDER), n - min(self.size.n - self.workload.k, KEPT_ORDER)
        return min(max(round(self.workload.k * n / self.size.n), lowest), highest)

    def arguments(self, size: Size) -> Arguments:
        """Those of a call on the first rows."""
        scores = _thinned(self._held[: size.rows], size.n)
        arguments = self.timed.typical(scores, self.order(size.n), self.workload.tau)
        if self.labels is not None and self.quantity is LOSS and size.n == self.size.n:
            return arguments._replace(operands=(np.array(self.labels[: size.rows]),))
        return arguments

    def timer(self, candidate: Candidate, size: Size) -> Timer:
        return candidate.timer(self.timed, self.arguments(size), self.workload.want_grad)

    def sample_labels(self, size: Size) -> Array | None:
        """The user's labels of the rows of `sample`, if there are any and those rows are whole."""
        if self.labels is None or size.n < self.size.n:
            return None
        return self.labels[evenly_spaced(len(self.labels), size.rows)]

    def sample(self, size: Size) -> Array:
        """Evenly spaced rows, for checking."""
        source = self._held if self.stored is None else self.stored
        rows = evenly_spaced(len(source), size.rows)
        return self._cast(np.array([_thinned(source[row], size.n) for row in rows]))

    @cached_property
    def _held(self) -> Array:
        rows, n = self.sizes[-1]
        if self.stored is not None:
            return self._cast(_thinned(self.stored[:rows], n))
        return self._cast(np.random.default_rng(0).standard_normal((rows, n)))

    def _cast(self, scores: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.array(scores, self.workload.dtype, order="C")


def _thinned(scores: Array, n: int) -> Array:
    return scores if n == scores.shape[-1] else scores.take(evenly_spaced(scores.shape[-1], n), axis=-1)
