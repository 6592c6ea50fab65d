"""The two figures, as PNG bytes."""

import io
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from logesp_verify.report import notation
from logesp_verify.report.benchmarks import YARDSTICK, Point, Sweeps
from logesp_verify.report.ranking import measured, narrowest_results, select
from logesp_verify.support.formatting import short_exponent
from logesp_verify.sweep.document import ResultEntry, VerifyDocument

_OURS = "#0050b0"
_OTHERS = "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#7b3fbf", "#56b4e9", "#7f3b08", "#8fb500"
_LEGENDS = {
    "simd": "logesp's default method",
    "plain_recursion": "Textbook recursion",
    "log_recursion": "Textbook recursion in logarithms",
    "log_tree": "Textbook tree in logarithms",
    "untilted_fft": "Textbook FFT",
    "examples/published.py:topk": "The paper's package",
}


def draw(stability: VerifyDocument, times: Sweeps) -> dict[str, bytes]:
    return {"error_against_tau.png": _png(_errors(stability)), "times.png": _png(_times(times))}


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()


def _errors(verify: VerifyDocument) -> Figure:
    results = narrowest_results(verify)
    dtype = results[0].dtype if results else "float32"
    eps, colours = float(np.finfo(dtype).eps), itertools.cycle(_OTHERS)
    figure = Figure((9, 4.2), layout="constrained")
    plot = figure.subplots()
    for result in results:
        is_ours = result.method == "simd"
        plot.plot(
            *_gradient_errors(result, eps),
            label=_LEGENDS.get(result.method, result.method),
            color=_OURS if is_ours else next(colours),
            linewidth=3.5 if is_ours else 1.6,
            marker="o",
            markersize=6 if is_ours else 4,
        )
    plot.axhspan(1, 10, color="#eeeeee", zorder=0)
    plot.set(xscale="log", yscale="log", ylim=(eps / 2, 10), xlabel="Temperature τ, falling")
    plot.set_title(f"Worst error in an entry of the gradient, against mpmath, in {dtype}", loc="left")
    ticks = {eps: "One rounding\nerror or less", 1e-4: "1e-4", 1e-2: "0.01", 3: "1 or more,\nor NaN"}
    plot.set_yticks(list(ticks), ticks.values())
    plot.xaxis.set_major_formatter(lambda tau, _: short_exponent(f"{tau:g}"))
    plot.invert_xaxis()
    _finish(plot)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def _gradient_errors(result: ResultEntry, eps: float) -> tuple[list[float], list[float]]:
    """An entry of π is at most 1, so all larger errors are drawn alike."""
    cells = [cell for cell in result.by_tau if cell.tau >= 1e-30 and ("grad" in cell.errors or cell.failed)]
    errors = [eps * cell.errors.get("grad", math.inf) for cell in cells]
    return [cell.tau for cell in cells], [max(error, eps) if error < 0.9 else 3 for error in errors]


def _times(times: Sweeps) -> Figure:
    figure = Figure((11, 4.4), layout="constrained")
    figure.suptitle("Seconds a row for F and its gradient, on one thread in float32")
    sweeps = {"n": times.classes, "k": times.order, "tau": times.temperature}
    styles: dict[str, dict[str, Any]] = {
        "simd": {"color": _OURS, "linewidth": 3},
        YARDSTICK["gradient"]: {"color": "k", "linestyle": ":"},
    }
    colours, plots = itertools.cycle(_OTHERS), figure.subplots(1, len(sweeps), sharey=True)
    for plot, (axis, sweep) in zip(plots, sweeps.items(), strict=True):
        points: Sequence[Point] = measured(select(sweep, operation="gradient"))
        for name in dict.fromkeys(point.method for point in points):
            own = select(points, method=name)
            styles[name] = styles.get(name) or {"color": next(colours)}
            places, seconds = [getattr(each, axis) for each in own], [each.number / each.rows for each in own]
            plot.plot(places, seconds, marker=".", label=name, **styles[name])
        fixed = notation.case(sweep[0], f"dtype {axis}" + " rows" * (axis == "n"))
        plot.set(xscale="log", yscale="log", xlabel=axis.replace("tau", "τ"), title=fixed)
        _finish(plot)
    plots[-1].invert_xaxis()
    figure.legend(*plots[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    return figure


def _finish(plot: Axes) -> None:
    plot.xaxis.set_minor_locator(NullLocator())
    plot.yaxis.set_minor_locator(NullLocator())
    plot.spines[["top", "right"]].set_visible(False)
    plot.grid(alpha=0.25)
