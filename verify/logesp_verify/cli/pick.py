"""Find the fastest method that is accurate enough for your workload on this machine."""

import argparse
import shlex
import sys
from typing import TYPE_CHECKING

from logesp_verify.cli import options
from logesp_verify.cli.progress import spinner
from logesp_verify.support.usage import UsageError

if TYPE_CHECKING:
    from logesp_verify.pick.ladder import Workload


def configure(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--scores", metavar="FILE", help="your scores, taken as one batch")
    source.add_argument("--n", type=options.whole(1, options.MAX_N), help="the length of a generated row")
    parser.add_argument("--batch", type=options.whole(1), metavar="B", help="rows a call (default: 1)")
    parser.add_argument(
        "--dtype",
        choices=["float32", "float64"],
        metavar="D",
        help="float32 or float64 (default: float64, or the file's)",
    )
    parser.add_argument("--k", type=options.whole(0), required=True, help="how many scores are summed")
    parser.add_argument("--tau", type=options.temperature, required=True, metavar="T", help="the temperature")
    options.add_list(parser, "--method", "M", "the methods that enter (default: all of ours)")
    options.add_list(parser, "--without", "PACKAGE", "leave out the methods that need these")
    parser.add_argument("--json", action="store_true", help="print only JSON")
    options.add_terms(parser)
    options.add_file_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from logesp_verify.candidates import lookup as roster
    from logesp_verify.candidates import methods as entrant
    from logesp_verify.judging.tolerance import Tolerance
    from logesp_verify.pick import comparison as contest
    from logesp_verify.pick import summary
    from logesp_verify.pick.render import render
    from logesp_verify.support import strict_json

    workload, without = _workload(arguments), entrant.packages(arguments.without)
    functions = roster.outside_functions(arguments.method, options.convention(arguments))
    with spinner("Checking and timing"), functions as outside:
        entrants = entrant.entrants(arguments.method, outside)
        result = contest.hold(entrants, workload, Tolerance(arguments.tol), without)
    document = summary.document(result, shlex.join(["logesp", *arguments.argv]))
    if arguments.json:
        print(strict_json.dumps(document, indent=1))
    else:
        sys.stdout.write(render(document, colour=sys.stdout.isatty()))
    return 0 if document["method"] else 1


def _workload(arguments: argparse.Namespace) -> "Workload":
    from logesp_verify.cases.sample import working_dtype
    from logesp_verify.pick.ladder import Size, Workload

    common = {
        "k": arguments.k,
        "tau": arguments.tau,
        "quantity": "loss" if arguments.loss else "F",
        "want_grad": not arguments.value_only,
    }
    if arguments.scores is None:
        if reading := options.file_options(arguments):
            raise UsageError(f"{reading[0]} applies to a file; give one with --scores")
        return Workload(Size(arguments.batch or 1, arguments.n), dtype=arguments.dtype or "float64", **common)
    if arguments.batch:
        raise UsageError("--batch sizes generated scores, and cannot go with --scores")
    file = options.read_file(arguments.scores, arguments)
    dtype = arguments.dtype or working_dtype(file.scores.dtype)
    size = Size(*file.scores.shape)
    return Workload(size, dtype=dtype, stored=file.scores, description=file.description, **common)
