"""The kernels as Python sees them: one launch a batch, on the current stream, with no waiting.

They take CuPy arrays or CUDA tensors, also in half precision. A value for each row is then float32.
``factors`` multiply each row's gradient before it is rounded.
"""

import re
import struct
import sys
from functools import cache, lru_cache
from importlib import resources
from typing import Any

import numpy as np

from logesp._arrays import loss_hessian
from logesp._arrays.ops import largest_order, upload
from logesp._method import Array, Orders, Result
from logesp._methods.cupy import variants
from logesp._methods.cupy.memory import c_type, memory_of

#: Without contraction the device rounds as the source reads, and so as the tests' emulator does.
OPTIONS = ("--std=c++17", "--fmad=false")
#: The kernel of log P(A) counts each subset itself, so that the host need not wait to learn k.
COUNTS_SUBSETS = True

#: The struct of ``cuda/batch.cuh``. CuPy converts each argument of a launch, so there is only this one.
_BATCH = struct.Struct("=10Q 3q 3d 5I 4x")
_AS_BYTES = np.dtype((np.void, _BATCH.size))


def logsumexp_k(scores: Array, k: Orders, tau: float, want_grad: bool, factors: Array = None) -> Result:
    return _launch("AnyK", scores, k, tau, want_entries=want_grad, factors=factors)


def topk_loss(
    scores: Array, labels: Array, k: Orders, tau: float, alpha: float, want_grad: bool, factors: Array = None
) -> Result:
    return _launch(
        "AnyK", scores, k, tau, want_entries=want_grad, labels=labels, alpha=alpha, factors=factors
    )


def hessian_k(
    scores: Array, vector: Array, k: Orders, tau: float, want_grad: bool, divisor: float | None = None
) -> Result:
    _, products = _launch(
        "Hessian", scores, k, tau, want_values=False, vectors=vector, divisor=divisor or tau
    )
    return products, None


def topk_loss_hessian(*arguments: Any) -> Result:
    return loss_hessian.topk_loss_hessian(sys.modules[__name__], *arguments)


def log_softmax_k(scores: Array, k: Orders, tau: float, want_grad: bool) -> Result:
    return _launch("Distribution", scores, k, tau, want_values=False)[1], None


def entropy_k(scores: Array, k: Orders, tau: float, want_grad: bool) -> Result:
    return _launch("Distribution", scores, k, tau, want_entries=False)


def log_prob_k(
    scores: Array, chosen: Array, k: Orders, tau: float, want_grad: bool, factors: Array = None
) -> Result:
    return _launch("Distribution", scores, 0, tau, want_entries=want_grad, chosen=chosen, factors=factors)


def sample_k(scores: Array, seeds: Array, k: Orders, tau: float, want_grad: bool) -> Result:
    """0 for each row, or NaN if it has no distribution; and in place of a gradient, the draw."""
    return _launch("Draws", scores, k, tau, seeds=seeds)


def source() -> str:
    """With its headers pasted in: CuPy's cache would not notice a change in one that is only included."""

    def text(name: str) -> str:
        return resources.files(__package__).joinpath("cuda", name).read_text(encoding="ascii")

    return re.sub(r'^#include "(.+)"$', lambda match: text(match[1]), text("fused.cu"), flags=re.MULTILINE)


@cache
def compiled(name: str, device: int) -> tuple[Any, int]:
    """The kernel, which CuPy compiles and keeps on disk, and the most shared memory that it may be given."""
    import cupy

    kernel = cupy.RawModule(code=source(), options=OPTIONS, name_expressions=(name,)).get_function(name)
    most = cupy.cuda.Device(device).attributes["MaxSharedMemoryPerBlockOptin"] - kernel.shared_size_bytes
    kernel.max_dynamic_shared_size_bytes = most
    return kernel, most


@lru_cache(maxsize=1024)
def prepared(
    job: variants.Job, dtype: Any, n: int, k: int, tau: float, device: int
) -> tuple[Any, variants.Plan]:
    if n > variants.MAX_CLASSES:  # The dispatcher asks for no refusal at τ = 0.
        raise ValueError(f"method='cupy' takes at most {variants.MAX_CLASSES:,} classes, not {n:,}")
    variant = variants.choose(job, c_type(dtype), n, k, tau)
    kernel, most_bytes = compiled(variant.name, device)
    return kernel, variants.plan(variant, n, most_bytes)


def _launch(
    job: variants.Job,
    scores: Array,
    k: Orders,
    tau: float,
    *,
    want_values: bool = True,
    want_entries: bool = True,
    labels: Array = None,
    vectors: Array = None,
    chosen: Array = None,
    seeds: Array = None,
    factors: Array = None,
    alpha: float = 0.0,
    divisor: float = 1.0,
) -> Result:
    """A result for each row, and one for each score."""
    memory, (rows, n), dtype = memory_of(scores), scores.shape, scores.dtype
    kernel, plan = prepared(job, dtype, n, largest_order(k), tau, memory.device(scores))
    xp, (scores, stride) = memory.xp, memory.rows(scores)
    wide = dtype if scores.itemsize > 2 else xp.float32
    vectors, vector_stride = (None, 0) if vectors is None else memory.rows(vectors)
    orders, order = (
        (None, k) if isinstance(k, int) else (upload(np.ascontiguousarray(k, np.int64), scores), 0)
    )
    values = memory.empty((rows,), scores, wide) if want_values else None
    entries = memory.empty((rows, n), scores, xp.bool if job == "Draws" else dtype) if want_entries else None
    arrays = (
        scores,
        orders,
        None if labels is None else memory.packed(labels, xp.int64),
        vectors,
        None if chosen is None else memory.packed(chosen, xp.bool),
        None if seeds is None else memory.packed(seeds, xp.int64),
        None if factors is None else memory.packed(factors, wide),
        values,
        *((None, entries) if job == "Draws" else (entries, None)),
    )
    batch = _BATCH.pack(
        *[0 if array is None else memory.address(array) for array in arrays],
        *(rows, stride, vector_stride, tau, alpha, divisor),
        *(n, order, variants.WARP // plan.rows_a_block, plan.copied, plan.vector_copied),
    )
    blocks = -(-rows // plan.rows_a_block)
    kernel((blocks,), (plan.threads,), (np.frombuffer(batch, _AS_BYTES),), shared_mem=plan.shared_bytes)
    return values, entries
