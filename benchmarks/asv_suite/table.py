"""Instructions, time and peak memory for every CPU row of the table of workloads."""

import os
import re
import time
from pathlib import Path
from typing import Any

from logesp_verify.gate import callgrind, worker
from logesp_verify.gate.process import Launch, Worker
from logesp_verify.track.benchmarks import skip

from . import workloads
from .memory import FLOOR

_LAUNCH = Launch(Path(__file__).parent, os.environ)


class _ByWorkload:
    version = "1"  # raise it when the work changes: asv would hash only this class
    param_names = ("workload",)
    params = ([*workloads.ON_CPU],)


def _figure(figures: dict[str, Any], name: str) -> float:
    if figures.get(name) is None:
        skip()
    if isinstance(figures[name], str):
        raise RuntimeError(figures[name])
    return float(figures[name])


class Instructions(_ByWorkload):
    """Counted by callgrind, all in one process. Skipped without valgrind, or outside LOGESP_BENCH_COUNTED."""

    unit = "instructions"
    timeout = 1200

    def setup_cache(self) -> dict[str, Any]:
        if callgrind.why_unavailable():
            return {}
        launch, pattern = (
            _LAUNCH.setting(callgrind.repeatable_variables()),
            os.environ.get("LOGESP_BENCH_COUNTED", ""),
        )
        with Worker(launch) as process:  # This compiles, which valgrind would take long over.
            seconds = {
                name: process.ask("time", name, 1) for name in workloads.ON_CPU if re.search(pattern, name)
            }
        with callgrind.counting(launch) as count:
            return seconds | count([name for name in seconds if isinstance(seconds[name], float)])

    def track_instructions(self, figures: dict[str, Any], name: str) -> float:
        return _figure(figures, name)


class Memory(_ByWorkload):
    unit = "bytes"
    timeout = 600

    def setup_cache(self) -> dict[str, Any]:
        if not worker.CAN_MEASURE_MEMORY:
            return {}
        with Worker(_LAUNCH.setting(worker.MEMORY_ENVIRONMENT)) as process:
            return {name: process.ask("memory", name) for name in workloads.ON_CPU}

    def track_peak(self, figures: dict[str, Any], name: str) -> float:
        return max(_figure(figures, name), FLOOR)


class Time(_ByWorkload):
    number, repeat, rounds, warmup_time = 1, (3, 100, 0.05), 4, 0
    timer = time.process_time

    def setup(self, name: str) -> None:
        self.call = workloads.warmed(name) if workloads.is_available(workloads.ON_CPU[name]) else skip

    def time_call(self, name: str) -> None:
        self.call()
