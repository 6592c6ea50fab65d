"""A cause of failure: a kind of scores and a region of sizes and τ, and the words for both."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from logesp_verify.cases.axes import BATCH, REST, TAU, K, N
from logesp_verify.cases.case import Case
from logesp_verify.support.formatting import format_tau, short_exponent
from logesp_verify.sweep.run import Record

#: Families that are hard on purpose, and what makes them so.
HARD_FAMILIES = {
    "sentinels": "sentinels such as −1e9",
    "huge_range": "scores near overflow",
    "offset": "scores far from 0",
    "heavy_tails": "widely spread scores",
    "drift": "scores built to repeat one rounding error",
    "neighbours": "scores that differ in the last digit",
    "tau_gaps": "gaps far smaller than the scores",
    "all_tied": "tied scores",
    "kth_tied": "tied scores",
    "groups": "tied scores",
    "variance": "tied scores",
    "special": "tied scores",
    "masks": "scores near overflow",
    "progression": "evenly spaced scores",
}
RATIO = "n/k"
COORDINATES: dict[str, Callable[[Case], float]] = {
    **{axis.name: axis.of for axis in (N, K, REST)},
    RATIO: lambda case: case.n / case.k if case.k else math.inf,
    **{axis.name: axis.of for axis in (BATCH, TAU)},
}


class Limit(NamedTuple):
    """Neighbouring values of a coordinate, at which the function was seen to fail and to pass."""

    fails: float
    passes: float

    def admits(self, value: float) -> bool:
        return value > self.passes if self.passes < self.fails else value < self.passes


@dataclass(eq=False)
class Cause:
    """``trait`` is None if ordinary scores fail too. A coordinate has up to two ``limits``."""

    trait: str | None
    limits: dict[str, list[Limit]] = field(default_factory=dict)
    failures: list[Record] = field(default_factory=list)

    def covers(self, case: Case) -> bool:
        return all(
            limit.admits(COORDINATES[name](case)) for name, own in self.limits.items() for limit in own
        )

    def surely_covers(self, case: Case) -> bool:
        """Unlike `covers`, this leaves out what lies between a value that failed and one that passed."""
        return all(
            COORDINATES[name](case) >= limit.fails
            if limit.passes < limit.fails
            else COORDINATES[name](case) <= limit.fails
            for name, own in self.limits.items()
            for limit in own
        )

    def region(self) -> str:
        return " and ".join(_range(name, self.limits[name]) for name in COORDINATES if name in self.limits)


def trait_of(record: Record) -> str | None:
    """What is unusual about the scores on which it failed."""
    case, row = record.check.case, record.outcome.row
    if case.family not in HARD_FAMILIES:
        return None
    if case.family in ("masks", "groups", "special"):  # Only some of their rows are not finite.
        scores = case.scores()
        scores = scores if row is None or case.batch else scores[row]
        if not (scores < np.inf).all():
            return "NaN or infinite scores"
        if not np.isfinite(scores).all():
            return "masked scores"
    return HARD_FAMILIES[case.family]


def _range(name: str, limits: list[Limit]) -> str:
    lower = next((limit for limit in limits if limit.passes < limit.fails), None)
    upper = next((limit for limit in limits if limit.passes > limit.fails), None)
    if upper and upper.fails == 0:
        return "k = n" if name == REST.name else f"{name} = 0"
    label, times = {RATIO: ("n", "·k"), BATCH.name: ("batch sizes", "")}.get(name, (name, ""))
    if lower and upper:
        low, high = (_about(name, limit.fails) + times for limit in (lower, upper))
        if low == high:
            return f"{label} = {low}".replace("= about", "near")
        return f"{label} from {low} to {high.removeprefix('about ')}"
    (limit,) = limits
    edge = limit.passes or (limit.fails if name == TAU.name and limit.fails > 5e-324 else 0)
    return f"{label} {'above' if lower else 'below'} {_about(name, edge)}{times}"


def _about(name: str, value: float) -> str:
    """A boundary, to the digits to which it was found."""
    if name == TAU.name:
        rounded = float(f"{value:.1g}")
        return (
            f"about {short_exponent(f'{rounded:.0e}') if rounded >= 1e4 else format_tau(rounded)}"
            if value
            else "0"
        )
    if name == RATIO:
        return f"about {float(f'{value:.3g}' if value < 1.5 else f'{value:.2g}'):g}"
    if value < 100:
        return f"{value:.0f}"
    power = 2 ** round(math.log2(value))
    return f"about {power if abs(value / power - 1) < 0.02 else round(value, 2 - len(str(int(value)))):,.0f}"
