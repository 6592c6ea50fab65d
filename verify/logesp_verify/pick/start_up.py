"""What each candidate costs before its calls are at full speed. Its line to paste is run in a new process."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import NamedTuple

import numpy as np

from logesp_verify import export
from logesp_verify.export.source import exported
from logesp_verify.judging.candidate import BadCall, Candidate
from logesp_verify.judging.forms import ARGUMENT, converted
from logesp_verify.pick.ladder import Ladder, Size
from logesp_verify.reference.cache import cached_numbers
from logesp_verify.support import machine

#: The packages that compile kernels, and the variables that say where they keep them.
COMPILERS = {"cupy": "CUPY_CACHE_DIR"}
#: A first run that takes longer has hung.
PATIENCE_SECONDS = 120.0


class StartUp(NamedTuple):
    """Seconds: ``loading`` in every process, and ``compiling`` only until the kernels are on disk."""

    loading: float
    compiling: float = 0.0

    @property
    def seconds(self) -> float:
        return self.loading + self.compiling


class _FirstRun(NamedTuple):
    seconds: float
    modules: list[str]


def compiles(candidate: Candidate) -> bool:
    return any(package in COMPILERS for package in candidate.needs)


def measure_start_ups(candidates: Sequence[Candidate], ladder: Ladder) -> list[StartUp | str]:
    """A string says how a line failed. Any kernels must be on disk already, if they can be."""
    found: dict[str, StartUp | str] = {}
    # The size decides which kernels are compiled. For the rest, a small call shows the start-up best.
    for size, compiling in ((ladder.sizes[0], False), (ladder.first_rows, True)):
        group = [each for each in candidates if compiles(each) == compiling]
        for each, run in zip(group, _first_runs(group, ladder, size), strict=True):
            try:
                warm = _succeeded(run)
                found[each.name] = StartUp(warm.seconds, _compiling(each, ladder, warm) if compiling else 0.0)
            except BadCall as fault:
                found[each.name] = str(fault)
    return [found[each.name] for each in candidates]


def _succeeded(run: _FirstRun | str) -> _FirstRun:
    if isinstance(run, str):
        raise BadCall(run)
    return run


def _compiling(candidate: Candidate, ladder: Ladder, warm: _FirstRun) -> float:
    """It takes seconds to find out, so the figure is kept for this machine and these kernels."""

    def measure() -> np.typing.NDArray[np.float64]:
        (cold,) = _first_runs([candidate], ladder, ladder.first_rows, with_empty_caches=True)
        return np.array([max(_succeeded(cold).seconds - warm.seconds, 0.0)])

    here, work = machine.describe(), ladder.workload
    kernels = [module for module in warm.modules if module.startswith(f"logesp._methods.{candidate.name}")]
    key = ("seconds to compile", kernels, work.dtype, here["cpu"], here["python"], here["versions"])
    return float(cached_numbers(measure, PATIENCE_SECONDS, np.empty(0), key)[0])


def _first_runs(
    candidates: Sequence[Candidate], ladder: Ladder, size: Size, with_empty_caches: bool = False
) -> list[_FirstRun | str]:
    if not candidates:
        return []
    if len(candidates) > 1 and not hasattr(os, "fork"):
        return [_first_runs([each], ladder, size, with_empty_caches)[0] for each in candidates]
    work = ladder.scaled_down(size)
    arguments = ladder.arguments(size)
    arrays = dict(zip(("scores", *ladder.timed.operands), arguments.arrays, strict=True))
    arrays |= {ARGUMENT[each.form]: converted(arguments, each.form)[0].scores for each in candidates}
    job = (arrays, work.library == "torch", [each.code(work) for each in candidates], PATIENCE_SECONDS)
    script = resources.files(__package__).joinpath("first_run.py").read_text("utf-8")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job").write_bytes(pickle.dumps(job))
        for library in export.LIBRARIES:
            Path(folder, f"{export.module_name(library)}.py").write_text(exported(library).source, "utf-8")
        caches = dict.fromkeys(COMPILERS.values(), folder) if with_empty_caches else {}
        command = [sys.executable, "-P", "-c", script, folder]
        subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env=os.environ | caches)
        return [_result(Path(folder, str(number))) for number in range(len(candidates))]


def _result(path: Path) -> _FirstRun | str:
    if not path.exists():
        return "hung, or ended the interpreter"
    result = json.loads(path.read_text())
    return result if isinstance(result, str) else _FirstRun(*result)
