"""Rewrite the generated part of docs/api.md from the library's docstrings."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import logesp
import logesp.compat
import logesp.nn

PAGE = Path(__file__).with_name("api.md")
START = "<!-- From here to the next comment, docs/generate_api.py writes this page from the docstrings. -->"
END = "<!-- End of the generated part. -->"


def page() -> str:
    """The page as it should be."""
    before, _, rest = PAGE.read_text("utf-8").partition(START)
    return "\n\n".join([before + START, *_parts(), END + rest.partition(END)[2]])


def signature(name: str, item: Any) -> str:
    """The name with its parameters and their defaults, but no annotations."""
    full = inspect.signature(item)
    bare = [each.replace(annotation=each.empty) for each in full.parameters.values()]
    return name + str(inspect.Signature(bare)).replace("'", '"')


def _parts() -> Iterator[str]:
    for module in (logesp, logesp.nn, logesp.compat):
        yield f"## {module.__name__}"
        yield _prose(inspect.getdoc(module) or "")
        # In the order of the source, which starts with what is used most.
        items = [getattr(module, name) for name in module.__all__]
        for item in sorted(items, key=lambda each: (each.__module__, inspect.getsourcelines(each)[1])):
            yield f"### {module.__name__}.{item.__name__}"
            yield f"`{signature(item.__name__, item)}`"
            yield from _sections(inspect.cleandoc(item.__doc__))


def _sections(docstring: str) -> Iterator[str]:
    summary, *rest = re.split(r"\n\n(\w+)\n-+\n", docstring)
    yield _prose(summary)
    for title, body in zip(rest[::2], rest[1::2], strict=True):
        if title == "Examples":
            yield f"```pycon\n{body}\n```"
        elif title == "Parameters":
            yield "\n".join(_item(heading, text) for heading, text in _entries(body))
        else:
            yield from (f"**{title}** {heading}. {text}" for heading, text in _entries(body))


def _entries(body: str) -> list[tuple[str, str]]:
    """Each unindented line, with the indented text under it as one line."""
    entries = re.findall(r"^(\S.*)((?:\n +.*)+)", body, re.MULTILINE)
    return [(heading, _prose(" ".join(text.split()))) for heading, text in entries]


def _item(heading: str, text: str) -> str:
    names, _, kind = heading.partition(" : ")
    return "- " + re.sub(r"\w+", r"`\g<0>`", names) + f" ({kind})" * bool(kind) + f": {text}"


def _prose(text: str) -> str:
    return re.sub(r"docs/([\w-]+\.md)", r"[\g<0>](\1)", text.replace("``", "`"))


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
