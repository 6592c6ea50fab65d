"""The one way in which the suite times calls, and the one rule for a tie."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeAlias

Call: TypeAlias = Callable[[], Any]
Clock: TypeAlias = Callable[[], float]
#: Makes so many calls, and returns the seconds that they took.
Timer: TypeAlias = Callable[[int], float]

#: A sample repeats a short call until it lasts about this long.
SAMPLE_SECONDS = 0.02
#: With fewer samples there are no quartiles to speak of.
MIN_ROUNDS = 3
#: However steady the timings, a smaller difference than this would not repeat.
LEAST_NOISE = 0.05
#: The interquartile range, over the median, that is assumed of a median saved without its quartiles.
TYPICAL_SPREAD = 0.09
COARSE_TICK = 5e-4


class Timing(NamedTuple):
    """The quartiles of the seconds that a call takes."""

    low: float
    median: float
    high: float

    @classmethod
    def of(cls, samples: Sequence[float]) -> "Timing":
        return cls(*statistics.quantiles(samples, method="inclusive"))

    @classmethod
    def around(cls, median: float) -> "Timing":
        return cls(median * (1 - TYPICAL_SPREAD / 2), median, median * (1 + TYPICAL_SPREAD / 2))

    @property
    def spread(self) -> float:
        return (self.high - self.low) / self.median


def tied(slower: Timing, faster: Timing) -> bool:
    """Whether the middle halves of their times overlap, or nearly."""
    return slower.low <= (1 + LEAST_NOISE) * faster.high


@cache
def processor_clock() -> Clock:
    """Processor time; but the wall's where that ticks too seldom to see a call, as on Windows."""
    start, deadline = time.process_time(), time.perf_counter() + 0.05
    while (tick := time.process_time() - start) == 0 and time.perf_counter() < deadline:
        pass
    return time.perf_counter if tick >= COARSE_TICK else time.process_time


def timer_of(
    call: Callable[[], object], wait: Callable[[], None] = lambda: None, clock: Clock = time.perf_counter
) -> Timer:
    """``wait`` returns once a device has finished its queued work."""

    def timer(calls: int) -> float:
        wait()
        start = clock()
        for _ in range(calls):
            call()
        wait()
        return clock() - start

    return timer


def warm_seconds(timer: Timer) -> float:
    """The time of one call, after another that may import and compile."""
    timer(1)
    return timer(1)


def time_interleaved(
    timers: Sequence[Timer],
    rounds: int,
    estimates: Sequence[float] | None = None,
    sample_seconds: float | None = None,
    deadline: float = math.inf,
    clock: Clock = time.perf_counter,
) -> list[list[float]]:
    """Each timer's seconds a call, sampled in turn so that a change in load falls on all alike.

    ``estimates`` are the times of timers that are warm already. No round starts that should end after the
    deadline, once there have been `MIN_ROUNDS`.
    """
    estimates = list(map(warm_seconds, timers)) if estimates is None else estimates
    calls = [math.ceil((sample_seconds or SAMPLE_SECONDS) / max(each, 1e-6)) for each in estimates]
    samples: list[list[float]] = [[] for _ in timers]
    order = list(range(len(timers)))
    for done in range(1, rounds + 1):
        start = clock()
        for i in order:
            samples[i].append(timers[i](calls[i]) / calls[i])
        if done >= MIN_ROUNDS and clock() + (clock() - start) > deadline:
            break
        order.reverse()  # so that none always inherits the same neighbour's cache
    return samples
