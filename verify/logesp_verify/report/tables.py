"""The report's tables, in Markdown."""

from collections.abc import Iterable, Iterator, Sequence

from logesp_verify.report import notation
from logesp_verify.report.ranking import YARDSTICK, measured, ranked, select, winners, worst_error
from logesp_verify.support.strict_json import Json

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


def choice(verify: Json, benchmarks: Json) -> str:
    return markdown(["When", "Measured on", "Use", "Next best", "Yardstick"], _choices(verify, benchmarks))


def _choices(verify: Json, benchmarks: Json) -> Iterator[list[str]]:
    for situation, sweep, operation, axis, end in SITUATIONS:
        extreme = end(point[axis] for point in benchmarks[sweep])
        points = select(benchmarks[sweep], operation=operation, **{axis: extreme})
        yardstick = measured(select(points, method=YARDSTICK[operation]))
        yield [
            situation,
            f"{operation}: {notation.case(points[0])}" if points else "not measured",
            *_podium(ranked(points, verify)),
            _timed(yardstick[0]) if yardstick else "not measured",
        ]
    yield [
        "A short script",
        "the first call of a process",
        *_podium(ranked(benchmarks["first_call"], verify)),
        "",
    ]


def _podium(ranking: list[Json]) -> list[str]:
    if not ranking:
        return ["no passing method was measured", ""]
    tied = winners(ranking)
    first = " or ".join(f"**`{name}`**" for name in tied) + f" {notation.seconds(ranking[0]['value'])}"
    return [first, _timed(ranking[len(tied)]) if len(ranking) > len(tied) else ""]


def _timed(point: Json) -> str:
    return f"`{point['method']}` {notation.seconds(point['value'])}"


def accuracy(verify: Json) -> str:
    rows = []
    for candidate in verify["candidates"]:
        name = candidate["name"]
        results = select(verify["results"], method=name)
        passed, failed = (
            sum(each["counts"][verdict] for each in results) for verdict in ("passed", "failed")
        )
        row = [f"`{name}`", candidate["kind"]]
        if passed or failed:
            errors = [worst_error(cell) or 0 for result in results for cell in result["by_tau"]]
            row += [f"{passed:,}", f"{failed:,}", notation.number(max(errors, default=0))]
            row += [_holds(select(results, dtype=dtype, quantity="F")) for dtype in ("float32", "float64")]
        else:
            row += [
                f"not measured: {candidate['unavailable'] or 'it took none of the cases'}",
                "",
                "",
                "",
                "",
            ]
        rows.append(row)
    holds = ["F holds down to τ, float32", "float64"]
    return markdown(["Name", "Kind", "Passed", "Failed", "Largest error", *holds], rows)


def _holds(results: Sequence[Json]) -> str:
    if results and results[0]["holds_down_to"] is not None:
        return notation.number(results[0]["holds_down_to"])
    return "none" if results and results[0]["counts"]["failed"] else "not measured"


def worst_inputs(verify: Json) -> str:
    def excess(finding: Json) -> float:
        error = float(finding.get("error", "inf"))  # a failure with no error is a crash or a broken law
        return error if error == float("inf") else error / (float(finding.get("bound", 0)) or 1)

    rows = []
    for candidate in verify["candidates"]:
        results = select(verify["results"], method=candidate["name"])
        findings = [finding for each in results for finding in (each["worst"], *each["failures"]) if finding]
        if worst := max(findings, key=excess, default=None):
            sizes = [notation.number(float(worst[key])) if key in worst else "" for key in ("error", "bound")]
            rows.append(
                [f"`{candidate['name']}`", worst.get("measure", "failed"), *sizes, f"`{worst['command']}`"]
            )
    return markdown(["Name", "Measure", "Error", "Bound", "The input, as the command that repeats it"], rows)


def batch_and_dtype(benchmarks: Json) -> str:
    points = select([*benchmarks["batch"], *benchmarks["dtype"]], operation="gradient")
    times = {(point["method"], point["rows"], point["dtype"]): point["value"] for point in points}
    columns = list(dict.fromkeys(key[1:] for key in times))
    names = [name for name in dict.fromkeys(key[0] for key in times) if name != YARDSTICK["loss"]]
    rows = [
        [f"`{name}`", *(notation.seconds(times.get((name, *column), "not measured")) for column in columns)]
        for name in names
    ]
    return markdown(["Method", *(f"batch {size}, {dtype}" for size, dtype in columns)], rows)


def startup(benchmarks: Json) -> str:
    rows = [["`import logesp`", notation.seconds(point["value"])] for point in benchmarks["import"]]
    rows += [
        [f"First call of `{p['method']}`", notation.seconds(p["value"])] for p in benchmarks["first_call"]
    ]
    return markdown(["Step", "Time"], rows)
