"""Set up asv in your own repository, to track your function's time and error across your commits."""

import argparse
import sys
from importlib.util import find_spec
from pathlib import Path

from logesp_verify.cli import options
from logesp_verify.judging.forms import check_form
from logesp_verify.judging.quantities import LOSS, F


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, default=Path(), metavar="DIR", help="default: .")
    parser.add_argument("--method", required=True, metavar="SPEC", help="module:function or file.py:function")
    parser.add_argument("--torch", action="store_true", help="it takes tensors; the gradient is by autograd")
    parser.add_argument("--loss", action="store_true", help="it is the top-k loss, not F")
    options.add_form(parser)
    parser.add_argument("--json", action="store_true", help="print only JSON")


def run(arguments: argparse.Namespace) -> int:
    from logesp_verify.outside.function import Convention
    from logesp_verify.support import documents
    from logesp_verify.track.project import set_up

    if find_spec("asv") is None:
        raise options.missing_extra("tracking", "asv", "bench")
    check_form(quantity := LOSS if arguments.loss else F, arguments.form)
    document = set_up(
        arguments.folder, arguments.method, Convention(arguments.torch, quantity, form=arguments.form)
    )
    if arguments.json:
        sys.stdout.write(documents.file_text(document))
        return 0
    print(*(f"Wrote {name}" for name in document.files), sep="\n")
    if not document.committed:
        print("The function's file has changes that are not committed, and asv measures only commits.")
    print(f"Add .asv/ to your .gitignore. Then, in {arguments.folder.resolve()}:")
    print(
        "  asv machine --yes", "  asv run HEAD^!", "  asv continuous HEAD~1 HEAD", "  asv publish", sep="\n"
    )
    return 0
