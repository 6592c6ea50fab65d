"""Run ``logesp verify`` on the adapters of published.py, and save a table for ``logesp report``.

pip install fast-poibin dppy        # and the paper's topk package, if you have it
python examples/audit_published.py reports/others.json
"""

import argparse
import json
import subprocess
import sys
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from logesp_verify.support import documents, machine
from logesp_verify.support.atomic import write_atomically


class Published(NamedTuple):
    package: str
    adapter: str
    built_for: str
    options: tuple[str, ...] = ("--dtype", "float64")


#: It asserts that n is well above k, so it is tried only at a size that it was built for.
AS_IN_THE_PAPER = ("--torch", "--k", "5", "--n", "300")
PUBLISHED = (
    Published("fast_poibin", "fast_poibin", "The whole Poisson-binomial distribution, in float64"),
    Published("fast_poibin", "fast_poibin_untilted", "The same, untilted"),
    Published("scipy", "scipy_poisson_binom", "The Poisson-binomial distribution, in float64"),
    Published("scipy", "scipy_poisson_binom_untilted", "The same, untilted"),
    Published("dppy", "dppy", "Sampling k-DPPs from a kernel's eigenvalues, in float64"),
    Published("topk", "topk", "The paper's loss at k = 5 and τ near 1, with its gradient", AS_IN_THE_PAPER),
    Published("topk", "topk", "The same, on Gaussian scores only", (*AS_IN_THE_PAPER, "--family", "normal")),
    Published("topk", "topk", "All scores, without the gradient", (*AS_IN_THE_PAPER, "--value-only")),
)
NOTE = (
    "Held to 1,024 ε. All but `topk` give values only. Their adapters (examples/published.py) settle the "
    "edge cases, centre the scores, drop the certain ones and, unless untilted, tilt or rescale the rest: "
    "what holds is the library with that help. `topk` is called as its own loss calls it, without the "
    "loss's switch to the hard limit."
)


def audit(each: Published) -> list[str]:
    if find_spec(each.package) is None:
        return [each.package, each.built_for, "not measured: it is not installed", ""]
    try:
        version = metadata.version(each.package)
    except metadata.PackageNotFoundError:
        version = "(from source)"
    arguments = ["verify", "--method", f"examples/published.py:{each.adapter}", *each.options]
    command = [sys.executable, "-m", "logesp_verify", *arguments, "--json"]
    document = json.loads(
        subprocess.run(command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE).stdout
    )
    counts = ", ".join(f"{n} {verdict.replace('_', ' ')}" for verdict, n in document["counts"].items() if n)
    scope = " ".join(f"In {result['dtype']}: {result['scope']}." for result in document["results"])
    return [
        f"{each.package} {version}",
        each.built_for,
        f"{scope} ({counts})",
        f"`logesp {' '.join(arguments)}`",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    table = documents.TableDocument(
        command="python examples/audit_published.py reports/others.json",
        machine=machine.describe(),
        title="Published implementations",
        note=NOTE,
        columns=["Package", "Built for", "Where it holds", "Command"],
        rows=[audit(each) for each in PUBLISHED],
    )
    write_atomically(out, documents.file_text(table))


if __name__ == "__main__":
    main()
