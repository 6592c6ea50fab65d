"""Numbers and screens, as verify, pick, the GPU command and the report all write them."""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

WIDTH = 100


def printed(draw: Callable[["Console"], None], colour: bool) -> str:
    """What ``draw`` prints on a console of fixed width, without trailing spaces."""
    from rich.console import Console

    console = Console(width=WIDTH, force_terminal=colour, highlight=False, markup=False, emoji=False)
    with console.capture() as captured:
        draw(console)
    return "".join(line.rstrip() + "\n" for line in captured.get().splitlines())


def short_exponent(number: str) -> str:
    """1e6 for 1e+06, and 1e-6 for 1e-06."""
    return number.replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")


def format_tau(tau: float) -> str:
    return short_exponent(min(repr(tau), f"{tau:g}", key=len))


def number(value: float) -> str:
    """To about three digits."""
    if 0 < value < 1e-320:
        return repr(value)
    if 1000 <= value < 1e6:
        return f"{value:,.0f}"
    text = f"{float(f'{value:.3g}'):g}" if value >= 1e-2 or value == 0 else f"{value:.0e}"
    return short_exponent(text)


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{number(seconds * scale)} {unit}"
