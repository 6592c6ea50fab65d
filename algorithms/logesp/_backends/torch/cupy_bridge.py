"""CUDA tensors through a method that launches by CuPy: on their device, and queued on torch's stream."""

from dataclasses import dataclass

import torch
from torch import Tensor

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

    # With both libraries on one stream, neither waits.
    stream = _Stream(torch.cuda.current_stream(scores.device).cuda_stream)
    with cupy.cuda.Device(scores.device.index), cupy.cuda.Stream.from_external(stream):
        return _dispatch.solve(method, scores, query, want_grad)
