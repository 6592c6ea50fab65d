"""Find what to use for your workload here: the fastest, the best with no compiling, or a single file."""

import argparse
import shlex
import shutil
import sys
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

import logesp
from logesp_verify.cli import options
from logesp_verify.cli.progress import spinner
from logesp_verify.judging.quantities import BY_NAME, LOSS, SOFTMAX, F
from logesp_verify.support.usage import UsageError

if TYPE_CHECKING:
    from logesp_verify.judging.candidate import Candidate
    from logesp_verify.pick.ladder import Ladder

#: A generated batch is timed in part, so it may outgrow this machine; but no machine would hold more.
MAX_BATCH_BYTES = 2**40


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
    parser.add_argument(
        "--calls", type=options.whole(1, 10**15), metavar="N", help="rank by start-up plus so many calls"
    )
    parser.add_argument(
        "--only", choices=list(BY_NAME), metavar="WHAT", help=f"{', '.join(BY_NAME)} (default: F)"
    )
    parser.add_argument("--backward", action="store_true", help="time training through torch's autograd")
    options.add_list(parser, "--method", "M", "the methods to compare (default: all of ours but jax)")
    options.add_list(parser, "--without", "PACKAGE", "leave out the methods that need these")
    parser.add_argument("--json", action="store_true", help="print only JSON")
    options.add_terms(parser)
    options.add_file_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from logesp_verify import candidates
    from logesp_verify.judging.tolerance import Tolerance
    from logesp_verify.pick import summary
    from logesp_verify.pick.comparison import compare
    from logesp_verify.pick.render import render
    from logesp_verify.support import documents

    options.settle_quantity(arguments, [arguments.only] if arguments.only else [])
    ladder, without = _ladder(arguments), _packages(arguments.without)
    if arguments.backward:
        _check_backward(arguments.quantity, arguments.value_only, without)
    usual = candidates.to_pick_from(arguments.backward)
    names = arguments.method or [name for name, each in usual.items() if not each.compiles_each_shape]
    named = candidates.named(names, options.convention(arguments, True), usual, arguments.backward)
    with spinner("Checking and timing"), named as chosen:
        comparison = compare(
            chosen, ladder, Tolerance(arguments.tol), without, needs_start_up=bool(arguments.calls)
        )
    document = summary.document(comparison, shlex.join(["logesp", *arguments.argv]), arguments.calls)
    unasked = [name for name, each in usual.items() if not (arguments.method or _is_worth_installing(each))]
    colour = sys.stdout.isatty()
    sys.stdout.write(documents.file_text(document) if arguments.json else render(document, colour, unasked))
    return 0 if document.method else 1


def _is_worth_installing(candidate: "Candidate") -> bool:
    """Only a tuned kernel that this machine could run would be likely to change the advice."""
    has_gpu = shutil.which("nvidia-smi") is not None
    return bool(candidate.unavailable) and candidate.name in (("simd", "cupy") if has_gpu else ("simd",))


def _ladder(arguments: argparse.Namespace) -> "Ladder":
    from logesp_verify.cases.sample import working_dtype
    from logesp_verify.cases.workloads import Workload
    from logesp_verify.pick.ladder import Ladder

    want_grad = not arguments.value_only and BY_NAME[arguments.quantity].has_gradient

    def workload(rows: int, n: int, dtype: str) -> Workload:
        call = (arguments.k, arguments.tau, arguments.dtype or dtype, arguments.quantity)
        return Workload(rows, n, *call, want_grad, "torch" if arguments.backward else "numpy")

    if arguments.scores is None:
        if reading := options.file_options(arguments):
            raise UsageError(f"{reading[0]} applies to a file; give one with --scores")
        work = workload(arguments.batch or 1, arguments.n, "float64")
        if work.rows > (most := MAX_BATCH_BYTES // (work.n * np.dtype(work.dtype).itemsize)):
            raise UsageError(
                f"--batch {work.rows:g} of {work.n:,} scores is past the limit of 1 TiB, and could never be "
                f"held; give the rows of one call (at most {most:,}), and their number with --calls"
            )
        return Ladder(work)
    if arguments.batch:
        raise UsageError("--batch sizes generated scores, and cannot go with --scores")
    try:
        file = options.read_file(arguments.scores, arguments)
    except UsageError:
        if arguments.labels is None or arguments.quantity == LOSS.name:
            raise
        file = options.read_file(arguments.scores, arguments, wants_labels=False)  # F can do without them.
    rows, n = file.scores.shape
    work = workload(rows, n, working_dtype(file.scores.dtype))
    return Ladder(work, file.scores, file.description, file.labels)


def _check_backward(quantity: str, value_only: bool, without: list[str]) -> None:
    if BY_NAME[quantity] not in (F, LOSS, SOFTMAX):
        raise UsageError(f"--backward goes with F, loss and softmax, and not with {quantity}")
    if value_only or "torch" in without:
        raise UsageError(f"--backward cannot go with {'--value-only' if value_only else '--without torch'}")
    if find_spec("torch") is None:
        raise options.missing_extra("--backward", "torch", "torch")


def _packages(names: list[str]) -> list[str]:
    """The names in lower case, once it is sure that each is a package that some method needs or did."""
    known = sorted({package for method in logesp.methods() for package in method.needs} | {"numba"})
    for name in names:
        if name.lower() not in known:
            raise UsageError(f"no method needs {name!r}; --without takes {', '.join(known)}")
    return [name.lower() for name in names]
