"""Value and gradient on the GPU, against ``torch.softmax`` on the same scores."""

import statistics
from collections.abc import Callable
from functools import partial

import logesp
from logesp_verify.cases import workloads
from logesp_verify.support.timing import time_interleaved, timer_of

WORKLOADS = [workload for workload in workloads.WORKLOADS if workload.library == "cupy"]
_ROUNDS = 9


def measure(workload: workloads.Workload, with_torch: bool) -> dict[str, float]:
    """Median seconds a call: of "cupy" and, given a torch that can use the GPU, of "softmax" and "torch"."""
    import cupy

    host = workload.normal_scores().astype(workload.dtype)
    solve = partial(logesp.logsumexp_k, k=workload.k, tau=workload.tau, return_grad=workload.want_grad)
    calls: dict[str, Callable[[], object]] = {"cupy": partial(solve, cupy.asarray(host))}
    if with_torch:
        import torch

        tensor = torch.from_numpy(host).cuda()
        calls["softmax"] = partial(torch.softmax, tensor, -1)
        calls["torch"] = partial(solve, tensor, method="torch")
    # Waiting for the whole device covers the work of both libraries.
    timers = [timer_of(call, cupy.cuda.Device().synchronize) for call in calls.values()]
    return dict(zip(calls, map(statistics.median, time_interleaved(timers, _ROUNDS)), strict=True))
