"""A pick document as text. This measures nothing and reads only the document."""

import textwrap
from collections.abc import Collection, Iterator
from functools import partial

from msgspec.structs import replace
from rich.console import Console
from rich.table import Table

from logesp_verify.judging.quantities import BY_NAME
from logesp_verify.pick.document import Choice, MethodEntry, PickDocument, SizeEntry
from logesp_verify.support.formatting import WIDTH, duration, printed

NOT_RUN = ("excluded", "unavailable", "refused")


def render(document: PickDocument, colour: bool = False, unasked: Collection[str] = ()) -> str:
    """If some method qualifies, one of the ``unasked`` is shown only if it was run."""
    if document.method:
        shown = [each for each in document.methods if each.name not in unasked or each.status not in NOT_RUN]
        document = replace(document, methods=shown)
    return printed(partial(_draw, document), colour)


def _draw(document: PickDocument, console: Console) -> None:
    console.print(*_heading(document), "", sep="\n")
    console.print(_table(document))
    if notes := list(_notes(document)):
        console.print("", *notes, sep="\n")
    if not document.method:
        console.print("\nNo method qualifies. What would help:", style="bold red")
        console.print(*(f"  {advice}" for advice in document.advice), sep="\n")
        return
    told = set()
    for title, choice in _choices(document):
        console.print(f"\n{title}: {choice.method if choice else 'none qualifies'}", style="bold")
        if choice and choice.method not in told:
            told.add(choice.method)
            console.print(textwrap.indent(textwrap.fill(" ".join(_costs(choice, document)), WIDTH - 2), "  "))
            if choice.method != document.method:
                _print_lines(console, choice.export, choice.code)
    console.print(f"\n{_recommendation(document)}", style="bold green")
    _print_lines(console, document.export, document.code)


def _print_lines(console: Console, *lines: str | None) -> None:
    for line in filter(None, lines):
        console.print(f"  {line}", soft_wrap=True)  # a wrapped line could not be pasted


def _heading(document: PickDocument) -> Iterator[str]:
    work, checked = document.workload, document.checked
    gradient = " and its backward pass in torch" if work.backward else " and its gradient" * work.grad
    what = BY_NAME[work.quantity].title + gradient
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
    labels = " So was the loss on your labels." if checked.own_labels else ""
    yield f"Checked to {document.tol:.2g} against the reference on {rows}.{labels}"


def _table(document: PickDocument) -> Table:
    has_totals = document.workload.calls is not None
    # The column of totals fits only if the columns stand closer.
    table = Table(box=None, pad_edge=False, collapse_padding=has_totals)
    table.add_column("method", overflow="fold")
    for heading in ("time", "spread", "error", "start-up", "compiling", *["in all"] * has_totals):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("needs", overflow="fold")
    table.add_column("verdict", overflow="fold")
    for entry in document.methods:
        timed = entry.seconds is not None
        table.add_row(
            entry.name,
            ("~" if _part_timed(entry, document) else "") + _seconds(entry.seconds),
            f"{entry.spread:.0%}" if timed else "-",
            "-" if entry.error is None else f"{float(entry.error):.1e}",
            "failed" if timed and entry.reason else _seconds(entry.start_up_seconds),
            _seconds(entry.compile_seconds or None),
            *[_seconds(entry.total_seconds)] * has_totals,
            ", ".join(entry.needs) or "-",
            _verdict(entry, document),
            style=None if timed else "dim",
        )
    return table


def _verdict(entry: MethodEntry, document: PickDocument) -> str:
    first, by_total = document.methods[0], document.workload.calls is not None
    own, least = (entry.total_seconds, first.total_seconds) if by_total else (entry.seconds, first.seconds)
    if entry.seconds is None:
        return entry.status.replace("_", " ")
    if entry is first:
        return "least" if by_total else "fastest"
    if entry.name in document.tied_with and first.name == document.method:
        return "tie"
    return (
        f"{own / least:,.{int(own / least < 10)}f}× {'more' if by_total else 'slower'}"
        if own and least
        else "-"
    )


def _notes(document: PickDocument) -> Iterator[str]:
    entries = document.methods
    if scaled := [f"{each.name} {part}" for each in entries if (part := _part_timed(each, document))]:
        yield f"~ scaled up from a part: {'; '.join(scaled)}"
    for entry in entries:
        if entry.reason:
            verdict = _verdict(entry, document) if entry.seconds is None else "start-up failed"
            yield f"{entry.name}: {verdict}: {entry.reason}"
    if document.method and document.checked and document.checked.n < document.workload.n:
        promise = _entry(document, document.method).promised_error
        declared = "it declares no bound" if promise is None else f"its declared bound there is {promise:.2g}"
        yield f"{document.method} was not checked at the full length; {declared}."


def _choices(document: PickDocument) -> Iterator[tuple[str, Choice | None]]:
    """Those for which some candidate was compared."""
    choices, kinds = document.choices, {entry.kind for entry in document.methods}
    yield "Fastest", choices.fastest
    if choices.no_compiling:
        yield "With no compiling", choices.no_compiling
    if "single_file" in kinds:
        yield "As a single file", choices.single_file


def _costs(choice: Choice, document: PickDocument) -> Iterator[str]:
    entry, fastest = _entry(document, choice.method), document.choices.fastest
    packages = {"method": ["logesp"], "single_file": [] if entry.needs else ["numpy"]}.get(entry.kind, [])
    needs = " and ".join([*packages, *entry.needs]) + " alone" * (entry.kind == "single_file")
    yield f"A call takes {_seconds(entry.seconds)}" + (f", and it needs {needs}." if needs else ".")
    if entry.start_up_seconds is None:
        yield "Its start-up could not be measured."
        return
    compiling = f", and compiles for {_seconds(entry.compile_seconds)} once" if entry.compile_seconds else ""
    yield f"It starts in {_seconds(entry.start_up_seconds)}{compiling}."
    is_fastest = fastest is not None and choice.method == fastest.method
    if (point := choice.break_even) is None:
        if is_fastest:
            yield "It is ahead from the first call."
        elif fastest and _entry(document, fastest.method).start_up_seconds is not None:
            yield f"It never breaks even: {fastest.method} is ahead from the first call."
        return
    later = point.calls_once_compiled
    once = f" (at {later:,} with the kernels on disk)" if later != point.calls else ""
    if is_fastest:
        yield f"It breaks even at {point.calls:,} calls{once}, and is ahead of every other from then on."
    else:
        yield f"It is ahead of {point.against} until they break even at {point.calls:,} calls{once}."


def _recommendation(document: PickDocument) -> str:
    calls, ties = document.workload.calls, ", ".join(document.tied_with)
    tie = f" It ties with {ties}: the difference is inside the noise." if ties else ""
    if calls is not None:
        return f"For {calls:,} {'call' if calls == 1 else 'calls'}, use {document.method}.{tie}"
    is_first = document.method == document.methods[0].name
    return f"Use {document.method}{'' if is_first else ', or copy the single file'}.{tie}"


def _entry(document: PickDocument, name: str) -> MethodEntry:
    return next(entry for entry in document.methods if entry.name == name)


def _part_timed(entry: MethodEntry, document: PickDocument) -> str | None:
    """The size on which it was timed, unless that was the whole workload."""
    part = _size(entry.timed_on) if entry.timed_on else None
    return None if part == _size(document.workload) else part


def _size(size: SizeEntry) -> str:
    return f"{size.rows:,} × {size.n:,}"


def _seconds(seconds: float | None) -> str:
    return "-" if seconds is None else duration(seconds)
