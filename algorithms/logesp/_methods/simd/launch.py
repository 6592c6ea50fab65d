"""The kernels as Python sees them: allocate, split the rows into jobs, and call the compiled entries."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from logesp._method import ANY_LAYOUT, Array, Orders, Result
from logesp._methods.simd import regimes, threads
from logesp._methods.simd.batch import Batch
from logesp._methods.simd.lanes.tile import MAX_LANES
from logesp._methods.simd.regimes import Chain, Regimes, compiled, scratch_size

#: Scores that repay waking one more thread.
_SCORES_A_THREAD = 2**16
#: The most scores in a job, unless one row has more: Ctrl-C is heard between jobs.
_SCORES_A_JOB = 2**20
#: A row costs up to about this many scores' worth on top of its own.
_ROW_COST = 200
_NO_INTEGERS = np.empty(0, np.int64)
_NOTHING = np.empty((0, 0), np.float32), np.empty((0, 0), np.float64)


def logsumexp_k(scores: Array, k: Orders, tau: float, want_grad: bool) -> Result:
    return _solve(regimes.F, scores, None, _NO_INTEGERS, k, tau, 0.0, 0.0, want_grad)


def topk_loss(
    scores: Array, labels: Array, k: Orders, tau: float, alpha: float, want_grad: bool, divisor: float = 1.0
) -> Result:
    """The gradient is divided by ``divisor``, which spares a mean its own pass."""
    labels = np.ascontiguousarray(labels, np.int64)
    return _solve(regimes.LOSS, scores, None, labels, k, tau, alpha, divisor, want_grad)


def hessian_k(
    scores: Array, vector: Array, k: Orders, tau: float, want_grad: bool, divisor: float | None = None
) -> Result:
    vector = vector.astype(scores.dtype, copy=False)
    return _solve(regimes.HESSIAN, scores, vector, _NO_INTEGERS, k, tau, 0.0, divisor or tau, ANY_LAYOUT)[
        1
    ], None


def topk_loss_hessian(*arguments: Any) -> Result:
    from logesp._arrays import loss_hessian

    return loss_hessian.topk_loss_hessian(sys.modules[__name__], *arguments)


def all_orders(scores: Array, k: Orders, tau: float, want_grad: bool) -> Result:
    (rows, n), dtype, nothing = scores.shape, scores.dtype, _NOTHING[scores.itemsize == 8]
    solve_rows, values = compiled(regimes.ALL_ORDERS, dtype), np.empty((rows, n + 1), dtype)

    def work(numbers: Iterator[int]) -> None:
        scratch = np.empty(scratch_size(n), dtype)
        for r in numbers:
            ranked = np.sort(scores[r : r + 1])[:, ::-1].copy()
            reals, integers = (ranked, nothing, values[r : r + 1], values[r]), (_NO_INTEGERS,) * 3
            solve_rows(Batch(*reals, *integers, scratch, n, 1, 1, tau, 0.0, 0.0))

    threads.share(work, range(rows), min(threads.allowed(), rows))
    return values, None


def compilations(dtype: np.dtype[Any]) -> list[tuple[str, Callable[[], str | None]]]:
    return [
        (f"{dtype}, {entry.description}", partial(regimes.compile_ahead, entry, dtype))
        for entry in regimes.ENTRIES
    ]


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
    chain, orders = (
        plan.for_order(n, k, tau == 0) if isinstance(k, int) else (None, np.ascontiguousarray(k, np.int64))
    )
    stride, vectors = 1, nothing if vectors is None else vectors
    if len(shape) > 2 or not scores.flags.c_contiguous:
        stride = shape[-2] if chain == (plan.short,) and _is_interleaved(scores) else 1
        scores, vectors = _as_matrix(scores, stride), _as_matrix(vectors, stride) if vectors.size else vectors
    grad_stride = stride if want_grad == ANY_LAYOUT else 1
    values, grads = np.empty(rows, dtype), np.empty(scores.shape, dtype) if want_grad else nothing
    arrays, numbers = (
        (scores, vectors, grads, values, orders, labels),
        (n, stride, grad_stride, tau, alpha, divisor),
    )

    cost = rows * (n + min(4 * n, _ROW_COST))
    workers = 1 if cost < 2 * _SCORES_A_THREAD else min(threads.allowed(), rows, cost // _SCORES_A_THREAD)
    if workers == 1 and cost <= _SCORES_A_JOB:
        _run(plan, chain, *arrays, np.arange(rows, dtype=np.int64), np.empty(scratch_size(n), dtype), numbers)
    else:
        # A few jobs each, so that a thread that starts late does not hold up the rest.
        step = -(-rows // max(1 if workers == 1 else 4 * workers, cost // _SCORES_A_JOB))
        threads.share(partial(_work, plan, chain, arrays, numbers, step), range(0, rows, step), workers)

    if not want_grad:
        return values, None
    if grad_stride > 1:
        return values, grads.reshape((*shape[:-2], n, stride)).swapaxes(-1, -2)
    return values, grads if grads.shape == shape else grads.reshape(shape)


def _work(
    plan: Regimes,
    chain: Chain | None,
    arrays: tuple[Array, ...],
    numbers: Any,
    step: int,
    starts: Iterator[int],
) -> None:
    """Take jobs of ``step`` rows while there are any."""
    (n, stride, *_), (*by_row, orders, labels), rows = numbers, arrays, len(arrays[3])
    scratch = np.empty(scratch_size(n), arrays[0].dtype)
    for start in starts:
        pending = np.arange(start, min(start + step, rows), dtype=np.int64)
        if stride > 1:  # Interleaved rows cannot be sliced apart.
            _run(plan, chain, *arrays, pending, scratch, numbers)
        else:
            own = slice(start, start + step)
            parts = *(array[own] for array in by_row), orders if chain else orders[own], labels[own]
            _run(plan, chain, *parts, pending - start, scratch, numbers)


def _run(plan: Regimes, chain: Chain | None, *arguments: Any) -> None:
    """The arguments are the arrays of a `Batch`, and then a tuple of its numbers."""
    scores, vectors, grads, values, orders, labels, pending, scratch, numbers = arguments
    scores, vectors = _packed(scores), _packed(vectors)
    for entries, left in ((chain, pending),) if chain else plan.groups(numbers[0], orders, numbers[3] == 0):
        for entry in entries:
            batch = Batch(scores, vectors, grads, values, orders, labels, left, scratch, *numbers)
            if not (count := compiled(entry, scores.dtype)(batch)):
                break
            left = left[:count]


def _as_matrix(array: Array, stride: int) -> Array:
    if stride > 1:
        return np.ascontiguousarray(array.swapaxes(-1, -2)).reshape(-1, stride)
    return array.reshape(-1, array.shape[-1])


def _is_interleaved(scores: Array) -> bool:
    """Whether neighbouring rows lie side by side, as the pixels of an image do, and so as lanes do."""
    if scores.strides[-1] == scores.itemsize or scores.shape[-2] < MAX_LANES:
        return False
    flags = scores.swapaxes(-1, -2).flags
    return bool(flags.c_contiguous and flags.aligned)


def _packed(matrix: Array) -> Array:
    flags = matrix.flags
    return matrix if flags.c_contiguous and flags.aligned else matrix.copy()
