"""Time the entrants in turn, so that a change in the machine's load falls on all alike."""

import math
from collections.abc import Sequence

from logesp_verify.candidates.methods import Clock
from logesp_verify.pick.ladder import Workload
from logesp_verify.pick.measurement import Standing

MIN_ROUNDS, MAX_ROUNDS = 3, 15
#: Short calls are repeated to fill this long.
TURN_SECONDS = 0.02
#: However steady the timings, a smaller difference than this would not repeat.
LEAST_NOISE = 0.05


def race(standings: Sequence[Standing], workload: Workload, clock: Clock, deadline: float) -> None:
    """Fill in the times. Each entrant runs at the size of its probe, which has warmed it up."""
    lanes = []
    for standing in standings:
        assert standing.probe is not None
        calls = math.ceil(TURN_SECONDS / max(standing.probe.seconds, 1e-6))
        scale = standing.probe.growth(workload.size) / calls
        with standing.at_risk():
            lanes.append(
                (standing, standing.entrant.timer(workload.batch(standing.probe.size)), calls, scale)
            )

    for done in range(1, MAX_ROUNDS + 1):
        start = clock()
        for standing, timer, calls, scale in lanes:
            if standing.qualified:
                with standing.at_risk():
                    standing.times.append(timer(calls) * scale)
        if done >= MIN_ROUNDS and clock() + (clock() - start) > deadline:
            return
        lanes.reverse()  # so that nobody always inherits the same neighbour's cache


def tied(slower: Standing, faster: Standing) -> bool:
    """Whether the middle halves of their times overlap, or nearly."""
    return slower.quartiles[0] <= (1 + LEAST_NOISE) * faster.quartiles[1]
