"""Read delimited text: lines, then cells, then labels, then numbers."""

import re
from array import array
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from logesp_verify.scorefile.dialect import DELIMITERS, Row, find_delimiter, find_notation, split_rows
from logesp_verify.scorefile.headings import Top, find_top, has_index, refuse_other_labels
from logesp_verify.scorefile.lines import read_lines
from logesp_verify.scorefile.numerals import Notation, is_nearly_number, is_number
from logesp_verify.scorefile.result import ScoreFile, ScoreFileError, counted, quoted, summary

#: The layout is decided from this many rows, or from three that are very long.
HEAD_ROWS, LONG_ROW = 100, 10_000


def read_table(file: BinaryIO, header: bool | None, index: bool | None, decimal: str | None) -> ScoreFile:
    notes: list[str] = []
    delimiter, lines = find_delimiter(read_lines(file, notes), decimal)
    rows = split_rows(lines, delimiter)
    head = _take_head(rows)
    if margin := min(map(_indent, [row for row in head if len(row.cells) > 1] or head)):
        notes.append(f"skipped {counted(margin, 'empty column')}")
    head = [_unindent(row, margin) for row in head]

    top = find_top(head, delimiter, header, notes)
    if top.length == len(head):
        raise ScoreFileError(
            f"{head[-1].place()}: a header with no scores below; if it is scores, pass --no-header"
        )
    first = head[top.length]
    notation = find_notation([line for line in lines if line.number >= first.line.number], delimiter, decimal)
    body = chain(head[top.length :], (_unindent(row, margin) for row in rows))
    column, misfit, scores = _read_body(body, top, first, notation)

    indexed = has_index(top, first, column, scores[:, 1:], notes) if index is None else index
    if indexed and top.width == 1:
        raise ScoreFileError("there is only one column, so --index leaves no scores; leave it out")
    if misfit and not indexed:
        raise _not_a_number(misfit, 0, notation, may_be_header=misfit is first and not top.header)
    scores = np.ascontiguousarray(scores[:, 1:]) if indexed else scores
    if index is None:
        refuse_other_labels(top, first, column, scores)
    notes += _skipped(top, column if indexed else [])

    shape = scores.shape
    if shape[1] == 1 and shape[0] > 1:
        scores = scores.reshape(1, -1)
        notes.append("read the single column as one row")
    scores.flags.writeable = False
    dialect = f"{DELIMITERS[delimiter]}-separated text" if top.width > 1 else "text"
    dialect += ", decimal commas" if notation.mark == "," else ""
    return ScoreFile(scores, shape, "; ".join([f"{summary(scores)} ({dialect})", *notes]))


def _take_head(rows: Iterator[Row]) -> list[Row]:
    head: list[Row] = []
    for row in rows:
        head.append(row)
        if len(head) == HEAD_ROWS or sum(len(taken.cells) > LONG_ROW for taken in head) == 3:
            break
    if not head:
        raise ScoreFileError("the file is empty, or all comments; write one row of scores a line")
    return head


def _indent(row: Row) -> int:
    return next(i for i, cell in enumerate(row.cells) if cell)


def _unindent(row: Row, margin: int) -> Row:
    cut = margin and min(margin, _indent(row))
    return Row(row.line, row.cells[cut:], cut) if cut else row


def _read_body(
    rows: Iterable[Row], top: Top, first: Row, notation: Notation
) -> tuple[list[str], Row | None, NDArray[np.float64]]:
    """The text of the first column, the first row in which that is no number, and all the numbers.

    A word in the first column is no error yet, since only the whole column shows whether it is an index.
    """
    column: list[str] = []
    misfit = None
    numbers = array("d")
    for row in rows:
        may_be_header = row is first and not top.header
        if len(row.cells) != top.width:
            raise ScoreFileError(
                f"{row.place()}: {counted(len(row.cells), 'cell')} ({quoted(row.line.text)}) where other "
                f"rows have {top.width:,}, so the file is ragged or truncated; fill short rows with -inf "
                "(masked) or nan, or begin the line with # to skip it"
            )
        leading, others = notation.value(row.cells[0]), notation.values(row.cells[1:])
        if others is None:
            cell = next(i for i in range(1, top.width) if notation.value(row.cells[i]) is None)
            raise _not_a_number(row, cell, notation, may_be_header)
        if leading is None:
            misfit = misfit or row
        column.append(row.cells[0])
        numbers.append(np.nan if leading is None else leading)
        numbers.extend(others)
    return column, misfit, np.frombuffer(numbers).reshape(-1, top.width)


def _not_a_number(row: Row, cell: int, notation: Notation, may_be_header: bool) -> ScoreFileError:
    text = row.cells[cell]
    if not text:
        cause = "the cell is empty; write -inf for a masked score, or nan (in pandas, na_rep='nan')"
    elif text == "#NAME?":
        cause = "'#NAME?' is what Excel makes of -inf; write -inf again, in a cell formatted as text"
    elif is_number(text):
        cause = (
            f"{quoted(text)} does not fit the decimal mark {notation.mark!r}; "
            "use one mark throughout, and name it with --decimal"
        )
    elif re.fullmatch(r"[-+]?[\d.,]+[eE]\+?\d+", text):
        cause = f"{quoted(text)} is not a number that float64 can hold; correct it"
    else:
        cause = f"{quoted(text)} is not a number; correct it"
    if cell == 0:
        cause += ", or pass --index if the column is row names"
    elif text and not is_nearly_number(text):
        cause += ", or remove the column (only the first may hold names)"
    cause += ", or pass --header if the line is a header" if may_be_header else ""
    return ScoreFileError(f"{row.place(cell)}: {cause}")


def _skipped(top: Top, index: list[str]) -> list[str]:
    """Notes on the labels, once it is known whether a short header has its index column."""
    titles, header = top.titles, top.header
    if header and len(header.cells) != top.width and not (index and len(header.cells) == top.width - 1):
        titles, header = [*titles, header], None
    notes = []
    if titles:
        notes.append(f"skipped {counted(len(titles), 'title line')} ({quoted(titles[0].line.text)})")
    if header:
        notes.append(f"skipped the header on {header.place()} ({quoted(header.line.text)})")
    if index:
        notes.append(f"skipped the index column ({quoted(', '.join(index[:20]))})")
    return notes
