"""From bytes to the numbered lines of text that are neither blank nor comments."""

import json
import os
import re
from typing import BinaryIO, NamedTuple

from logesp_verify.scorefile.result import ScoreFileError, counted

MAX_TEXT_BYTES = 2**28
#: A short line costs far more memory than its bytes. This admits a column of a million scores.
MAX_LINES = 2_000_000

CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")
# Excel's error values begin with # too, and a row that begins with one is still a row.
COMMENT = re.compile(r"\s*#(?!N/A|NV\b|[A-Z/0]+[!?]|##+[,;\t])")
# numpy.savetxt writes every number to one length, which shows when the last has lost its end.
CUT_NUMBER = re.compile(r"\d\.\d{18}e[-+]\d+[\s,;]+-?\d(\.\d*(e[-+]?\d?)?)?\Z")


class Line(NamedTuple):
    number: int
    text: str


def _decode(data: bytes) -> str:
    from bs4 import UnicodeDammit

    # Statistical detectors misread tables of numbers. This tries Unicode's encodings and then Windows's.
    return UnicodeDammit(data, [json.detect_encoding(data)], user_encodings=["cp1252"]).unicode_markup or ""


def read_lines(file: BinaryIO, notes: list[str]) -> list[Line]:
    size = os.fstat(file.fileno()).st_size
    if size > MAX_TEXT_BYTES:
        raise ScoreFileError(
            f"{size:,} bytes is past the limit of {MAX_TEXT_BYTES >> 20} MiB for text; "
            "save the scores as .npy, which has no limit"
        )
    text = _decode(file.read()).replace("\r\n", "\n").replace("\r", "\n")
    text = text.replace("\ufeff", "").removesuffix("\x1a")  # byte-order marks, and DOS's end of file
    if control := CONTROL.search(text):
        line = text.count("\n", 0, control.start()) + 1
        raise ScoreFileError(
            f"line {line}: the byte {ord(control[0]):#04x} is not text, so the file is binary, "
            "or truncated or damaged UTF-16; "
            "save the scores as .npy, .npz or CSV"
        )
    breaks = text.count("\n")
    if breaks > MAX_LINES:
        raise ScoreFileError(f"more than the limit of {MAX_LINES:,} lines; save the scores as .npy")
    if CUT_NUMBER.search(text[-80:]):
        raise ScoreFileError(
            f"line {breaks + 1}: the file seems truncated in its last number; "
            "copy it again, or end the line if it is whole"
        )
    filled = [Line(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    lines = [line for line in filled if not COMMENT.match(line.text)]
    if len(lines) < len(filled):
        notes.append(f"skipped {counted(len(filled) - len(lines), 'comment line')}")
    return lines
