"""What the tables of verify, pick and the report have in common."""

from collections.abc import Callable

from rich.console import Console

WIDTH = 100


def printed(draw: Callable[[Console], None], colour: bool) -> str:
    """What ``draw`` prints on a console of fixed width, without trailing spaces."""
    console = Console(width=WIDTH, force_terminal=colour, highlight=False, markup=False, emoji=False)
    with console.capture() as captured:
        draw(console)
    return "".join(line.rstrip() + "\n" for line in captured.get().splitlines())


def short_exponent(number: str) -> str:
    """1e6 for 1e+06, and 1e-6 for 1e-06."""
    return number.replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")
