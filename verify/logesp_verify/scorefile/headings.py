"""Tell scores from what labels them: title lines, a header, an index column.

Labels are skipped only on evidence. Where there is some for each reading, the user is asked.
"""

import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from logesp_verify.scorefile.dialect import Row
from logesp_verify.scorefile.numerals import any_value, is_nearly_number, is_number
from logesp_verify.scorefile.result import ScoreFileError, quoted

#: A table of whole numbers with no more rows or columns than this was probably typed.
TYPED_SIZE = 10
#: This many cells show what kind of row they begin.
SAMPLE_CELLS = 50
INDEX_NAME = re.compile(r"(.*[_ .])?(id|idx|index)|unnamed: \d+|row|row.?names?|labels?|target|#", re.I)
SUMMARY_NAME = re.compile(r"((grand )?totals?|sum|mean|average):?", re.I)


class Top(NamedTuple):
    """What stands above the scores. A header one cell short is R's, or else a title."""

    titles: list[Row]
    header: Row | None
    width: int

    @property
    def length(self) -> int:
        return len(self.titles) + (self.header is not None)


def find_top(head: list[Row], delimiter: str, header: bool | None, notes: list[str]) -> Top:
    """Divide the first rows of a file."""
    width = _usual_width(head)
    start = next((i for i, row in enumerate(head) if _may_be_scores(row, width)), None)
    if start is None:
        raise ScoreFileError(
            f"{head[-1].place()}: found no scores up to here ({quoted(head[-1].line.text)}); "
            "write rows of numbers, separated by commas, semicolons, tabs or spaces"
        )
    above, first, below = head[:start], head[start], head[start + 1 :]
    names = len(above[-1].cells) if above else 0
    if header is False:
        return Top(above[:-1] if names == width else above, None, width)
    if _is_pandas_header(first, below, width):
        return Top(above, first, width)
    if names == width:
        numbered = width > 1 and _count_start(first.cells) == 0
        if header is None and numbered and _is_fractional(_sample_numbers(below)).any():
            raise ScoreFileError(
                f"{first.place()}: {quoted(first.line.text)} may be a second header; "
                "delete it, or pass --header if only the line above is one"
            )
        return Top(above[:-1], above[-1], width)
    if names > width and delimiter != " ":
        raise ScoreFileError(
            f"{above[-1].place()}: {names:,} names, but rows have {width:,} cells; "
            "complete the rows, or begin the line with # if it is a title"
        )
    short = bool(above) and names == width - 1
    if header and (not short or _count_start(first.cells) is not None):
        return Top(above, first, width)
    if header is None and _is_numbered_header(first, below, width, notes):
        return Top(above, first, width)
    if short:
        return Top(above[:-1], above[-1], width)
    return Top(above, None, width)


def has_index(top: Top, first: Row, column: list[str], rest: NDArray[np.float64], notes: list[str]) -> bool:
    """Whether the first ``column``, which begins in row ``first``, labels the ``rest``."""
    if top.width == 1:
        return False
    names = top.header.cells if top.header else []
    if len(names) == top.width and _names_an_index(names):
        return True
    if not any(map(is_nearly_number, column)):
        return True
    if not all(map(_is_whole, column)):
        return False

    start = _count_start(column)
    fractional = _is_fractional(rest)
    question = ScoreFileError(
        f"{first.place(0)}: the column {quoted(', '.join(column[:20]))} may be an index or scores; "
        "pass --index to skip it, or --no-index to read it"
    )
    if len(names) == top.width - 1 and len(set(column)) == len(column):
        text = first.line.text.strip()
        if start == 0 or (start == 1 and fractional.any()) or (text[0] == '"' and text[-1] != '"'):
            return True
        raise question
    if start is None:
        # Whole numbers beside columns that are all fractional: class labels, or a shuffled index.
        if len(set(column)) > 2 and fractional.any(axis=0).all():
            raise question
        return False
    verdict = _is_count_a_label(column, fractional, rest.shape[1] + 1)
    if verdict is None:
        raise question
    if not verdict and (len(column) > 1 or start == 0):
        notes.append("read the first column as scores, though it could be an index (--index skips it)")
    return verdict


def refuse_other_labels(top: Top, first: Row, column: list[str], scores: NDArray[np.float64]) -> None:
    """Refuse numbers that are not scores and cannot be skipped: totals, class labels, a second index."""
    if SUMMARY_NAME.fullmatch(column[-1]):
        raise ScoreFileError(
            f"the last row, {quoted(column[-1])}, seems to sum up the others; "
            "remove it, or pass --index to read it"
        )
    skipped = top.width - scores.shape[1]
    if top.header:
        names = top.header.cells
        for cell in range(1, len(names)):
            if INDEX_NAME.fullmatch(names[cell]):
                raise ScoreFileError(
                    f"{top.header.place(cell)}: a column named {quoted(names[cell])} is unlikely to hold "
                    "scores; remove it, or pass --index or --no-index to read it"
                )
    if skipped and min(scores.shape) > 1 and _is_fractional(scores[:, 1:]).any():
        offsets = scores[:, 0] - np.arange(len(scores))
        if (offsets == 0).all() or (offsets == 1).all():
            raise ScoreFileError(
                f"{first.place(1)}: this column counts the rows too; remove it, or pass --index to read it"
            )


def _usual_width(head: list[Row]) -> int:
    """The commonest width of the rows that are half numbers. In a tie the wider: rows get cut, not longer."""
    widths = Counter(
        len(row.cells) for row in head if 2 * sum(map(is_nearly_number, _sample(row))) >= len(_sample(row))
    )
    return max(widths, key=lambda width: (widths[width], width), default=len(head[-1].cells))


def _may_be_scores(row: Row, width: int) -> bool:
    """Generous, so that a row with a mistake in it is reported instead of being taken for a title."""
    if len(row.cells) == width and any(map(is_nearly_number, _sample(row))):
        return True
    words = re.findall(r"[^\s,;|]+", " ".join(_sample(row)))[:SAMPLE_CELLS]
    return 2 * sum(map(is_nearly_number, words)) > len(words)


def _is_pandas_header(row: Row, below: list[Row], width: int) -> bool:
    """Column numbers after the name of the index, which may be empty, or absent with its cell."""
    if len(row.cells) == width - 1 and below:
        label = below[0].cells[0]
        return _count_start(row.cells) == 0 and (label == "0" or not is_nearly_number(label))
    corner = row.cells[0]
    named = not corner or INDEX_NAME.fullmatch(corner) is not None
    return len(row.cells) == width and named and _count_start(row.cells[1:]) is not None


def _is_numbered_header(row: Row, below: list[Row], width: int, notes: list[str]) -> bool:
    """Whether a row of numbers is the header of the rows below."""
    if len(row.cells) != width:
        return False
    labels = row.cells if is_nearly_number(row.cells[0]) else row.cells[1:]
    start = _count_start(labels)
    fractional = _is_fractional(_sample_numbers(below))
    verdict: bool | None
    if start is None:
        # Such as years, or some of a frame's numbered columns.
        rising = len(labels) > 2 and all(cell.isdecimal() and len(cell) < 20 for cell in labels)
        rising = rising and all(int(a) < int(b) for a, b in pairwise(labels))
        verdict = None if rising and 2 * fractional.sum() > fractional.size else False
    else:
        verdict = _is_count_a_label(labels, fractional, len(below) + 1) if below else False
        if verdict is False and (len(labels) > 1 or start == 0):
            notes.append(f"read {row.place()} as scores, though it could be a header (--header skips it)")
    if verdict is None:
        raise ScoreFileError(
            f"{row.place()}: {quoted(row.line.text)} may be a header or scores; "
            "pass --header to skip it, or --no-header to read it"
        )
    return verdict


def _is_count_a_label(count: list[str], fractional: NDArray[np.bool], depth: int) -> bool | None:
    """Whether a first row or column that counts from 0 or 1 is labels; None if there is no telling.

    ``fractional`` marks the other cells, and ``depth`` is the size of the table the other way.
    """
    from_zero, small = _count_start(count) == 0, max(len(count), depth) <= TYPED_SIZE
    in_digits = all(cell.isdecimal() for cell in count)
    if len(count) == 1:  # as pandas labels a lone row or column
        suspect = from_zero and in_digits and (fractional.all() if small else fractional.any())
        return None if suspect else False
    if fractional.any():
        return True if in_digits and (from_zero or len(count) > TYPED_SIZE) else None
    return False if small and not from_zero else None


def _names_an_index(names: list[str]) -> bool:
    """Whether the header's first name is empty, says so, or is the only word among column numbers."""
    if not names[0] or INDEX_NAME.fullmatch(names[0]):
        return True
    return not is_number(names[0]) and _count_start(names[1:]) is not None


def _count_start(cells: list[str]) -> int | None:
    """0 if the cells are 0, 1, 2, …; 1 if they are 1, 2, 3, …; otherwise None."""
    for start in 0, 1:
        if cells and all(any_value(cell) == i for i, cell in enumerate(cells, start)):
            return start
    return None


def _is_whole(cell: str) -> bool:
    number = any_value(cell)
    return number is not None and number.is_integer()


def _is_fractional(numbers: NDArray[np.float64]) -> NDArray[np.bool]:
    return np.floor(numbers) < numbers  # false of infinities and NaN


def _sample_numbers(rows: list[Row]) -> NDArray[np.float64]:
    return np.array(
        [number for row in rows for cell in _sample(row) if (number := any_value(cell)) is not None]
    )


def _sample(row: Row) -> list[str]:
    return row.cells[:SAMPLE_CELLS]
