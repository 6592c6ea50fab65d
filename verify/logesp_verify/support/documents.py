"""What every JSON document of the suite has in common, and how one is written and read.

The JSON is strict, so that any parser accepts it: non-finite numbers are "Infinity", "-Infinity" and "NaN".
"""

import json
import math
from typing import Annotated, Any, TypeAlias, TypeVar

import msgspec

from logesp_verify.support.machine import Machine

FORMAT = 1

Count: TypeAlias = Annotated[int, msgspec.Meta(ge=0)]
Number: TypeAlias = Annotated[float, msgspec.Meta(ge=0)]


class Units(float):
    """An error or a bound. Unlike a `Number`, it may be infinite."""


class Document(msgspec.Struct, tag_field="kind", kw_only=True):
    format: int = FORMAT


class MeasuredDocument(Document, kw_only=True):
    command: str
    machine: Machine


class TableDocument(MeasuredDocument, tag="table", kw_only=True):
    """A table of text, which the report shows as it is."""

    title: str
    note: str
    columns: list[str]
    rows: list[list[str]]
    #: The places of the rows to show, if not all.
    shown: list[int] | None = None

    def __post_init__(self) -> None:
        if any(len(row) != len(self.columns) for row in self.rows):
            raise ValueError("a row has more or fewer cells than there are columns")
        if not set(self.shown or ()) <= set(range(len(self.rows))):
            raise ValueError("it shows a row that it does not have")


class BadDocument(ValueError):
    """Its message completes a sentence that begins with the file's name."""


D = TypeVar("D", bound=Document)


def dumps(item: Any, indent: int | None = None) -> str:
    return json.dumps(_spelled_out(msgspec.to_builtins(item, enc_hook=float)), allow_nan=False, indent=indent)


def file_text(document: Document) -> str:
    return dumps(document, indent=1) + "\n"


def decode(parsed: Any, document_type: type[D]) -> D:
    """The document that parsed JSON holds, or `BadDocument`."""
    kind = document_type.__struct_config__.tag
    if not isinstance(parsed, dict) or parsed.get("kind") != kind:
        raise BadDocument(f"is not a {kind} document")
    if parsed.get("format") != FORMAT:
        raise BadDocument(f"has format {parsed.get('format')!r}, and this version reads format {FORMAT}")
    try:
        return msgspec.convert(parsed, document_type, dec_hook=_units)
    except msgspec.ValidationError as error:
        raise BadDocument(f"is damaged: {error}") from None


def _units(_: type, item: Any) -> Units:
    return Units(item if item == "Infinity" else msgspec.convert(item, Number))


def _spelled_out(item: Any) -> Any:
    if isinstance(item, float):
        return item if math.isfinite(item) else json.dumps(item)
    if isinstance(item, dict):
        return {key: _spelled_out(value) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return [_spelled_out(value) for value in item]
    return item
