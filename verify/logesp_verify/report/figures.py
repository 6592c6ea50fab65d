"""The figures, as PNG bytes. A method keeps one colour throughout, and nothing is left as a gap."""

import io
import itertools
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.ticker import NullLocator

from logesp_verify.cases.plan import DTYPES, FULL_TAUS
from logesp_verify.judging.quantities import F
from logesp_verify.report import notation
from logesp_verify.report.benchmarks import BenchmarksDocument, Point
from logesp_verify.report.ranking import YARDSTICK, fastest, measured, ranked, select
from logesp_verify.support.formatting import number
from logesp_verify.sweep.document import Part, ResultEntry, VerifyDocument, band_of

METHOD_COLOURS = ("#7b3fbf", "#56b4e9", "#009e73", "#cc79a7", "#0050b0", "#e69f00", "#8fb500", "#00606b")
BASELINE_COLOURS = ("#d7191c", "#222222", "#7f3b08", "#8c8c8c")
#: Errors are drawn between these; larger ones go in the strip above the plot.
ERROR_RANGE = (0.1, 1e8)
OPERATIONS = {"value": "Value", "gradient": "Value and gradient", "loss": "Loss and gradient"}
LEGENDS = {"log_tree": "log_tree (not the paper's code)"}
AXES = {"n": "classes n", "k": "k", "tau": "temperature τ"}


def draw(verify: VerifyDocument, benchmarks: BenchmarksDocument) -> dict[str, bytes]:
    styles = Styles(verify)
    figures = {
        "error_against_tau": _errors(verify, styles),
        "time_against_n": _times(benchmarks.classes, "n", styles),
        "time_against_k": _times(benchmarks.order, "k", styles),
        "time_against_tau": _times(benchmarks.temperature, "tau", styles),
        "fastest": _map(benchmarks.map, verify, styles),
        "memory": _memory(benchmarks.memory, styles),
    }
    return {f"{name}.png": _png(figure) for name, figure in figures.items()}


class Styles(dict[str, dict[str, Any]]):
    """Colour and line by name: solid for a method, dashed for a baseline, dotted for anything else."""

    def __init__(self, verify: VerifyDocument) -> None:
        for kind, colours, line in (("method", METHOD_COLOURS, "-"), ("baseline", BASELINE_COLOURS, "--")):
            for each, colour in zip(select(verify.candidates, kind=kind), itertools.cycle(colours)):
                self[each.name] = {"color": colour, "linestyle": line}

    def __missing__(self, name: str) -> dict[str, Any]:
        return {"color": "#777777", "linestyle": "-." if name == YARDSTICK["loss"] else ":"}


def _errors(verify: VerifyDocument, styles: Styles) -> Figure:
    figure = Figure((11, 9.5), layout="constrained")
    figure.suptitle("Worst error of F and of its gradient against mpmath")
    rows = figure.subplots(4, 2, sharex=True, sharey="row", height_ratios=(1.4, 6, 1.4, 6))
    edges = verify.taus if len(verify.taus) <= len(FULL_TAUS) else FULL_TAUS
    bands = sorted({band_of(tau, edges) for tau in verify.taus}, reverse=True)
    results = select(verify.results, quantity=F.name)
    parts: tuple[Part, ...] = ("value", "gradient")
    for part, strips, plots in zip(parts, rows[0::2], rows[1::2], strict=True):
        lanes: list[str] = []
        for strip, plot, dtype in zip(strips, plots, DTYPES, strict=True):
            own = select(results, dtype=dtype)
            for place, result in enumerate(own):
                nudge = 0.5 * (place / len(own) - 0.5)  # or equal errors would hide one another
                _error_line(strip, plot, lanes, result, part, bands, nudge, styles[result.method])
            strip.set_title(f"The {part}, {dtype}")
            plot.set(yscale="log", ylim=(ERROR_RANGE[0] / 2, ERROR_RANGE[1] * 2))
            plot.set_xticks(range(len(bands)), map(number, bands), rotation=90)
            plot.grid(alpha=0.25)
            if not own:
                plot.text(0.5, 0.5, "not measured", ha="center", transform=plot.transAxes)
        _label_lanes(strips, lanes)
        plots[0].set_ylabel("error, in units of rounding")
    for plot in rows[-1]:
        plot.set_xlabel("temperature τ, down to each tick (not to scale)")
    failed = f"failed (top strip: NaN, inf or over {number(ERROR_RANGE[1])})"
    _legend(figure, _names(results), styles, {"x": failed})
    return figure


def _error_line(
    strip: Axes,
    plot: Axes,
    lanes: list[str],
    result: ResultEntry,
    part: Part,
    bands: Sequence[float],
    nudge: float,
    style: dict[str, Any],
) -> None:
    measures, points = result.measures(part), []
    for x, band in enumerate(bands):
        cells = [cell for cell in result.by_tau if band_of(cell.tau, bands) == band]
        errors = [error for cell in cells for measure, error in cell.errors.items() if measure in measures]
        failed = any(cell.failures_in(part) for cell in cells)
        if errors and max(errors) <= ERROR_RANGE[1]:
            points.append((x + nudge, max(*errors, ERROR_RANGE[0])))
            if failed:
                plot.plot(*points[-1], "x", color=style["color"], markersize=9, markeredgewidth=2)
        elif failed:
            _mark(strip, lanes, result.method, x, style, "x")
            points.append((x + nudge, 10 * ERROR_RANGE[1]))  # the line leaves by the top edge
    plot.plot([x for x, _ in points], [y for _, y in points], marker=".", **style)


def _times(points: Sequence[Point], axis: str, styles: Styles) -> Figure:
    figure = Figure((12, 5.2), layout="constrained")
    per_row = axis == "n"  # the batch shrinks as the rows grow
    figure.suptitle(f"Time on one thread: {notation.case(points[0], 'rows n' if per_row else axis)}")
    strips, plots = figure.subplots(2, 3, sharex=True, sharey="row", height_ratios=(1, 7))
    ticks = sorted({getattr(point, axis) for point in points})
    lanes: list[str] = []
    for strip, plot, (operation, title) in zip(strips, plots, OPERATIONS.items(), strict=True):
        for name in _names(points):
            if name in YARDSTICK.values() and name != YARDSTICK[operation]:
                continue
            own = select(points, operation=operation, method=name)
            times = [p.number / (p.rows if per_row else 1) for p in measured(own)]
            plot.plot([getattr(p, axis) for p in measured(own)], times, marker=".", **styles[name])
            for point in own:
                if marker := {"skipped": "o", "failed": "x"}.get(str(point.value)):
                    _mark(strip, lanes, name, getattr(point, axis), styles[name], marker)
        strip.set_title(title)
        plot.set(xscale="log", yscale="log", xlabel=AXES[axis])
        plot.set_xticks(ticks, map(number, ticks))
        plot.xaxis.set_minor_locator(NullLocator())
        plot.grid(alpha=0.25)
    if axis == "tau":
        plots[0].invert_xaxis()
    _label_lanes(strips, lanes)
    plots[0].set_ylabel("seconds a row" if per_row else "seconds a batch")
    _legend(figure, _names(points), styles, {"o": "skipped: refused, too slow or unavailable", "x": "failed"})
    return figure


def _map(points: Sequence[Point], verify: VerifyDocument, styles: Styles) -> Figure:
    figure = Figure((12, 5), layout="constrained")
    figure.suptitle(f"Fastest passing method, value and gradient: {notation.case(points[0], 'rows n k')}")
    plot = figure.subplots()
    shapes = sorted({(point.n, point.rows) for point in points})
    orders = sorted({point.k for point in points if point.k != point.n // 2})
    for (x, (n, _)), y in itertools.product(enumerate(shapes), range(len(orders) + 1)):
        k = [*orders, n // 2][y]
        # n/2 may repeat another k
        ranking = ranked({point.method: point for point in select(points, n=n, k=k)}.values(), verify)
        colour, text = "#cccccc", "k ≥ n" if k >= n else "none passed\nand ran"
        if ranking:
            best, ties = ranking[0], fastest(ranking)
            colour = styles[best.method]["color"]
            text = " =\n".join(ties) + f"\n{notation.seconds(best.value)}"
            for second in ranking[len(ties) :][:1]:
                text += f"\nnext, {number(second.number / best.number)}×:\n{second.method}"
        plot.add_patch(
            Rectangle((x - 0.5, y - 0.5), 1, 1, facecolor=(colour, 0.4), edgecolor="white", linewidth=2)
        )
        plot.text(x, y, text, ha="center", va="center")
    plot.set(xlim=(-0.5, len(shapes) - 0.5), ylim=(-0.5, len(orders) + 0.5), xlabel=AXES["n"], ylabel="k")
    plot.set_xticks(range(len(shapes)), [f"{n:,}\nbatch {rows}" for n, rows in shapes])
    plot.set_yticks(range(len(orders) + 1), [*map(str, orders), "n/2"])
    return figure


def _memory(points: Sequence[Point], styles: Styles) -> Figure:
    figure = Figure((11, 3.4), layout="constrained")
    figure.suptitle(f"Rise in peak memory, value and gradient: {notation.case(points[0], 'k')}")
    orders = sorted({point.k for point in points})
    plots = figure.subplots(1, len(orders), sharex=True, sharey=True, squeeze=False)[0]
    for plot, k in zip(plots, orders, strict=True):
        own = select(points, k=k)
        sizes = [0 if isinstance(point.value, str) else point.value / 2**20 for point in own]
        bars = plot.barh(_names(own), sizes, color=[styles[name]["color"] for name in _names(own)])
        plot.bar_label(bars, [notation.mebibytes(point.value) for point in own], padding=3)
        plot.set(title=f"k = {k}", xlabel="MiB, the result included")
        plot.margins(x=0.2)
    plots[0].invert_yaxis()
    return figure


def _names(items: Sequence[Point] | Sequence[ResultEntry]) -> list[str]:
    return list(dict.fromkeys(item.method for item in items))


def _mark(strip: Axes, lanes: list[str], name: str, x: float, style: dict[str, Any], marker: str) -> None:
    """Mark a point that has no place on the scale, in its method's lane of the strip above the plot."""
    if name not in lanes:
        lanes.append(name)
    strip.plot(x, lanes.index(name), marker, color=style["color"], fillstyle="none", markeredgewidth=1.6)


def _label_lanes(strips: Any, lanes: Sequence[str]) -> None:
    strips[0].set_yticks(range(len(lanes)), lanes, fontsize=9)
    strips[0].set_ylim(max(len(lanes), 1) - 0.4, -0.6)
    for strip in strips:
        strip.set_facecolor("#f2f2f2")


def _legend(figure: Figure, names: Sequence[str], styles: Styles, marks: dict[str, str]) -> None:
    handles = [Line2D([], [], label=LEGENDS.get(name, name), **styles[name]) for name in names]
    for marker, label in marks.items():
        handles.append(Line2D([], [], label=label, marker=marker, linestyle="", color="k", fillstyle="none"))
    figure.legend(handles=handles, loc="outside lower center", ncols=5, frameon=False)


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()
