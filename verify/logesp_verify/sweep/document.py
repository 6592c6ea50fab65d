"""The verify document. docs/verification.md describes each field."""

from collections.abc import Iterable
from typing import Any, Literal, TypeAlias

from msgspec import UNSET, Struct, UnsetType

from logesp_verify.judging.candidate import Kind
from logesp_verify.judging.quantities import BY_NAME
from logesp_verify.support.documents import Count, MeasuredDocument, Number, Units

Status: TypeAlias = Literal["passed", "failed", "nothing_checked"]
Part: TypeAlias = Literal["value", "gradient", "both"]


class Counts(Struct):
    passed: Count
    failed: Count
    refused: Count = 0
    left_out: Count = 0
    declined: Count = 0


class Finding(Struct, omit_defaults=True):
    family: str
    n: Count
    k: Count
    tau: Number
    reason: str | None
    command: str
    batch: Count | None = None
    row: Count | None = None
    measure: str | None = None
    error: Units | None = None
    bound: Units | None = None
    own_labels: bool = False
    example: dict[str, Any] | None = None


class Cell(Struct):
    """The cases at one τ."""

    tau: Number
    passed: Count
    failed: Count
    errors: dict[str, Units]
    #: How many of the failures lay in the gradient alone, and how many in the value alone.
    failed_grad_only: Count = 0
    failed_value_only: Count = 0

    def failures_in(self, part: Part) -> int:
        elsewhere = {"value": self.failed_grad_only, "gradient": self.failed_value_only}
        return self.failed - elsewhere.get(part, 0)


class Closest(Struct):
    """The error of one measure that is largest against its bound."""

    error: Units
    bound: Units


class ResultEntry(Struct):
    method: str
    quantity: str
    dtype: Literal["float32", "float64"]
    counts: Counts
    holds_down_to: Number | None
    scope: str | None
    by_tau: list[Cell]
    worst: Finding | None
    failures: list[Finding]
    failed_families: dict[str, Count]
    unchecked: dict[str, str]
    closest: dict[str, Closest] = {}
    safe: list[dict[str, Any]] | UnsetType = UNSET

    def measures(self, part: Part) -> set[str]:
        """Those of its measures that concern the value, the gradient or both."""
        found = {measure for cell in self.by_tau for measure in cell.errors}
        quantity = BY_NAME[self.quantity]
        value = {quantity.value_measure} if quantity.has_gradient else found
        return {"value": found & value, "gradient": found - value, "both": found}[part]


class Span(Struct):
    """The values of one axis that were checked."""

    lowest: Number
    highest: Number
    #: How far from the axis's low end they leave no gap, in every quantity and dtype.
    no_gap_to: Number | None


class CandidateEntry(Struct):
    name: str
    kind: Kind
    decides: bool
    everyday_only: bool
    unavailable: str | None
    tol: dict[str, Number] | None
    shared_code: list[str] = []
    coverage: dict[str, Span] = {}


class Scores(Struct):
    description: str
    rows: list[Count]
    total: Count


class VerifyDocument(MeasuredDocument, tag="verify", kw_only=True):
    status: Status
    counts: Counts
    seconds: Number
    scores: Scores | None
    taus: list[Number]
    candidates: list[CandidateEntry]
    results: list[ResultEntry]
    seed: Count = 0

    def __post_init__(self) -> None:
        names = {candidate.name for candidate in self.candidates}
        for result in self.results:
            if result.quantity not in BY_NAME:
                raise ValueError(f"{result.quantity!r} is not a quantity that this version knows")
            if result.method not in names or any(cell.tau not in self.taus for cell in result.by_tau):
                raise ValueError(f"the results of {result.method} do not match its candidates and taus")

    def results_of(self, method: str, quantity: str | None = None) -> list[ResultEntry]:
        return [each for each in self.results if each.method == method and quantity in (None, each.quantity)]


def holds_down_to(cells: Iterable[Cell], part: Part = "both") -> float | None:
    """The smallest τ that was checked with no failure at it or above it. The cells descend in τ."""
    smallest = None
    for cell in cells:
        if cell.failures_in(part):
            break
        if cell.passed or cell.failed:
            smallest = cell.tau
    return smallest


def band_of(tau: float, edges: Iterable[float]) -> float:
    """The largest of the edges, which include 0, that is not above τ."""
    return max(edge for edge in edges if edge <= tau)
