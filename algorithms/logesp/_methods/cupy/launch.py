"""The kernels as Python sees them: one launch a batch, on the current stream, with no waiting."""

from functools import cache
from importlib import resources
from typing import Any

import numpy as np

from logesp._arrays import portable
from logesp._arrays.ops import largest_order
from logesp._method import Array, Orders, Result
from logesp._methods.cupy import variants

#: Without contraction the device rounds as the source reads, and so as the tests' emulator does.
OPTIONS = ("--std=c++17", "--fmad=false")
#: Enough to fill any GPU many times over. With more rows than this, a block takes several in turn.
MAX_BLOCKS = 2**16


def logsumexp_k(scores: Array, k: Orders, tau: float, want_grad: bool) -> Result:
    with scores.device:
        if largest_order(k) > variants.MAX_K:
            return portable.KERNELS.logsumexp_k(scores, k, tau, want_grad)
        return _fused(scores, None, k, tau, 0.0, want_grad)


def topk_loss(scores: Array, labels: Array, k: Orders, tau: float, alpha: float, want_grad: bool) -> Result:
    with scores.device:
        if largest_order(k) > variants.MAX_K:
            return portable.KERNELS.topk_loss(scores, labels, k, tau, alpha, want_grad)
        return _fused(scores, labels, k, tau, alpha, want_grad)


def source() -> str:
    return resources.files(__package__).joinpath("fused.cu").read_text(encoding="ascii")


@cache
def _kernel(variant: variants.Variant) -> Any:
    """CuPy compiles it for each device that it is launched on, and keeps the result on disk."""
    import cupy

    module = cupy.RawModule(code=source(), options=OPTIONS, name_expressions=(variant.name,))
    return module.get_function(variant.name)


def _fused(
    scores: Array, labels: Array | None, k: Orders, tau: float, alpha: float, want_grad: bool
) -> Result:
    import cupy

    rows, n = scores.shape
    itemsize, top_order = scores.itemsize, largest_order(k)
    # The kernel takes any whole stride between rows, but none within one.
    if scores.strides[1] != itemsize or scores.strides[0] % itemsize:
        scores = cupy.ascontiguousarray(scores)
    values = cupy.empty(rows, scores.dtype)
    grads = cupy.empty((rows, n), scores.dtype) if want_grad else None
    # CuPy checks neither the number of arguments nor their types.
    arguments = (
        scores,
        np.int64(scores.strides[0] // itemsize),
        np.int64(rows),
        np.uint32(n),
        None if isinstance(k, int) else cupy.asarray(k, dtype=np.int64, order="C"),
        np.int32(top_order),
        None if labels is None else cupy.ascontiguousarray(labels, dtype=np.int64),
        np.float64(tau),
        np.float64(alpha),
        values,
        grads,
    )
    variant = variants.choose(itemsize, n, top_order, tau)
    _kernel(variant)((min(rows, MAX_BLOCKS),), (variant.threads(n),), arguments)
    return values, grads
