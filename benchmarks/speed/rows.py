"""A row of the speed table, and how it is written."""

from collections.abc import Sequence
from typing import NamedTuple

from logesp_verify.cases.workloads import Workload
from logesp_verify.judging.quantities import QUANTITIES
from logesp_verify.support.formatting import number

COLUMNS = "Work", "Median", "Range", "Target", "Met"
_SHOWN = 26

_SCORES = {
    "masked": "90% masked",
    "causal": "causal mask",
    "tied": "tied",
    "equal": "all tied",
    "imagenet_logits": "ImageNet logits",
    "lm_logits": "text logits",
}
_LAYOUTS = {
    "columns": "column-major",
    "images": "as images",
    "transposed": "transposed",
    "broadcast": "one row repeated",
}


class Row(NamedTuple):
    """``figure`` is None if it was not measured, and ``unit`` then says why."""

    work: str
    figure: float | None
    unit: str
    at_most: float | None = None
    at_least: float | None = None
    #: Whether the report shows it whatever its figure.
    is_headline: bool = False

    @property
    def shortfall(self) -> float:
        """The factor by which it misses its target, which is at most 1 if it does not."""
        if self.figure is None:
            return 0
        return self.figure / self.at_most if self.at_most else (self.at_least or 0) / (self.figure or 1)

    @property
    def target(self) -> str:
        return f"≤ {self.at_most:g}" if self.at_most else f"≥ {self.at_least:g}" if self.at_least else ""

    @property
    def met(self) -> str:
        if self.figure is None or not self.target:
            return ""
        return "yes" if self.shortfall <= 1 else "NO"


def median_of(runs: Sequence[Row]) -> Row:
    return sorted(runs, key=lambda row: row.figure or 0)[len(runs) // 2]


def shown(rows: Sequence[Row]) -> list[int]:
    """The places of the headlines, and of as many of the worst misses as there is room for."""
    wanted = [place for place, row in enumerate(rows) if row.is_headline or row.met == "NO"]
    wanted.sort(key=lambda place: (not rows[place].is_headline, -rows[place].shortfall))
    return sorted(wanted[:_SHOWN])


def cells(runs: Sequence[Row]) -> list[str]:
    """One row from several processes. The median run supplies the text, which may name a worst case."""
    median, figures = median_of(runs), [row.figure or 0 for row in runs]
    if median.figure is None:
        return [median.work, f"not measured: {median.unit}", "", median.target, ""]
    spread = f"{number(min(figures))}–{number(max(figures))}" if len(runs) > 1 else ""
    return [median.work, f"{number(median.figure)} {median.unit}", spread, median.target, median.met]


def described(workload: Workload, is_named: bool = True) -> str:
    parts = (
        is_named and _operation(workload),
        f"{workload.rows:,}×{workload.n:,}",
        f"k {'from 1 to' if workload.k_a_row else '='} {workload.k:,}",
        workload.tau != 1 and f"τ = {number(workload.tau)}",
        workload.learned and "learned",
        workload.dtype != "float32" and workload.dtype,
        _SCORES.get(workload.scores),
        _LAYOUTS.get(workload.layout),
        workload.method != "simd" and f"by the method {workload.method}",
    )
    return ", ".join(part for part in parts if part)


def _operation(workload: Workload) -> str:
    quantity = QUANTITIES[workload.quantity]
    if workload.library == "torch":
        modules = {"loss": "SmoothTopkLoss", "F": "softmax_k" if workload.want_grad else quantity.function}
        return f"{modules.get(quantity.name, quantity.function)} and its backward"
    return quantity.function + " and its gradient" * (quantity.has_gradient and workload.want_grad)
