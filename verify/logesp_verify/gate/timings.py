"""Time two commits in two live processes that take turns, a few milliseconds at a time."""

import statistics
import time
from collections.abc import Callable, Sequence

from logesp_verify.gate.process import Launch, Worker
from logesp_verify.support.timing import Timer, time_interleaved
from logesp_verify.support.usage import UsageError

#: One process can be a steady third slower than its twin, so a slow-down must show in so many fresh pairs.
PAIRS = 6
ROUNDS = 11
SAMPLE_SECONDS = 0.005
#: A slow workload gets only the rounds that fit in this long.
WORKLOAD_SECONDS = 1.0

#: For each workload, the base's seconds a call and the head's time over the base's.
Times = dict[str, tuple[float, float]]


def confirmed(times: Times, factor: float, time_pair: Callable[[Sequence[str]], Times]) -> Times:
    """The least ratio seen. Only what has been past the factor in every pair so far is timed again."""
    times = dict(times)
    for _ in range(PAIRS - 1):
        if suspects := [name for name, (_, ratio) in times.items() if ratio > factor]:
            for name, again in time_pair(suspects).items():
                times[name] = min(times[name], again, key=lambda each: each[1])
    return times


def in_fresh_pair(base: Launch, head: Launch, names: Sequence[str]) -> Times:
    times = {}
    with Worker(base) as before, Worker(head) as after:
        for name in names:
            timers = [_timer(before, name), _timer(after, name)]
            estimates = [timer(1) for timer in timers]
            deadline = time.perf_counter() + WORKLOAD_SECONDS
            old, new = time_interleaved(timers, ROUNDS, estimates, SAMPLE_SECONDS, deadline)
            times[name] = (
                statistics.median(old),
                statistics.median(b / a for a, b in zip(old, new, strict=True)),
            )
    return times


def _timer(worker: Worker, name: str) -> Timer:
    def seconds(calls: int) -> float:
        if isinstance(answer := worker.ask("time", name, calls), str):
            raise UsageError(f"{name} ran at first, and then {answer}")
        return float(answer)

    return seconds
