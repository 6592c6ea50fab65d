"""The ``logesp`` command. One module a command; each imports its work only when it runs."""

import argparse
import io
import os
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

from logesp_verify.cli import eval, pick, report, verify
from logesp_verify.support.usage import UsageError

COMMANDS = {"verify": verify, "eval": eval, "pick": pick, "report": report}

#: EX_SOFTWARE of sysexits.h. Python would exit with 1, which here means that a check failed.
INTERNAL_ERROR = 70
# What a shell reports for a process ended by SIGINT and by SIGPIPE.
INTERRUPTED = 130
PIPE_CLOSED = 141


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    argv = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every encoding has a τ
    try:
        arguments = _parser().parse_args(argv, argparse.Namespace(argv=argv))
        status: int = COMMANDS[arguments.command].run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("logesp: interrupted", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again on exit
        return PIPE_CLOSED
    except (UsageError, OSError, MemoryError) as error:
        print(f"logesp: error: {str(error) or 'out of memory'}", file=sys.stderr)
        return 2
    except Exception:
        traceback.print_exc()
        print("logesp: internal error: this is a fault in logesp, and no check failed", file=sys.stderr)
        return INTERNAL_ERROR
    return status


def _parser() -> Parser:
    parser = Parser(prog="logesp", description="The smooth sum of the k largest scores: evaluate and verify.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in COMMANDS.items():
        module.configure(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    return parser
