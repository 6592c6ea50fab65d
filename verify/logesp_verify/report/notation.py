"""Numbers as the page and the figures write them."""

from logesp_verify.report.benchmarks import Point
from logesp_verify.support.formatting import duration, number


def seconds(value: float | str) -> str:
    return value if isinstance(value, str) else duration(value)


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
