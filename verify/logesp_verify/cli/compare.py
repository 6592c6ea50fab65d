"""Compare two commits of a tracked function, in instructions, time, memory and error."""

import argparse
import re
import shlex
import sys
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

from logesp_verify.cli import options
from logesp_verify.cli.progress import spinner


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("base", metavar="BASE", help="the commit to compare with")
    parser.add_argument(
        "head", nargs="?", default="HEAD", metavar="HEAD", help="the newer one (default: HEAD)"
    )
    parser.add_argument("--summary", type=Path, metavar="FILE", help="append the report to it, in Markdown")
    parser.add_argument("--bench", "-b", type=_pattern, default="", metavar="REGEX", help="these names alone")
    parser.add_argument("--factor", "-f", type=options.positive, help="the alarm for times (default: 1.25)")
    parser.add_argument("--json", action="store_true", help="print only JSON")


def run(arguments: argparse.Namespace) -> int:
    if find_spec("asv") is None:
        raise options.missing_extra("comparing", "asv", "bench")
    from logesp_verify.gate.comparison import compare
    from logesp_verify.gate.render import render
    from logesp_verify.gate.rules import TIME_FACTOR
    from logesp_verify.support import documents

    revisions, command = (arguments.base, arguments.head), shlex.join(["logesp", *arguments.argv])
    with ExitStack() as stack:
        # It is opened first, so that a wrong path costs no comparison.
        summary = arguments.summary and stack.enter_context(arguments.summary.open("a", encoding="utf-8"))
        with spinner("Measuring both commits"):
            document = compare(revisions, arguments.bench, arguments.factor or TIME_FACTOR, command)
        text = render(document, [f"--factor={arguments.factor}"] if arguments.factor else [])
        if summary:
            summary.write(f"\n## {text}")
    sys.stdout.write(documents.file_text(document) if arguments.json else text)
    return 0 if document.passed else 1


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not a regular expression: {error}") from None
