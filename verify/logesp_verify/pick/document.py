"""The pick document. docs/pick.md describes each field."""

from msgspec import Struct

from logesp_verify.pick.measurement import Status
from logesp_verify.support.documents import MeasuredDocument, Units


class SizeEntry(Struct):
    rows: int
    n: int


class Checked(SizeEntry):
    k: int


class DescribedWorkload(Checked):
    description: str
    tau: float
    dtype: str
    quantity: str
    grad: bool


class MethodEntry(Struct):
    name: str
    status: Status
    reason: str | None
    needs: tuple[str, ...]
    seconds: float | None
    spread: float | None
    timed_on: SizeEntry | None
    first_call_seconds: float | None
    error: Units | None
    promised_error: float | None


class PickDocument(MeasuredDocument, tag="pick", kw_only=True):
    method: str | None
    tied_with: list[str]
    code: str | None
    advice: list[str]
    workload: DescribedWorkload
    tol: float
    checked: Checked | None
    methods: list[MethodEntry]
    seconds: float
