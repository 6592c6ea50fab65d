"""Render tables and figures from saved verify and asv results."""

import argparse
from importlib.util import find_spec
from pathlib import Path

from logesp_verify.cli import options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--from", dest="source", type=Path, default="reports", metavar="DIR", help="default: reports"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: the folder of --from")


def run(arguments: argparse.Namespace) -> int:
    if find_spec("matplotlib") is None:
        raise options.missing_extra("the report", "matplotlib", "report")
    from logesp_verify.report.build import build

    print(build(arguments.source, arguments.out or arguments.source))
    return 0
