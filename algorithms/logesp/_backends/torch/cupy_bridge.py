"""CUDA tensors through a method that launches by CuPy: on their device, and queued on torch's stream."""

from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from logesp import _dispatch, _validate
from logesp._backends.torch import internals
from logesp._method import is_installed
from logesp._methods.cupy.variants import MAX_CLASSES
from logesp._problem import Problem, Result
from logesp._quantities import F


@dataclass(frozen=True)
class _Stream:
    """The CUDA stream protocol, which the streams of older torch lack."""

    handle: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


def serves(method: str, scores: Tensor) -> bool:
    """Whether the CUDA kernels will be given these very scores."""
    return scores.is_cuda if method == "cupy" else method == "auto" and can_solve(scores)


def can_solve(scores: Tensor) -> bool:
    return scores.is_cuda and scores.shape[-1] <= MAX_CLASSES and _works_on(scores.device.index)


@cache
def _works_on(device: int) -> bool:
    """A CuPy that is too old, or lacks its compiler, must not break a call that did not ask for it."""
    if torch.version.hip or not is_installed("cupy"):
        return False
    try:
        solve("cupy", Problem(F, torch.zeros((1, 2), dtype=torch.float32, device=f"cuda:{device}"), 1, 1.0))
    except Exception as error:
        _validate.warn(f"logesp uses method='torch', since CuPy failed: {error!r}")
        return False
    return True


def solve(method: str, problem: Problem) -> Result:
    """The scores and the operands are on one CUDA device."""
    _dispatch.kernels_of(method)  # Says why, if CuPy is not there.
    device = problem.rows.get_device()
    # With both libraries on one stream, neither waits.
    with _cupy().cuda.Device(device), _stream(device, internals.stream_handle(device)):
        return _dispatch.solve(method, problem)


@cache
def _cupy() -> Any:
    return import_module("cupy")


@lru_cache(maxsize=256)
def _stream(device: int, handle: int) -> Any:
    return _cupy().cuda.Stream.from_external(_Stream(handle))
