"""The verify document. docs/verification.md describes each field."""

from typing import Literal, TypeAlias

from msgspec import Struct

from logesp_verify.judging.candidate import Kind
from logesp_verify.support.documents import Count, MeasuredDocument, Number, Units

Status: TypeAlias = Literal["passed", "failed", "nothing_checked"]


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
    row: Count | None = None
    measure: str | None = None
    error: Units | None = None
    bound: Units | None = None


class Cell(Struct):
    """The cases at one τ."""

    tau: Number
    passed: Count
    failed: Count
    errors: dict[str, Units]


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


class CandidateEntry(Struct):
    name: str
    kind: Kind
    decides: bool
    everyday_only: bool
    unavailable: str | None
    tol: dict[str, Number] | None
    shared_code: list[str] = []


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

    def __post_init__(self) -> None:
        names = {candidate.name for candidate in self.candidates}
        for result in self.results:
            if result.method not in names or any(cell.tau not in self.taus for cell in result.by_tau):
                raise ValueError(f"the results of {result.method} do not match its candidates and taus")

    def results_of(self, method: str, quantity: str | None = None) -> list[ResultEntry]:
        return [each for each in self.results if each.method == method and quantity in (None, each.quantity)]
