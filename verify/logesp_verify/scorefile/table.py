"""Read delimited text: rows, then headings, then numbers."""

import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice, takewhile
from typing import BinaryIO, TypeAlias

import numpy as np
from numpy.typing import NDArray

from logesp_verify.scorefile import dialect
from logesp_verify.scorefile.columns import Table, locate, without
from logesp_verify.scorefile.headings import find_top, holds_an_index, names_an_index
from logesp_verify.scorefile.lines import Row, read_text, split_rows
from logesp_verify.scorefile.numerals import Notation, is_nearly_number, is_number
from logesp_verify.scorefile.result import Options, ScoreFileError, counted, quoted

Numbers: TypeAlias = NDArray[np.float64]
#: The layout is decided from the first rows, and cells are converted a batch at a time.
HEAD_ROWS, BATCH, MAX_WIDTH = 100, 10_000, 50_000_000
SUMMARY_NAME = re.compile(r"((grand )?totals?|sum|mean|average):?", re.I)


def read_table(file: BinaryIO, options: Options) -> Table:
    delimiter, text = dialect.find_delimiter(read_text(file), options.decimal, options.index)
    named, margin = "#" in text and dialect.has_row_names(text, delimiter), 0

    def rows(start: int = 0, comments: bool = False) -> Iterator[Row]:
        for row in split_rows(text if "#" in text or not comments else "", delimiter):
            if row.number >= start and dialect.is_comment(row, named, options.index) == comments:
                yield replace(row, margin=min(margin, _indent(row))) if margin and not comments else row

    if not (head := list(islice(rows(), HEAD_ROWS))):
        raise ScoreFileError("the file is empty, or all comments; write one row of scores a line")
    if (longest := max(row.width for row in head)) > MAX_WIDTH:
        raise ScoreFileError(f"{longest:,} cells in a line is past the limit of {MAX_WIDTH:,}; use .npy")
    notes = _skipped(rows(comments=True), "comment line")
    if margin := min(map(_indent, [row for row in head if row.width > 1] or head)):
        notes.append(f"skipped {counted(margin, 'empty column')}")
        head = list(islice(rows(), HEAD_ROWS))
    has_labels_name = any(options.label_column in row.sample for row in head) and not is_number(
        options.labels or ""
    )
    titles, header, width = find_top(head, True if has_labels_name else options.header, notes)
    if not (head := head[len(titles) + bool(header) :]):
        raise ScoreFileError("a header with no scores below; if it is scores, pass --no-header")
    first, names = head[0], _names(header, width)
    short = header is not None and header.width == width - 1
    if options.labels and not header:  # numpy.savetxt writes its header as a comment
        for row in takewhile(lambda row: row.number < first.number, rows(comments=True)):
            names = _names(replace(row, text=row.text.lstrip("# ")), width)

    label = locate(options.label_column, names, width)
    lead = int(label == 0 and not options.index)  # the column that may be an index
    notation = dialect.find_notation(text, rows(first.number), delimiter, options.decimal)
    # Allocated whole, so that a lack of memory shows at once. A number and its delimiter take two characters.
    room = np.empty((min(text.count("\n"), len(text) // max(2 * width - 2, 1)) + 1, width))
    numbers, labels, misfit, last = _read_body(rows(first.number), room, notation, lead, label, not header)
    numbers = numbers if label == lead else without(numbers, label)

    cells, indexed = [row.sample[lead] for row in head if lead < width], options.index
    if indexed is None and numbers.shape[1] > 1:
        if SUMMARY_NAME.fullmatch(last):
            fix = "remove it, or pass --index to read it"
            raise ScoreFileError(f"the last row, {quoted(last)}, seems to sum up the others; {fix}")
        others = [name for i, name in enumerate(header.sample if header else [], short) if i != label]
        is_headed = bool(others) and (bool(lead) or not short)
        indexed = is_headed and names_an_index(others, numbers[:, 0], options.labels is not None)
        if indexed is False:
            indexed = holds_an_index(short and not lead, first, cells, numbers, notes)
        if indexed is None:
            raise ScoreFileError(
                f"{first.place(lead)}: the column {quoted(', '.join(cells))} may be an index or scores; "
                "pass --index to skip it, or --no-index to read it"
            )
    if misfit and indexed and delimiter == " " and not options.labels and _are_split_names(head):
        fix = "put the row names in quotes if they are, or else pass --labels none"
        raise ScoreFileError(f"{first.place(1)}: these numbers may be part of the row names; {fix}")
    if misfit and not indexed:
        raise _fault(misfit, lead, notation, not header and misfit.number == first.number)
    if header and header.width != width and not (short and (indexed or label == 0)):
        titles, header, names = [*titles, header], None, None
    notes += _skipped(iter(titles), "title line")
    notes += [f"skipped the header on {header.place()} ({quoted(header.text)})"] if header else []
    undo = "" if misfit else "; --no-index reads it as scores"
    notes += [f"skipped the index column ({quoted(', '.join(cells))}{undo})"] if indexed else []
    source = f"{dialect.DELIMITERS[delimiter]}-separated text" if width > 1 else "text"
    source += ", decimal commas" if notation.mark == "," else ""
    scores = np.ascontiguousarray(numbers[:, bool(indexed) :])
    if label is not None:
        notes.append(f"labels from position {label}" + (f" ({quoted(names[label])})" if names else ""))
    skipped = [lead] if indexed else []
    names = [name for i, name in enumerate(names or ()) if i not in (*skipped, label)]
    return Table(scores, source, notes, names, skipped, label, labels, first.place)


def _are_split_names(head: list[Row]) -> bool:
    """Between spaces, the row names img 7 and img 8 are two cells each."""
    words, numbers = ({"".join(row.sample[i : i + 1]) for row in head} for i in (0, 1))
    return len(words) == 1 < len(numbers) == len(head) and all(map(str.isdecimal, numbers))


def _indent(row: Row) -> int:
    return next((i for i, cell in enumerate(row.cells()) if cell), 0)


def _skipped(rows: Iterator[Row], what: str) -> list[str]:
    first = next(rows, None)
    return [f"skipped {counted(1 + sum(1 for _ in rows), what)} ({quoted(first.text)})"] if first else []


def _names(header: Row | None, width: int) -> list[str] | None:
    """One for each column. R leaves out that of the first."""
    if header is None or header.width not in (width, width - 1):
        return None
    return [*[""] * (width - header.width), *header.cells()]


def _read_body(
    rows: Iterable[Row], room: Numbers, notation: Notation, lead: int, label: int | None, is_headless: bool
) -> tuple[Numbers, NDArray[np.str_] | None, Row | None, str]:
    """The numbers, the labels, the first row with no number in column ``lead``, and that column's last cell.

    A word there is no error yet, since the column may be an index.
    """
    labels, misfit, last, width = [], None, "", room.shape[1]
    for i, row in enumerate(rows):
        cells = row.cells()
        for done in range(0, width, BATCH):
            batch = list(islice(cells, BATCH))
            if (len(batch) if width < BATCH else row.width) != width:
                raise ScoreFileError(
                    f"{row.place()}: {counted(row.width, 'cell')} ({quoted(row.text)}) where other "
                    f"rows have {width:,}, so the file is ragged or truncated; fill short rows with -inf "
                    "(masked) or nan, put names with spaces in quotes, or remove the line"
                )
            if label is not None and 0 <= label - done < BATCH:
                labels.append(sys.intern(batch[label - done]))
                batch[label - done] = "0"
            if not done and lead < width and notation.value(last := batch[lead]) is None:
                misfit, batch[lead] = misfit or row, "nan"
            if (values := notation.values(batch)) is None:
                cell = done + [*map(notation.value, batch)].index(None)
                raise _fault(row, cell, notation, is_headless and i == 0)
            room[i, done : done + BATCH] = values
    return room[: i + 1], np.array(labels, "T") if labels else None, misfit, last


def _fault(row: Row, cell: int, notation: Notation, may_be_header: bool) -> ScoreFileError:
    text = next(islice(row.cells(), cell, None))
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
        cause += f", remove the column, or pass --labels {cell} if it holds labels"
    cause += ", or pass --header if the line is a header" if may_be_header else ""
    return ScoreFileError(f"{row.place(cell)}: {cause}")
