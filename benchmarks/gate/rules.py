"""What counts as a regression."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from benchmarks.gate.commit import Figures
from benchmarks.gate.timings import Times
from logesp_verify.support.formatting import duration, number

INSTRUCTION_FACTOR = 1.03
TIME_FACTOR = 1.25
#: Peak memory must rise by both of these.
MEMORY_FACTOR, MEMORY_BYTES = 1.2, 2**20
#: An error must go this share of its bound further, or grow this many times from at least one unit.
SHARE_OF_BOUND, ERROR_FACTOR = 0.25, 4


class Change(NamedTuple):
    name: str
    measure: str
    before: str
    after: str
    ratio: float | None
    is_alarm: bool

    @property
    def percent(self) -> str:
        return "" if self.ratio is None else f"{self.ratio - 1:+.1%}"


def changes(base: Figures, head: Figures, times: Times, time_factor: float = TIME_FACTOR) -> Iterator[Change]:
    for old, new in ((base.runs, head.runs), (base.errors, head.errors)):
        for name, figure in new.items():
            if isinstance(figure, str):
                failed_before = isinstance(old.get(name), str)
                yield Change(
                    name, "failure", "failed" if failed_before else "ran", figure, None, not failed_before
                )
    for name, before, after in _both(base.instructions, head.instructions):
        is_alarm = after >= INSTRUCTION_FACTOR * before
        yield Change(name, "instructions", f"{before:,.0f}", f"{after:,.0f}", after / before, is_alarm)
    for name, (seconds, ratio) in times.items():
        yield Change(name, "time", duration(seconds), duration(seconds * ratio), ratio, ratio > time_factor)
    for name, before, after in _both(base.memory, head.memory):
        is_alarm = after > max(MEMORY_FACTOR * before, before + MEMORY_BYTES)
        sizes = [
            f"{size / 2**20:.1f} MiB" if size > MEMORY_BYTES else "under 1 MiB" for size in (before, after)
        ]
        ratio = max(after, MEMORY_BYTES) / max(before, MEMORY_BYTES)
        yield Change(name, "memory", sizes[0], sizes[1], ratio, is_alarm)
    for name, before, after in _both(base.errors, head.errors):
        for measure, old_error, new_error in _both(before, after):
            if has_lost_accuracy(old_error, new_error):
                units = (
                    f"{number(units)} of {number(bound)} units" for units, bound in (old_error, new_error)
                )
                yield Change(name, f"error in {measure}", next(units), next(units), None, True)


def has_lost_accuracy(before: Sequence[float], after: Sequence[float]) -> bool:
    """Each is an error and its bound. The old bound is used, so that loosening one hides nothing."""
    (old, bound), (new, _) = before, after
    return new - old > SHARE_OF_BOUND * bound or new > ERROR_FACTOR * max(old, 1) or old <= bound < new


def _both(base: Mapping[str, Any], head: Mapping[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    for name, after in head.items():
        if name in base and not isinstance(base[name], str) and not isinstance(after, str):
            yield name, base[name], after
