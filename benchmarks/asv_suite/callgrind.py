"""Count the instructions of every workload, in one process under valgrind's callgrind."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from . import ROOT

WORKER = [sys.executable, "-m", "benchmarks.asv_suite.worker"]
#: Callgrind's client requests are macros, so Python reaches them through these.
_REQUESTS = """
#include <valgrind/callgrind.h>
void start(void) { CALLGRIND_START_INSTRUMENTATION; }
void zero(void) { CALLGRIND_ZERO_STATS; }
void dump(const char *name) { CALLGRIND_DUMP_STATS_AT(name); }
"""


def repeatable_environment() -> dict[str, str]:
    """Valgrind reports a CPU of its own, so Numba is told which to compile for, and does so beforehand."""
    cpuinfo = Path("/proc/cpuinfo")
    has_avx2 = platform.machine() == "x86_64" and cpuinfo.exists() and " avx2" in cpuinfo.read_text()
    cpu = {"NUMBA_CPU_NAME": "haswell" if has_avx2 else "generic", "NUMBA_CPU_FEATURES": ""}
    return os.environ | cpu | {"PYTHONHASHSEED": "0"}


@cache
def why_unavailable() -> str | None:
    if not shutil.which("valgrind"):
        return "valgrind is not installed"
    if not shutil.which("cc"):
        return "there is no C compiler, which callgrind's client requests need"
    with tempfile.TemporaryDirectory() as folder:
        return None if _build_requests(Path(folder)) else "valgrind/callgrind.h cannot be compiled"


def _build_requests(folder: Path) -> Path | None:
    library = folder / "requests.so"
    command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", str(library)]
    failed = subprocess.run(command, input=_REQUESTS, text=True, capture_output=True).returncode
    return None if failed else library


def run_worker(job: str, pattern: str, environment: Mapping[str, str]) -> dict[str, float | str]:
    """Each workload's figure, or the error that it raised."""
    output = subprocess.check_output([*WORKER, job, pattern], cwd=ROOT, env=environment)
    figures: dict[str, float | str] = json.loads(output)
    return figures


def count(pattern: str, environment: Mapping[str, str]) -> dict[str, float]:
    """Instructions in one warm call of each workload whose name matches. Its kernels must be compiled."""
    with tempfile.TemporaryDirectory() as folder:
        valgrind = ["valgrind", "-q", "--tool=callgrind", "--instr-atstart=no"]
        valgrind.append(f"--callgrind-out-file={folder}/counts")
        worker = [*WORKER, "count", pattern, str(_build_requests(Path(folder)))]
        subprocess.run([*valgrind, *worker], cwd=ROOT, env=environment, check=True, stdout=subprocess.DEVNULL)
        dumps = (file.read_text(errors="replace") for file in Path(folder).glob("counts.*"))
        found = (re.search(r"Client Request: (.*?)\n.*^totals: (\d+)", dump, re.S | re.M) for dump in dumps)
        return {match[1]: float(match[2]) for match in found if match}
