"""Fold a contest's result into the JSON document of docs/pick.md."""

import math
from collections.abc import Iterator

from logesp_verify.judging.tolerance import epsilon
from logesp_verify.pick.comparison import Result
from logesp_verify.pick.measurement import Standing
from logesp_verify.support import machine, strict_json
from logesp_verify.support.strict_json import Json
from logesp_verify.support.timing import tied


def document(result: Result, command: str) -> Json:
    workload, checked = result.workload, result.checked
    ranked = sorted((each for each in result.standings if each.qualified), key=lambda each: each.seconds)
    ruled_out = [each for each in result.standings if not each.qualified]
    content = {
        "format": strict_json.FORMAT,
        "kind": "pick",
        "method": ranked[0].entrant.candidate.name if ranked else None,
        "tied_with": [each.entrant.candidate.name for each in ranked[1:] if tied(each, ranked[0])],
        "code": ranked[0].entrant.code(workload) if ranked else None,
        "advice": [] if ranked else list(_advice(result)),
        "workload": {
            "description": workload.description,
            **workload.size._asdict(),
            "k": workload.k,
            "tau": workload.tau,
            "dtype": workload.dtype,
            "quantity": workload.quantity,
            "grad": workload.want_grad,
        },
        "tol": result.tolerance.absolute(workload.dtype),
        "checked": checked and {**checked._asdict(), "k": workload.order(checked.n)},
        "methods": [_entry(each, result) for each in ranked + ruled_out],
        "command": command,
        "seconds": round(result.seconds, 1),
        "machine": machine.describe(),
    }
    encoded: Json = strict_json.encode(content)
    return encoded


def _entry(standing: Standing, result: Result) -> Json:
    timed, probe = standing.qualified, standing.probe
    return {
        "name": standing.entrant.candidate.name,
        "status": standing.status,
        "reason": standing.reason,
        "needs": standing.entrant.needs,
        "seconds": standing.seconds if timed else None,
        "spread": (standing.quartiles[1] - standing.quartiles[0]) / standing.seconds if timed else None,
        "timed_on": probe.size._asdict() if timed and probe else None,
        "first_call_seconds": standing.first_call,
        "error": _error(standing, result),
        "promised_error": _promised_error(standing, result),
    }


def _error(standing: Standing, result: Result) -> float | None:
    """The worst error, on the scale of --tol."""
    if standing.outcome is None or not standing.outcome.errors:
        return None
    return max(error.units for error in standing.outcome.errors.values()) * epsilon(result.workload.dtype)


def _promised_error(standing: Standing, result: Result) -> float | None:
    candidate, workload = standing.entrant.candidate, result.workload
    if candidate.kind != "method":
        return None
    bound = candidate.bound(workload.size.n)
    units = (bound.value, bound.grad) if workload.quantity == "F" else (bound.loss, bound.loss_grad)
    return max(units) * epsilon(workload.dtype)


def _advice(result: Result) -> Iterator[str]:
    """What would let some method qualify."""
    statuses = {standing.status for standing in result.standings}
    errors = [_error(each, result) for each in result.standings if each.status == "inaccurate"]
    if finite := [error for error in errors if error and math.isfinite(error)]:
        yield f"accept a larger error: --tol {1.1 * min(finite):.2g} would do"  # 1.1: never rounded down
    if errors and result.workload.dtype == "float32":
        yield "compute in float64: --dtype float64"
    if "excluded" in statuses:
        yield "take a dependency that --without leaves out"
    if "unavailable" in statuses:
        yield "provide what an unavailable method needs"
    if statuses & {"refused", "too_slow", "failed"} or len(errors) > len(finite):
        yield "let other methods enter, or try a smaller n or k"
    if "unchecked" in statuses:
        yield "try other rows, or another τ"
