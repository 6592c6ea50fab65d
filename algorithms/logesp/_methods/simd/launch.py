"""The kernels as Python sees them: allocate, split the rows into jobs, and call the compiled entries."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from logesp._method import Array, Orders, Result
from logesp._methods.simd import regimes, threads
from logesp._methods.simd.batch import Batch
from logesp._methods.simd.lanes.tile import MAX_LANES
from logesp._methods.simd.regimes import Regimes, compiled
from logesp._methods.simd.vector import CACHE_LINE

#: Scores that repay waking one more thread.
_SCORES_A_THREAD = 2**16
#: The most scores in a job, unless one row has more: Ctrl-C is heard between jobs.
_SCORES_A_JOB = 2**20
#: A row costs up to about this many scores' worth on top of its own.
_ROW_COST = 200
#: From this size on, it pays to align a result.
_ALIGNED_FROM = 2**16
_NO_INTEGERS = np.empty(0, np.int64)
_NOTHING = np.empty((0, 0), np.float32), np.empty((0, 0), np.float64)


def logsumexp_k(scores: Array, k: Orders, tau: float, want_grad: bool) -> Result:
    return _solve(regimes.F, scores, None, _NO_INTEGERS, k, tau, 0.0, 0.0, want_grad)


def topk_loss(scores: Array, labels: Array, k: Orders, tau: float, alpha: float, want_grad: bool) -> Result:
    labels = np.ascontiguousarray(labels, np.int64)
    return _solve(regimes.LOSS, scores, None, labels, k, tau, alpha, 0.0, want_grad)


def hessian_k(
    scores: Array, vector: Array, k: Orders, tau: float, want_grad: bool, divisor: float | None = None
) -> Result:
    vector = vector.astype(scores.dtype, copy=False)
    return _solve(regimes.HESSIAN, scores, vector, _NO_INTEGERS, k, tau, 0.0, divisor or tau, True)[1], None


def topk_loss_hessian(*arguments: Any) -> Result:
    from logesp._arrays import loss_hessian

    return loss_hessian.topk_loss_hessian(sys.modules[__name__], *arguments)


def all_orders(scores: Array, k: Orders, tau: float, want_grad: bool) -> Result:
    (rows, n), dtype, nothing = scores.shape, scores.dtype, _NOTHING[scores.itemsize == 8]
    solve_rows, values = compiled(regimes.ALL_ORDERS, dtype), np.empty((rows, n + 1), dtype)

    def work(numbers: Iterator[int]) -> None:
        scratch = np.empty(regimes.scratch_size(n), dtype)
        for r in numbers:
            ranked = np.sort(scores[r : r + 1])[:, ::-1].copy()
            solve_rows(
                Batch(
                    ranked,
                    nothing,
                    values[r : r + 1],
                    values[r],
                    *[_NO_INTEGERS] * 3,
                    scratch,
                    n,
                    1,
                    tau,
                    0.0,
                    0.0,
                )
            )

    threads.share(work, range(rows), min(threads.allowed(), rows))
    return values, None


def compilations(dtype: np.dtype[Any]) -> list[tuple[str, Callable[[], object]]]:
    return [(f"{dtype}, {entry.description}", partial(compiled, entry, dtype)) for entry in regimes.ENTRIES]


def _solve(
    plan: Regimes,
    scores: Array,
    vectors: Array | None,
    labels: Array,
    k: Orders,
    tau: float,
    alpha: float,
    divisor: float,
    want_grad: bool,
) -> Result:
    """The scores are a matrix, or a stack of matrices whose gradient is stacked likewise."""
    shape, dtype, n = scores.shape, scores.dtype, scores.shape[-1]
    rows, nothing = scores.size // n, _NOTHING[dtype.itemsize == 8]
    chain = plan.chain(n, k, tau) if isinstance(k, int) else None
    stride = shape[-2] if chain == (plan.short,) and _is_interleaved(scores) else 1

    def as_matrix(array: Array) -> Array:
        return array.swapaxes(-1, -2).reshape(-1, stride) if stride > 1 else array.reshape(rows, n)

    if stride > 1 or len(shape) > 2:
        scores, vectors = as_matrix(scores), None if vectors is None else as_matrix(vectors)
    values, grads = np.empty(rows, dtype), _empty(scores) if want_grad else nothing
    vectors, orders = nothing if vectors is None else vectors, np.array(k, np.int64, ndmin=1)
    if stride > 1:
        vectors = _packed(vectors)

    def solve(part: slice, scratch: Array) -> None:
        # Interleaved rows cannot be sliced apart, so they are told apart by their numbers.
        own, pending = (slice(None), part) if stride > 1 else (part, slice(0, part.stop - part.start))
        own_orders = orders if chain else orders[own]
        arrays = _packed(scores[own]), _packed(vectors[own]), grads[own], values[own], own_orders, labels[own]
        groups = (
            [(chain, np.arange(pending.start, pending.stop, dtype=np.int64))]
            if chain
            else plan.groups(n, own_orders, tau)
        )
        for entries, left in groups:
            for entry in entries:
                if count := compiled(entry, dtype)(
                    Batch(*arrays, left, scratch, n, stride, tau, alpha, divisor)
                ):
                    left = left[:count]
                else:
                    break

    cost = rows * (n + min(n, _ROW_COST))
    workers = 1 if cost < 2 * _SCORES_A_THREAD else min(threads.allowed(), rows, cost // _SCORES_A_THREAD)
    if workers == 1 and cost <= _SCORES_A_JOB:
        solve(slice(0, rows), np.empty(regimes.scratch_size(n), dtype))
    else:
        # A few jobs each, so that a thread that starts late does not hold up the rest.
        step = -(-rows // max(1 if workers == 1 else 4 * workers, cost // _SCORES_A_JOB))

        def work(starts: Iterator[int]) -> None:
            scratch = np.empty(regimes.scratch_size(n), dtype)
            for start in starts:
                solve(slice(start, min(start + step, rows)), scratch)

        threads.share(work, range(0, rows, step), workers)

    if not want_grad:
        return values, None
    if stride > 1:
        return values, grads.reshape((*shape[:-2], n, stride)).swapaxes(-1, -2)
    return values, grads if len(shape) == 2 else grads.reshape(shape)


def _is_interleaved(scores: Array) -> bool:
    """Whether neighbouring rows lie side by side, as the pixels of an image do, and so as lanes do."""
    if scores.strides[-1] == scores.itemsize or scores.shape[-2] < MAX_LANES:
        return False
    flags = scores.swapaxes(-1, -2).flags
    return bool(flags.c_contiguous and flags.aligned)


def _packed(matrix: Array) -> Array:
    flags = matrix.flags
    return matrix if flags.c_contiguous and flags.aligned else matrix.copy()


def _empty(like: Array) -> Array:
    """If it is large it starts a cache line, where the allocator would have every other vector straddle two."""
    if like.size < _ALIGNED_FROM:
        return np.empty(like.shape, like.dtype)
    space = np.empty(like.size + CACHE_LINE, like.dtype)
    start = -space.ctypes.data % CACHE_LINE // like.itemsize
    return space[start : start + like.size].reshape(like.shape)
