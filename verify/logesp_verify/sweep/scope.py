"""Say in plain words where a function can be used."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from logesp_verify.cases.axes import TAU
from logesp_verify.cases.case import FAMILY_ROWS
from logesp_verify.cases.covering import FAMILY
from logesp_verify.support.formatting import format_tau
from logesp_verify.sweep.causes import HARD_FAMILIES, Cause
from logesp_verify.sweep.diagnosis import diagnose
from logesp_verify.sweep.run import Record, Sweep

SYMPTOMS = {
    "error": "errors above the tolerance",
    "gradient": "errors above the tolerance in the gradient",
    "mass": "small errors in the gradient that add up",
    "nonfinite": "a wrong NaN or infinity",
    "law": "a broken law",
    "exception": "an exception",
    "form": "a result of the wrong shape or type",
    "write": "a write to its input",
    "hang": "a hang",
    "crash": "a crash",
}


def scope(sweep: Sweep, records: Sequence[Record]) -> str:
    """One sentence, from the records of one candidate, quantity and dtype."""
    judged = [
        r for r in records if r.outcome.verdict in ("passed", "failed") and r.outcome.symptom != "print"
    ]
    if sweep.policies[records[0].candidate.name].abandoned:
        seen = f", having shown {_symptom(judged)}" if _failures(judged) else ""
        return f"not established: it was abandoned{seen}"
    clauses = list(_where_it_holds(sweep, judged)) if judged else ["not checked"]
    return "; ".join([*clauses, *_caveats(records)])


def _where_it_holds(sweep: Sweep, records: Sequence[Record]) -> Iterator[str]:
    """First the sizes at which it fails; then the τ at which it otherwise holds; then the other causes."""
    causes, unexplained = diagnose(sweep, _failures(records))
    by_size = [cause for cause in causes if not cause.trait and cause.limits.keys() - {TAU.name}]
    by_tau = [cause for cause in causes if not cause.trait and cause.limits.keys() == {TAU.name}]
    by_scores = [cause for cause in causes if cause.trait]
    yield from (_sentence(cause, records) for cause in by_size)

    explained = {record.check for cause in by_size + by_scores for record in cause.failures}
    rest = [record for record in records if record.check not in explained]
    rest = [record for record in rest if record.check.case.family not in HARD_FAMILIES] or rest
    general = [cause for cause in causes if not cause.trait and cause not in by_size]
    holds = _range_of_tau(rest, general, is_qualified=bool(by_size or by_scores or unexplained))
    if holds:
        yield f"{'otherwise ' if by_size else ''}holds {'on ordinary scores ' if by_scores else ''}{holds}"
    elif not by_size:
        yield f"holds at no τ tried: {_symptom(records)}"
    yield from (_sentence(cause, records) for cause in by_tau)

    traits: dict[str, list[str]] = {}
    for cause in by_scores:
        where = f"{cause.trait} for {cause.region()}" if cause.limits else f"{cause.trait}"
        traits.setdefault(_symptom(cause.failures), []).append(where)
    yield from (f"{symptom} on {', on '.join(where)}" for symptom, where in traits.items())
    if unexplained:
        yield f"{_symptom(unexplained)} in {len(unexplained):,} further cases"


def _sentence(cause: Cause, records: Sequence[Record]) -> str:
    """It says "most" or "some" if a case in the region passed although an error would have shown."""
    within = [
        record.outcome.verdict == "failed"
        for record in records
        for case in [record.check.case]
        if case.family == FAMILY and case.rows >= FAMILY_ROWS and case.tau >= TAU.low and cause.covers(case)
    ]
    is_whole = all(within) or cause.limits.keys() == {TAU.name}
    share = "" if is_whole else f"in {'most' if 2 * sum(within) > len(within) else 'some'} cases "
    return f"fails {share}for {cause.region()} ({_symptom(cause.failures)})"


def _range_of_tau(records: Sequence[Record], causes: Sequence[Cause], is_qualified: bool) -> str | None:
    taus = sorted({record.check.case.tau for record in records})
    spoilt = {record.check.case.tau for record in _failures(records)}
    spoilt |= {
        record.check.case.tau
        for record in records
        for cause in causes
        if cause.surely_covers(record.check.case)
    }
    runs = [list(run) for bad, run in itertools.groupby(taus, spoilt.__contains__) if not bad]
    if not runs:
        return None
    good = max(runs, key=lambda run: (1.0 in run, len(run)))  # the range that people use, if there is one
    low, high = format_tau(good[0]), format_tau(good[-1])
    if len(good) == 1:
        return f"at τ = {low}"
    if len(good) == len(taus):
        return f"for τ from {low} to {high}" if is_qualified else f"at every τ tried, from {low} to {high}"
    return f"for τ ≥ {low}" if good[-1] == taus[-1] else f"for {low} ≤ τ ≤ {high}"


def _caveats(records: Sequence[Record]) -> Iterator[str]:
    passed = [record.outcome.errors for record in records if record.outcome.verdict == "passed"]
    if bare := [errors for errors in passed if records[0].check.quantity.grad_measure not in errors]:
        yield "values only" if len(bare) == len(passed) else "no gradient on some cases"
    if any(record.outcome.symptom == "print" for record in records):
        yield "prints to standard output"
    if skipped := sum(record.outcome.verdict in ("left_out", "declined") for record in records):
        yield f"{skipped:,} of {len(records):,} cases not checked"


def _failures(records: Sequence[Record]) -> list[Record]:
    return [record for record in records if record.outcome.verdict == "failed"]


def _own_symptom(record: Record) -> str:
    outcome = record.outcome
    if outcome.symptom != "error" or outcome.part != "gradient":
        return outcome.symptom
    return "gradient" if outcome.errors[record.check.quantity.grad_measure].excess > 1 else "mass"


def _symptom(records: Sequence[Record]) -> str:
    """The commonest among the failures."""
    ((symptom, _),) = Counter(map(_own_symptom, _failures(records))).most_common(1)
    return SYMPTOMS[symptom]
