"""A process that measures the workloads on one copy of the library, for asv and for the gate."""

import ctypes
import gc
import json
import re
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from logesp_verify.support.timing import timer_of

from . import accuracy, workloads

#: glibc then gives every large array its own pages and returns them, so the peak is that of the call alone.
MEMORY_ENVIRONMENT = {"MALLOC_MMAP_THRESHOLD_": "65536", "MALLOC_TRIM_THRESHOLD_": "65536"}
CAN_MEASURE_MEMORY = Path("/proc/self/clear_refs").exists()
#: Python rewrites a function at about its eighth call, which must not be the one that is counted.
_WARM_CALLS = 10


def _each(measure: Callable[[str], Any], names: list[str]) -> dict[str, Any]:
    figures = {}
    for name in names:
        try:
            figures[name] = measure(name)
        except Exception as error:
            figures[name] = f"{type(error).__name__}: {error}"
    return figures


def peak_bytes(call: workloads.Call) -> float:
    def peak() -> int:
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from here.
    before = peak()
    call()
    return max(peak() - before, 0)


def _specialise(name: str) -> None:
    """A miniature goes through the same Python code. Valgrind would take minutes over the full sizes."""
    workload = workloads.ON_CPU[name]
    k = min(workload.k, 70)
    n = k if workload.k == workload.n else min(workload.n, 2 * k + 10)
    call = workloads.call_of(replace(workload, rows=2, n=n, k=k, layout="rows", scores="normal"))
    for _ in range(_WARM_CALLS):
        call()


def _count(names: list[str], library: str) -> None:
    requests = ctypes.CDLL(library)
    calls = {name: call for name, call in _each(workloads.warmed, names).items() if callable(call)}
    _each(_specialise, list(calls))
    gc.disable()  # Its pauses fall on whichever call crosses a threshold.
    requests.start()
    for name, call in calls.items():
        label = name.encode()
        requests.zero()
        call()
        requests.dump(label)


def _serve_timings() -> None:
    """Answer each line, a workload and a number of calls, with their processor time."""
    for line in sys.stdin:
        name, calls = json.loads(line)
        print(timer_of(workloads.warmed(name), clock=time.process_time)(calls), flush=True)


def main(job: str, pattern: str = "", *arguments: str) -> None:
    names = [
        n for n, each in workloads.ON_CPU.items() if workloads.is_available(each) and re.search(pattern, n)
    ]
    if job == "count":
        _count(names, *arguments)
    elif job == "time":
        _serve_timings()
    elif job == "errors":
        points = {name: point for name, point in accuracy.points().items() if re.search(pattern, name)}
        print(json.dumps(_each(lambda name: accuracy.worst_errors(*points[name]), list(points))))
    else:
        measure: Callable[..., float] = peak_bytes if job == "memory" else callable
        print(json.dumps(_each(lambda name: float(measure(workloads.warmed(name))), names)))


if __name__ == "__main__":
    main(*sys.argv[1:])
