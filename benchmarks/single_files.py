"""Verify and time the files that ``logesp export`` writes, and save a table for ``logesp report``."""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.speed.targets import normal, ratio, softmax
from logesp_verify import candidates
from logesp_verify.cases.arguments import Arguments
from logesp_verify.export import LIBRARIES, logesp_torch
from logesp_verify.export.source import exported
from logesp_verify.judging.quantities import F
from logesp_verify.support import documents, machine
from logesp_verify.support.atomic import write_atomically
from logesp_verify.support.formatting import format_tau, number
from logesp_verify.support.timing import Call

#: Rows, n, k and τ.
SHAPES = (
    (256, 1000, 5, 1.0),
    (256, 1000, 5, 0.1),
    (256, 1000, 500, 1.0),
    (8192, 16, 2, 1.0),
    (1, 10**6, 1000, 1.0),
)
#: The library's methods that need the same packages as the files do.
COUNTERPARTS = ("divide_conquer", "torch")
NOTE = (
    "The checks are the commands in each file's header: the default `logesp verify`, with the file as an "
    "outside function. Times are for F and its gradient in float32 on one thread, as multiples of "
    "`torch.softmax` timed in turn on the same Gaussian scores."
)


def checks(library: str) -> Iterator[str]:
    document = exported(library)
    yield f"{len(document.source.splitlines())}"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, f"logesp_{library}.py").write_text(document.source)
        for check in document.checks:
            command = [sys.executable, "-m", "logesp_verify", *shlex.split(check)[1:], "--json"]
            found = json.loads(subprocess.run(command, cwd=folder, stdout=subprocess.PIPE).stdout)
            counts = ", ".join(f"{n:,} {what.replace('_', ' ')}" for what, n in found["counts"].items() if n)
            worst = max(
                float(pair["error"]) for each in found["results"] for pair in each["closest"].values()
            )
            yield f"{counts}; worst error {number(worst)} units"


def times(rows: int, n: int, k: int, tau: float) -> Iterator[str]:
    scores, known = normal(rows, n), candidates.to_pick_from(backward=False)
    arguments = Arguments(scores, k, tau)
    torch.compiler.reset()
    compiled = torch.compile(logesp_torch.softmax_k, fullgraph=True)
    calls: list[Call] = [known[f"export_{library}"].prepared(F, arguments, True) for library in LIBRARIES]
    calls.append(partial(compiled, torch.from_numpy(np.array(scores)), k, tau))
    calls += [known[name].prepared(F, arguments, True) for name in COUNTERPARTS]
    return (f"{number(ratio(call, softmax(scores), rounds=7))} ×" for call in calls)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.single_files", description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
    titles = "Lines", "Check of F", "Check of the loss"
    rows = [[*row, "", "", ""] for row in zip(titles, *map(checks, LIBRARIES), strict=True)]
    for shape in SHAPES:
        rows.append(
            [f"{shape[0]:,} × {shape[1]:,}, k = {shape[2]:,}, τ = {format_tau(shape[3])}", *times(*shape)]
        )
    names = [
        "`export numpy`",
        "`export torch`",
        "Its `softmax_k`, compiled",
        *map("`{}`".format, COUNTERPARTS),
    ]
    table = documents.TableDocument(
        command="python -m benchmarks.single_files reports/single_files.json",
        machine=machine.describe(),
        title="The single files",
        note=NOTE,
        columns=["", *names],
        rows=rows,
    )
    write_atomically(out, documents.file_text(table))


if __name__ == "__main__":
    main()
