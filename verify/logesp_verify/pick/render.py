"""A pick document as text. This measures nothing and reads only the document."""

from collections.abc import Iterator
from functools import partial

from rich.console import Console
from rich.table import Table

from logesp_verify.support.strict_json import Json
from logesp_verify.support.text import printed


def render(document: Json, colour: bool = False) -> str:
    return printed(partial(_draw, document), colour)


def _draw(document: Json, console: Console) -> None:
    console.print(*_heading(document), "", sep="\n")
    console.print(_table(document))
    console.print("", *_notes(document), sep="\n")
    if document["method"]:
        ties = ", ".join(document["tied_with"])
        tie = f" It ties with {ties}: the difference is inside the noise." if ties else ""
        console.print(f"Use {document['method']}.{tie}", style="bold green")
        console.print(f"  {document['code']}", soft_wrap=True)  # a wrapped line could not be pasted
    else:
        console.print("No method qualifies. What would help:", style="bold red")
        console.print(*(f"  {advice}" for advice in document["advice"]), sep="\n")


def _heading(document: Json) -> Iterator[str]:
    work, checked = document["workload"], document["checked"]
    what = ("F" if work["quantity"] == "F" else "The loss") + (" and its gradient" if work["grad"] else "")
    yield f"{what} for {_size(work)} in {work['dtype']}, k = {work['k']:,}, τ = {work['tau']!r}"
    yield f"Scores: {work['description']}"
    if checked is None:
        return
    if checked["n"] < work["n"]:
        rows = (
            f"one row thinned to n = {checked['n']:,}, k = {checked['k']:,}: a whole row would take too long"
        )
    elif checked["rows"] < work["rows"]:
        rows = f"a sample of {checked['rows']:,} of the {work['rows']:,} rows"
    else:
        rows = "every row"
    yield f"Checked to {document['tol']:.2g} against the reference on {rows}."


def _table(document: Json) -> Table:
    table = Table(box=None, pad_edge=False)
    table.add_column("method", overflow="fold")
    for heading in ("time", "spread", "error", "first call"):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("needs")
    table.add_column("verdict")
    for entry in document["methods"]:
        timed = entry["seconds"] is not None
        table.add_row(
            entry["name"],
            ("~" if _scaled(entry, document) else "") + _duration(entry["seconds"]),
            f"{entry['spread']:.0%}" if timed else "-",
            "-" if entry["error"] is None else f"{float(entry['error']):.1e}",
            _duration(entry["first_call_seconds"]),
            ", ".join(entry["needs"]) or "-",
            _verdict(entry, document),
            style=None if timed else "dim",
        )
    return table


def _verdict(entry: Json, document: Json) -> str:
    if entry["status"] != "qualified":
        return str(entry["status"]).replace("_", " ")
    if entry["name"] in document["tied_with"]:
        return "tie"
    ratio = entry["seconds"] / document["methods"][0]["seconds"]
    return "fastest" if entry["name"] == document["method"] else f"{ratio:,.{int(ratio < 10)}f}× slower"


def _notes(document: Json) -> Iterator[str]:
    entries = document["methods"]
    if scaled := [f"{each['name']} {_size(each['timed_on'])}" for each in entries if _scaled(each, document)]:
        yield f"~ scaled up from a part: {'; '.join(scaled)}"
    for entry in entries:
        if entry["reason"]:
            yield f"{entry['name']}: {_verdict(entry, document)}: {entry['reason']}"
    if document["method"] and document["checked"]["n"] < document["workload"]["n"]:
        promise = entries[0]["promised_error"]
        declared = "it declares no bound" if promise is None else f"its declared bound there is {promise:.2g}"
        yield f"{document['method']} was not checked at the full length; {declared}."


def _scaled(entry: Json, document: Json) -> bool:
    return entry["timed_on"] is not None and _size(entry["timed_on"]) != _size(document["workload"])


def _size(size: Json) -> str:
    return f"{size['rows']:,} × {size['n']:,}"


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    unit, factor = ("µs", 1e6) if seconds < 1e-3 else ("ms", 1e3) if seconds < 1 else ("s", 1)
    return f"{float(f'{seconds * factor:.3g}'):,g} {unit}"
