"""From bytes to rows of cells. Both are made as needed, since they take far more memory than their text."""

import csv
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import BinaryIO

from logesp_verify.scorefile.result import ScoreFileError

MAX_TEXT_BYTES, MAX_LINES = 2**28, 2_000_000
#: A line is split this many characters at a time, and its first cells show what kind of row it is.
PIECE, SAMPLE_CELLS = 2**16, 100

CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")
JSON = re.compile(r'\s*(\{\s*"|\[\s*([-\d[{"]|NaN|null|Infinity))')
SPACED_CELL = re.compile(r'"((?:[^"\\]|\\.|"")*+)"(?!\S)|(\S+)')
# numpy.savetxt writes every number to one length, which shows when the last has lost its end.
CUT_NUMBER = re.compile(r"\d\.\d{18}e[-+]\d+[\s,;]+-?\d(\.\d*(e[-+]?\d?)?)?\Z")


@dataclass
class Row:
    """A line, less the empty cells at its end and ``margin`` cells at its start."""

    number: int
    text: str
    delimiter: str
    margin: int = 0

    def cells(self) -> Iterator[str]:
        is_short = len(self.text) <= PIECE and '"' not in self.text
        cells = self._split(self.text) if is_short else chain.from_iterable(self._batches())
        return map(str.strip, islice(cells, self.margin, None))

    @cached_property
    def sample(self) -> list[str]:
        return list(islice(self.cells(), SAMPLE_CELLS))

    @cached_property
    def width(self) -> int:
        if self.delimiter != " " and '"' not in self.text:
            return self.text.count(self.delimiter) + 1 - self.margin
        return sum(map(len, self._batches())) - self.margin

    def place(self, cell: int | None = None) -> str:
        return f"line {self.number}" + ("" if cell is None else f", column {self.margin + cell + 1}")

    def _split(self, text: str) -> list[str]:
        return text.split(self.delimiter.strip(" ") or None)

    def _batches(self) -> Iterator[list[str]]:
        if '"' not in self.text:
            yield from (self._split(piece[:-1]) for piece in self._pieces())
        elif self.delimiter == " ":
            yield from ([match[1] or match[2] or ""] for match in SPACED_CELL.finditer(self.text))
        else:  # csv joins the pieces again where a cut falls inside quotes
            reader = csv.reader(self._pieces(), delimiter=self.delimiter, skipinitialspace=True, strict=True)
            try:
                yield from (cells[:-1] for cells in reader)
            except csv.Error:
                message = f"{self.place()}: bad quoting; a quote must close at the end of its cell"
                raise ScoreFileError(message) from None

    def _pieces(self) -> Iterator[str]:
        """Each ends in a delimiter, though not in the decimal comma of a quoted number."""
        start, mark = 0, r"\s" if self.delimiter == " " else rf'[{self.delimiter}](?!\d+")'
        while start + PIECE < len(self.text) and (cut := re.compile(mark).search(self.text, start + PIECE)):
            yield self.text[start : cut.end()]
            start = cut.end()
        yield self.text[start:] + self.delimiter


def split_rows(text: str, delimiter: str) -> Iterator[Row]:
    """The rows that have any content. A space stands for any run of white space."""
    number, has_quotes = 1, '"' in text
    cell = rf'(?: *"(?:[^"]++|"")*+")?[^\n{delimiter}]*+'  # in quotes, it may run over lines
    record = rf"#.*|{cell}(?:[{delimiter}]{cell})*+" if has_quotes and delimiter != " " else ".*"
    for match in re.finditer(rf"({record})\n?", text):
        line = match[1].rstrip().rstrip(delimiter + ' \t\xa0"')
        if has_quotes and text.count('"', match.start() + len(line), match.end()) % 2:
            line += '"'  # which closes the last cell
        if line:
            yield Row(number, line, delimiter)
        number += 1 + line.count("\n")


def read_text(file: BinaryIO) -> str:
    from bs4 import UnicodeDammit

    size = os.fstat(file.fileno()).st_size
    if size > MAX_TEXT_BYTES:
        raise ScoreFileError(
            f"{size:,} bytes is past the limit of {MAX_TEXT_BYTES >> 20} MiB for text; "
            "save the scores as .npy, which has no limit"
        )
    data = file.read()
    # Statistical detectors misread tables of numbers. This tries Unicode's encodings and then Windows's.
    text = UnicodeDammit(data, [json.detect_encoding(data)], user_encodings=["cp1252"]).unicode_markup or ""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    text = text.replace("\ufeff", "").removesuffix("\x1a")  # byte-order marks, and DOS's end of file
    if control := CONTROL.search(text):
        line = text.count("\n", 0, control.start()) + 1
        raise ScoreFileError(
            f"line {line}: the byte {ord(control[0]):#04x} is not text, so the file is binary, "
            "or truncated or damaged UTF-16; save the scores as .npy, .npz or CSV"
        )
    if JSON.match(text) and text[-80:].rstrip().endswith(("]", "}")):
        raise ScoreFileError("the file is JSON or a printed list; save the scores as .npy or CSV")
    if (breaks := text.count("\n")) > MAX_LINES:
        raise ScoreFileError(f"more than the limit of {MAX_LINES:,} lines; save the scores as .npy")
    if CUT_NUMBER.search(text[-80:]):
        raise ScoreFileError(
            f"line {breaks + 1}: the file seems truncated in its last number; "
            "copy it again, or end the line if it is whole"
        )
    return text
