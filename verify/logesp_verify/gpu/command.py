"""Run the GPU tests, verify and the timings on this machine's GPU, and save them for ``logesp report``."""

import argparse
import shlex
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from logesp._dispatch import find
from logesp_verify.candidates.methods import from_method
from logesp_verify.cases import plan
from logesp_verify.cases.arguments import Answer, Array
from logesp_verify.cases.workloads import Workload
from logesp_verify.gpu import checks, timing
from logesp_verify.judging.candidate import Candidate
from logesp_verify.support import documents, machine
from logesp_verify.support.atomic import write_atomically
from logesp_verify.support.exits import exit_status
from logesp_verify.support.formatting import duration
from logesp_verify.sweep.run import Sweep

PROGRAM = "python -m logesp_verify.gpu"
COLUMNS = ("batch", "n", "k", "dtype", "torch.softmax", "cupy", "× softmax", "torch", "× softmax")
_NOT_MEASURED = "not measured"

#: Why each check or case failed, and a sentence that sums the stage up.
Stage = tuple[list[str], str]


def main(argv: Sequence[str] | None = None) -> int:
    """0 if all passed; 1 if anything failed or there is no GPU; 2 for bad usage; 70 for an internal error."""
    return exit_status(lambda: _run(sys.argv[1:] if argv is None else argv))


def _run(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog=PROGRAM, description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("reports/gpu.json"), help="default: %(default)s")
    out = parser.parse_args(argv).out
    if reason := find("cupy").why_unavailable:
        print(f"Nothing was checked: method='cupy' is unavailable: {reason}", file=sys.stderr)
        return 1
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot write {out}: {error}")
    if out.is_dir():
        parser.error(f"{out} is a folder; name a file")

    no_torch = checks.why_no_cuda_torch()
    candidates = [from_method(find("cupy")), *([] if no_torch else [_torch_on_cuda()])]
    stages = [_run_checks(), *map(_verify, candidates)]
    failures = [failure for failed, _ in stages for failure in failed]
    notes = [summary for _, summary in stages]
    if no_torch:
        notes.append(f"The torch method and torch.softmax were not run: {no_torch}.")
    if failures:
        notes.append(f"FAILED, so nothing was timed. The first failure: {failures[0]}")
    else:
        notes.append("Times are medians for value and gradient together, with the scores already on the GPU.")
    rows = [_row(each, timing.measure(each, not no_torch)) for each in (() if failures else timing.WORKLOADS)]

    where = _machine()
    document = documents.TableDocument(
        command=f"{PROGRAM} {shlex.join(argv)}".strip(),
        machine=where,
        title=f"On {where['gpu']}",
        note=" ".join(notes),
        columns=list(COLUMNS),
        rows=rows,
    )
    write_atomically(out, documents.file_text(document))
    for row in (COLUMNS, *rows) if rows else ():
        print("".join(cell.rjust(14) for cell in row))
    print(*notes, f"Saved {out}", sep="\n")
    return 1 if failures else 0


def _run_checks() -> Stage:
    failures, skipped = [], []
    for name, check in checks.CHECKS.items():
        try:
            check()
            verdict = "passed"
        except checks.Skipped as reason:
            verdict = f"skipped: {reason}"
            skipped.append(f"{name} ({reason})")
        except Exception as error:
            verdict = f"FAILED: {type(error).__name__}: {error}"
            failures.append(f"{name}: {' '.join(str(error).split())}")
        print(name, verdict, flush=True)
    passed = len(checks.CHECKS) - len(failures) - len(skipped)
    return failures, f"GPU tests: {passed} passed, {len(failures)} failed; skipped: {_listed(skipped)}."


def _verify(candidate: Candidate) -> Stage:
    print(f"verifying {candidate.name}", flush=True)
    failures, verdicts, worst = [], Counter[str](), dict[str, float]()
    for _, check, outcome in Sweep([candidate], plan.Selection(), named=True).run():
        verdicts[outcome.verdict] += 1
        for measure, error in outcome.errors.items():
            worst[measure] = max(worst.get(measure, 0.0), error.units)
        if outcome.verdict == "failed":
            failures.append(f"{candidate.name}, {shlex.join(check.case.options())}: {outcome.reason}")
            print("FAILED:", failures[-1])
    counts = _listed(f"{count} {verdict}" for verdict, count in verdicts.items())
    errors = _listed(f"{measure} {units:.3g}" for measure, units in worst.items())
    return failures, f"Verify, {candidate.name}: {counts}; worst errors in units: {errors}."


def _torch_on_cuda(device: str = "cuda") -> Candidate:
    """``logesp verify`` gives the torch method NumPy arrays, and so runs it on the CPU."""
    import torch

    on_host = from_method(find("torch"))

    def moved(function: Any) -> Any:
        def call(scores: Array, *arguments: Any) -> Answer:
            value, grad = function(torch.tensor(scores, device=device), *arguments)
            return value.numpy(force=True), None if grad is None else grad.numpy(force=True)

        return call

    return replace(on_host, functions={name: moved(each) for name, each in on_host.functions.items()})


def _row(workload: Workload, seconds: dict[str, float]) -> list[str]:
    def time(name: str) -> str:
        return duration(seconds[name]) if name in seconds else _NOT_MEASURED

    def multiple(name: str) -> str:
        return f"{seconds[name] / seconds['softmax']:.2f}" if "softmax" in seconds else _NOT_MEASURED

    times = time("softmax"), time("cupy"), multiple("cupy"), time("torch"), multiple("torch")
    return [f"{workload.rows:,}", f"{workload.n:,}", str(workload.k), workload.dtype, *times]


def _machine() -> machine.Machine:
    import cupy

    described = machine.describe()
    described["versions"]["cupy"] = cupy.__version__  # Its distribution's name varies with CUDA's.
    name = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())["name"]
    described["gpu"] = name.decode()
    return described


def _listed(items: Iterable[str]) -> str:
    return ", ".join(items) or "none"
