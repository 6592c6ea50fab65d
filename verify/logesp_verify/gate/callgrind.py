"""Count the instructions of many workloads, in one process under valgrind's callgrind."""

import platform
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from logesp_verify.gate.process import Launch, Worker

#: Callgrind's client requests are macros, so Python reaches them through these.
_REQUESTS = """
#include <valgrind/callgrind.h>
void start(void) { CALLGRIND_START_INSTRUMENTATION; }
void zero(void) { CALLGRIND_ZERO_STATS; }
void dump(const char *name) { CALLGRIND_DUMP_STATS_AT(name); }
"""
#: Valgrind runs some fifty times slower, and counts all the workloads in one job.
_SECONDS = 1800.0
_DUMP = re.compile(r"Client Request: (.*?)\n.*^totals: (\d+)", re.S | re.M)

#: A string says why a workload was not counted.
Counts = dict[str, float | str]


def repeatable_variables() -> dict[str, str]:
    """Valgrind reports a CPU of its own, so Numba is told which to compile for, and does so beforehand."""
    cpuinfo = Path("/proc/cpuinfo")
    has_avx2 = platform.machine() == "x86_64" and cpuinfo.exists() and " avx2" in cpuinfo.read_text()
    return {
        "NUMBA_CPU_NAME": "haswell" if has_avx2 else "generic",
        "NUMBA_CPU_FEATURES": "",
        "PYTHONHASHSEED": "0",
    }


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


@contextmanager
def counting(launch: Launch) -> Iterator[Callable[[Sequence[str]], Counts]]:
    """Yield a function that counts one warm call for each name, and gives each workload's least so far."""
    with tempfile.TemporaryDirectory() as folder:
        valgrind = ["valgrind", "-q", "--tool=callgrind", "--instr-atstart=no"]
        valgrind.append(f"--callgrind-out-file={folder}/counts")
        library = str(_build_requests(Path(folder)))

        def count(names: Sequence[str]) -> Counts:
            failure = worker.ask("count", names, library) if names else None
            dumps = (file.read_text(errors="replace") for file in Path(folder).glob("counts.*"))
            found = filter(None, map(_DUMP.search, dumps))
            least = dict(sorted(((match[1], float(match[2])) for match in found), reverse=True))
            return {name: least.get(name, str(failure)) for name in names}

        with Worker(launch._replace(seconds=_SECONDS), valgrind) as worker:
            yield count
