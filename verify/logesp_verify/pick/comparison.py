"""Admit, warm up, probe, check and time the entrants, within a budget."""

import math
import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from logesp_verify.candidates.methods import Clock, Entrant
from logesp_verify.judging.judge import judge
from logesp_verify.judging.problem import Problem
from logesp_verify.judging.tolerance import Tolerance
from logesp_verify.pick.check import affordable_problem
from logesp_verify.pick.ladder import Size, Workload
from logesp_verify.pick.measurement import Standing
from logesp_verify.pick.probe import Probe, climb
from logesp_verify.support.timing import race

#: Short of the 20 s that are promised, since forecasts err and Python must start.
BUDGET_SECONDS = 16.0
#: What is left for measuring, however long compiling took.
LEAST_SECONDS = 5.0
#: An entrant's share of the time, in calls of the longest allowed: to probe, to check, and three rounds.
PROBE_CALLS, CHECK_CALLS, RACE_CALLS = 2, 2, 3
#: More rounds than fit in this long would change no ranking.
RACE_SECONDS = 4.0
#: One that could not climb the ladder is not timed if it looks this many times slower than the best.
HOPELESS = 10


class Result(NamedTuple):
    """``checked`` is how much of the workload was compared with the reference, if any."""

    workload: Workload
    tolerance: Tolerance
    standings: list[Standing]
    checked: Size | None
    seconds: float


def hold(
    entrants: Sequence[Entrant],
    workload: Workload,
    tolerance: Tolerance,
    without: Collection[str] = (),
    clock: Clock = time.perf_counter,
) -> Result:
    """``without`` names packages that the user will not depend on."""
    start = clock()
    standings = [Standing(entrant) for entrant in entrants]

    def remaining() -> list[Standing]:
        return [standing for standing in standings if standing.qualified]

    for standing in standings:
        _admit(standing, workload, without)
    checked, problem = (affordable_problem(workload) if remaining() else None) or (None, None)
    if problem is None:
        for standing in remaining():
            standing.rule_out("unchecked", "the reference declined even one short row")
        return Result(workload, tolerance, standings, checked, clock() - start)

    for standing in remaining():
        _warm_up(standing, workload, clock)
    left = max(BUDGET_SECONDS - (clock() - start), LEAST_SECONDS)
    deadline = clock() + left
    limit = left / max(len(remaining()), 1) / (PROBE_CALLS + CHECK_CALLS + RACE_CALLS)
    for standing in remaining():
        with standing.at_risk():
            _examine(standing, workload, problem, tolerance, limit)
    _drop_hopeless(remaining(), workload)
    race(remaining(), workload, clock, min(deadline, clock() + RACE_SECONDS))
    return Result(workload, tolerance, standings, checked, clock() - start)


def _admit(standing: Standing, workload: Workload, without: Collection[str]) -> None:
    candidate = standing.entrant.candidate
    if unwanted := [package for package in standing.entrant.needs if package in without]:
        standing.rule_out("excluded", f"it needs {', '.join(unwanted)}")
    elif candidate.unavailable:
        standing.rule_out("unavailable", candidate.unavailable)
    elif refusal := candidate.refusal(workload.size.n, workload.k):
        standing.rule_out("refused", refusal)


def _warm_up(standing: Standing, workload: Workload, clock: Clock) -> None:
    """The first call imports and compiles."""
    batch = workload.batch(workload.ladder[0])
    with standing.at_risk():
        start = clock()
        standing.entrant.timer(batch)(1)
        standing.first_call = clock() - start


def _examine(
    standing: Standing, workload: Workload, problem: Problem, tolerance: Tolerance, limit: float
) -> None:
    standing.probe = probe = climb(standing.entrant, workload, limit)
    if probe.forecast(Size(*problem.scores.shape)) > CHECK_CALLS * limit:
        _drop(standing, probe)
        return
    candidate = replace(standing.entrant.candidate, tolerance=tolerance, want_grads=(workload.want_grad,))
    standing.outcome = outcome = judge(candidate, problem, laws=False)
    if outcome.verdict != "passed":
        standing.rule_out("inaccurate" if outcome.errors else "failed", outcome.reason)
    elif workload.want_grad and not {"grad", "loss_grad"} & outcome.errors.keys():
        standing.rule_out("failed", "it returns no gradient; if you need none, give --value-only")


def _drop_hopeless(standings: Sequence[Standing], workload: Workload) -> None:
    probes = [(standing, standing.probe) for standing in standings if standing.probe]
    best = min((probe.forecast(workload.size) for _, probe in probes), default=math.inf)
    for standing, probe in probes:
        if probe.size != workload.ladder[-1] and probe.forecast(workload.size) > HOPELESS * best:
            _drop(standing, probe)


def _drop(standing: Standing, probe: Probe) -> None:
    rows, n = probe.size
    standing.rule_out("too_slow", f"a probe of only {rows:,} × {n:,} took {probe.seconds:.2g} s")
