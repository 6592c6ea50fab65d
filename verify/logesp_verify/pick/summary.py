"""Fold a comparison into the JSON document of docs/pick.md."""

import math
from collections.abc import Iterator

from logesp_verify.judging.tolerance import epsilon
from logesp_verify.pick.comparison import Comparison
from logesp_verify.pick.document import Checked, DescribedWorkload, MethodEntry, PickDocument, SizeEntry
from logesp_verify.pick.ladder import Ladder
from logesp_verify.pick.measurement import Measurement
from logesp_verify.support import machine
from logesp_verify.support.documents import Units
from logesp_verify.support.timing import tied


def document(comparison: Comparison, command: str) -> PickDocument:
    ladder, tolerance, measurements, checked, seconds = comparison
    work = ladder.workload
    ranked = sorted((each for each in measurements if each.qualified), key=lambda each: each.timing.median)
    ruled_out = [each for each in measurements if not each.qualified]
    return PickDocument(
        command=command,
        machine=machine.describe(),
        method=ranked[0].candidate.name if ranked else None,
        tied_with=[each.candidate.name for each in ranked[1:] if tied(each.timing, ranked[0].timing)],
        code=ranked[0].candidate.code(work) if ranked else None,
        advice=[] if ranked else list(_advice(measurements, ladder)),
        workload=DescribedWorkload(
            work.rows, work.n, work.k, ladder.description, work.tau, work.dtype, work.quantity, work.want_grad
        ),
        tol=tolerance.absolute(work.dtype),
        checked=Checked(*checked, ladder.order(checked.n)) if checked else None,
        methods=[_entry(each, ladder) for each in ranked + ruled_out],
        seconds=round(seconds, 1),
    )


def _entry(measurement: Measurement, ladder: Ladder) -> MethodEntry:
    timed, probe = measurement.qualified, measurement.probe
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
    )


def _error(measurement: Measurement, ladder: Ladder) -> Units | None:
    """The worst error, on the scale of --tol."""
    if measurement.outcome is None or not measurement.outcome.errors:
        return None
    worst = max(error.units for error in measurement.outcome.errors.values())
    return Units(worst * epsilon(ladder.workload.dtype))


def _promised_error(measurement: Measurement, ladder: Ladder) -> float | None:
    candidate, work, quantity = measurement.candidate, ladder.workload, ladder.quantity
    if candidate.kind != "method":
        return None
    bounds = quantity.bounds(candidate.bound(work.n, work.k))
    return max(bounds[quantity.value_measure], bounds[quantity.grad_measure]) * epsilon(work.dtype)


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
