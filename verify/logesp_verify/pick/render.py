"""A pick document as text. This measures nothing and reads only the document."""

from collections.abc import Iterator
from functools import partial

from rich.console import Console
from rich.table import Table

from logesp_verify.judging.quantities import QUANTITIES
from logesp_verify.pick.document import MethodEntry, PickDocument, SizeEntry
from logesp_verify.support.formatting import duration, printed


def render(document: PickDocument, colour: bool = False) -> str:
    return printed(partial(_draw, document), colour)


def _draw(document: PickDocument, console: Console) -> None:
    console.print(*_heading(document), "", sep="\n")
    console.print(_table(document))
    console.print("", *_notes(document), sep="\n")
    if document.method:
        ties = ", ".join(document.tied_with)
        tie = f" It ties with {ties}: the difference is inside the noise." if ties else ""
        console.print(f"Use {document.method}.{tie}", style="bold green")
        console.print(f"  {document.code}", soft_wrap=True)  # a wrapped line could not be pasted
    else:
        console.print("No method qualifies. What would help:", style="bold red")
        console.print(*(f"  {advice}" for advice in document.advice), sep="\n")


def _heading(document: PickDocument) -> Iterator[str]:
    work, checked = document.workload, document.checked
    what = QUANTITIES[work.quantity].title + (" and its gradient" if work.grad else "")
    yield f"{what} for {_size(work)} in {work.dtype}, k = {work.k:,}, τ = {work.tau!r}"
    yield f"Scores: {work.description}"
    if checked is None:
        return
    if checked.n < work.n:
        rows = f"one row thinned to n = {checked.n:,}, k = {checked.k:,}: a whole row would take too long"
    elif checked.rows < work.rows:
        rows = f"a sample of {checked.rows:,} of the {work.rows:,} rows"
    else:
        rows = "every row"
    yield f"Checked to {document.tol:.2g} against the reference on {rows}."


def _table(document: PickDocument) -> Table:
    table = Table(box=None, pad_edge=False)
    table.add_column("method", overflow="fold")
    for heading in ("time", "spread", "error", "first call"):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("needs")
    table.add_column("verdict")
    for entry in document.methods:
        timed = entry.seconds is not None
        table.add_row(
            entry.name,
            ("~" if _part_timed(entry, document) else "") + _seconds(entry.seconds),
            f"{entry.spread:.0%}" if timed else "-",
            "-" if entry.error is None else f"{float(entry.error):.1e}",
            _seconds(entry.first_call_seconds),
            ", ".join(entry.needs) or "-",
            _verdict(entry, document),
            style=None if timed else "dim",
        )
    return table


def _verdict(entry: MethodEntry, document: PickDocument) -> str:
    fastest = document.methods[0].seconds
    if entry.seconds is None or fastest is None:
        return entry.status.replace("_", " ")
    if entry.name in document.tied_with:
        return "tie"
    ratio = entry.seconds / fastest
    return "fastest" if entry.name == document.method else f"{ratio:,.{int(ratio < 10)}f}× slower"


def _notes(document: PickDocument) -> Iterator[str]:
    entries = document.methods
    if scaled := [f"{each.name} {part}" for each in entries if (part := _part_timed(each, document))]:
        yield f"~ scaled up from a part: {'; '.join(scaled)}"
    for entry in entries:
        if entry.reason:
            yield f"{entry.name}: {_verdict(entry, document)}: {entry.reason}"
    if document.method and document.checked and document.checked.n < document.workload.n:
        promise = entries[0].promised_error
        declared = "it declares no bound" if promise is None else f"its declared bound there is {promise:.2g}"
        yield f"{document.method} was not checked at the full length; {declared}."


def _part_timed(entry: MethodEntry, document: PickDocument) -> str | None:
    """The size on which it was timed, unless that was the whole workload."""
    part = _size(entry.timed_on) if entry.timed_on else None
    return None if part == _size(document.workload) else part


def _size(size: SizeEntry) -> str:
    return f"{size.rows:,} × {size.n:,}"


def _seconds(seconds: float | None) -> str:
    return "-" if seconds is None else duration(seconds)
