"""A workload on the GPU, against torch's nearest operation. Only a right answer is timed."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from logesp_verify.cases import workloads
from logesp_verify.cases.workloads import Workload
from logesp_verify.gpu import calls
from logesp_verify.support import device_memory
from logesp_verify.support.formatting import duration, format_tau
from logesp_verify.support.timing import time_interleaved, timer_of

WORKLOADS = [workload for workload in workloads.WORKLOADS if workload.on_gpu]
COLUMNS = (
    *("call", "method", "batch", "n", "k", "τ", "dtype", "time", "yardstick", "its time"),
    *("× yardstick", "target", "on tensors", "memory", "its memory"),
)
_ROUNDS, _SAMPLE_SECONDS = 7, 0.01
#: The first and the last row must agree with ``fft`` in float64 to this part of their largest entry.
_AGREEMENT = {"float64": 2.0**-44, "float32": 2.0**-15, "float16": 2.0**-10, "bfloat16": 2.0**-7}


def described(workload: Workload) -> dict[str, str]:
    """The cells of its row that need no measurement."""
    sizes = [f"{size:,}" for size in (workload.rows, workload.n, workload.k)]
    cells = calls.title(workload), workload.method, *sizes, format_tau(workload.tau), workload.dtype
    return dict(zip(COLUMNS, cells, strict=False))


def measure(workload: Workload, with_torch: bool) -> dict[str, str]:
    """The other cells, by column."""
    on_tensors = workload.library == "torch" or workload.method == "torch"
    library = calls.JAX if workload.library == "jax" else calls.TENSORS if on_tensors else calls.CUPY
    arrays = calls.arrays_of(workload, library)
    timed, cells = {"time": checked_call(workload, library, arrays)}, {}
    if library is not calls.JAX:
        peak = device_memory.cuda_tensor_peak if on_tensors else device_memory.cupy_peak
        cells["memory"] = ratio(peak(timed["time"]) / arrays[0].nbytes)
    if with_torch:
        tensors = arrays if on_tensors else calls.arrays_of(workload, calls.TENSORS)
        cells["yardstick"], timed["its time"] = calls.yardstick_of(workload, tensors)
        cells["its memory"] = ratio(device_memory.cuda_tensor_peak(timed["its time"]) / arrays[0].nbytes)
        if library is calls.CUPY:
            timed["on tensors"] = checked_call(workload, calls.TENSORS, tensors)
    seconds = dict(zip(timed, median_seconds([*timed.values()]), strict=True))
    cells |= {column: duration(each) for column, each in seconds.items()}
    if with_torch:
        cells["× yardstick"] = ratio(multiple := seconds["time"] / seconds["its time"])
        if workload.target:
            cells["target"] = f"{workload.target:g}, {'met' if multiple <= workload.target else 'MISSED'}"
    return cells


def median_seconds(timed: Sequence[Callable[[], object]]) -> list[float]:
    import cupy

    # Waiting for the whole device covers the work of every library.
    timers = [timer_of(call, cupy.cuda.Device().synchronize) for call in timed]
    return [*map(statistics.median, time_interleaved(timers, _ROUNDS, sample_seconds=_SAMPLE_SECONDS))]


def ratio(number: float) -> str:
    return f"{number:.2f}" if number < 10 else f"{number:,.0f}"


def checked_call(workload: Workload, library: calls.Library, arrays: Sequence[Any]) -> calls.Call:
    def ends(array: Any) -> Any:
        return np.stack([library.get(array[row]) for row in (0, -1)])

    call = calls.call_of(workload, arrays)
    found = [*map(ends, call())]
    if workload.quantity == "sample":
        np.testing.assert_array_equal(found[0].sum(1), workload.k)
        return call
    on_host = [each.astype(np.int64) if each.ndim == 1 else each for each in map(ends, arrays)]
    if is_step := workload.library == "torch":
        on_host = [calls.tensor_library("cpu").put(each, 2, each.dtype.name) for each in on_host]
    plain = replace(workload, method="fft", library="torch" if is_step else "numpy")
    for result, wanted in zip(found, map(np.asarray, calls.call_of(plain, on_host)()), strict=True):
        tolerance = _AGREEMENT[workload.dtype] * np.abs(wanted).max()
        np.testing.assert_allclose(result, wanted, rtol=0, atol=tolerance)
    return call
