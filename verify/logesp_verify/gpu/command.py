"""Time and verify the GPU paths on this machine's GPU, and save the results for ``logesp report``."""

import argparse
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from time import monotonic

from logesp._dispatch import find
from logesp_verify.gpu import checks, stages, timing
from logesp_verify.support import documents, machine
from logesp_verify.support.atomic import write_atomically
from logesp_verify.support.exits import exit_status

PROGRAM = "python -m logesp_verify.gpu"
#: A long stage is saved this often too.
_SECONDS_BETWEEN_SAVES = 10
_METHOD = (
    "Times are medians of whole calls of the public functions, with Gaussian scores already on the GPU: CuPy "
    "arrays, or tensors for a backward pass and for the torch method. Memory is the peak on the device, "
    "results included, as a multiple of the scores."
)


def main(argv: Sequence[str] | None = None) -> int:
    """0 if all passed; 1 if anything failed or there is no GPU; 2 for bad usage; 70 for an internal error."""
    return exit_status(lambda: _run(sys.argv[1:] if argv is None else argv))


def _options(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog=PROGRAM, description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("reports/gpu.json"), help="default: %(default)s")
    parser.add_argument(
        "--time-limit",
        type=float,
        default=540,
        metavar="SECONDS",
        help="start no further step after this long; inf runs them all (default: %(default)s)",
    )
    options = parser.parse_args(argv)
    if not options.time_limit > 0:
        parser.error(f"--time-limit must be a positive number of seconds, not {options.time_limit:g}")
    if options.out.is_dir():
        parser.error(f"{options.out} is a folder; name a file")
    return options


def _run(argv: Sequence[str]) -> int:
    options = _options(argv)
    start = monotonic()
    deadline, out = start + options.time_limit, options.out
    if reason := find("cupy").why_unavailable:
        print(f"Nothing was checked: method='cupy' is unavailable: {reason}", file=sys.stderr)
        return 1
    out.parent.mkdir(parents=True, exist_ok=True)
    no_torch, where = checks.why_no_cuda_torch(), _machine()
    work = stages.in_order(not no_torch)

    def notes() -> list[str]:
        first = [f"FAILED first: {stage.failures[0]}" for stage in work if stage.failures][:1]
        left_out = [f"Tensors and torch.softmax were not run: {no_torch}."] if no_torch else []
        return [*first, *(stage.summary() for stage in work), *left_out, _METHOD]

    def save() -> float:
        document = documents.TableDocument(
            command=f"{PROGRAM} {shlex.join(argv)}".strip(),
            machine=where,
            title=f"On {where['gpu']}",
            note=" ".join(notes()),
            columns=list(timing.COLUMNS),
            rows=[row for stage in work for row in stage.rows],
        )
        write_atomically(out, documents.file_text(document))
        return monotonic()

    print(*timing.COLUMNS, sep=" | ")
    saved, processes = monotonic(), stages.processes()  # After a fault, the card may not say what is free.
    try:
        for stage in work:
            while stage.done < len(stage.steps) and monotonic() < deadline:
                stage.take(stage.steps[stage.done])
                stage.done += 1
                saved = save() if monotonic() > saved + _SECONDS_BETWEEN_SAVES else saved
            saved = save()
            print(f"After {monotonic() - start:.0f} s.", stage.summary(), flush=True)
    finally:
        save()
        processes.shutdown(cancel_futures=True)
    print("", *notes(), f"Saved {out}", sep="\n")
    if not any(stage.done for stage in work[1:]):
        print("Nothing was checked within the time limit.", file=sys.stderr)
        return 1
    return 1 if any(stage.failures for stage in work) else 0


def _machine() -> machine.Machine:
    import cupy

    described = machine.describe()
    described["versions"]["cupy"] = cupy.__version__  # Its distribution's name varies with CUDA's.
    name = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())["name"]
    described["gpu"] = name.decode()
    return described
