"""The kernels as Python sees them: one launch a batch, on the current stream, with no waiting.

They take CuPy arrays or CUDA tensors. CuPy checks neither the number of a kernel's arguments nor their types.
"""

import re
import sys
from functools import cache
from importlib import resources
from typing import Any

import numpy as np

from logesp._arrays import loss_hessian
from logesp._arrays.ops import largest_order, upload
from logesp._method import Array, Orders, Result
from logesp._methods.cupy import variants
from logesp._methods.cupy.memory import Memory, memory_of

#: Without contraction the device rounds as the source reads, and so as the tests' emulator does.
OPTIONS = ("--std=c++17", "--fmad=false")


def logsumexp_k(scores: Array, k: Orders, tau: float, want_grad: bool) -> Result:
    return topk_loss(scores, None, k, tau, 0.0, want_grad)


def topk_loss(
    scores: Array, labels: Array | None, k: Orders, tau: float, alpha: float, want_grad: bool
) -> Result:
    memory, (rows, n) = memory_of(scores), scores.shape
    labels = None if labels is None else memory.integers(labels)
    values, grads = memory.empty((rows,), scores), memory.empty((rows, n), scores) if want_grad else None
    variant = variants.for_values(scores.itemsize, n, largest_order(k), tau)
    numbers, outputs = (np.float64(tau), np.float64(alpha)), map(memory.argument, (values, grads))
    _launch(variant, memory, scores, k, memory.argument(labels), *numbers, *outputs)
    return values, grads


def hessian_k(
    scores: Array, vector: Array, k: Orders, tau: float, want_grad: bool, divisor: float | None = None
) -> Result:
    memory = memory_of(scores)
    (vector, stride), products = memory.rows(vector), memory.empty(scores.shape, scores)
    variant = variants.for_hessian(scores.itemsize, scores.shape[1], tau)
    numbers = np.int64(stride), np.float64(tau), np.float64(divisor or tau)
    _launch(variant, memory, scores, k, memory.argument(vector), *numbers, memory.argument(products))
    return products, None


def topk_loss_hessian(*arguments: Any) -> Result:
    return loss_hessian.topk_loss_hessian(sys.modules[__name__], *arguments)


def source() -> str:
    """With its headers pasted in: CuPy's cache would not notice a change in one that is only included."""

    def text(name: str) -> str:
        return resources.files(__package__).joinpath("cuda", name).read_text(encoding="ascii")

    return re.sub(r'^#include "(.+)"$', lambda match: text(match[1]), text("fused.cu"), flags=re.MULTILINE)


@cache
def _kernel(variant: variants.Variant, device: int) -> tuple[Any, int]:
    """The kernel, which CuPy compiles and keeps on disk, and the most shared memory that it may be given."""
    import cupy

    module = cupy.RawModule(code=source(), options=OPTIONS, name_expressions=(variant.name,))
    kernel = module.get_function(variant.name)
    most = cupy.cuda.Device(device).attributes["MaxSharedMemoryPerBlockOptin"] - kernel.shared_size_bytes
    kernel.max_dynamic_shared_size_bytes = most
    return kernel, most


def _launch(variant: variants.Variant, memory: Memory, scores: Array, k: Orders, *rest: Any) -> None:
    import cupy

    if scores.shape[1] > variants.MAX_CLASSES:  # The dispatcher asks for no refusal at τ = 0.
        raise ValueError(
            f"method='cupy' takes at most {variants.MAX_CLASSES:,} classes, not {scores.shape[1]:,}"
        )
    (rows, n), (kernel, most_bytes) = scores.shape, _kernel(variant, cupy.cuda.runtime.getDevice())
    plan, (scores, stride) = variants.plan(variant, n, most_bytes), memory.rows(scores)
    orders, order = (
        (None, k) if isinstance(k, int) else (upload(np.ascontiguousarray(k, np.int64), scores), 0)
    )
    shape = np.int64(stride), np.int64(rows), np.uint32(n), *map(np.uint32, plan.copied)
    arguments = memory.argument(scores), *shape, memory.argument(orders), np.uint32(order), *rest
    kernel((-(-rows // plan.rows_a_block),), (plan.threads,), arguments, shared_mem=plan.shared_bytes)
