"""Check that the CPU kernels load. They were compiled when the package was built."""

import argparse
import sys

import logesp
from logesp_verify.support import documents


class WarmupDocument(documents.Document, tag="warmup", kw_only=True):
    kept: bool
    kernels: list[object]
    why_unavailable: str | None


def configure(parser: argparse.ArgumentParser) -> None:
    dtypes = ["float32", "float64"]
    parser.add_argument("--dtype", nargs="+", choices=dtypes, default=dtypes, help="it makes no difference")
    parser.add_argument("--json", action="store_true", help="print only JSON")


def run(arguments: argparse.Namespace) -> int:
    reason = next(method for method in logesp.methods() if method.name == "simd").why_unavailable
    if arguments.json:
        sys.stdout.write(
            documents.file_text(WarmupDocument(kept=not reason, kernels=[], why_unavailable=reason))
        )
    elif reason:
        print(f"Nothing needs compiling, since method='simd' is unavailable: {reason}", file=sys.stderr)
    else:
        print("Nothing needs compiling: the CPU kernels are compiled already, and they load.")
    return 0
