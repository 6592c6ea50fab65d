"""Set up asv and the gate in your repository, to track your function's time and error across your commits."""

import argparse
import sys
import textwrap
from importlib.util import find_spec
from pathlib import Path

from logesp_verify.cli import options
from logesp_verify.judging.forms import check_form
from logesp_verify.judging.quantities import LOSS, F

NEXT_STEPS = """
Add .asv/ to your .gitignore. Then, in {folder}:
  logesp compare HEAD~1                                  # has the last commit made anything worse?
  asv machine --yes && asv run HEAD^! && asv publish     # keep a history

To compare each pull request, commit these files and any adapter, with .github/workflows/compare.yml:"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, default=Path(), metavar="DIR", help="default: .")
    parser.add_argument("--method", required=True, metavar="SPEC", help="module:function or file.py:function")
    parser.add_argument("--torch", action="store_true", help="it takes tensors; the gradient is by autograd")
    parser.add_argument("--loss", action="store_true", help="it is the top-k loss, not F")
    options.add_form(parser)
    parser.add_argument("--adapter", action="store_true", help="its file is glue, run against each commit")
    parser.add_argument("--json", action="store_true", help="print only JSON")


def run(arguments: argparse.Namespace) -> int:
    if find_spec("asv") is None:
        raise options.missing_extra("tracking", "asv", "bench")
    from logesp_verify.outside.function import Convention
    from logesp_verify.support import documents
    from logesp_verify.track.project import set_up

    check_form(quantity := LOSS if arguments.loss else F, arguments.form)
    convention = Convention(arguments.torch, quantity, form=arguments.form)
    document = set_up(arguments.folder, arguments.method, convention, arguments.adapter)
    if arguments.json:
        sys.stdout.write(documents.file_text(document))
        return 0
    print(*(f"Wrote {name}" for name in document.files), *document.notes, sep="\n")
    print(NEXT_STEPS.format(folder=arguments.folder.resolve()))
    print(textwrap.indent(document.workflow, "  "), end="")
    return 0
