"""The process that measures one commit. It answers each line of JSON, a job and its arguments, with another.

An answer that is a string says why the job failed.
"""

import ctypes
import faulthandler
import gc
import json
import os
import re
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from logesp_verify.gate.errors import Errors
from logesp_verify.gate.suite import Suite
from logesp_verify.support.timing import Call, processor_clock, timer_of
from logesp_verify.support.usage import UsageError

#: glibc then gives every large array its own pages and returns them, so the peak is that of the call alone.
MEMORY_ENVIRONMENT = {"MALLOC_MMAP_THRESHOLD_": "65536", "MALLOC_TRIM_THRESHOLD_": "65536"}
CAN_MEASURE_MEMORY = Path("/proc/self/clear_refs").exists()
#: Python rewrites a function at about its eighth call, which must not be the one that is counted.
_WARM_CALLS = 10


def peak_bytes(call: Call) -> float:
    def peak() -> int:
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    gc.collect()
    with suppress(AttributeError):  # Only glibc has it.
        ctypes.CDLL(None).malloc_trim(0)  # Or the call would reuse pages that earlier ones have freed.
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from here.
    before = peak()
    call()
    return max(peak() - before, 0)


class Jobs:
    def __init__(self, suite: Suite) -> None:
        self._suite = suite
        self._calls: dict[str, Call] = {}
        self._counted: dict[str, Call] = {}

    def _warm(self, name: str) -> Call | None:
        """Only the last is kept, with its arrays."""
        if name not in self._calls and (call := self._suite.call_of(self._suite.workloads[name])):
            call()
            self._calls = {name: call}
        return self._calls.get(name)

    def load(self) -> None:
        self._suite.load()

    def names(self) -> list[list[str]]:
        return [list(self._suite.workloads), list(self._suite.cases)]

    def errors(self, name: str) -> Errors:
        return self._suite.cases[name]()

    def time(self, name: str, calls: int) -> float | None:
        call = self._warm(name)
        return max(timer_of(call, clock=processor_clock())(calls), 1e-9) if call else None

    def memory(self, name: str) -> float | None:
        call = self._warm(name)
        return peak_bytes(call) if call else None

    def count(self, names: list[str], library: str) -> None:
        """Have callgrind write a file for one call of each."""
        requests = ctypes.CDLL(library)
        for name in names:
            if name not in self._counted and (call := self._warm(name)):
                self._counted[name] = call
                self._specialise(name)
        gc.disable()  # Its pauses fall on whichever call crosses a threshold.
        requests.start()
        for name in names:
            call, label = self._counted[name], name.encode()
            requests.zero()
            call()
            requests.dump(label)

    def _specialise(self, name: str) -> None:
        """A miniature goes through the same Python code. Valgrind would take minutes over the full sizes."""
        workload = self._suite.workloads[name]
        k = min(workload.k, 70)
        n = k if workload.k == workload.n else min(workload.n, 2 * k + 10)
        miniature = replace(workload, rows=2, n=n, k=k, layout="rows", scores="normal")
        with suppress(Exception):  # The code need not take so small a problem.
            if call := self._suite.call_of(miniature):
                for _ in range(_WARM_CALLS):
                    call()


def serve(suite: Suite) -> None:
    jobs = Jobs(suite)
    # The measured code must neither read the requests nor print into the answers.
    with open(os.dup(0)) as requests, open(os.dup(1), "w") as answers, open(os.devnull, "r+") as nothing:
        os.dup2(nothing.fileno(), 0)
        os.dup2(nothing.fileno(), 1)
        for line in requests:
            seconds, job, *arguments = json.loads(line)
            faulthandler.dump_traceback_later(seconds, exit=True, file=sys.stderr)
            try:
                answer = getattr(jobs, job)(*arguments)
            except UsageError as error:
                answer = str(error)
            except (Exception, SystemExit) as error:
                answer = f"raised {type(error).__name__}: {error}"
            faulthandler.cancel_dump_traceback_later()
            print(json.dumps(answer), file=answers, flush=True)
