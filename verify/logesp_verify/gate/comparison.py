"""Compare two commits' instructions, time, peak memory and error."""

import re
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

from logesp_verify.gate import callgrind, rules, timings, worker
from logesp_verify.gate.commit import Commit, Figures, configuration
from logesp_verify.gate.errors import Errors
from logesp_verify.support import machine
from logesp_verify.support.documents import MeasuredDocument
from logesp_verify.support.usage import UsageError

#: A longer call is not counted, which would take valgrind ten seconds, and at first is timed just once.
SLOW_SECONDS = 0.2
RECOUNTED_CHANGE, REPEATS = 0.015, 2


class CompareDocument(MeasuredDocument, tag="compare", kw_only=True):
    """docs/tracking.md describes each field."""

    base: str
    head: str
    passed: bool
    workloads: int
    cases: int
    changes: list[rules.Change]
    notes: list[str]
    seconds: float


def compare(
    revisions: tuple[str, str], pattern: re.Pattern[str], factor: float, command: str
) -> CompareDocument:
    """In the current folder. ``factor`` is the alarm for times."""
    start, conf = time.perf_counter(), configuration()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        # Paths of one length, so that both commits allocate alike.
        commits = base, head = [Commit(conf, each, Path(folder, str(i))) for i, each in enumerate(revisions)]
        list(pool.map(Commit.install, commits))
        before, after = pool.map(lambda commit: commit.measure(pattern), commits)
        names = [name for name in after.seconds if _ran(before, name) and _ran(after, name)]
        quick = [name for name in names if max(before.seconds[name], after.seconds[name]) < SLOW_SECONDS]
        if not callgrind.why_unavailable():
            _count(pool, base, head, before, after, quick)
        for _ in range(REPEATS):
            _weigh_again(pool, base, head, before, after)
        time_pair = partial(timings.in_fresh_pair, base.launch, head.launch)
        rough = {name: (before.seconds[name], after.seconds[name] / before.seconds[name]) for name in names}
        times = timings.confirmed(rough | time_pair(quick), factor, time_pair)
    changes = list(rules.changes(before, after, times, factor))
    cases = [name for name in after.errors if name in before.errors and _has_numbers(before.errors[name])]
    passed = not any(change.alarm for change in changes)
    if passed and not (names or cases):
        raise UsageError(
            f"nothing could be compared: nothing that {pattern.pattern!r} matches runs on both commits"
        )
    return CompareDocument(
        command=command,
        machine=machine.describe(),
        base=base.hash,
        head=head.hash,
        passed=passed,
        workloads=len(names),
        cases=len(cases),
        changes=changes,
        notes=[*_surprises(base, head), *_unseen(before, after, names, factor)],
        seconds=round(time.perf_counter() - start, 1),
    )


def _ran(figures: Figures, name: str) -> bool:
    return isinstance(figures.seconds.get(name), float)


def _count(
    pool: Executor, base: Commit, head: Commit, before: Figures, after: Figures, names: list[str]
) -> None:
    """The allocator's tidying can fall on any call, so a count that has changed is taken again."""
    with callgrind.counting(base.launch) as count_base, callgrind.counting(head.launch) as count_head:
        for repeats in (1, REPEATS):
            repeated = [name for name in names for _ in range(repeats)]
            jobs = [pool.submit(count, repeated) for count in (count_base, count_head)]
            for figures, job in zip((before, after), jobs, strict=True):
                figures.instructions.update(job.result())
            counted = rules.in_both(before.instructions, after.instructions)
            names = [name for name, old, new in counted if abs(new / old - 1) > RECOUNTED_CHANGE]


def _weigh_again(pool: Executor, base: Commit, head: Commit, before: Figures, after: Figures) -> None:
    """A rise in memory must hold between the base's highest peak and the head's lowest."""
    risen = [name for name, *peaks in rules.in_both(before.memory, after.memory) if rules.has_risen(*peaks)]
    peaks = pool.map(lambda commit: commit.peaks(risen), (base, head))
    for name, old, new in rules.in_both(*peaks):
        before.memory[name], after.memory[name] = max(before.memory[name], old), min(after.memory[name], new)


def _has_numbers(errors: Errors | str) -> bool:
    return not isinstance(errors, str) and not all(rows.exception for rows in errors.values())


def _surprises(base: Commit, head: Commit) -> Iterator[str]:
    if base.hash == head.hash:
        yield "The base and the head are the same commit."
    if head.lacks_edits():
        yield "Your working tree has changes that are not committed, and those were not measured."


def _unseen(before: Figures, after: Figures, names: list[str], factor: float) -> Iterator[str]:
    """What this comparison could not have seen, and why."""
    reasons: Counter[str] = Counter()
    for name in names:
        counts = [figures.instructions.get(name) for figures in (before, after)]
        if None in counts:
            reasons[callgrind.why_unavailable() or f"a call takes over {SLOW_SECONDS} s"] += 1
        elif failures := [count for count in counts if isinstance(count, str)]:
            reasons[f"under valgrind the code {failures[0]}"] += 1
    for reason, count in reasons.items():
        which = "" if count == len(names) else f" for {count} of the workloads"
        yield (
            f"Instructions are not counted{which}, since {reason}. "
            f"A slow-down of less than {factor - 1:.0%} therefore goes unseen."
        )
    if not worker.CAN_MEASURE_MEMORY:
        yield "Peak memory is measured only on Linux."
    if failed := [f"{name} {why}" for name, why in before.seconds.items() if isinstance(why, str)]:
        yield f"Workloads that fail on the base are not compared. There are {len(failed)}: {failed[0]}"
    if failing := Counter(filter(None, map(_worst_failure, after.errors.values()))):
        kinds = ", ".join(f"{kind} {count}" for kind, count in failing.items())
        yield f"On the head, {failing.total()} of the {len(after.errors)} cases of error fail: {kinds}."


def _worst_failure(errors: Errors | str) -> str | None:
    found = (
        {"exception"} if isinstance(errors, str) else {f for rows in errors.values() for f in rows.failures()}
    )
    return next((failure for failure in ("exception", "NaN", "inaccurate") if failure in found), None)
