"""The three answers that pick gives, and the number of calls at which each breaks even."""

import math
from collections.abc import Callable, Sequence

from logesp_verify.candidates.single_files import library_of
from logesp_verify.cases.workloads import Workload
from logesp_verify.export import module_name
from logesp_verify.judging.candidate import Candidate
from logesp_verify.pick.document import BreakEven, Choice, Choices
from logesp_verify.pick.measurement import Measurement
from logesp_verify.pick.start_up import compiles


def total_seconds(measurement: Measurement, calls: int) -> float:
    """Start-up, with any compiling, and so many calls."""
    assert measurement.start_up
    return measurement.start_up.seconds + calls * measurement.timing.median


def choices(ranked: Sequence[Measurement], workload: Workload) -> Choices:
    """The fastest a call, and the first in the ranking of each lighter kind."""
    fastest = min(ranked, key=lambda each: each.timing.median, default=None)

    def first(is_wanted: Callable[[Candidate], bool]) -> Choice | None:
        found = next((each for each in ranked if is_wanted(each.candidate)), None)
        return _choice(found, fastest, ranked, workload) if found and fastest else None

    return Choices(
        fastest=first(lambda candidate: fastest is not None and candidate is fastest.candidate),
        # Whether a user's own function compiles is not known.
        no_compiling=first(lambda candidate: candidate.kind != "outside" and not compiles(candidate)),
        single_file=first(lambda candidate: candidate.kind == "single_file"),
    )


def export_command(candidate: Candidate) -> str | None:
    library = library_of(candidate.name)
    return (
        f"logesp export {library} --out {module_name(library)}.py"
        if candidate.kind == "single_file"
        else None
    )


def _choice(own: Measurement, fastest: Measurement, ranked: Sequence[Measurement], work: Workload) -> Choice:
    if own is not fastest:
        break_even = _break_even(fastest, own, fastest)
    elif points := [point for other in ranked if (point := _break_even(own, other, other))]:
        # It has repaid its start-up once it has caught up with every other.
        last = max(points, key=lambda point: point.calls)
        break_even = BreakEven(last.against, last.calls, max(point.calls_once_compiled for point in points))
    else:
        break_even = None
    return Choice(own.candidate.name, own.candidate.code(work), export_command(own.candidate), break_even)


def _break_even(faster: Measurement, slower: Measurement, rival: Measurement) -> BreakEven | None:
    """The number of calls from which on the faster takes no more time in all, if the slower starts sooner."""
    saving = slower.timing.median - faster.timing.median
    if not (faster.start_up and slower.start_up and saving > 0):
        return None
    behind = (
        faster.start_up.seconds - slower.start_up.seconds,
        faster.start_up.loading - slower.start_up.loading,
    )
    calls, once_compiled = (max(math.ceil(seconds / saving), 1) for seconds in behind)
    return BreakEven(rival.candidate.name, calls, once_compiled) if calls > 1 else None
