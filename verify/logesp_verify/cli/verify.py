"""Check the methods against mpmath."""

import argparse
import os
import shlex
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from logesp_verify.cli import options
from logesp_verify.cli.progress import progress
from logesp_verify.judging.quantities import BY_NAME, LOSS, QUANTITIES, F
from logesp_verify.support.usage import UsageError, check_order

if TYPE_CHECKING:
    from logesp_verify.cases.plan import Selection
    from logesp_verify.cases.sample import Sample
    from logesp_verify.judging.candidate import Candidate
    from logesp_verify.search.document import SearchDocument
    from logesp_verify.sweep.document import VerifyDocument
    from logesp_verify.sweep.run import Record

#: The JSON document, and how to render it as text.
Findings: TypeAlias = "tuple[VerifyDocument | SearchDocument, Callable[[], str]]"


def configure(parser: argparse.ArgumentParser) -> None:
    add_list = partial(options.add_list, parser)
    parser.add_argument("--scores", metavar="FILE", help="check on this file's rows, not on generated ones")
    add_list("--k", "K", "how many scores are summed", type=options.whole(0, options.MAX_N))
    add_list("--tau", "T", "temperatures (default: about thirty, from 1e6 to 0)", type=options.temperature)
    add_list("--n", "N", "row lengths", type=options.whole(1, options.MAX_N))
    add_list(
        "--batch", "B", "rows a call, made by repeating a family's", type=options.whole(1, options.MAX_N)
    )
    add_list(
        "--dtype", "D", "float32 or float64 (default: both, or the file's)", choices=["float32", "float64"]
    )
    add_list("--method", "M", "methods, baselines or your own functions (default: all of ours)")
    add_list("--family", "NAME", "families of generated scores (default: all)")
    add_list("--only", "WHAT", f"{', '.join(BY_NAME)} (default: all but the last)", choices=list(BY_NAME))
    parser.add_argument(
        "--rows", type=options.whole(1), metavar="R", help="how many of the file's rows to check"
    )
    parser.add_argument(
        "--full", action="store_true", help="more τ, sizes up to n = 1e6 and k = n/2, and the single files"
    )
    parser.add_argument(
        "--search", type=options.positive, metavar="SECONDS", help="search for the worst input, for so long"
    )
    parser.add_argument(
        "--seed",
        type=options.whole(0),
        metavar="S",
        help="deals other cases, or other inputs to the search (default: 0)",
    )
    parser.add_argument("--json", action="store_true", help="print only JSON")
    parser.add_argument("--out", type=_destination, metavar="FILE", help="save the JSON too")
    options.add_terms(parser)
    options.add_file_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from logesp_verify import candidates
    from logesp_verify.cases import plan
    from logesp_verify.support import documents
    from logesp_verify.support.atomic import write_atomically

    options.settle_quantity(arguments, arguments.only)
    implied = [] if arguments.quantity == F.name else [arguments.quantity]
    _check_search(arguments)
    selection = plan.Selection(
        families=arguments.family,
        ns=arguments.n,
        ks=arguments.k,
        taus=arguments.tau,
        dtypes=arguments.dtype,
        quantities=implied or arguments.only,
        sample=_sample(arguments),
        full=arguments.full,
        batches=arguments.batch,
        seed=arguments.seed or 0,
    )
    usual = candidates.with_single_files() if arguments.full else None
    convention = options.convention(
        arguments, bool(arguments.k and arguments.tau and (arguments.n or arguments.scores))
    )
    with candidates.named(arguments.method, convention, usual) as named:
        chosen = [candidates.on_terms(each, arguments.tol, arguments.value_only) for each in named]
        document, table = (_search if arguments.search else _sweep)(arguments, chosen, selection)

    text = documents.file_text(document)
    if arguments.out:
        write_atomically(arguments.out, text)
    sys.stdout.write(text if arguments.json else table())
    return 0 if document.status == "passed" else 1


def _sweep(arguments: argparse.Namespace, candidates: "list[Candidate]", selection: "Selection") -> Findings:
    from logesp_verify.sweep import schedule, summary
    from logesp_verify.sweep.render import early_verdicts, render
    from logesp_verify.sweep.run import Sweep

    start = time.perf_counter()
    sweep = Sweep(candidates, selection, named=bool(arguments.method))
    parts = schedule.parts_of(sweep)

    def announce(records: "list[Record]") -> None:
        for line in early_verdicts(sweep, records):
            print(f"{time.perf_counter() - start:3.0f} s  {line}", file=sys.stderr)

    with progress(parts, "Verifying") as steps:
        records = schedule.records_of(sweep, parts, steps, announce)
    command = shlex.join(["logesp", *arguments.argv])
    document, verdicts = summary.summarise(sweep, records, command, start, options.terms(arguments))
    return document, partial(render, document, sys.stdout.isatty(), verdicts, has_map=bool(sweep.survey))


def _search(arguments: argparse.Namespace, candidates: "list[Candidate]", selection: "Selection") -> Findings:
    from logesp_verify.search import run
    from logesp_verify.search.render import render

    usual = [each for each in candidates if each.kind != "baseline" and not each.compiles_each_shape]
    searched = candidates if arguments.method else usual
    planned = run.searches(searched, selection)
    with progress(planned, "Searching") as steps:
        results = [result for _, result in zip(steps, run.run_all(planned, arguments.search), strict=True)]
    terms = {
        name: value for name in ("tol", "torch", "jax", "value_only") if (value := getattr(arguments, name))
    }
    terms |= {"form": arguments.form} if arguments.form != "scores" else {}
    document = run.document(results, searched, selection.seed, shlex.join(["logesp", *arguments.argv]), terms)
    return document, partial(render, document)


def _check_search(arguments: argparse.Namespace) -> None:
    if not arguments.search:
        if arguments.seed is not None and arguments.scores:
            raise UsageError("--seed deals generated cases, and cannot go with --scores")
    elif arguments.scores or arguments.family or arguments.batch or arguments.full:
        raise UsageError(
            "--search draws its own rows, and cannot go with --scores, --family, --batch or --full"
        )
    elif arguments.k and arguments.n:
        check_order(min(arguments.k), max(arguments.n))


def _sample(arguments: argparse.Namespace) -> "Sample | None":
    from logesp_verify.cases.sample import take

    reading = options.file_options(arguments)
    if arguments.scores is None:
        if reading or arguments.rows:
            raise UsageError(f"{(reading or ['--rows'])[0]} applies to a file; give one with --scores")
        return None
    if arguments.n or arguments.family or arguments.batch:
        raise UsageError("--n, --batch and --family choose generated scores, and cannot go with --scores")
    file = options.read_file(arguments.scores, arguments, LOSS.name in (arguments.only or QUANTITIES))
    return take(file, [f"--scores={arguments.scores}", *reading], arguments.rows, arguments.full)


def _destination(text: str) -> Path:
    """Checked now, so that a long run is not lost to a slip in the path."""
    path = Path(text)
    if path.is_dir() or not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise argparse.ArgumentTypeError(
            f"cannot write {text!r}; name a file in a writable folder that exists"
        )
    return path
