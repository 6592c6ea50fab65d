"""CUDA tensors through a method that works in CuPy: shared by DLPack, and queued on torch's stream."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from logesp import _dispatch
from logesp._quantities import Query


@dataclass(frozen=True)
class _Stream:
    """The CUDA stream protocol, which the streams of older torch lack."""

    handle: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


def solve(method: str, scores: Tensor, query: Query, want_grad: bool) -> tuple[Tensor, Tensor | None]:
    """The scores and the operands are on one CUDA device."""
    _dispatch.kernels_of(method)  # Says why, if CuPy is not there.
    import cupy

    # DLPack exports only from the current device. With both libraries on one stream, neither waits.
    with (
        torch.cuda.device(scores.device),
        cupy.cuda.Device(scores.device.index),
        cupy.cuda.Stream.from_external(_Stream(torch.cuda.current_stream().cuda_stream)),
    ):
        # DLPack cannot say that a view is negated.
        rows = cupy.from_dlpack(scores.detach().resolve_neg())
        value, grad = _dispatch.solve(method, rows, query.moved(cupy.from_dlpack), want_grad)
        return from_dlpack(value), None if grad is None else from_dlpack(grad)
