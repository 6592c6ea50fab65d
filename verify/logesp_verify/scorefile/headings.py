"""Tell scores from their headings: title lines, a header, an index column.

A heading is skipped only on evidence. Where there is some for each reading, the user is asked.
"""

import re
from collections import Counter

import numpy as np
from numpy.typing import NDArray

from logesp_verify.scorefile.columns import INDEX_NAME, TYPED_SIZE, is_fractional, is_named
from logesp_verify.scorefile.lines import SAMPLE_CELLS, Row
from logesp_verify.scorefile.numerals import any_value, are_names, is_nearly_number, is_number, share
from logesp_verify.scorefile.result import ScoreFileError, quoted

YEARS = range(1800, 2200)


def find_top(head: list[Row], header: bool | None, notes: list[str]) -> tuple[list[Row], Row | None, int]:
    """The titles, the header, and the width of the table. A header one cell short is R's, or else a title."""
    # The commonest width of the rows that are half numbers. In a tie the wider: rows get cut, not longer.
    widths = Counter(row.width for row in head if not are_names(row.sample))
    width = max(widths, key=lambda width: (widths[width], width), default=head[-1].width)
    start = next((i for i, row in enumerate(head) if _may_be_scores(row, width)), None)
    if start is None:
        raise ScoreFileError(
            f"{head[-1].place()}: found no scores up to here ({quoted(head[-1].text)}); "
            "write rows of numbers, separated by commas, semicolons, tabs or spaces"
        )
    above, first, below = head[:start], head[start], head[start + 1 :]
    names = above[-1].width if above else 0
    if header is False:
        return above[:-1] if names == width else above, None, width
    if _is_pandas_header(first, below, width):
        return above, first, width
    if names == width:
        numbered = width > 1 and _count_start(first.sample) == 0
        if header is None and numbered and is_fractional(_values(below)).any():
            raise ScoreFileError(
                f"{first.place()}: {quoted(first.text)} may be a second header; "
                "delete it, or pass --header if only the line above is one"
            )
        return above[:-1], above[-1], width
    if names > width and first.delimiter != " ":
        raise ScoreFileError(
            f"{above[-1].place()}: {names:,} names, but rows have {width:,} cells; "
            "complete the rows, or begin the line with # if it is a title"
        )
    short = bool(above) and names == width - 1
    if header and (not short or _count_start(first.sample) is not None):
        return above, first, width
    if header is None and first.width == width and _is_numbered_header(first, below, notes):
        return above, first, width
    return (above[:-1], above[-1], width) if short else (above, None, width)


def names_an_index(names: list[str], column: NDArray[np.float64], knows_labels: bool) -> bool | None:
    """Whether the header makes the first column the names of the rows; None if it may be a class."""
    heads_numbers = not is_number(names[0]) and _count_start(names[1:]) is not None
    if not (names[0] and is_fractional(column).any()):
        return not names[0] or heads_numbers or is_named(names[0])
    # These are the names under which version 0.1.0 skipped even fractions.
    doubtful = INDEX_NAME if knows_labels else f"{INDEX_NAME}|labels?|target"
    return None if heads_numbers or is_named(names[0], doubtful) else False


def holds_an_index(
    short: bool, first: Row, cells: list[str], table: NDArray[np.float64], notes: list[str]
) -> bool | None:
    """The same, by the first ``cells`` of the column. The header is ``short`` if it has no cell for it."""
    fractional, start = is_fractional(table[:1000, 1:1000]), _count_start(cells)
    if (has_fractions := is_fractional(table[:, 0]).any()) or not np.isfinite(table[:, 0]).all():
        return are_names(cells) and not has_fractions
    if short and len(set(cells)) == len(cells):
        only_it_is_quoted = first.text.lstrip()[0] == '"' and first.text[-1] != '"'
        return start == 0 or (start == 1 and bool(fractional.any())) or only_it_is_quoted or None
    verdict = False if start is None else _is_count_a_heading(cells, fractional, table.shape[1])
    if verdict is False and start is not None and (len(cells) > 1 or start == 0):
        notes.append("read the first column as scores, though it could be an index (--index skips it)")
    return verdict


def _may_be_scores(row: Row, width: int) -> bool:
    """Generous, so that a row with a mistake in it is reported instead of being taken for a title."""
    if row.width == width and any(map(is_nearly_number, row.sample)):
        return True
    return share(is_nearly_number, re.findall(r"[^\s,;|]+", " ".join(row.sample))[:SAMPLE_CELLS]) > 0.5


def _is_pandas_header(row: Row, below: list[Row], width: int) -> bool:
    """Column numbers after the name of the index, which may be empty, or absent with its cell."""
    if row.width == width - 1 and below:
        name = below[0].sample[0]
        return _count_start(_numbers(row)) == 0 and (name == "0" or not is_nearly_number(name))
    corner = row.sample[0]
    named = not corner or is_named(corner)
    return row.width == width and named and _count_start(_numbers(row)) is not None


def _is_numbered_header(row: Row, below: list[Row], notes: list[str]) -> bool:
    """Whether a row with numbers in it is the header of the rows below."""
    numbers, rest = _numbers(row), _values(below)
    start = _count_start(numbers)
    verdict: bool | None
    if start is None:
        verdict = None if _is_unlike(numbers, rest[np.isfinite(rest)]) else False
    else:
        verdict = _is_count_a_heading(numbers, is_fractional(rest), len(below) + 1) if below else False
        if verdict is False and (len(numbers) > 1 or start == 0):
            notes.append(f"read {row.place()} as scores, though it could be a header (--header skips it)")
    if verdict is None:
        raise ScoreFileError(
            f"{row.place()}: {quoted(row.text)} may be a header or scores; "
            "pass --header to skip it, or --no-header to read it"
        )
    return verdict


def _is_unlike(cells: list[str], rest: NDArray[np.float64]) -> bool:
    """Whether a row is distinct whole numbers that stand out from the rest, as token ids and years do."""
    numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 20]
    if not (rest.size and len(cells) == len(set(numbers)) > 1):
        return False
    is_rising, middle, top = numbers == sorted(numbers), np.median(rest), rest.max()
    if is_fractional(rest).mean() > 0.5 and len(numbers) > (2 if is_rising else TYPED_SIZE):
        return True
    are_years = is_rising and all(number in YEARS for number in numbers) and round(middle) not in YEARS
    return are_years or bool(np.mean(numbers) - top > max(100, 5 * (top - middle)))


def _is_count_a_heading(count: list[str], fractional: NDArray[np.bool], depth: int) -> bool | None:
    """Whether a first row or column that counts from 0 or 1 is a heading; None if there is no telling.

    ``fractional`` marks the other cells, and ``depth`` is the size of the table the other way.
    """
    from_zero, small = _count_start(count) == 0, max(len(count), depth) <= TYPED_SIZE
    in_digits = all(cell.isdecimal() for cell in count)
    if len(count) == 1:  # as pandas heads a lone row or column
        suspect = from_zero and in_digits and (fractional.all() if small else fractional.any())
        return None if suspect else False
    if fractional.any():
        return True if in_digits and (from_zero or len(count) > TYPED_SIZE) else None
    return False if small and not from_zero else None


def _count_start(cells: list[str]) -> int | None:
    """0 if the cells are 0, 1, 2, …; 1 if they are 1, 2, 3, …; otherwise None."""
    for start in 0, 1:
        if cells and all(any_value(cell) == i for i, cell in enumerate(cells, start)):
            return start
    return None


def _numbers(row: Row) -> list[str]:
    return [cell for cell in row.sample if is_nearly_number(cell)]


def _values(rows: list[Row]) -> NDArray[np.float64]:
    return np.array(
        [number for row in rows for cell in row.sample if (number := any_value(cell)) is not None]
    )
