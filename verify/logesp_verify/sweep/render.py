"""A verify document as one screen of text. This measures nothing."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TypeAlias

from msgspec.structs import replace
from rich.console import Console

from logesp_verify.cases.axes import AXES, REST, TAU, Axis, K, N
from logesp_verify.judging.quantities import BY_NAME
from logesp_verify.support.formatting import format_tau, number, printed
from logesp_verify.sweep.document import Finding, ResultEntry, Span, VerifyDocument
from logesp_verify.sweep.run import Record, Sweep
from logesp_verify.sweep.table import LEGEND, error_table

Verdicts: TypeAlias = dict[str, list[str]]

MAX_FAILURES = 4
#: A run of several methods with more cases than this gets one note in place of many.
BRIEF_FROM = 5000
UNCHECKED = {"refused": "refused", "left_out": "left out", "declined": "declined by the reference"}


def render(
    document: VerifyDocument, colour: bool = False, verdicts: Verdicts | None = None, has_map: bool = False
) -> str:
    """A function's verdict takes the place of its failures; and if it has a map, of its rows in the table."""
    return printed(partial(_draw, document, verdicts or {}, has_map), colour)


def _draw(document: VerifyDocument, verdicts: Verdicts, has_map: bool, console: Console) -> None:
    if scores := document.scores:
        console.print(scores.description)
        if len(scores.rows) < scores.total:
            sampled = f"{len(scores.rows)} of {scores.total:,} rows"
            console.print(f"Sampled {sampled}, evenly spaced; --rows sets how many.")
    others = replace(document, results=[each for each in document.results if each.method not in verdicts])
    if (tabled := others if has_map else document).results:
        console.print(LEGEND, style="dim")
        console.print(error_table(tabled))
    # The whole plan leaves out cases as a matter of course, and the JSON lists them.
    is_brief = sum(each.decides for each in document.candidates) > 1 and document.counts.passed > BRIEF_FROM
    for note in [_brief_note(document)] if is_brief else [*_coverage(document), *_notes(document)]:
        console.print(note)
    for description, command in _failures(others):
        console.print(description, style="red")
        console.print(f"  {command}", soft_wrap=True)  # a wrapped command could not be pasted
    for lines in verdicts.values():
        for line in ("", *lines):
            console.print(line, soft_wrap=line.startswith("  "))
    console.print(_conclusion(document), style="bold green" if document.status == "passed" else "bold red")
    if not verdicts and document.status != "nothing_checked":
        console.print(_answer(document))


def early_verdicts(sweep: Sweep, records: Sequence[Record]) -> Iterator[str]:
    """A line for each candidate of a stage that has just ended."""
    for candidate in filter(sweep.decides, sweep.candidates):
        own = [r for r in records if r.candidate is candidate and r.outcome.verdict in ("passed", "failed")]
        if not own:
            continue
        quantities = ", ".join(name for name in BY_NAME if name in {r.check.quantity.name for r in own})
        failed = sum(record.outcome.verdict == "failed" for record in own)
        verdict = f"failed {failed:,} of {len(own):,}" if failed else f"passed all {len(own):,}"
        yield f"{candidate.name} {verdict} cases of {quantities}"


def _answer(document: VerifyDocument) -> str:
    """What is stable as τ falls, in one sentence."""
    clauses, sound, baselines = [], dict[str, list[str]](), []
    for each in document.candidates:
        cells = [cell for result in document.results_of(each.name) for cell in result.by_tau]
        failed, passed = (
            [cell.tau for cell in cells if cell.failed],
            [cell.tau for cell in cells if cell.passed],
        )
        if each.everyday_only and cells:
            baselines.append(max(failed, default=-1.0))
        elif each.decides and failed:
            clauses.append(f"{each.name} first fails at τ = {format_tau(max(failed))}")
        elif each.decides and passed:
            high, low = format_tau(max(passed)), format_tau(min(passed))
            where = f"τ = {low}" if high == low else f"every τ that was tried, from {high} down to {low}"
            sound.setdefault(where, []).append(each.name)
    for where, names in sound.items():
        who = ", ".join(names) if clauses or len(sound) > 1 else f"All {len(names)} methods"
        clauses.append(f"{who} hold at {where}" if len(names) > 1 else f"{names[0]} holds at {where}")
    if min(baselines, default=-1) >= 0:
        tau = format_tau(min(baselines))
        clauses.append(f"the textbook baselines have all failed by τ = {tau}, on ordinary scores")
    return "; ".join(clauses) + "."


def _brief_note(document: VerifyDocument) -> str:
    absent = ", ".join(each.name for each in document.candidates if each.unavailable)
    rest = "Slower methods get fewer cases, and sample's errors are standard deviations; --json has the rest."
    return " ".join([*[*_coverage(document)][:1], *[f"Unavailable here: {absent}."] * bool(absent), rest])


def _coverage(document: VerifyDocument) -> Iterator[str]:
    """What the run covered, and who fell short of that."""
    covered = {each.name: each.coverage for each in document.candidates if each.decides and each.coverage}
    if not covered or document.scores:
        return
    spans = {axis: [own[axis.name] for own in covered.values()] for axis in AXES}
    reach = {axis: max(span.no_gap_to or 0 for span in own) for axis, own in spans.items()}
    if any(reach[axis] < axis.high for axis in AXES if axis is not TAU):
        ranges = (_range(axis, own) for axis, own in spans.items() if axis in (N, K, TAU))
        yield f"Covered, with seed {document.seed}: {', '.join(ranges)}. Sizes between may have been missed."
        return
    sizes = ", ".join(f"{axis.name} to {axis.high:,}" for axis in AXES if axis is not TAU)
    steps = f" (in steps of at most {TAU.gap}× above {format_tau(TAU.low)})" if reach[TAU] == TAU.high else ""
    taus = _range(TAU, spans[TAU]) + steps
    yield f"Covered, with seed {document.seed}: {sizes} in steps of at most {N.gap}×; {taus}."
    for name, own in covered.items():
        if short := [axis for axis in AXES if (own[axis.name].no_gap_to or 0) < reach[axis]]:
            ends = ", ".join(f"{axis.name} = {number(own[axis.name].no_gap_to or 0)}" for axis in short)
            yield f"{name} was covered without gaps only up to {ends}."


def _range(axis: Axis, spans: Sequence[Span]) -> str:
    ends = min(span.lowest for span in spans), max(span.highest for span in spans)
    low, high = (format_tau(end) if axis is TAU else f"{end:,.0f}" for end in ends)
    return f"{axis.name} = {low}" if low == high else f"{axis.name} from {low} to {high}"


def _notes(document: VerifyDocument) -> Iterator[str]:
    shown = [each for each in document.candidates if document.results_of(each.name)]
    methods = [each.coverage for each in shown if each.kind == "method" and each.coverage]
    if any(own[axis.name].lowest == 0 for own in methods for axis in (K, REST, TAU)):
        yield "At τ = 0, k = 0 and k = n the four NumPy methods share one routine."
    if any(each.kind == "method" and document.results_of(each.name, "sample") for each in shown):
        yield "The errors of sample are standard deviations of counts; chance alone gives up to about 5."
    if baselines := [each for each in shown if not each.decides]:
        scope = ", and saw only ordinary scores at k = 5" if baselines[0].everyday_only else ""
        yield f"The baselines are textbook code. They do not affect the outcome{scope}."
    if any(each.name == "log_tree" for each in shown):
        yield "log_tree is not the code of Berrada et al.: it lacks the step that stabilises their gradient."
    for candidate in document.candidates:
        if candidate.unavailable:
            yield f"unavailable: {candidate.name}: {candidate.unavailable}"
        elif candidate not in shown:
            yield f"{candidate.name} computes none of the quantities that were asked for, at any k asked for."
    for shared in dict.fromkeys(tuple(each.shared_code) for each in document.candidates if each.shared_code):
        names = [each.name for each in document.candidates if tuple(each.shared_code) == shared]
        subject = f"{', '.join(names)} {'has' if len(names) == 1 else 'have'}"
        yield f"{subject} no kernel for {', '.join(shared)}: the shared array code was checked."
    for verdict, label in UNCHECKED.items():
        counts: dict[str, int] = {}
        reasons = []
        for result in _deciding(document):
            if verdict in result.unchecked:
                counts[result.method] = counts.get(result.method, 0) + getattr(result.counts, verdict)
                reasons.append(result.unchecked[verdict])
        if counts:
            who = ", ".join(f"{name} {count:,}" for name, count in counts.items())
            yield f"{label}: {who} (first: {reasons[0]})"
            if verdict == "left_out" and reasons[0].startswith("too slow"):
                yield "  To run a size anyway, pass --method with --n or --scores."


def _failures(document: VerifyDocument) -> Iterator[tuple[str, str]]:
    """Each method's first failure before any method's second."""
    found: dict[str, list[tuple[ResultEntry, Finding]]] = {}
    for result in _deciding(document):
        found.setdefault(result.method, []).extend((result, failure) for failure in result.failures)
    ranked = sorted((pair for own in found.values() for pair in enumerate(own)), key=lambda pair: pair[0])
    for _, (result, failure) in ranked[: max(MAX_FAILURES, sum(map(bool, found.values())))]:
        row = f" row {failure.row}" if failure.row is not None else ""
        row += f" in a batch of {failure.batch}" if failure.batch else ""
        row += " with its own label" if failure.own_labels else ""
        case = f"{failure.family}{row}, n={failure.n}, k={failure.k}, τ={format_tau(failure.tau)}"
        yield (
            f"failed: {result.method} on {case}, {result.dtype}: {failure.reason}",
            failure.command,
        )


def _conclusion(document: VerifyDocument) -> str:
    counts = document.counts
    parts = [f"{counts.passed:,} passed", f"{counts.failed:,} failed"]
    parts += [
        f"{getattr(counts, verdict):,} {verdict.replace('_', ' ')}"
        for verdict in UNCHECKED
        if getattr(counts, verdict)
    ]
    status = document.status.replace("_", " ").upper()
    return f"{status}: {', '.join(parts)}, in {document.seconds:.0f} s"


def _deciding(document: VerifyDocument) -> list[ResultEntry]:
    names = {candidate.name for candidate in document.candidates if candidate.decides}
    return [result for result in document.results if result.method in names]
