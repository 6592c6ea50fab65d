"""The report's tables, in Markdown."""

import math
from collections.abc import Iterable, Iterator, Sequence

from logesp_verify.cases.plan import DTYPES
from logesp_verify.judging.quantities import QUANTITIES, F
from logesp_verify.report import notation
from logesp_verify.report.benchmarks import BenchmarksDocument, Point, Sweeps
from logesp_verify.report.ranking import CHOICES, fastest, narrowest_results, ranked, select, totals
from logesp_verify.support.formatting import number
from logesp_verify.sweep.document import Finding, Part, VerifyDocument
from logesp_verify.sweep.table import holds

#: A situation, the sweep and operation that answer it, and the axis and the end of it that are meant.
SITUATIONS = (
    ("Training, batch {}", "batch", "training", "rows", max),
    ("Batch {}", "batch", "gradient", "rows", max),
    ("Batch {}", "batch", "gradient", "rows", min),
    ("{} classes", "classes", "gradient", "n", min),
    ("{} classes", "classes", "gradient", "n", max),
    ("k = {}", "order", "gradient", "k", max),
    ("τ = {}", "temperature", "gradient", "tau", min),
)


def markdown(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(" ".join(cell.replace("|", "\\|").split()) for cell in cells) + " |"

    return "\n".join([line(columns), "|" + "---|" * len(columns), *map(line, rows)])


def usual_case(times: Sweeps) -> str:
    return notation.case(times.dtype[0])


def choice(verify: VerifyDocument, times: Sweeps) -> str:
    rows = []
    for situation, sweep, operation, axis, end in SITUATIONS:
        extreme = end(getattr(point, axis) for point in times.sweep(sweep))
        if points := select(times.sweep(sweep), operation=operation, **{axis: extreme}):
            batch = f", batch {points[0].rows}" * (axis != "rows" and points[0].rows != times.dtype[0].rows)
            rows.append([situation.format(number(extreme)) + batch, *_chosen(points, verify)])
    return markdown(["When", *CHOICES], rows)


def _chosen(points: Sequence[Point], verify: VerifyDocument) -> Iterator[str]:
    for is_wanted in CHOICES.values():
        ranking = ranked([point for point in points if is_wanted(point.method)], verify)
        best = " or ".join(f"`{name}`" for name in fastest(ranking))
        yield f"{best} **{notation.ratio(ranking[0])}**" if ranking else "none passed and ran"


def accuracy(verify: VerifyDocument) -> str:
    """A draw is judged in standard deviations and not in units of rounding, so it has no column."""
    checked = {result.quantity for result in verify.results}
    quantities = [each for name, each in QUANTITIES.items() if name in checked and not each.is_random]
    rows = []
    for candidate in verify.candidates:
        if candidate.kind == "baseline" or not any(counts := totals(verify, candidate.name)):
            continue
        every = [each.counts for each in verify.results_of(candidate.name)]
        unchecked = sum(each.refused + each.left_out + each.declined for each in every)
        rows.append(row := [f"`{candidate.name}`", *(f"{count:,}" for count in (*counts, unchecked))])
        for quantity in quantities:
            results = verify.results_of(candidate.name, quantity.name)
            errors = [error for each in results for cell in each.by_tau for error in cell.errors.values()]
            row.append(
                number(max(errors)) + " †" * (quantity.name in candidate.shared_code) if errors else ""
            )
    headings = [f"`{each.function}`" for each in quantities]
    return markdown(["Name", "Passed", "Failed", "Not checked", *headings], rows)


def stable_ranges(verify: VerifyDocument) -> str:
    results = narrowest_results(verify)
    return "; ".join(f"`{each.method}` {holds(each.by_tau, 'both')}" for each in results) or "not measured"


def ranges(verify: VerifyDocument) -> str:
    parts: tuple[Part, ...] = ("value", "gradient")
    rows = []
    for candidate in verify.candidates:
        rows.append(row := [f"`{candidate.name}`"])
        for dtype in DTYPES:
            own = select(verify.results_of(candidate.name, F.name), dtype=dtype)
            row += [holds(own[0].by_tau, part) if own else "not measured" for part in parts]
    return markdown(["Name", *(f"The {part}, {dtype}" for dtype in DTYPES for part in parts)], rows)


def worst_inputs(verify: VerifyDocument) -> str:
    def excess(finding: Finding) -> float:
        error = math.inf if finding.error is None else finding.error  # a crash or a broken law has none
        return error if math.isinf(error) else error / (finding.bound or 1)

    rows = []
    for candidate in verify.candidates:
        results = verify.results_of(candidate.name)
        findings = [finding for each in results for finding in (each.worst, *each.failures) if finding]
        if worst := max(findings, key=excess, default=None):
            sizes = ["" if size is None else number(size) for size in (worst.error, worst.bound)]
            rows.append([f"`{candidate.name}`", worst.measure or "failed", *sizes, f"`{worst.command}`"])
    return markdown(["Name", "Measure", "Error", "Bound", "The input, as the command that repeats it"], rows)


def start_up_and_memory(benchmarks: BenchmarksDocument) -> str:
    orders = sorted({point.k for point in benchmarks.memory})
    peaks = {(point.method, point.k): notation.mebibytes(point.value) for point in benchmarks.memory}
    rows = [
        ["`import logesp`", notation.seconds(each), *[""] * len(orders)] for each in benchmarks.import_time
    ]
    rows += [
        [f"`{each.method}`", notation.seconds(each), *(peaks.get((each.method, k), "") for k in orders)]
        for each in benchmarks.first_call
    ]
    note = (
        "A first call is made in a new process, and imports what the method needs. Memory is the rise in its "
        f"peak for F and the gradient, at {notation.case(benchmarks.memory[0], 'k')}."
    )
    return markdown(["", "First call", *(f"Memory, k = {k}" for k in orders)], rows) + "\n\n" + note
