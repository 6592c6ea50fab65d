"""Time each point of asv's sweeps beside its yardstick, and save the times for ``logesp report``."""

import argparse
import itertools
import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.asv_suite import points, timings, workloads
from benchmarks.processes import in_fresh_processes
from logesp_verify import candidates
from logesp_verify.cases.workloads import Workload
from logesp_verify.judging.candidate import Candidate
from logesp_verify.report import condense
from logesp_verify.report.benchmarks import TIME_SWEEPS, YARDSTICK, Point, Setting, TimesDocument, rounded
from logesp_verify.support import machine
from logesp_verify.support.atomic import write_atomically
from logesp_verify.support.timing import MIN_ROUNDS, Call, Timing, time_interleaved, timer_of

#: The seconds that a call took in one process, by the name of the implementation or the yardstick.
Seconds = dict[str, float]

PROCESSES = 7
SAMPLE_SECONDS = 5e-3
#: A call with more work than this lasts a tenth of a second or so, and is made only once in each process.
LONG_WORK = 1e8


def settings(sweep: str) -> list[Setting]:
    """asv's points, and a training step wherever asv times the loss."""
    operations, _, *axes = getattr(timings, sweep.title()).params
    operations = [*operations, *["training"] * ("loss" in operations)]
    return list(dict.fromkeys(Setting.of_asv(*each) for each in itertools.product(operations, *axes)))


def _offered(operation: str) -> Iterator[Candidate]:
    """Those that this machine has. NumPy's single file cannot train a torch model."""
    for candidate in candidates.to_pick_from(backward=False).values():
        if not candidate.unavailable and (operation, candidate.name) != ("training", "export_numpy"):
            yield candidate


def _calls(setting: Setting, chosen: Sequence[Candidate]) -> dict[str, Call]:
    operation, rows, n, *numbers = setting
    is_training = operation == "training"
    workload = points.workload_of("loss" if is_training else operation, f"{rows}x{n}", *numbers)  # type: ignore[arg-type]
    workload = replace(workload, library="torch") if is_training else workload
    calls = {each.name: (_step if is_training else workloads.call_by)(each, workload) for each in chosen}
    return calls | (
        {YARDSTICK[operation]: workloads.yardstick_of(workload)[1]} if operation in YARDSTICK else {}
    )


def _step(candidate: Candidate, workload: Workload) -> Call:
    from logesp_verify.export.logesp_torch import topk_loss

    if candidate.kind != "single_file":
        return workloads.call_of(replace(workload, method=candidate.name))
    return workloads.training_step(
        lambda *arrays: topk_loss(arrays[0], arrays[1], workload.k, workload.tau).mean(),
        workloads.arrays_of(workload),
        workload.dtype,
    )


def measure(setting: Setting) -> Seconds:
    rows, n, k = setting.rows, setting.n, setting.k
    if k >= n:
        return {}
    chosen = [each for each in _offered(setting.operation) if points.takes(each, rows, n, k)]
    timers = {name: timer_of(call) for name, call in _calls(setting, chosen).items()}
    long = {each.name: timers.pop(each.name)(1) for each in chosen if rows * each.work(n, k) > LONG_WORK}
    samples = time_interleaved([*timers.values()], MIN_ROUNDS, sample_seconds=SAMPLE_SECONDS)
    return long | dict(zip(timers, map(statistics.median, samples), strict=True))


def measure_all() -> dict[Setting, Seconds]:
    """The first sweep has short calls only, so everything is imported before a long call is timed."""
    distinct = dict.fromkeys(setting for sweep in TIME_SWEEPS for setting in settings(sweep))
    return {setting: measure(setting) for setting in distinct}


def _points(setting: Setting, runs: Sequence[Seconds]) -> Iterator[Point]:
    def quartiles(figures: list[float]) -> Timing:
        return Timing(*map(rounded, Timing.of(figures)))

    yardstick = YARDSTICK.get(setting.operation)
    for name in filter(None, [*(each.name for each in _offered(setting.operation)), yardstick]):
        if name not in runs[0]:
            yield Point(name, *setting, value="skipped")
            continue
        low, median, high = quartiles([run[name] for run in runs])
        ratio = quartiles([run[name] / run[yardstick] for run in runs]) if yardstick else None
        yield Point(name, *setting, ratio and (*ratio,), value=median, quartiles=(low, high))


def document(runs: Sequence[Mapping[Setting, Seconds]]) -> TimesDocument:
    sweeps: dict[str, Any] = {
        sweep: [point for each in settings(sweep) for point in _points(each, [run[each] for run in runs])]
        for sweep in TIME_SWEEPS
    }
    return TimesDocument(
        command="make times",
        machine=machine.describe(),
        measured=condense.timestamp(time.time()),
        quick=False,
        processes=len(runs),
        **sweeps,
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweeps", description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    write_atomically(out, condense.dumps(document(in_fresh_processes(measure_all, PROCESSES))))


if __name__ == "__main__":
    main()
