"""asv's times as the report shows them: one reading for each point, with its ratio to the yardstick."""

import statistics
from collections.abc import Sequence

from msgspec.structs import replace

from logesp_verify.report.benchmarks import TIME_SWEEPS, YARDSTICK, BenchmarksDocument, Point
from logesp_verify.report.ranking import measured, select
from logesp_verify.support.timing import Timing


def pooled(benchmarks: BenchmarksDocument) -> BenchmarksDocument:
    """asv times a point again in each sweep that passes through it. The spread then covers them all."""
    readings = measured(benchmarks.timed_points())

    def with_every_reading(point: Point) -> Point:
        if isinstance(point.value, str):
            return point
        own = _pool(select(readings, method=point.method, setting=point.setting))
        point = replace(point, value=own.median, quartiles=(own.low, own.high))
        # A yardstick takes no k or τ.
        alike = select(readings, operation=point.operation, rows=point.rows, n=point.n, dtype=point.dtype)
        if not (yardsticks := select(alike, method=YARDSTICK.get(point.operation))):
            return point
        unit = _pool(yardsticks)
        return replace(point, ratio=(own.low / unit.high, own.median / unit.median, own.high / unit.low))

    sweeps = {name: [*map(with_every_reading, benchmarks.sweep(name))] for name in TIME_SWEEPS}
    return replace(benchmarks, **sweeps)


def _pool(points: Sequence[Point]) -> Timing:
    lows, medians, highs = zip(*(point.timing for point in points), strict=True)
    return Timing(min(lows), statistics.median(medians), max(highs))
