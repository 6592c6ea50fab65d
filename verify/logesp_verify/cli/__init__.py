"""The ``logesp`` command. One module a command; each imports its work only when it runs."""

import argparse
import io
import sys
from collections.abc import Sequence
from typing import NoReturn

from logesp_verify.cli import compare, eval, export, pick, report, track, verify, warmup
from logesp_verify.support.exits import exit_status
from logesp_verify.support.usage import UsageError

COMMANDS = {
    "verify": verify,
    "eval": eval,
    "pick": pick,
    "export": export,
    "track": track,
    "compare": compare,
    "report": report,
    "warmup": warmup,
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    argv = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every encoding has a τ

    def run() -> int:
        arguments = _parser().parse_args(argv, argparse.Namespace(argv=argv))
        status: int = COMMANDS[arguments.command].run(arguments)
        return status

    return exit_status(run)


def _parser() -> Parser:
    parser = Parser(prog="logesp", description="The smooth sum of the k largest scores: evaluate and verify.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in COMMANDS.items():
        module.configure(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    return parser
