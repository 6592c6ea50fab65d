"""Fold a comparison into the JSON document of docs/pick.md."""

import math
from collections.abc import Iterator

from logesp_verify.judging.tolerance import epsilon
from logesp_verify.pick.choices import choices, export_command, total_seconds
from logesp_verify.pick.comparison import Comparison
from logesp_verify.pick.document import Checked, DescribedWorkload, MethodEntry, PickDocument, SizeEntry
from logesp_verify.pick.ladder import Ladder
from logesp_verify.pick.measurement import Measurement
from logesp_verify.support import machine
from logesp_verify.support.documents import Units
from logesp_verify.support.timing import Timing, tied


def document(comparison: Comparison, command: str, calls: int | None = None) -> PickDocument:
    """The ranking is by the time of one call or, given ``calls``, of the start-up and so many."""
    ladder, tolerance, measurements, check, seconds = comparison
    work = ladder.workload
    ranked = sorted((each for each in measurements if each.qualified), key=lambda each: each.timing.median)
    if calls is not None:
        ranked.sort(key=lambda each: total_seconds(each, calls))
    # Programs pass the recommendation as method=, which a single file is not; --calls asks for any.
    eligible = [
        each for each in ranked if calls is not None or each.candidate.kind != "single_file"
    ] or ranked
    best = eligible[0].candidate if eligible else None
    ruled_out = [each for each in measurements if not each.qualified]
    return PickDocument(
        command=command,
        machine=machine.describe(),
        method=best.name if best else None,
        tied_with=[each.candidate.name for each in eligible[1:] if _ties(each, eligible[0], calls)],
        code=best.code(work) if best else None,
        export=export_command(best) if best else None,
        choices=choices(ranked, work),
        advice=[] if ranked else list(_advice(measurements, ladder)),
        workload=DescribedWorkload(
            *(work.rows, work.n, work.k, ladder.description, work.tau, work.dtype, work.quantity),
            grad=work.want_grad,
            backward=work.library == "torch",
            calls=calls,
        ),
        tol=tolerance.absolute(work.dtype),
        checked=Checked(*check.size, ladder.order(check.size.n), bool(check.on_labels)) if check else None,
        methods=[_entry(each, ladder, calls) for each in ranked + ruled_out],
        seconds=round(seconds, 1),
    )


def _ties(later: Measurement, first: Measurement, calls: int | None) -> bool:
    def timing(each: Measurement) -> Timing:
        if calls is None:
            return each.timing
        start_up = Timing.around(total_seconds(each, 0))
        return Timing(*(once + calls * call for once, call in zip(start_up, each.timing, strict=True)))

    return tied(timing(later), timing(first))


def _entry(measurement: Measurement, ladder: Ladder, calls: int | None) -> MethodEntry:
    timed, probe, start_up = measurement.qualified, measurement.probe, measurement.start_up
    return MethodEntry(
        name=measurement.candidate.name,
        status=measurement.status,
        reason=measurement.reason,
        needs=measurement.candidate.needs,
        seconds=measurement.timing.median if timed else None,
        spread=measurement.timing.spread if timed else None,
        timed_on=SizeEntry(*probe.size) if timed and probe else None,
        first_call_seconds=measurement.first_call,
        error=_error(measurement, ladder),
        promised_error=_promised_error(measurement, ladder),
        kind=measurement.candidate.kind,
        start_up_seconds=start_up.loading if start_up else None,
        compile_seconds=start_up.compiling if start_up else None,
        total_seconds=total_seconds(measurement, calls) if start_up and calls is not None else None,
    )


def _error(measurement: Measurement, ladder: Ladder) -> Units | None:
    """The worst error, on the scale of --tol. That of draws has no such scale."""
    errors = [error.units for outcome in measurement.outcomes for error in outcome.errors.values()]
    return (
        Units(max(errors) * epsilon(ladder.workload.dtype))
        if errors and not ladder.quantity.is_random
        else None
    )


def _promised_error(measurement: Measurement, ladder: Ladder) -> float | None:
    candidate, work, quantity = measurement.candidate, ladder.workload, ladder.quantity
    if candidate.kind != "method" or quantity.is_random:
        return None
    bounds = quantity.bounds(candidate.bound(work.n, work.k))
    return max(bounds[quantity.value_measure], bounds.get(quantity.grad_measure, 0)) * epsilon(work.dtype)


def _advice(measurements: list[Measurement], ladder: Ladder) -> Iterator[str]:
    """What would let some method qualify."""
    statuses = {each.status for each in measurements}
    errors = [_error(each, ladder) for each in measurements if each.status == "inaccurate"]
    if finite := [error for error in errors if error and math.isfinite(error)]:
        yield f"accept a larger error: --tol {1.1 * min(finite):.2g} would do"  # 1.1: never rounded down
    if errors and ladder.workload.dtype == "float32":
        yield "compute in float64: --dtype float64"
    if "excluded" in statuses:
        yield "take a dependency that --without leaves out"
    if "unavailable" in statuses:
        yield "provide what an unavailable method needs"
    if statuses & {"refused", "too_slow", "failed"} or len(errors) > len(finite):
        yield "allow other methods, or try a smaller n or k"
    if "unchecked" in statuses:
        yield "try other rows, or another τ"
