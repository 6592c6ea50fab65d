"""What counts as a regression."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from logesp_verify.gate.commit import Figures
from logesp_verify.gate.errors import Errors, Rows
from logesp_verify.gate.timings import Times
from logesp_verify.judging.quantities import QUANTITIES
from logesp_verify.support.formatting import duration, number

INSTRUCTION_FACTOR = 1.03
TIME_FACTOR = 1.25
#: Peak memory must rise by both of these.
MEMORY_FACTOR, MEMORY_BYTES = 1.2, 2**20
#: An error must go this share of its bound further, or grow this many times from at least one unit.
SHARE_OF_BOUND, ERROR_FACTOR = 0.25, 4
#: From a right answer to none. Neither of the last two gives a number, so neither is worse than the other.
_SEVERITY = {None: 0, "inaccurate": 1, "NaN": 2, "exception": 2}
_VALUE_MEASURES = {quantity.value_measure for quantity in QUANTITIES.values()}


@dataclass
class Change:
    name: str
    measure: str
    before: str
    after: str
    ratio: float | None
    alarm: bool

    @property
    def percent(self) -> str:
        return "" if self.ratio is None else f"{self.ratio - 1:+.1%}"


def changes(base: Figures, head: Figures, times: Times, time_factor: float = TIME_FACTOR) -> Iterator[Change]:
    """Every workload's, but only those of the cases that are alarms."""
    for name, before in base.seconds.items():
        after = head.seconds.get(name, "is no longer computed")
        if not isinstance(before, str) and isinstance(after, str):
            yield Change(name, "failure", "ran", after, None, True)
    for name, before, after in in_both(base.instructions, head.instructions):
        is_alarm = after >= INSTRUCTION_FACTOR * before
        yield Change(name, "instructions", f"{before:,.0f}", f"{after:,.0f}", after / before, is_alarm)
    for name, (seconds, ratio) in times.items():
        yield Change(name, "time", duration(seconds), duration(seconds * ratio), ratio, ratio > time_factor)
    for name, before, after in in_both(base.memory, head.memory):
        sizes = [
            f"{size / 2**20:.1f} MiB" if size > MEMORY_BYTES else "under 1 MiB" for size in (before, after)
        ]
        ratio = max(after, MEMORY_BYTES) / max(before, MEMORY_BYTES)
        yield Change(name, "memory", sizes[0], sizes[1], ratio, has_risen(before, after))
    for name, errors in base.errors.items():
        if not isinstance(errors, str):
            yield from _lost_accuracy(name, errors, head.errors.get(name, {}))


def has_risen(bytes_before: float, bytes_after: float) -> bool:
    return bytes_after > max(MEMORY_FACTOR * bytes_before, bytes_before + MEMORY_BYTES)


def _lost_accuracy(name: str, base: Errors, head: Errors | str) -> Iterator[Change]:
    """The gradient has several measures, and only the first that is worse is told."""
    lost: dict[bool, Change] = {}
    for measure, before in base.items():
        if not isinstance(head, str) and measure in head:
            # The old bound is used, so that loosening one hides nothing.
            after = head[measure]._replace(bound=before.bound)
        else:
            after = before._replace(exception=head if isinstance(head, str) else "is no longer given")
        if (row := worsened_row(before, after)) is not None:
            change = Change(name, f"error in {measure}", _told(before, row), _told(after, row), None, True)
            lost.setdefault(measure in _VALUE_MEASURES, change)
    yield from lost.values()


def worsened_row(before: Rows, after: Rows) -> int | None:
    """One that fails in a worse way; or the worst of the right rows or the inaccurate, if that has grown."""
    were, are = before.failures(), after.failures()
    rows = sorted(range(len(were)), key=lambda row: _SEVERITY[were[row]])
    for row in rows:
        if _SEVERITY[are[row]] > _SEVERITY[were[row]]:
            return row
    for failure, leeway in ((None, SHARE_OF_BOUND * before.bound), ("inaccurate", math.inf)):
        if alike := [row for row in rows if were[row] == failure]:
            old, row = max(before.units[row] for row in alike), max(alike, key=after.units.__getitem__)
            if after.units[row] > min(ERROR_FACTOR * max(old, 1), old + leeway):
                return row
    return None


def _told(rows: Rows, row: int) -> str:
    units = rows.units[row]
    return rows.exception or (f"{number(units)} units" if math.isfinite(units) else "a wrong NaN or infinity")


def in_both(base: Mapping[str, Any], head: Mapping[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    for name, after in head.items():
        if name in base and not isinstance(base[name], str) and not isinstance(after, str):
            yield name, base[name], after
