"""The kernels as Python sees them: one launch a batch, on the current stream, with no waiting.

They take CuPy arrays or CUDA tensors, also in half precision. A value for each row is then float32.
"""

import re
import struct
import sys
from functools import cache, lru_cache, partial
from importlib import resources
from typing import Any

import numpy as np

from logesp._arrays import loss_hessian
from logesp._arrays.ops import largest_order, upload
from logesp._methods.cupy import variants
from logesp._methods.cupy.memory import c_type, memory_of
from logesp._problem import Problem, Result
from logesp._quantities import GATE_NAMES

#: Without contraction the device rounds as the source reads, and so as the tests' emulator does.
OPTIONS = ("--std=c++17", "--fmad=false")
#: The kernel of log P(A) counts each subset itself, so that the host need not wait to learn k.
COUNTS_SUBSETS = True

#: The struct of ``cuda/batch.cuh``. CuPy converts each argument of a launch, so there is only this one.
_BATCH = struct.Struct("=11Q 3q 3d 6I")
_AS_BYTES = np.dtype((np.void, _BATCH.size))


def logsumexp_k(problem: Problem) -> Result:
    return _launch("AnyK", problem)


topk_loss = soft_gate = logsumexp_k
topk_loss_hessian = partial(loss_hessian.topk_loss_hessian, sys.modules[__name__])


def hessian_k(problem: Problem) -> Result:
    return _launch("Hessian", problem)


def log_softmax_k(problem: Problem) -> Result:
    return _launch("Distribution", problem)


entropy_k = log_softmax_k


def log_prob_k(problem: Problem) -> Result:
    return _launch("Distribution", problem.changed(k=0))


def sample_k(problem: Problem) -> Result:
    """0 for each row, or NaN if it has no distribution; and in place of a gradient, the draw."""
    return _launch("Draws", problem)


sample_gate = sample_k


def kth_largest(problem: Problem) -> Result:
    return _launch("Selection", problem)


hard_gate = kth_largest


def log_softmax_pullback(problem: Problem) -> Result:
    both, n = _launch("Pullback", problem)[0], problem.rows.shape[1]
    product = hessian_k(problem.changed(vector=both[:, :n]))[0]
    product += both[:, n:]
    return product, None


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


def _launch(job: variants.Job, problem: Problem) -> Result:
    scores, k, tau, quantity = problem.rows, problem.k, problem.tau, problem.quantity
    memory, (rows, n), dtype = memory_of(scores), scores.shape, scores.dtype
    kernel, plan = prepared(job, dtype, n, largest_order(k), tau, memory.device(scores))
    xp, (scores, stride), is_gate = memory.xp, memory.rows(scores), quantity.name in GATE_NAMES
    wide, is_draw = dtype if scores.itemsize > 2 else xp.float32, job == "Draws" and not is_gate
    vectors, vector_stride = (None, 0) if problem.vector is None else memory.rows(problem.vector)
    orders, order = (
        (None, k) if isinstance(k, int) else (upload(np.ascontiguousarray(k, np.int64), scores), 0)
    )
    values, entries = None if quantity.per_score else memory.empty((rows,), scores, wide), None
    if quantity.per_score or problem.want_grad:
        entries = memory.empty(
            (rows, 2 * n if job == "Pullback" else n), scores, xp.bool if is_draw else dtype
        )
    arrays = (
        scores,
        orders,
        None if problem.labels is None else memory.packed(problem.labels, xp.int64),
        vectors,
        None if problem.logs is None else memory.packed(problem.logs, dtype),
        None if problem.chosen is None else memory.packed(problem.chosen, xp.bool),
        None if problem.seeds is None else memory.packed(problem.seeds, xp.int64),
        None if problem.factors is None else memory.packed(problem.factors, wide),
        values,
        *((None, entries) if is_draw else (entries, None)),
    )
    batch = _BATCH.pack(
        *[0 if array is None else memory.address(array) for array in arrays],
        *(rows, stride, vector_stride, tau, problem.alpha, problem.divisor or tau),
        *(n, order, variants.WARP // plan.rows_a_block, plan.copied, plan.vector_copied, is_gate),
    )
    blocks = -(-rows // plan.rows_a_block)
    kernel((blocks,), (plan.threads,), (np.frombuffer(batch, _AS_BYTES),), shared_mem=plan.shared_bytes)
    return (entries, None) if quantity.per_score else (values, entries)
