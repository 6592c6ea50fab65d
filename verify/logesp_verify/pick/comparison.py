"""Admit, warm up, probe, check and time the candidates, within a budget."""

import math
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from logesp_verify.judging.candidate import BadCall, Candidate
from logesp_verify.judging.forms import in_form
from logesp_verify.judging.judge import judge
from logesp_verify.judging.tolerance import Tolerance
from logesp_verify.pick.check import Check, affordable_check
from logesp_verify.pick.ladder import Ladder, Size
from logesp_verify.pick.measurement import Measurement
from logesp_verify.pick.probe import Probe, climb
from logesp_verify.pick.start_up import StartUp, compiles, measure_start_ups
from logesp_verify.support.timing import Clock, Timer, time_interleaved

#: Short of the 20 s that are promised, since forecasts err and the start-ups are measured afterwards.
BUDGET_SECONDS = 12.0
#: What is left for measuring, however long compiling took.
LEAST_SECONDS = 5.0
#: A candidate's share of the time, in calls of the longest allowed: to probe, to check, and three rounds.
PROBE_CALLS, CHECK_CALLS, TIMING_CALLS = 2, 2, 3
#: More rounds than fit in this long would change no ranking.
TIMING_SECONDS = 4.0
MAX_ROUNDS = 15
#: One that could not climb the ladder is not timed if it looks this many times slower than a lighter one.
MAX_SLOWDOWN = 10


class Comparison(NamedTuple):
    """``check`` is what was compared with the reference, if anything."""

    ladder: Ladder
    tolerance: Tolerance
    measurements: list[Measurement]
    check: Check | None
    seconds: float


def compare(
    candidates: Sequence[Candidate],
    ladder: Ladder,
    tolerance: Tolerance,
    without: Collection[str] = (),
    clock: Clock = time.perf_counter,
    start_ups: Callable[[Sequence[Candidate], Ladder], list[StartUp | str]] | None = None,
    needs_start_up: bool = False,
) -> Comparison:
    """``without`` names packages that the user will not depend on. A ranking by totals ``needs_start_up``."""
    start = clock()
    measurements = [Measurement(candidate) for candidate in candidates]

    def remaining() -> list[Measurement]:
        return [measurement for measurement in measurements if measurement.qualified]

    for measurement in measurements:
        _admit(measurement, ladder, without)
    check = affordable_check(ladder) if remaining() else None
    why_not = check.problem.why_trivial if check else None
    if check is None or why_not:
        for measurement in remaining():
            measurement.rule_out("unchecked", why_not or "the reference declined even one short row")
        return Comparison(ladder, tolerance, measurements, None, clock() - start)

    for measurement in remaining():
        _warm_up(measurement, ladder, clock)
    left = max(BUDGET_SECONDS - (clock() - start), LEAST_SECONDS)
    deadline = clock() + left
    limit = left / max(len(remaining()), 1) / (PROBE_CALLS + CHECK_CALLS + TIMING_CALLS)
    for measurement in remaining():
        with measurement.catching_faults():
            _examine(measurement, ladder, check, tolerance, limit)
    _drop_slowest(remaining(), ladder)
    _time(remaining(), ladder, clock, min(deadline, clock() + TIMING_SECONDS))
    for keeps_n in dict.fromkeys(each.keeps_n for each in remaining()):
        group = [each for each in remaining() if each.keeps_n == keeps_n]
        found = (start_ups or measure_start_ups)([each.candidate for each in group], _own(group[0], ladder))
        for measurement, start_up in zip(group, found, strict=True):
            if isinstance(start_up, StartUp):
                measurement.start_up = start_up
            else:
                # Its calls were timed, so it stays in a ranking by those alone.
                measurement.reason = f"in a new process, its first run {start_up}"
                measurement.status = "failed" if needs_start_up else "qualified"
    return Comparison(ladder, tolerance, measurements, check, clock() - start)


def _own(measurement: Measurement, ladder: Ladder) -> Ladder:
    return replace(ladder, keeps_n=True) if measurement.keeps_n else ladder


def _admit(measurement: Measurement, ladder: Ladder, without: Collection[str]) -> None:
    candidate = measurement.candidate
    if unwanted := [package for package in candidate.needs if package in without]:
        measurement.rule_out("excluded", f"it needs {', '.join(unwanted)}")
    elif candidate.unavailable:
        measurement.rule_out("unavailable", candidate.unavailable)
    elif not candidate.offers(ladder.quantity):
        measurement.rule_out("refused", f"it does not compute {ladder.quantity.name}")
    elif ladder.workload.library == "torch" and candidate.device.arrays != "torch":
        advice = "; if it takes tensors, give --torch" if candidate.kind == "outside" else ""
        measurement.rule_out("refused", f"torch's autograd cannot go through it{advice}")
    elif refusal := candidate.refusal(ladder.size.n, ladder.workload.k):
        measurement.rule_out("refused", refusal)


def _warm_up(measurement: Measurement, ladder: Ladder, clock: Clock) -> None:
    """The first call imports. Each length of row may compile another kernel, which no probe should meet."""
    with measurement.catching_faults():
        start = clock()
        if measurement.candidate.kind == "outside" and ladder.sizes[0].n < ladder.size.n:
            try:
                ladder.timer(measurement.candidate, ladder.sizes[0])(1)
            except BadCall:  # It may be written for one n or one k.
                measurement.keeps_n = True
        lengths = [size for size in _own(measurement, ladder).sizes if size.rows == 1]
        for size in [*lengths, ladder.first_rows] if compiles(measurement.candidate) else lengths[:1]:
            ladder.timer(measurement.candidate, size)(1)
        measurement.first_call = clock() - start


def _examine(
    measurement: Measurement, ladder: Ladder, check: Check, tolerance: Tolerance, limit: float
) -> None:
    measurement.probe = probe = climb(measurement.candidate, _own(measurement, ladder), limit)
    if measurement.keeps_n and check.size.n < ladder.size.n:
        measurement.rule_out("unchecked", "it takes only whole rows, which are too long for the reference")
        return
    if probe.forecast(Size(*check.problem.arguments.scores.shape)) > CHECK_CALLS * limit:
        _drop(measurement, probe)
        return
    candidate = replace(measurement.candidate, tolerance=tolerance, want_grads=(ladder.workload.want_grad,))
    problems = (
        (check.problem, ""),
        (check.on_labels, " on your labels"),
        (check.backward, " in the backward pass"),
    )
    for problem, where in problems:
        if problem is None or not (measurement.qualified and candidate.offers(problem.quantity)):
            continue
        measurement.outcomes.append(outcome := judge(candidate, problem, laws=False))
        needs_grad = ladder.workload.want_grad and in_form(problem.quantity, candidate.form).has_gradient
        if outcome.verdict == "left_out":
            measurement.rule_out("unchecked", outcome.reason)
        elif outcome.verdict != "passed":
            measurement.rule_out("inaccurate" if outcome.errors else "failed", outcome.reason + where)
        elif needs_grad and problem.quantity.grad_measure not in outcome.errors:
            measurement.rule_out("failed", "it returns no gradient; if you need none, give --value-only")


def _drop_slowest(measurements: Sequence[Measurement], ladder: Ladder) -> None:
    probes = [(measurement, measurement.probe) for measurement in measurements if measurement.probe]
    for measurement, probe in probes:
        rivals = [own for each, own in probes if _is_as_light(each.candidate, measurement.candidate)]
        best = min(rival.forecast(ladder.size) for rival in rivals)
        if probe.size != ladder.sizes[-1] and probe.forecast(ladder.size) > MAX_SLOWDOWN * best:
            _drop(measurement, probe)


def _is_as_light(candidate: Candidate, other: Candidate) -> bool:
    """Whether it would suit whoever the other suits."""
    return candidate.kind == other.kind and set(candidate.needs) <= set(other.needs)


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
