"""The report's tables, in Markdown."""

import math
from collections.abc import Iterable, Iterator, Sequence

from logesp_verify.cases.plan import DTYPES
from logesp_verify.judging.quantities import F
from logesp_verify.report import notation
from logesp_verify.report.benchmarks import BenchmarksDocument, MethodReading
from logesp_verify.report.ranking import YARDSTICK, fastest, measured, ranked, select, totals, worst_error
from logesp_verify.support.formatting import number
from logesp_verify.sweep.document import Finding, Part, VerifyDocument
from logesp_verify.sweep.table import holds

#: A situation, the sweep and operation that answer it, and the axis and the end of it that are meant.
SITUATIONS = (
    ("Training a classifier", "dtype", "loss", "dtype", min),
    ("The value only", "dtype", "value", "dtype", min),
    ("Double precision", "dtype", "gradient", "dtype", max),
    ("Few classes", "classes", "gradient", "n", min),
    ("Very many classes", "classes", "gradient", "n", max),
    ("Large k", "order", "gradient", "k", max),
    ("Tiny τ", "temperature", "gradient", "tau", min),
    ("One row at a time", "batch", "gradient", "rows", min),
    ("Large batches", "batch", "gradient", "rows", max),
)


def markdown(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(" ".join(cell.replace("|", "\\|").split()) for cell in cells) + " |"

    return "\n".join([line(columns), "|" + "---|" * len(columns), *map(line, rows)])


def choice(verify: VerifyDocument, benchmarks: BenchmarksDocument) -> str:
    return markdown(["When", "Measured on", "Use", "Next best", "Yardstick"], _choices(verify, benchmarks))


def _choices(verify: VerifyDocument, benchmarks: BenchmarksDocument) -> Iterator[list[str]]:
    for situation, sweep, operation, axis, end in SITUATIONS:
        extreme = end(getattr(point, axis) for point in benchmarks.sweep(sweep))
        points = select(benchmarks.sweep(sweep), operation=operation, **{axis: extreme})
        yardstick = measured(select(points, method=YARDSTICK[operation]))
        yield [
            situation,
            f"{operation}: {notation.case(points[0])}" if points else "not measured",
            *_best_and_next(ranked(points, verify)),
            _timed(yardstick[0]) if yardstick else "not measured",
        ]
    yield [
        "A short script",
        "the first call of a process",
        *_best_and_next(ranked(benchmarks.first_call, verify)),
        "",
    ]


def _best_and_next(ranking: Sequence[MethodReading]) -> list[str]:
    if not ranking:
        return ["no passing method was measured", ""]
    best = fastest(ranking)
    first = " or ".join(f"**`{name}`**" for name in best) + f" {notation.seconds(ranking[0].value)}"
    return [first, _timed(ranking[len(best)]) if len(ranking) > len(best) else ""]


def _timed(point: MethodReading) -> str:
    return f"`{point.method}` {notation.seconds(point.value)}"


def accuracy(verify: VerifyDocument) -> str:
    parts: tuple[Part, ...] = ("value", "gradient")
    rows = []
    for candidate in verify.candidates:
        name = candidate.name
        results, (passed, failed) = verify.results_of(name), totals(verify, name)
        row = [f"`{name}`", candidate.kind]
        if passed or failed:
            errors = [worst_error(cell) or 0 for result in results for cell in result.by_tau]
            row += [f"{passed:,}", f"{failed:,}", number(max(errors, default=0))]
            for dtype in DTYPES:
                own = select(results, dtype=dtype, quantity=F.name)
                row += [holds(own[0].by_tau, part) if own else "not measured" for part in parts]
        else:
            row += [f"not measured: {candidate.unavailable or 'it took none of the cases'}", *[""] * 6]
        rows.append(row)
    headings = [f"F's {part} holds, {dtype}" for dtype in DTYPES for part in parts]
    return markdown(["Name", "Kind", "Passed", "Failed", "Largest error", *headings], rows)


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


def batch_and_dtype(benchmarks: BenchmarksDocument) -> str:
    points = select([*benchmarks.batch, *benchmarks.dtype], operation="gradient")
    times = {(point.method, point.rows, point.dtype): point.value for point in points}
    columns = list(dict.fromkeys(key[1:] for key in times))
    names = [name for name in dict.fromkeys(key[0] for key in times) if name != YARDSTICK["loss"]]
    rows = [
        [f"`{name}`", *(notation.seconds(times.get((name, *column), "not measured")) for column in columns)]
        for name in names
    ]
    return markdown(["Method", *(f"batch {size}, {dtype}" for size, dtype in columns)], rows)


def startup(benchmarks: BenchmarksDocument) -> str:
    rows = [["`import logesp`", notation.seconds(point.value)] for point in benchmarks.import_time]
    rows += [[f"First call of `{p.method}`", notation.seconds(p.value)] for p in benchmarks.first_call]
    return markdown(["Step", "Time"], rows)
