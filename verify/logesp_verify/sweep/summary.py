"""Fold a sweep's records into the JSON document of docs/verification.md."""

import shlex
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
from msgspec import UNSET

from logesp_verify.cases.axes import AXES
from logesp_verify.cases.plan import DTYPES
from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.judge import VERDICTS, Error, Outcome
from logesp_verify.judging.quantities import BY_NAME
from logesp_verify.judging.trial import Trial
from logesp_verify.support import machine
from logesp_verify.support.documents import Units
from logesp_verify.sweep import verdict
from logesp_verify.sweep.document import (
    CandidateEntry,
    Cell,
    Closest,
    Counts,
    Finding,
    ResultEntry,
    Scores,
    Span,
    VerifyDocument,
    holds_down_to,
)
from logesp_verify.sweep.evidence import Evidence, example_of, most_ordinary_first
from logesp_verify.sweep.run import Check, Record, Sweep

Key = TypeVar("Key")
Examples: TypeAlias = dict[tuple[str, Check], tuple[Trial, Outcome] | None]

#: Failures kept for each candidate, quantity and dtype. The counts cover them all.
MAX_FAILURES = 3


class Summary(NamedTuple):
    document: VerifyDocument
    #: By the name of each of the user's functions, the lines that give the evidence on it.
    verdicts: dict[str, list[str]]


def summarise(
    sweep: Sweep, records: Sequence[Record], command: str, start: float, terms: Sequence[str] = ()
) -> Summary:
    """``start`` is the run's ``perf_counter``. The candidates are called again, to shrink their failures.

    ``terms`` are the options, besides a case's own, that a command needs to repeat a finding.
    """
    sample, terms = sweep.selection.sample, [*terms, *(["--full"] if sweep.selection.full else [])]
    counts = _counts(record for record in records if sweep.decides(record.candidate))
    names, quantities = [candidate.name for candidate in sweep.candidates], list(BY_NAME)
    groups = _group(
        records,
        lambda r: (
            names.index(r.candidate.name),
            quantities.index(r.check.quantity.name),
            r.check.case.dtype,
        ),
    )
    examples: Examples = {}
    results = [_result(sweep, groups[key], terms, examples) for key in sorted(groups)]
    outside = _group((r for r in records if r.candidate.kind == "outside"), lambda r: r.candidate.name)
    verdicts = {name: [*_verdict(sweep, own, terms, examples)] for name, own in outside.items()}
    document = VerifyDocument(
        command=command,
        machine=machine.describe(),
        status="failed" if counts.failed else "passed" if counts.passed else "nothing_checked",
        counts=counts,
        seconds=round(time.perf_counter() - start, 1),
        seed=sweep.selection.seed,
        scores=Scores(sample.description, list(sample.rows), sample.total) if sample else None,
        taus=sorted({check.case.tau for check in sweep.checks}, reverse=True),
        candidates=[_entry(sweep, candidate, records) for candidate in sweep.candidates],
        results=results,
    )
    return Summary(document, verdicts)


def _verdict(
    sweep: Sweep, records: Sequence[Record], terms: Sequence[str], examples: Examples
) -> Iterator[str]:
    candidate, by_dtype = records[0].candidate, _group(records, lambda record: record.check.case.dtype)
    yield "; ".join([f"{candidate.name}: {verdict.subject(records)}", *verdict.remarks(records)]) + "."
    if sweep.survey:
        yield from verdict.survey_lines(
            [Evidence(sweep.survey, by_dtype[dtype]) for dtype in sorted(by_dtype)]
        )
    for record in _failed(records)[:1]:
        yield ""
        if example := examples[candidate.name, record.check]:
            yield "The most ordinary failure, made small:"
            yield from verdict.example_lines(*example, candidate)
        else:
            yield f"The most ordinary failure: it {record.outcome.reason}."
        yield "To repeat the case that it came from:"
        yield f"  {_repeat_command(record, terms)}"


def _failed(records: Iterable[Record]) -> list[Record]:
    return most_ordinary_first(record for record in records if record.outcome.verdict == "failed")


def _entry(sweep: Sweep, candidate: Candidate, records: Sequence[Record]) -> CandidateEntry:
    tolerance, checked = candidate.tolerance, dict.fromkeys(check.quantity for check in sweep.checks)
    own = [record for record in records if record.candidate is candidate]
    shared = {record.check.quantity for record in own if record.outcome.is_shared}
    return CandidateEntry(
        name=candidate.name,
        kind=candidate.kind,
        decides=sweep.decides(candidate),
        everyday_only=sweep.everyday_only(candidate),
        unavailable=candidate.unavailable,
        tol={dtype: tolerance.absolute(dtype) for dtype in DTYPES} if tolerance else None,
        shared_code=[q.name for q in checked if q in shared],
        coverage=_coverage(own),
    )


def _coverage(records: Sequence[Record]) -> dict[str, Span]:
    judged = [record for record in records if record.outcome.verdict in ("passed", "failed")]
    groups = _group(judged, lambda record: (record.check.quantity, record.check.case.dtype))
    spans = {}
    for axis in AXES if judged else ():
        values = [[axis.of(record.check.case) for record in group] for group in groups.values()]
        reach = min(axis.reach(own) or 0 for own in values)
        spans[axis.name] = Span(min(map(min, values)), max(map(max, values)), reach or None)
    return spans


def _repeat_command(record: Record, terms: Sequence[str]) -> str:
    only = ["--method", record.candidate.name, "--only", record.check.quantity.name]
    if record.candidate.kind != "outside":
        terms = [
            term
            for term in terms
            if term.partition("=")[0] not in ("--torch", "--jax", "--timeout", "--form")
        ]
    return shlex.join(["logesp", "verify", *only, *record.check.case.options(), *terms])


def _result(sweep: Sweep, records: Sequence[Record], terms: Sequence[str], examples: Examples) -> ResultEntry:
    by_tau = _group(records, lambda record: record.check.case.tau)
    cells = [_cell(tau, by_tau[tau]) for tau in sorted(by_tau, reverse=True)]
    by_verdict = _group(records, lambda record: record.outcome.verdict)
    failed = _failed(records)
    worst = max(
        (record for record in records if record.outcome.errors),
        key=lambda record: record.outcome.excess,
        default=None,
    )
    candidate, (case, quantity, *_), _ = records[0]
    is_outside = candidate.kind == "outside"
    evidence = Evidence(sweep.survey, records) if is_outside and sweep.survey else None
    return ResultEntry(
        method=candidate.name,
        quantity=quantity.name,
        dtype="float32" if case.dtype == "float32" else "float64",
        counts=_counts(records),
        holds_down_to=holds_down_to(cells),
        scope=verdict.scope(records, evidence) if is_outside else None,
        by_tau=cells,
        worst=_finding(sweep, worst, terms, examples) if worst else None,
        failures=[_finding(sweep, record, terms, examples) for record in failed[:MAX_FAILURES]],
        failed_families=dict(Counter(record.check.case.family for record in failed)),
        unchecked={
            name: group[0].outcome.reason
            for name, group in by_verdict.items()
            if name not in ("passed", "failed")
        },
        closest=_closest(records),
        safe=[box._asdict() for box in (evidence.safe() if evidence else ())] if is_outside else UNSET,
    )


def _cell(tau: float, records: Sequence[Record]) -> Cell:
    errors: dict[str, Units] = {}
    for record in records:
        for measure, error in record.outcome.errors.items():
            errors[measure] = max(errors.get(measure, Units()), _rounded(error.units))
    counts = _counts(records)
    parts = Counter(record.outcome.part for record in records)
    return Cell(tau, counts.passed, counts.failed, errors, parts["gradient"], parts["value"])


def _closest(records: Sequence[Record]) -> dict[str, Closest]:
    worst: dict[str, Error] = {}
    for record in records:
        for measure, error in record.outcome.errors.items():
            worst[measure] = max(worst.get(measure, error), error, key=lambda each: each.excess)
    return {measure: Closest(_rounded(error.units), Units(error.bound)) for measure, error in worst.items()}


def _finding(sweep: Sweep, record: Record, terms: Sequence[str], examples: Examples) -> Finding:
    case, outcome = record.check.case, record.outcome
    finding = Finding(
        case.family, case.n, case.k, case.tau, outcome.reason or None, _repeat_command(record, terms)
    )
    finding.batch, finding.own_labels, row = case.batch, case.own_labels, outcome.row
    if outcome.errors:
        measure, error = max(outcome.errors.items(), key=lambda item: item[1].excess)
        if outcome.verdict == "passed" or error.excess > 1:  # otherwise the fault lies elsewhere
            row, finding.measure = error.row, measure
            finding.error, finding.bound = _rounded(error.units), Units(error.bound)
    finding.row = None if row is None else case.row_number(row)
    key = record.candidate.name, record.check
    if outcome.verdict == "failed" and key not in examples:
        examples[key] = example_of(sweep, record)
    if example := examples.get(key):
        got, right = (np.asarray(each).tolist() for each in example[0].compared(record.candidate, example[1]))
        keywords = {
            name: each for name, each in example[0].keywords().items() if name not in ("dtype", "quantity")
        }
        finding.example = keywords | {"got": got, "expected": right}
    return finding


def _rounded(units: float) -> Units:
    return Units(f"{units:.3g}")


def _counts(records: Iterable[Record]) -> Counts:
    counts = Counter(record.outcome.verdict for record in records)
    return Counts(**{name: counts[name] for name in VERDICTS})


def _group(records: Iterable[Record], key: Callable[[Record], Key]) -> dict[Key, list[Record]]:
    groups = defaultdict(list)
    for record in records:
        groups[key(record)].append(record)
    return dict(groups)
