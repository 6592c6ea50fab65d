"""The axes along which a run must leave no gap, and how far a set of cases does so."""

import itertools
from collections.abc import Callable, Iterable
from typing import NamedTuple

from logesp_verify.cases.case import Case


class Axis(NamedTuple):
    """From ``low`` to ``high``, no value is more than ``gap`` times the one before, but for 2 after 1."""

    name: str
    of: Callable[[Case], float]
    low: float
    high: float
    gap: float

    def third(self, value: float) -> int:
        """0, 1 or 2 for a small, middling or large value, on a logarithmic scale."""
        return sum(value > self.low * (self.high / self.low) ** (part / 3) for part in (1, 2))

    def reach(self, values: Iterable[float]) -> float | None:
        """How far from ``low`` the values leave no gap, up to ``high``; None if they do not start there."""
        ordered = sorted({value for value in values if value >= self.low})
        if not ordered or ordered[0] > self.low:
            return None
        for value, following in itertools.pairwise(ordered):
            if following > self.gap * value and (value, following) != (1, 2):
                return min(value, self.high)
        return min(ordered[-1], self.high)


N = Axis("n", lambda case: case.n, 1, 65_536, 1.5)
K = Axis("k", lambda case: case.k, 1, 2048, 1.5)
REST = Axis("n − k", lambda case: case.n - case.k, 1, 2048, 1.5)
BATCH = Axis("batch", lambda case: case.rows, 1, 1024, 1.5)
TAU = Axis("τ", lambda case: case.tau, 1e-12, 1e6, 100)

AXES = (N, K, REST, BATCH, TAU)
