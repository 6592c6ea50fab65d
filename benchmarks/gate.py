"""``logesp compare`` on our own workloads, with the options of ``make bench-compare``."""

import argparse
import shlex
import sys

from logesp_verify.cli import main

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gate", description=__doc__)
    parser.add_argument("base")
    parser.add_argument("--head", default="HEAD")
    for names in (["--bench", "-b"], ["--factor", "-f"], ["--summary"]):
        parser.add_argument(*names)
    arguments, ignored = parser.parse_known_args()
    if ignored:
        print(f"Ignoring {shlex.join(ignored)}; give asv's own options to asv continuous.", file=sys.stderr)
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    revisions = given.pop("base"), given.pop("head")
    sys.exit(main(["compare", *revisions, *(f"--{name}={value}" for name, value in given.items())]))
