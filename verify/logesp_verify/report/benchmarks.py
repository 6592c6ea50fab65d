"""The benchmarks document: one run of asv, condensed. docs/benchmarks.md describes it."""

from typing import Literal

from msgspec import Struct

from logesp_verify.support.documents import Count, MeasuredDocument, Number
from logesp_verify.support.timing import Timing

SWEEPS = ("temperature", "order", "classes", "batch", "dtype", "map", "memory")


class Reading(Struct, omit_defaults=True, kw_only=True):
    """A median in seconds or bytes, with its lower and upper quartiles if they were saved."""

    value: Number | Literal["skipped", "failed"]
    quartiles: tuple[Number, Number] | None = None

    @property
    def number(self) -> float:
        assert not isinstance(self.value, str)
        return self.value

    @property
    def timing(self) -> Timing:
        if self.quartiles is None:
            return Timing.around(self.number)
        return Timing(self.quartiles[0], self.number, self.quartiles[1])


class MethodReading(Reading):
    method: str


class Point(MethodReading):
    operation: str
    rows: Count
    n: Count
    k: Count
    tau: Number
    dtype: str


class BenchmarksDocument(MeasuredDocument, tag="benchmarks", kw_only=True, rename={"import_time": "import"}):
    measured: str
    quick: bool
    temperature: list[Point]
    order: list[Point]
    classes: list[Point]
    batch: list[Point]
    dtype: list[Point]
    map: list[Point]
    memory: list[Point]
    import_time: list[Reading]
    first_call: list[MethodReading]

    def sweep(self, name: str) -> list[Point]:
        points: list[Point] = getattr(self, name)
        return points
