"""Numbers as the page and the figures write them."""

from logesp_verify.support.strict_json import Json
from logesp_verify.support.text import short_exponent


def number(value: float) -> str:
    if 0 < value < 1e-320:
        return repr(value)
    if 1000 <= value < 1e6:
        return f"{value:,.0f}"
    text = f"{float(f'{value:.3g}'):g}" if value >= 1e-2 or value == 0 else f"{value:.0e}"
    return short_exponent(text)


def seconds(value: float | str) -> str:
    if isinstance(value, str):
        return value
    scale, unit = (1, "s") if value >= 1 else (1e3, "ms") if value >= 1e-3 else (1e6, "µs")
    return f"{number(value * scale)} {unit}"


def mebibytes(value: float | str) -> str:
    return value if isinstance(value, str) else f"{number(value / 2**20)} MiB"


def case(point: Json, without: str = "") -> str:
    parts = {
        "rows": f"batch {point['rows']}",
        "n": f"n = {point['n']:,}",
        "k": f"k = {point['k']:,}",
        "tau": f"τ = {number(point['tau'])}",
        "dtype": point["dtype"],
    }
    return ", ".join(text for key, text in parts.items() if key not in without.split())
