"""Reduce a row to its active scores: those whose place among the k is in doubt."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from gmpy2 import mpfr
from numpy.typing import NDArray

from logesp_verify.reference.arithmetic import EXACT_BITS, Real, precision
from logesp_verify.reference.result import Floats

# A score this many temperatures from the k-th largest is chosen, or passed over, with probability
# within n·exp(−800) of 1. The smallest double is exp(−744.4).
REACH = 800


@dataclass(frozen=True, eq=False)
class ActiveSet:
    """The scores within reach of the k-th largest, in groups of equals from the largest down."""

    values: Floats
    counts: NDArray[np.intp]
    places: int  # what the certain scores leave of k: from 1 to the number of active scores
    centre: float  # the k-th largest score
    temperature: Real
    certain: NDArray[np.bool_]  # over the row: chosen outright
    members: NDArray[np.bool_]  # over the row
    group: NDArray[np.intp]  # over the active scores, in the row's order

    @property
    def size(self) -> int:
        return self.group.size

    def chosen(self) -> NDArray[np.intp]:
        """How many of each group are among the k largest."""
        above = np.cumsum(self.counts) - self.counts
        return np.clip(self.places - above, 0, self.counts)

    def spread(self, by_group: Floats) -> Floats:
        """Numbers by group, on the last axis, laid out over the row, with 0 for the settled scores."""
        by_score = np.zeros((*by_group.shape[:-1], self.members.size))
        by_score[..., self.members] = by_group[..., self.group]
        return by_score


def active_set_of(scores: Floats, k: int, tau: float, *, times: int = 1) -> ActiveSet:
    """The active set at the temperature `times`·`tau`, in a row with k ≥ 1 unmasked scores and no NaN."""
    return _remembered(scores.tobytes(), k, tau, times)


# The cost is asked for before the answer, and several quantities ask about one row in turn.
@lru_cache(maxsize=8)
def _remembered(row: bytes, k: int, tau: float, times: int) -> ActiveSet:
    scores = np.frombuffer(row)
    centre = float(np.partition(scores, -k)[-k])
    members = scores == centre
    if np.isfinite(centre):
        with np.errstate(over="ignore"):
            members = np.isfinite(scores) & (np.abs(scores - centre) <= REACH * times * tau)
    certain = (scores > centre) & ~members
    negated, counts = np.unique(active := -scores[members], return_counts=True)
    group = negated.searchsorted(active)
    with precision(EXACT_BITS):
        temperature = mpfr(tau) * times
    return ActiveSet(-negated, counts, k - int(certain.sum()), centre, temperature, certain, members, group)
