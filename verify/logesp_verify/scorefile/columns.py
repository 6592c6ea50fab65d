"""Columns that are not scores, in any format: the labels, and those that may be labels or an index."""

import re
import shlex
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from logesp_verify.scorefile.numerals import any_value
from logesp_verify.scorefile.result import Options, ScoreFileError, counted, listed, quoted

INDEX_NAME = r"(.*[_ .])?(id|idx|index)|unnamed: \d+|row|row.?names?|#"
RESERVED_NAME = INDEX_NAME + r"|(.*[_ .])?(labels?|targets?)|class|y_?(true|pred)"
#: A table of whole numbers with no more rows or columns than this was probably typed.
TYPED_SIZE = 10
#: Whole numbers are looked for in this many rows, evenly spaced, and in as many columns and the last.
SAMPLE = 500
#: A column of whole numbers is put down to rounding if it is at least this likely.
CHANCE = 0.03


class Table(NamedTuple):
    """What the reader of a format finds. ``names`` head the scores; positions count every column.

    ``stored`` is the shape of an array. Other tables have none, and a single column of theirs is a row.
    """

    scores: NDArray[Any]
    source: str
    notes: list[str]
    names: Sequence[str] = ()
    skipped: Sequence[int] = ()
    label_position: int | None = None
    labels: NDArray[Any] | None = None
    place: Callable[[int], str] = "position {}".format
    stored: tuple[int, ...] | None = None

    def position(self, column: int) -> int:
        """Where a column of the scores stands in the file."""
        for position in sorted(i for i in {*self.skipped, self.label_position} if i is not None):
            column += position <= column
        return column


def is_fractional(numbers: NDArray[Any]) -> NDArray[np.bool]:
    fractional: NDArray[np.bool] = np.floor(numbers) < numbers  # false of infinities and NaN
    return fractional


def is_named(name: str, pattern: str = RESERVED_NAME) -> bool:
    return re.fullmatch(pattern, name, re.IGNORECASE) is not None


def locate(column: str | None, names: list[str] | None, width: int) -> int | None:
    """The position that ``--labels`` means. A whole number is a position even if it is also a name."""
    if column is None:
        return None
    choices = f"give a position from 0 to {width - 1}, or a negative one from the end"
    if re.fullmatch(r"[-+]?[0-9]{1,18}", column):
        if not -width <= int(column) < width:
            raise ScoreFileError(f"--labels {column} is outside the {counted(width, 'column')}; {choices}")
        return int(column) % width
    if names is None:
        raise ScoreFileError(f"--labels {quoted(column)}: the columns have no names; {choices}")
    found = [i for i, name in enumerate(names) if name == column]
    found = found or [i for i, name in enumerate(names) if name.casefold() == column.casefold()]
    if len(found) != 1:
        raise ScoreFileError(
            f"--labels: {len(found) or 'no'} columns are named {quoted(column)} "
            f"among {listed(names)}; {choices}"
        )
    return found[0]


def without(table: NDArray[Any], column: int | None) -> NDArray[Any]:
    """A view, unless the column is an inner one."""
    if column in (0, table.shape[1] - 1):
        return table[:, 1:] if column == 0 else table[:, :-1]
    return table if column is None else np.delete(table, column, axis=1)


def read_labels(table: Table, labels: NDArray[Any], wanted: bool) -> NDArray[np.int64] | None:
    """The class of each row, from its name in the header or else its number."""
    distinct, rows = np.unique(labels, return_inverse=True)
    spelled, n = distinct.tolist(), table.scores.shape[1]
    values = [_as_number(label) for label in spelled]

    def refuse(bad: Sequence[bool], cause: str) -> None:
        if any(bad):
            row = int(np.argmax(np.array(bad)[rows]))
            raise ScoreFileError(
                f"--labels: the label of row {row:,}, {quoted(str(spelled[rows[row]]))}, {cause}"
            )

    fractions = [isinstance(value, float) and value % 1 > 0 for value in values]
    refuse(fractions, "is not a whole number; name the column of labels, counting from 0")
    if not wanted:
        return None
    classes = {_as_number(name): i for i, name in enumerate(table.names)}
    if len(classes) == n and all(value in classes for value in values):
        return np.array([classes[value] for value in values], np.int64)[rows]
    missing = [value in ("", -1, -100) or value != value for value in values]
    refuse(missing, "marks a row without one; remove such rows, or leave out the loss")
    unknown = [isinstance(value, str) and (len(classes) < n or value not in classes) for value in values]
    refuse(
        unknown, "does not name one column of scores; head the columns with the classes, or number the labels"
    )
    outside = [isinstance(value, str) or not 0 <= value < n for value in values]
    from_one = all(not isinstance(value, str) and 1 <= value <= n for value in values)
    fix = "they seem to count from 1, so subtract 1" if from_one else "number the columns of scores from 0"
    refuse(outside, f"is not a class from 0 to {n - 1:,}; {fix}")
    return np.array(values).astype(np.int64)[rows]


def _as_number(label: Any) -> float | str:
    number = any_value(label) if isinstance(label, str) else float(label)
    # None and NA may be the names of classes.
    return label if number is None or (isinstance(label, str) and number != number) else number


@np.errstate(invalid="ignore")  # a signalling NaN
def check_columns(table: Table, options: Options) -> list[str]:
    """Refuse a column that may be labels or an index. Other whole numbers among fractions get a note."""
    rows, n = table.scores.shape
    for column, name in enumerate(table.names):
        if is_named(name) and not is_fractional(table.scores[:, column]).any():
            _ask(table, options, column, "is named like labels or ids")

    taken, columns = (
        np.linspace(0, rows - 1, min(rows, SAMPLE), dtype=int),
        [*range(min(n - 1, SAMPLE)), n - 1],
    )
    sample = table.scores[np.ix_(taken, columns)].astype(np.float64)
    # A whole number far below 0 is a mask.
    whole, fractional = (sample % 1 == 0) & (sample >= -100), is_fractional(sample)
    found = np.flatnonzero(whole.any(axis=0) & ~fractional.any(axis=0)).tolist() if fractional.any() else []
    # From 128 up, bfloat16 has no fractions.
    is_bfloat16 = not (np.frexp(sample)[0] * 256 % 1 > 0).any()
    for i in found:
        count, is_outer, values = whole[:, i].sum(), columns[i] in (0, n - 1), sample[:, i]
        share = (whole.sum() - count) / (whole.sum() - count + fractional.sum())
        is_chance = share**count * (1 if is_outer else n) >= CHANCE or (is_bfloat16 and min(values) >= 128)
        if not is_chance and (_counts_up(values) or (is_outer and _are_classes(values, n))):
            _ask(table, options, columns[i], f"holds only whole numbers ({_some(values)})")
    positions = _some([table.position(columns[i]) for i in found])
    note = f"read the whole numbers at position {positions} as scores (--labels sets a column aside)"
    return [note] if found else []


def _are_classes(values: NDArray[np.float64], n: int) -> bool:
    """Whether they vary from 0 to n. A long column may also hold one mark for a row without a label."""
    is_class = (values >= 0) & (values <= n)
    return len(set(values[is_class])) > 1 and len(np.unique(values[~is_class])) <= (
        sum(is_class) > TYPED_SIZE
    )


def _counts_up(values: NDArray[np.float64]) -> bool:
    """By one a row; or, in a long column, with gaps."""
    steps = np.diff(values)
    return len(values) > 2 and all(steps > 0 if len(values) > TYPED_SIZE else steps == 1)


def _ask(table: Table, options: Options, column: int, evidence: str) -> None:
    """Refuse the column, unless an option says that it is scores."""
    position, name = table.position(column), "".join(table.names[column : column + 1])
    is_first = position == int(table.label_position == 0)
    if options.labels == "none" or (is_first and options.index is False):
        return
    option = shlex.quote(name) if re.fullmatch(r"(?!none$)[^\W\d][\w .]{0,39}", name) else position
    fix = f"pass --labels {option} to set it aside, or --labels none if no column holds labels"
    if table.labels is not None:
        fix = "remove it, or if it is scores, remove the labels and pass --labels none"
    if is_first and table.stored is None:
        fix = f"pass --index if it names the rows or --no-index if it is scores, or {fix}"
    subject = f"the column {quoted(name)}" if name else "this column"
    raise ScoreFileError(f"{table.place(position)}: {subject} {evidence}, so it may not be scores; {fix}")


def _some(numbers: Any) -> str:
    return ", ".join(f"{number:.0f}" for number in numbers[:5]) + ", …" * (len(numbers) > 5)
