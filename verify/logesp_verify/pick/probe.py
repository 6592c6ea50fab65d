"""Time ever larger sizes, so that no long call is ever started."""

import math
from typing import NamedTuple

from logesp_verify.judging.candidate import Candidate
from logesp_verify.pick.ladder import Ladder, Size

#: A call this short is repeated, since one stall of the machine would swamp it.
NOISY_SECONDS = 0.05
#: Time is taken to grow with a row's length at least linearly, and at most as this power.
MAX_POWER = 2.0


class Probe(NamedTuple):
    """The last size tried, one call's time there, and the power of n with which time was growing."""

    size: Size
    seconds: float
    power: float = 1.0

    def growth(self, size: Size) -> float:
        """How many times longer a call of another size should take."""
        longer = size.n / self.size.n
        return size.rows / self.size.rows * math.pow(longer, self.power if longer > 1 else 1)

    def forecast(self, size: Size) -> float:
        return self.seconds * self.growth(size)


def climb(candidate: Candidate, ladder: Ladder, limit: float) -> Probe:
    """Go up until the next call should take more than ``limit`` seconds."""
    first, *rest = ladder.sizes
    probe = Probe(first, _seconds(candidate, ladder, first))
    for size in rest:
        if probe.forecast(size) > limit:
            break
        seconds, power = _seconds(candidate, ladder, size), probe.power
        if size.n > probe.size.n:
            power = min(max(math.log(seconds / probe.seconds, size.n / probe.size.n), 1), MAX_POWER)
        probe = Probe(size, seconds, power)
    return probe


def _seconds(candidate: Candidate, ladder: Ladder, size: Size) -> float:
    timer = ladder.timer(candidate, size)
    if candidate.compiles_each_shape:
        timer(1)
    seconds = timer(1)
    return max(min(seconds, timer(1)) if seconds < NOISY_SECONDS else seconds, 1e-9)
