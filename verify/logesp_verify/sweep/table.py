"""The table of errors on verify's screen."""

import math
from collections.abc import Iterator, Sequence

from rich.table import Table
from rich.text import Text

from logesp_verify.judging.quantities import BY_NAME, F
from logesp_verify.support.formatting import format_tau, short_exponent
from logesp_verify.sweep.document import Cell, Part, ResultEntry, VerifyDocument, band_of, holds_down_to

#: With more τ than these, each column covers the τ from one of them up to the one before.
EDGES = (30.0, 1.0, 0.01, 1e-6, 1e-30, 5e-324, 0.0)
#: A longer name has a line to itself, above its value and gradient.
MAX_NAME = 15
LEGEND = (
    "The worst error against mpmath at each τ; one unit is about what rounding alone would cost. "
    "! marks a failure, and - nothing checked. The last columns say at which τ nothing failed."
)


def error_table(document: VerifyDocument) -> Table:
    is_banded = len(document.taus) > len(EDGES)
    edges = EDGES if is_banded else document.taus
    columns = sorted({band_of(tau, edges) for tau in document.taus}, reverse=True)
    dtypes = sorted({result.dtype for result in document.results})
    table = Table(box=None, padding=(0, 0, 0, 1), pad_edge=False)
    table.add_column("τ down to" if is_banded else "τ", overflow="fold")
    for edge in columns:
        table.add_column(format_tau(edge), justify="right", min_width=5, no_wrap=True)
    for heading in (" error/bound", *(f" {dtype}" for dtype in dtypes)):
        table.add_column(heading, justify="right", no_wrap=True)

    current = None
    for section, name, results, part in _rows(document):
        if section != current:
            table.add_row(current := section, style="bold")
        if not results:
            table.add_row(name)
            continue
        cells = [cell for result in results for cell in result.by_tau]
        measures = set[str]().union(*(result.measures(part) for result in results))
        by_dtype = ([c for each in results if each.dtype == dtype for c in each.by_tau] for dtype in dtypes)
        table.add_row(
            name,
            *(
                _worst([c for c in cells if band_of(c.tau, edges) == edge], measures, part)
                for edge in columns
            ),
            _against_bound(results, measures),
            *(holds(own, part) for own in by_dtype),
        )
    return table


def _rows(document: VerifyDocument) -> Iterator[tuple[str, str, list[ResultEntry], Part]]:
    """Beside F, a quantity on which nothing failed takes one row, after those that take more."""
    by_quantity = {name: [each for each in document.results if each.quantity == name] for name in BY_NAME}
    is_sound = {
        name: own and not any(each.counts.failed for each in own) for name, own in by_quantity.items()
    }
    short = [name for name in BY_NAME if name != F.name and by_quantity[F.name] and is_sound[name]]
    for quantity in (name for name in BY_NAME if name not in short):
        for candidate in document.candidates:
            results, name = document.results_of(candidate.name, quantity), candidate.name.rpartition("/")[2]
            section = f"{quantity}, baselines" if candidate.kind == "baseline" else quantity
            # In other people's code, the gradient may fail long before the value does.
            is_split = candidate.kind != "method" and not candidate.everyday_only
            if is_split and any(result.measures("gradient") for result in results):
                if len(name) > MAX_NAME:
                    yield section, f" {name}", [], "both"
                    name = " " * 3
                yield section, f" {name} value", results, "value"
                yield section, f" {' ' * (len(name) - 3)}gradient", results, "gradient"
            elif results:
                yield section, f" {name}", results, "both"
    for quantity in short:
        yield "worst of any method", f" {quantity}", by_quantity[quantity], "both"


def _worst(cells: Sequence[Cell], measures: set[str], part: Part) -> Text:
    errors = [error for cell in cells for measure, error in cell.errors.items() if measure in measures]
    size = _units(max(errors)) if errors else ""
    if any(cell.failures_in(part) for cell in cells):
        return Text(f"!{size}", "red")
    return Text(size, "green") if size else Text("-", "dim")


def _against_bound(results: Sequence[ResultEntry], measures: set[str]) -> str:
    pairs = [pair for result in results for measure, pair in result.closest.items() if measure in measures]
    worst = max(
        pairs, key=lambda pair: math.inf if math.isinf(pair.error) else pair.error / pair.bound, default=None
    )
    return f"{_units(worst.error)}/{_units(worst.bound).removesuffix('.0')}" if worst else "-"


def _units(error: float) -> str:
    if error < 9999.5:
        return f"{error:.1f}" if error < 9.95 else f"{error:.0f}"
    return short_exponent(f"{error:.0e}") if error < 1e99 or math.isinf(error) else ">1e99"


def holds(cells: Sequence[Cell], part: Part) -> str:
    """The range of τ with no failure, in a word or two."""
    if not any(cell.failures_in(part) for cell in cells):
        return "every τ" if any(cell.passed or cell.failed for cell in cells) else "-"
    lowest = holds_down_to(cells, part)
    if lowest is not None:
        return f"≥ {format_tau(lowest)}"
    return "some τ" if any(cell.passed and not cell.failures_in(part) for cell in cells) else "no τ"
