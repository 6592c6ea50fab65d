"""Admit, warm up, probe, check and time the candidates, within a budget."""

import math
import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.judge import judge
from logesp_verify.judging.problem import Problem
from logesp_verify.judging.tolerance import Tolerance
from logesp_verify.pick.check import affordable_problem
from logesp_verify.pick.ladder import Ladder, Size
from logesp_verify.pick.measurement import Measurement
from logesp_verify.pick.probe import Probe, climb
from logesp_verify.support.timing import Clock, Timer, time_interleaved

#: Short of the 20 s that are promised, since forecasts err and Python must start.
BUDGET_SECONDS = 16.0
#: What is left for measuring, however long compiling took.
LEAST_SECONDS = 5.0
#: A candidate's share of the time, in calls of the longest allowed: to probe, to check, and three rounds.
PROBE_CALLS, CHECK_CALLS, TIMING_CALLS = 2, 2, 3
#: More rounds than fit in this long would change no ranking.
TIMING_SECONDS = 4.0
MAX_ROUNDS = 15
#: One that could not climb the ladder is not timed if it looks this many times slower than the best.
MAX_SLOWDOWN = 10


class Comparison(NamedTuple):
    """``checked`` is how much of the workload was compared with the reference, if any."""

    ladder: Ladder
    tolerance: Tolerance
    measurements: list[Measurement]
    checked: Size | None
    seconds: float


def compare(
    candidates: Sequence[Candidate],
    ladder: Ladder,
    tolerance: Tolerance,
    without: Collection[str] = (),
    clock: Clock = time.perf_counter,
) -> Comparison:
    """``without`` names packages that the user will not depend on."""
    start = clock()
    measurements = [Measurement(candidate) for candidate in candidates]

    def remaining() -> list[Measurement]:
        return [measurement for measurement in measurements if measurement.qualified]

    for measurement in measurements:
        _admit(measurement, ladder, without)
    checked, problem = (affordable_problem(ladder) if remaining() else None) or (None, None)
    if problem is None:
        for measurement in remaining():
            measurement.rule_out("unchecked", "the reference declined even one short row")
        return Comparison(ladder, tolerance, measurements, checked, clock() - start)

    for measurement in remaining():
        _warm_up(measurement, ladder, clock)
    left = max(BUDGET_SECONDS - (clock() - start), LEAST_SECONDS)
    deadline = clock() + left
    limit = left / max(len(remaining()), 1) / (PROBE_CALLS + CHECK_CALLS + TIMING_CALLS)
    for measurement in remaining():
        with measurement.catching_faults():
            _examine(measurement, ladder, problem, tolerance, limit)
    _drop_slowest(remaining(), ladder)
    _time(remaining(), ladder, clock, min(deadline, clock() + TIMING_SECONDS))
    return Comparison(ladder, tolerance, measurements, checked, clock() - start)


def _admit(measurement: Measurement, ladder: Ladder, without: Collection[str]) -> None:
    candidate = measurement.candidate
    if unwanted := [package for package in candidate.needs if package in without]:
        measurement.rule_out("excluded", f"it needs {', '.join(unwanted)}")
    elif candidate.unavailable:
        measurement.rule_out("unavailable", candidate.unavailable)
    elif refusal := candidate.refusal(ladder.size.n, ladder.workload.k):
        measurement.rule_out("refused", refusal)


def _warm_up(measurement: Measurement, ladder: Ladder, clock: Clock) -> None:
    """The first call imports and compiles."""
    with measurement.catching_faults():
        start = clock()
        ladder.timer(measurement.candidate, ladder.sizes[0])(1)
        measurement.first_call = clock() - start


def _examine(
    measurement: Measurement, ladder: Ladder, problem: Problem, tolerance: Tolerance, limit: float
) -> None:
    measurement.probe = probe = climb(measurement.candidate, ladder, limit)
    if probe.forecast(Size(*problem.arguments.scores.shape)) > CHECK_CALLS * limit:
        _drop(measurement, probe)
        return
    candidate = replace(measurement.candidate, tolerance=tolerance, want_grads=(ladder.workload.want_grad,))
    measurement.outcome = outcome = judge(candidate, problem, laws=False)
    if outcome.verdict != "passed":
        measurement.rule_out("inaccurate" if outcome.errors else "failed", outcome.reason)
    elif ladder.workload.want_grad and problem.quantity.grad_measure not in outcome.errors:
        measurement.rule_out("failed", "it returns no gradient; if you need none, give --value-only")


def _drop_slowest(measurements: Sequence[Measurement], ladder: Ladder) -> None:
    probes = [(measurement, measurement.probe) for measurement in measurements if measurement.probe]
    best = min((probe.forecast(ladder.size) for _, probe in probes), default=math.inf)
    for measurement, probe in probes:
        if probe.size != ladder.sizes[-1] and probe.forecast(ladder.size) > MAX_SLOWDOWN * best:
            _drop(measurement, probe)


def _time(measurements: Sequence[Measurement], ladder: Ladder, clock: Clock, deadline: float) -> None:
    """Each candidate runs at the size of its probe, which has warmed it up."""
    probes = [(each, each.probe) for each in measurements if each.probe]
    timers = [_guarded_timer(each, ladder, probe.size) for each, probe in probes]
    estimates = [probe.seconds for _, probe in probes]
    samples = time_interleaved(timers, MAX_ROUNDS, estimates, deadline=deadline, clock=clock)
    for (each, probe), seconds in zip(probes, samples, strict=True):
        each.times = [sample * probe.growth(ladder.size) for sample in seconds]


def _guarded_timer(measurement: Measurement, ladder: Ladder, size: Size) -> Timer:
    """Once the candidate has raised, it is called no more."""
    timer = cache(lambda: ladder.timer(measurement.candidate, size))

    def guarded(calls: int) -> float:
        with measurement.catching_faults():
            if measurement.qualified:
                return timer()(calls)
        return math.nan

    return guarded


def _drop(measurement: Measurement, probe: Probe) -> None:
    rows, n = probe.size
    measurement.rule_out("too_slow", f"a probe of only {rows:,} × {n:,} took {probe.seconds:.2g} s")
