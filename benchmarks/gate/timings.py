"""Time two commits in two live processes that take turns, a few milliseconds at a time."""

import json
import statistics
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from benchmarks.asv_suite import ROOT, callgrind
from benchmarks.gate.commit import Commit
from logesp_verify.support.timing import Timer, time_interleaved

#: One process can be a steady third slower than its twin, so a slow-down must show in so many fresh pairs.
PAIRS = 6
ROUNDS = 11
SAMPLE_SECONDS = 0.005

#: For each workload, the base's seconds a call and the head's time over the base's.
Times = dict[str, tuple[float, float]]


def confirmed(names: Sequence[str], factor: float, time_pair: Callable[[Sequence[str]], Times]) -> Times:
    """The least ratio seen. Only what has been past the factor in every pair so far is timed again."""
    times = time_pair(names)
    for _ in range(PAIRS - 1):
        if suspects := [name for name in names if times[name][1] > factor]:
            for name, again in time_pair(suspects).items():
                times[name] = min(times[name], again, key=lambda each: each[1])
    return times


def in_fresh_pair(base: Commit, head: Commit, names: Sequence[str]) -> Times:
    times = {}
    with _timers(base) as before, _timers(head) as after:
        for name in names:
            old, new = time_interleaved([before(name), after(name)], ROUNDS, sample_seconds=SAMPLE_SECONDS)
            times[name] = (
                statistics.median(old),
                statistics.median(b / a for a, b in zip(old, new, strict=True)),
            )
    return times


@contextmanager
def _timers(commit: Commit) -> Iterator[Callable[[str], Timer]]:
    pipe = subprocess.PIPE
    command = [*callgrind.WORKER, "time"]
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, text=True, cwd=ROOT, env=commit.environment
    ) as process:

        def seconds(name: str, calls: int) -> float:
            assert process.stdout
            print(json.dumps([name, calls]), file=process.stdin, flush=True)
            return float(process.stdout.readline())

        yield lambda name: lambda calls: seconds(name, calls)
