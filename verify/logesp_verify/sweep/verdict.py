"""The evidence on a user's function, in words: a map, a checklist, and the most ordinary failure."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from logesp_verify.cases.survey import Box
from logesp_verify.judging import forms
from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.cures import cause_of
from logesp_verify.judging.judge import Outcome
from logesp_verify.judging.quantities.sample import MAX_DEVIATIONS
from logesp_verify.judging.trial import Trial
from logesp_verify.support.formatting import WIDTH, format_tau, literal
from logesp_verify.sweep.evidence import Evidence, Line
from logesp_verify.sweep.run import Record

MARKS = "✓ holds, ✗ fails, g only the gradient fails, · not checked"
LINES = ("masks", "ties", "large offsets", "huge range", "NaN and inf", "k = 0 and n", "τ = 0")
#: Of a longer result, only the worst entry is shown.
MAX_SHOWN = 8
#: A longer input is not shown.
MAX_CHARACTERS = 1200


def scope(records: Sequence[Record], evidence: Evidence | None) -> str:
    """One sentence, for one dtype."""
    outcomes = [record.outcome for record in records if record.outcome.verdict in ("passed", "failed")]
    clauses = [f"{sum(each.verdict == 'failed' for each in outcomes):,} of {len(outcomes):,} cases failed"]
    if evidence:
        clauses.append(f"safe on ordinary scores {', and '.join(_where(evidence.safe()))}")
    return "; ".join([*clauses, *remarks(records)])


def subject(records: Sequence[Record]) -> str:
    """What was checked, and to what tolerance."""
    candidate, quantity = records[0].candidate, records[0].check.quantity
    call = forms.call_text("f", quantity, candidate.form)
    if quantity.is_random or candidate.tolerance is None:
        return f"{quantity.name}, as {call}, to {MAX_DEVIATIONS} standard deviations of the counts"
    dtypes = sorted({record.check.case.dtype for record in records})
    tolerances = " and ".join(f"{candidate.tolerance.absolute(dtype):.2g} in {dtype}" for dtype in dtypes)
    return f"{quantity.name}, as {call}, to {tolerances}"


def remarks(records: Sequence[Record]) -> Iterator[str]:
    candidate, quantity = records[0].candidate, records[0].check.quantity
    measured = [record.outcome.errors for record in records if record.outcome.errors]
    bare = [errors for errors in measured if quantity.grad_measure not in errors]
    if bare and forms.in_form(quantity, candidate.form).has_gradient:
        yield "values only" if len(bare) == len(measured) else "no gradient on some cases"
    if candidate.printed:
        yield f"it prints to standard output, as in {candidate.printed[0]!r}"


def survey_lines(by_dtype: Sequence[Evidence]) -> Iterator[str]:
    survey, dtypes = by_dtype[0].survey, ", then ".join(each.dtype for each in by_dtype)
    yield "Ordinary scores: Gaussian and confident logits, also rounded to bfloat16."
    yield f"Each cell shows {dtypes}: {MARKS}."
    headings = [format_tau(tau) for tau in survey.taus]
    widths = [max(len(heading), 4) + 2 for heading in headings]
    yield f"{'n':>9}{'k':>7}   τ" + "".join(map(str.rjust, headings, widths))
    for n, k in survey.shapes:
        cells = ["".join(mark(each.at(n, k, tau)) for each in by_dtype) for tau in survey.taus]
        yield f"{n:9,}{k:7,}    " + "".join(map(str.rjust, cells, widths))
    for each in by_dtype:
        for i, where in enumerate(_where(each.safe())):
            yield f"{'' if i else f'Safe in {each.dtype}':16}{where}"

    yield ""
    yield "Hard inputs, on short rows and where ordinary scores do not fail:"
    lines = [{line.name: line for line in each.checklist()} for each in by_dtype]
    for name in LINES:
        said = [_checked(own.get(name)) for own in lines]
        if len(set(said)) > 1:
            said = [f"{each.dtype}: {text}" for each, text in zip(by_dtype, said, strict=True)]
        for i, text in enumerate(dict.fromkeys(said)):
            yield _wrapped(f"  {'' if i else name:15}{text}", " " * 19)


def mark(outcomes: Sequence[Outcome]) -> str:
    if failed := [each for each in outcomes if each.verdict == "failed"]:
        return "g" if all(each.part == "gradient" for each in failed) else "✗"
    return "✓" if any(each.verdict == "passed" for each in outcomes) else "·"


def _checked(line: Line | None) -> str:
    if line is None:
        return "not asked for"
    marks = {what: mark(outcomes) for what, outcomes in line.outcomes.items()}
    words = {"✓": "holds", "✗": "fails", "g": "the gradient fails", "·": "is not checked"}
    if len(set(marks.values())) > 1:
        return "; ".join(f"{words[own]} for {what}" for what, own in marks.items())
    if set(marks.values()) - {"·"}:
        return words[next(iter(marks.values()))]
    if marks:
        return f"not checked: {next(iter(line.outcomes.values()))[0].reason}"
    return "not judged, since ordinary scores fail there too" if line.is_obscured else "not checked"


def _where(boxes: Sequence[Box]) -> list[str]:
    def side(name: str, low: float, high: float) -> str:
        ends = [format_tau(end) if name == "τ" else f"{end:,}" for end in (low, high)]
        return f"{name} = {ends[0]}" if low == high else f"{ends[0]} ≤ {name} ≤ {ends[1]}"

    found = [", ".join(side(name, *ends) for name, ends in zip("nkτ", box, strict=True)) for box in boxes]
    return [f"for {each}" for each in found] or ["nowhere that this run can show"]


def example_lines(trial: Trial, outcome: Outcome, candidate: Candidate) -> Iterator[str]:
    """Lines of Python, with the finding in comments."""
    quantity, (scores, k, tau, operands, parameters) = trial.quantity, trial.arguments
    first = forms.ARGUMENT[trial.form]
    for name, array in zip((first, *quantity.operands), (scores, *operands), strict=True):
        rows = ", ".join(map(literal, array)) if array.ndim > 1 else ", ".join(map(str, array))
        if len(rows) > MAX_CHARACTERS:
            yield f"  # {name} has {array.size:,} numbers, which --json gives as the first failure's example."
            continue
        yield f'  {name} = np.array([{rows}], "{array.dtype}")'.replace("inf", "np.inf").replace(
            "nan", "np.nan"
        )
    function = candidate.name.rpartition(":")[2]
    yield f"  {forms.call_text(function, quantity, trial.form, *map(repr, (k, tau, *parameters)))}"
    got, right = trial.compared(candidate, outcome)
    what = (
        "the share of draws"
        if quantity.is_random
        else f"the {'gradient' if outcome.part == 'gradient' else 'result'}"
    )
    right = np.round(right, 4) if quantity.is_random else right
    if isinstance(got, str):
        yield _wrapped(f"  # It {got}.".replace("It its", "Its"), "  # ")
        got = right
    elif np.size(right) > MAX_SHOWN:
        with np.errstate(all="ignore"):
            gaps = np.where(
                np.isclose(got, right, 0, 0, equal_nan=True), 0, np.nan_to_num(abs(got - right), nan=np.inf)
            )
        place = np.unravel_index(gaps.argmax(), gaps.shape)
        got, right, what = got[place], right[place], f"entry {', '.join(map(str, place))} of {what}"
    if got is not right:
        yield f"  # {what.capitalize()} is {_shown(got)}"
        yield f"  # It should be {_shown(np.asarray(right).astype(got.dtype))}"
    if cause := cause_of(trial, outcome, candidate):
        yield _wrapped(f"The cause: {cause}", "")


def _shown(numbers: Any) -> str:
    return str(numbers) if np.ndim(numbers) == 0 else f"[{', '.join(map(_shown, numbers))}]"


def _wrapped(text: str, indent: str) -> str:
    return textwrap.fill(text, WIDTH, subsequent_indent=indent)
