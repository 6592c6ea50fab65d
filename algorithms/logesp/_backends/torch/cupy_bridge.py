"""CUDA tensors through the cupy method: shared by DLPack, and queued on torch's current stream."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from logesp import _dispatch as _catalog
from logesp._arrays.subnormals import solve_unflushed
from logesp._rows import Task


@dataclass(frozen=True)
class _Stream:
    """The CUDA stream protocol, which the streams of older torch lack."""

    handle: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


def solve(task: Task, scores: Tensor, want_grad: bool) -> tuple[Tensor, Tensor | None]:
    """``task.solve`` for CUDA scores, with labels in a tensor on any device."""
    _catalog.kernels_of("cupy")  # Says why, if CuPy is not there.
    import cupy

    # DLPack exports only from the current device. With both libraries on one stream, neither waits.
    with (
        torch.cuda.device(scores.device),
        cupy.cuda.Device(scores.device.index),
        cupy.cuda.Stream.from_external(_Stream(torch.cuda.current_stream().cuda_stream)),
    ):
        if task.labels is not None:
            task = replace(task, labels=cupy.from_dlpack(task.labels.to(scores.device, non_blocking=True)))
        # DLPack cannot say that a view is negated.
        rows = cupy.from_dlpack(scores.detach().resolve_neg())
        value, grad = solve_unflushed(task, "cupy", rows, want_grad)
        return from_dlpack(value), None if grad is None else from_dlpack(grad)
