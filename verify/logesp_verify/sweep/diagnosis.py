"""Say in plain words where a function can be used.

Ordinary cases fix a range of τ. Each failure within that range is then blamed on what sets its case apart.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence

from logesp_verify.cases.case import Case
from logesp_verify.support.formatting import format_tau
from logesp_verify.sweep.run import Record, Sweep

SYMPTOMS = {
    "error": "errors above the tolerance",
    "nonfinite": "a wrong NaN or infinity",
    "law": "a broken law",
    "exception": "an exception",
    "form": "a result of the wrong shape or type",
    "write": "a write to its input",
    "hang": "a hang",
    "crash": "a crash",
}
HARD_FAMILIES = {
    "masks": "masked scores",
    "groups": "masked scores",
    "special": "NaN or infinite scores",
    "sentinels": "sentinels such as −1e9",
    "huge_range": "scores near overflow",
    "offset": "scores far from 0",
    "heavy_tails": "widely spread scores",
    "drift": "scores built to repeat one rounding error",
}
ORDINARY_K, ORDINARY_N = 11, 1000


def scope(sweep: Sweep, records: Sequence[Record]) -> str:
    """One sentence, from the records of one candidate, quantity and dtype."""
    judged = [
        r for r in records if r.outcome.verdict in ("passed", "failed") and r.outcome.symptom != "print"
    ]
    if sweep.policies[records[0].candidate.name].abandoned:
        seen = f", having shown {_symptom(judged)}" if _failures(judged) else ""
        return f"not established: it was abandoned{seen}"
    clauses = list(_where_it_holds(judged)) if judged else ["not checked"]
    return "; ".join([*clauses, *_caveats(records)])


def _where_it_holds(records: Sequence[Record]) -> Iterator[str]:
    ordinary = [record for record in records if not _traits(record.check.case)] or records
    taus = sorted({record.check.case.tau for record in ordinary})
    spoilt = {record.check.case.tau for record in _failures(ordinary)}
    runs = [list(run) for bad, run in itertools.groupby(taus, spoilt.__contains__) if not bad]
    if not runs:
        yield f"holds at no τ tried: {_symptom(ordinary)}"
        return
    good = max(runs, key=lambda run: (1.0 in run, len(run)))  # the range that people use, if there is one
    low, high = (good[0], good[-1]) if spoilt else (0, math.inf)
    within = [record for record in _failures(records) if low <= record.check.case.tau <= high]
    yield f"holds {'on ordinary scores ' if within else ''}{_range(good, taus)}"
    if spoilt:
        yield f"{_symptom(ordinary)} at {'some ' if len(runs) > 1 else ''}other τ"
    yield from _blame(within)


def _blame(within: Sequence[Record]) -> Iterator[str]:
    """A failure is put down to the fewest traits that have failed by themselves."""
    blamed: dict[tuple[str, ...], list[Record]] = {}
    for record in sorted(within, key=lambda record: len(_traits(record.check.case))):
        traits = _traits(record.check.case)
        culprit = next((known for known in blamed if set(known) <= set(traits)), traits)
        blamed.setdefault(culprit, []).append(record)
    by_symptom: dict[str, list[str]] = {}
    for traits, failures in blamed.items():
        by_symptom.setdefault(_symptom(failures), []).append(" with ".join(traits) or "some ordinary scores")
    for symptom, culprits in by_symptom.items():
        yield f"{symptom} on {', on '.join(culprits)}"


def _traits(case: Case) -> tuple[str, ...]:
    """What sets a case apart from the ordinary."""
    traits = (
        HARD_FAMILIES.get(case.family),
        "k = 0" if case.k == 0 else "k = n" if case.k == case.n else None,
        f"k above {ORDINARY_K}" if ORDINARY_K < case.k < case.n else None,
        f"n above {ORDINARY_N:,}" if case.n > ORDINARY_N else None,
    )
    return tuple(filter(None, traits))


def _range(good: Sequence[float], taus: Sequence[float]) -> str:
    low, high = format_tau(good[0]), format_tau(good[-1])
    if len(good) == 1:
        return f"at τ = {low}"
    if len(good) == len(taus):
        return f"at every τ tried, from {low} to {high}"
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


def _symptom(records: Sequence[Record]) -> str:
    """The commonest among the failures."""
    ((symptom, _),) = Counter(record.outcome.symptom for record in _failures(records)).most_common(1)
    return SYMPTOMS[symptom]
