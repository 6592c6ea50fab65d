"""How numbers are spelled."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

SIGNS = str.maketrans({"−": "-", "–": "-", "∞": "inf"})
MISSING = {"na", "n/a", "#n/a", "#nv", "<na>", "null", "none", "nan(ind)", "-nan(ind)"}
#: 1,234 and 1.234 are each a fraction in one country and a whole number in another.
ONE_GROUP = re.compile(r"[-+−–]?[1-9]\d{0,2}[.,]\d{3}")
GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([,'’\s]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([.'’\s]\d{3})+(,\d*)?"),
}


class Notation(NamedTuple):
    """A decimal mark. Only if the user gave it may the other mark in 1,234 or 1.234 set off thousands."""

    mark: str
    given: bool = False

    def value(self, cell: str) -> float | None:
        """The number that a cell spells, or None."""
        if (number := self._plain(cell)) is not None:
            return number
        text = cell.translate(SIGNS).lower()
        if GROUPED[self.mark].fullmatch(text) and (self.given or not ONE_GROUP.fullmatch(text)):
            text = re.sub(rf"[^-\d{self.mark}]", "", text)
        return math.nan if text in MISSING else self._plain(text)

    def values(self, cells: list[str]) -> list[float] | None:
        """The numbers that the cells spell, or None if any spells none."""
        if self.mark == "." and "_" not in "".join(cells):
            with suppress(ValueError):
                if math.isfinite(sum(numbers := list(map(float, cells)))):
                    return numbers
        numbers = [number for cell in cells if (number := self.value(cell)) is not None]
        return numbers if len(numbers) == len(cells) else None

    def _plain(self, text: str) -> float | None:
        try:
            number = float(text.replace(self.mark, "."))
        except ValueError:
            return None
        # float() takes 1_0 for 10, and 1e999 for an infinity.
        is_misread = "_" in text or (math.isinf(number) and "inf" not in text.lower())
        return None if is_misread or (self.mark == "," and "." in text) else number


POINT, COMMA = Notation("."), Notation(",")


def any_value(cell: str) -> float | None:
    """The number that a cell spells with either decimal mark, or None."""
    number = POINT.value(cell)
    return COMMA.value(cell) if number is None else number


def is_number(cell: str) -> bool:
    return any_value(cell) is not None


def is_nearly_number(cell: str) -> bool:
    """Whether a cell is a number but for one stray character: 1.2x or O.5, though not the name V1."""
    if len(cell) > 40 or not re.match(r"[-+−–[('\d]|.*[.,]\d", cell):
        return is_number(cell)
    return is_number(cell) or any(is_number(cell[:i] + cell[i + 1 :]) for i in range(len(cell)))


def are_names(cells: list[str]) -> bool:
    return share(is_nearly_number, cells) < 0.5


def share(test: Callable[[str], bool], cells: list[str]) -> float:
    return sum(map(test, cells)) / max(len(cells), 1)
