"""Numbers and screens, as verify, pick, the GPU command and the report all write them."""

import itertools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

WIDTH = 100


def printed(draw: Callable[["Console"], None], colour: bool, width: int = WIDTH) -> str:
    """What ``draw`` prints on a console of fixed width, without trailing spaces."""
    from rich.console import Console

    console = Console(width=width, force_terminal=colour, highlight=False, markup=False, emoji=False)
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


def literal(numbers: Iterable[object]) -> str:
    """A Python expression for the row, with long runs of ties written as products."""
    parts: list[str] = []
    runs = [list(run) for _, run in itertools.groupby(map(str, numbers))]
    for is_long, group in itertools.groupby(runs, key=lambda run: len(run) > 3):
        if is_long:
            parts += [f"[{run[0]}] * {len(run)}" for run in group]
        else:
            parts.append(f"[{', '.join(itertools.chain(*group))}]")
    return " + ".join(parts)
