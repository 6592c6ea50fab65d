"""Numbers as the page and the figures write them."""

from logesp_verify.report.benchmarks import Point, Reading
from logesp_verify.support.formatting import duration, number


def seconds(reading: Reading) -> str:
    return reading.value if isinstance(reading.value, str) else duration(reading.value)


def ratio(point: Point) -> str:
    """The median, to two digits."""
    return seconds(point) if point.ratio is None else number(float(f"{point.ratio[1]:.2g}")) + "×"


def mebibytes(value: float | str) -> str:
    return value if isinstance(value, str) else f"{number(value / 2**20)} MiB"


def case(point: Point, without: str = "") -> str:
    parts = {
        "rows": f"batch {point.rows}",
        "n": f"n = {point.n:,}",
        "k": f"k = {point.k:,}",
        "tau": f"τ = {number(point.tau)}",
        "dtype": point.dtype,
    }
    return ", ".join(text for key, text in parts.items() if key not in without.split())
