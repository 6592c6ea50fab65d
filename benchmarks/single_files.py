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

import torch

from benchmarks.asv_suite import workloads
from benchmarks.speed.targets import ratio
from logesp_verify import candidates
from logesp_verify.cases.workloads import Workload
from logesp_verify.export import LIBRARIES, logesp_torch
from logesp_verify.export.source import exported
from logesp_verify.support import documents, machine
from logesp_verify.support.atomic import write_atomically
from logesp_verify.support.formatting import format_tau, number
from logesp_verify.support.timing import Call

WORKLOADS = (
    Workload(256, 1000, 5),
    Workload(256, 1000, 5, 0.1),
    Workload(256, 1000, 500),
    Workload(8192, 16, 2),
    Workload(1, 10**6, 1000),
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


def times(workload: Workload) -> Iterator[str]:
    yield f"{workload.rows:,} × {workload.n:,}, k = {workload.k:,}, τ = {format_tau(workload.tau)}"
    known, scores = candidates.to_pick_from(backward=False), torch.from_numpy(*workloads.arrays_of(workload))
    torch.compiler.reset()
    compiled = partial(
        torch.compile(logesp_torch.softmax_k, fullgraph=True), scores, workload.k, workload.tau
    )
    calls: list[Call] = [workloads.call_by(known[f"export_{library}"], workload) for library in LIBRARIES]
    calls += [compiled, *(workloads.call_by(known[name], workload) for name in COUNTERPARTS)]
    for call in calls:
        yield f"{number(ratio(call, workloads.yardstick_of(workload)[1], rounds=7))} ×"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.single_files", description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
    titles = "Lines", "Check of F", "Check of the loss"
    rows = [[*row, "", "", ""] for row in zip(titles, *map(checks, LIBRARIES), strict=True)]
    rows += [[*times(workload)] for workload in WORKLOADS]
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
