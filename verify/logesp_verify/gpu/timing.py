"""A workload on the GPU, against ``torch.softmax`` on the same scores. Only a right answer is timed."""

import statistics
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from logesp._dispatch import find
from logesp._method import Device
from logesp_verify.candidates.methods import from_method
from logesp_verify.cases import workloads
from logesp_verify.cases.arguments import Answer, Arguments, Array
from logesp_verify.cases.workloads import Workload
from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.quantities import QUANTITIES
from logesp_verify.support import device_memory
from logesp_verify.support.formatting import duration, format_tau
from logesp_verify.support.timing import time_interleaved, timer_of

WORKLOADS = [workload for workload in workloads.WORKLOADS if workload.library == "cupy"]
COLUMNS = (
    *("quantity", "batch", "n", "k", "τ", "dtype", "torch.softmax"),
    *("cupy", "× softmax", "memory", "cupy on tensors, × softmax", "torch, × softmax", "memory"),
)
NOT_MEASURED, WRONG = "not measured", "FAILED"
_ROUNDS, _SAMPLE_SECONDS = 7, 0.01
#: The first and the last row must agree with ``fft`` in float64 to so many ε of their largest entry.
_AGREEMENT = 256


class Route(NamedTuple):
    """A method, on the arrays of one library."""

    name: str
    candidate: Candidate
    peak_bytes: Callable[[Callable[[], object]], int]


class Figures(NamedTuple):
    """By route, the median seconds of a call, its peak memory over that of the scores, or why it failed."""

    seconds: dict[str, float]
    memory: dict[str, float]
    failures: dict[str, str]


def routes(with_torch: bool) -> list[Route]:
    found = [Route("cupy", from_method(find("cupy")), device_memory.cupy_peak)]
    if with_torch:
        import torch

        on_cuda = Device("torch", lambda array: torch.from_numpy(array).cuda(), find("torch").device.get)
        for name, method in (("cupy on tensors", "cupy"), ("torch", "torch")):
            candidate = replace(from_method(find(method)), device=on_cuda)
            found.append(Route(name, candidate, device_memory.cuda_tensor_peak))
    return found


def measure(workload: Workload, routes: list[Route]) -> Figures:
    import cupy

    quantity = QUANTITIES[workload.quantity]
    arguments = quantity.typical(_scores(workload.rows, workload.n, workload.dtype), workload.k, workload.tau)
    expected, figures = _expected(workload, arguments), Figures({}, {}, {})
    calls: dict[str, Callable[[], object]] = {}
    for name, candidate, peak_bytes in routes:
        try:
            call = candidate.prepared(quantity, arguments, workload.want_grad)
            _assert_agreement(call(), expected, candidate.device, workload.dtype)
            calls[name], figures.memory[name] = call, peak_bytes(call) / arguments.scores.nbytes
        except Exception as error:
            figures.failures[name] = f"{type(error).__name__}: {' '.join(str(error).split())}"
    if routes[-1].candidate.device.arrays == "torch":
        calls["softmax"] = partial(routes[-1].candidate.device.put(arguments.scores).softmax, -1)
    # Waiting for the whole device covers the work of both libraries.
    timers = [timer_of(call, cupy.cuda.Device().synchronize) for call in calls.values()]
    samples = time_interleaved(timers, _ROUNDS, sample_seconds=_SAMPLE_SECONDS)
    figures.seconds.update(zip(calls, map(statistics.median, samples), strict=True))
    return figures


def table_row(workload: Workload, figures: Figures) -> list[str]:
    seconds, memory, failures = figures

    def cell(name: str, source: dict[str, float], form: Callable[[float], str]) -> str:
        return WRONG if name in failures else form(source[name]) if name in source else NOT_MEASURED

    multiples = {name: each / seconds["softmax"] for name, each in seconds.items() if "softmax" in seconds}
    time, multiple = (
        partial(cell, source=seconds, form=duration),
        partial(cell, source=multiples, form=_ratio),
    )
    peak = partial(cell, source=memory, form=_ratio)
    sizes = [f"{size:,}" for size in (workload.rows, workload.n, workload.k)]
    return [
        *(workload.quantity, *sizes, format_tau(workload.tau), workload.dtype, time("softmax")),
        *(time("cupy"), multiple("cupy"), peak("cupy"), multiple("cupy on tensors")),
        *(multiple("torch"), peak("torch")),
    ]


def _ratio(ratio: float) -> str:
    return f"{ratio:.2f}" if ratio < 10 else f"{ratio:,.0f}"


@lru_cache(maxsize=2)
def _scores(rows: int, n: int, dtype: str) -> Array:
    return Workload(rows, n, 0).normal_scores().astype(dtype)


def _expected(workload: Workload, arguments: Arguments) -> Answer:
    scores, *operands = (array[[0, -1]] for array in arguments.arrays)
    solve = from_method(find("fft")).functions[workload.quantity]
    return solve(scores.astype(np.float64), *operands, *arguments.numbers, workload.want_grad)


def _assert_agreement(answer: Any, expected: Answer, device: Device, dtype: str) -> None:
    for found, wanted in zip(answer, expected, strict=True):
        if wanted is not None:
            ends = np.stack([device.get(found[row]) for row in (0, -1)])
            tolerance = _AGREEMENT * np.finfo(dtype).eps * np.abs(wanted).max()
            np.testing.assert_allclose(ends, wanted, rtol=0, atol=tolerance)
