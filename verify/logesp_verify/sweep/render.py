"""A verify document as one screen of text. This measures nothing and reads only the document."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

from rich.console import Console
from rich.table import Table
from rich.text import Text

from logesp_verify.judging.quantities import QUANTITIES
from logesp_verify.support.formatting import format_tau, printed, short_exponent
from logesp_verify.sweep.document import Cell, Finding, ResultEntry, VerifyDocument

#: With more τ than this, neighbours share a column.
MAX_COLUMNS = 9
MAX_FAILURES = 4
UNCHECKED = {"refused": "refused", "left_out": "left out", "declined": "declined by the reference"}


def render(document: VerifyDocument, colour: bool = False) -> str:
    return printed(partial(_draw, document), colour)


def _draw(document: VerifyDocument, console: Console) -> None:
    if scores := document.scores:
        console.print(scores.description)
        if len(scores.rows) < scores.total:
            sampled = f"{len(scores.rows)} of {scores.total:,} rows"
            console.print(f"Sampled {sampled}, evenly spaced; --rows sets how many.")
    if document.results:
        console.print("Worst error in units of rounding, by τ. ! failed, - not checked.", style="dim")
        console.print(_table(document))
    console.print()
    for note in _notes(document):
        console.print(note)
    for description, command in _failures(document):
        console.print(description, style="red")
        console.print(f"  {command}", soft_wrap=True)  # a wrapped command could not be pasted
    for line in _scopes(document):
        console.print(line)
    console.print(_conclusion(document), style="bold green" if document.status == "passed" else "bold red")


def _table(document: VerifyDocument) -> Table:
    taus, results = document.taus, document.results
    per_column = math.ceil(len(taus) / MAX_COLUMNS)
    bands = [taus[i : i + per_column] for i in range(0, len(taus), per_column)]
    dtypes = sorted({result.dtype for result in results})
    table = Table(box=None, padding=(0, 0, 0, 1), pad_edge=False)
    table.add_column("τ" if per_column == 1 else "τ down to", overflow="fold")
    for band in bands:
        table.add_column(format_tau(band[-1]), justify="right", min_width=5, overflow="fold")
    for dtype in dtypes:
        table.add_column(f" holds to\n{dtype}", justify="right", no_wrap=True)

    heading = None
    for quantity in QUANTITIES:
        for candidate in document.candidates:
            own = {r.dtype: r for r in results if (r.method, r.quantity) == (candidate.name, quantity)}
            if not own:
                continue
            section = f"{quantity}, baselines" if candidate.kind == "baseline" else quantity
            if section != heading:
                table.add_row(heading := section, style="bold")
            cells = [cell for result in own.values() for cell in result.by_tau]
            table.add_row(
                f" {candidate.name.rpartition('/')[2]}",
                *(_worst([cell for cell in cells if cell.tau in band]) for band in bands),
                *(_holds(own.get(dtype)) for dtype in dtypes),
            )
    return table


def _worst(cells: Sequence[Cell]) -> Text:
    errors = [float(error) for cell in cells for error in cell.errors.values()]
    size = _units(max(errors)) if errors else ""
    if any(cell.failed for cell in cells):
        return Text(f"!{size}", "red")
    return Text(size, "green") if size else Text("-", "dim")


def _units(error: float) -> str:
    if error < 9999.5:
        return f"{error:.1f}" if error < 9.95 else f"{error:.0f}"
    return short_exponent(f"{error:.0e}") if error < 1e99 or math.isinf(error) else ">1e99"


def _holds(result: ResultEntry | None) -> str:
    if result is not None and result.holds_down_to is not None:
        return format_tau(result.holds_down_to)
    return "none" if result is not None and result.counts.failed else "-"


def _notes(document: VerifyDocument) -> Iterator[str]:
    shown = {result.method for result in document.results}
    if baselines := [each for each in document.candidates if not each.decides and each.name in shown]:
        scope = ", and saw only everyday logits at k = 5" if baselines[0].everyday_only else ""
        yield f"The baselines do not affect the outcome{scope}."
    for candidate in document.candidates:
        if candidate.unavailable:
            yield f"unavailable: {candidate.name}: {candidate.unavailable}"
        if candidate.shared_code:
            shared = ", ".join(candidate.shared_code)
            yield f"{candidate.name} has no kernel for {shared}: the shared array code was checked."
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


def _failures(document: VerifyDocument) -> Iterator[tuple[str, str]]:
    """Each method's first failure before any method's second."""
    found: dict[str, list[tuple[ResultEntry, Finding]]] = {}
    for result in _deciding(document):
        found.setdefault(result.method, []).extend((result, failure) for failure in result.failures)
    ranked = sorted((pair for own in found.values() for pair in enumerate(own)), key=lambda pair: pair[0])
    for _, (result, failure) in ranked[: max(MAX_FAILURES, sum(map(bool, found.values())))]:
        row = f" row {failure.row}" if failure.row is not None else ""
        case = f"{failure.family}{row}, n={failure.n}, k={failure.k}, τ={format_tau(failure.tau)}"
        yield (
            f"failed: {result.method} on {case}, {result.dtype}: {failure.reason}",
            failure.command,
        )


def _scopes(document: VerifyDocument) -> Iterator[str]:
    for candidate in document.candidates:
        own = [r for r in document.results if r.method == candidate.name and r.scope]
        if own and candidate.tol:
            yield f"Where {candidate.name} can be used:"
            for result in own:
                yield f"  In {result.dtype}, to {candidate.tol[result.dtype]:.2g}: {result.scope}."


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
