"""Fold a sweep's records into the JSON document of docs/verification.md."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from logesp_verify.cases.plan import DTYPES
from logesp_verify.judging.judge import VERDICTS
from logesp_verify.support import machine, strict_json
from logesp_verify.support.strict_json import Json
from logesp_verify.sweep.diagnosis import scope
from logesp_verify.sweep.run import Record, Sweep

Key = TypeVar("Key")

#: Failures kept for each candidate, quantity and dtype. The counts cover them all.
MAX_FAILURES = 3


def document(
    sweep: Sweep, records: Sequence[Record], command: str, seconds: float, terms: Sequence[str] = ()
) -> Json:
    """``terms`` are the options, besides a case's own, that a command needs to repeat a finding."""
    sample, terms = sweep.selection.sample, [*terms, *(["--full"] if sweep.selection.full else [])]
    counted = _counts(record for record in records if sweep.decides(record.candidate))
    results = _group(records, lambda r: (r.candidate.name, r.task.quantity, r.task.case.dtype))
    names = [candidate.name for candidate in sweep.candidates]
    content = {
        "format": strict_json.FORMAT,
        "kind": "verify",
        "status": "failed" if counted["failed"] else "passed" if counted["passed"] else "nothing_checked",
        "counts": counted,
        "command": command,
        "seconds": round(seconds, 1),
        "machine": machine.describe(),
        "scores": sample and {"description": sample.description, "rows": sample.rows, "total": sample.total},
        "taus": sorted({task.case.tau for task in sweep.tasks}, reverse=True),
        "candidates": [
            {
                "name": candidate.name,
                "kind": candidate.kind,
                "decides": sweep.decides(candidate),
                "everyday_only": sweep.everyday_only(candidate),
                "unavailable": candidate.unavailable,
                "tol": candidate.tolerance
                and {dtype: candidate.tolerance.absolute(dtype) for dtype in DTYPES},
            }
            for candidate in sweep.candidates
        ],
        "results": [
            _result(results[key], terms)
            for key in sorted(results, key=lambda key: (names.index(key[0]), key))
        ],
    }
    encoded: Json = strict_json.encode(content)
    return encoded


def _repeat_command(record: Record, terms: Sequence[str]) -> str:
    only = ["--method", record.candidate.name, "--only", record.task.quantity]
    if record.candidate.kind != "outside":
        terms = [term for term in terms if term.partition("=")[0] not in ("--torch", "--timeout")]
    return shlex.join(["logesp", "verify", *only, *record.task.case.options(), *terms])


def _result(records: Sequence[Record], terms: Sequence[str]) -> Json:
    by_tau = _group(records, lambda record: record.task.case.tau)
    cells = [_cell(tau, by_tau[tau]) for tau in sorted(by_tau, reverse=True)]
    by_verdict = _group(records, lambda record: record.outcome.verdict)
    failed = by_verdict.get("failed", [])
    worst = max((record for record in records if record.outcome.errors), key=_excess, default=None)
    # The failures easiest to study come first: mild τ, short rows.
    shown = sorted(failed, key=lambda record: (-record.task.case.tau, record.task.case.n))[:MAX_FAILURES]
    return {
        "method": records[0].candidate.name,
        "quantity": records[0].task.quantity,
        "dtype": records[0].task.case.dtype,
        "counts": _counts(records),
        "holds_down_to": _holds_down_to(cells),
        "scope": scope(records) if records[0].candidate.kind == "outside" else None,
        "by_tau": cells,
        "worst": worst and _finding(worst, terms),
        "failures": [_finding(record, terms) for record in shown],
        "failed_families": dict(Counter(record.task.case.family for record in failed)),
        "unchecked": {
            verdict: group[0].outcome.reason
            for verdict, group in by_verdict.items()
            if verdict not in ("passed", "failed")
        },
    }


def _cell(tau: float, records: Sequence[Record]) -> Json:
    errors: dict[str, float] = {}
    for record in records:
        for measure, error in record.outcome.errors.items():
            errors[measure] = max(errors.get(measure, 0.0), _rounded(error.units))
    counts = _counts(records)
    return {"tau": tau, "passed": counts["passed"], "failed": counts["failed"], "errors": errors}


def _holds_down_to(cells: Iterable[Json]) -> float | None:
    """The smallest τ that passed with no failure at it or above it."""
    smallest = None
    for cell in cells:
        if cell["failed"]:
            break
        if cell["passed"]:
            smallest = cell["tau"]
    return smallest


def _finding(record: Record, terms: Sequence[str]) -> Json:
    case, errors = record.task.case, record.outcome.errors
    finding = {"family": case.family, "n": case.n, "k": case.k, "tau": case.tau}
    if errors:
        measure, error = max(errors.items(), key=lambda item: item[1].excess)
        if record.outcome.verdict == "passed" or error.excess > 1:  # otherwise the fault lies elsewhere
            finding["row"] = case.row_number(error.row)
            finding |= {"measure": measure, "error": _rounded(error.units), "bound": error.bound}
    return {**finding, "reason": record.outcome.reason or None, "command": _repeat_command(record, terms)}


def _excess(record: Record) -> float:
    return max(error.excess for error in record.outcome.errors.values())


def _rounded(units: float) -> float:
    return float(f"{units:.3g}")


def _counts(records: Iterable[Record]) -> dict[str, int]:
    counts = Counter(record.outcome.verdict for record in records)
    return {verdict: counts[verdict] for verdict in VERDICTS}


def _group(records: Iterable[Record], key: Callable[[Record], Key]) -> dict[Key, list[Record]]:
    groups = defaultdict(list)
    for record in records:
        groups[key(record)].append(record)
    return dict(groups)
