"""The kernels as Python sees them: lay out the arrays of each quantity for the compiled entries."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from logesp._method import ANY_LAYOUT, Array, Orders, Result
from logesp._methods.simd import jobs, regimes, threads
from logesp._methods.simd.batch import Batch
from logesp._methods.simd.distribution import COUNT, ENTROPY, LOG_PROB, LOG_SOFTMAX, Parts
from logesp._methods.simd.lanes.tile import MAX_LANES
from logesp._methods.simd.regimes import Regimes, compiled, scratch_size

_NO_INTEGERS = np.empty(0, np.int64)
_NO_BYTES = np.empty((0, 0), np.uint8)
_NOTHING = np.empty((0, 0), np.float32), np.empty((0, 0), np.float64)


def logsumexp_k(scores: Array, k: Orders, tau: float, want_grad: bool) -> Result:
    return _solve(regimes.F, scores, None, _NO_INTEGERS, k, tau, 0.0, 0.0, want_grad)


def topk_loss(
    scores: Array, labels: Array, k: Orders, tau: float, alpha: float, want_grad: bool, divisor: float = 1.0
) -> Result:
    """The gradient is divided by ``divisor``, which spares a mean its own pass."""
    labels = np.ascontiguousarray(labels, np.int64)
    return _solve(regimes.WITH_RATIO, scores, None, labels, k, tau, alpha, divisor, want_grad)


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


def log_softmax_k(scores: Array, k: Orders, tau: float, want_grad: bool) -> Result:
    return _in_parts(LOG_SOFTMAX, scores, _NO_BYTES, k, tau, True)[1], None


def entropy_k(scores: Array, k: Orders, tau: float, want_grad: bool) -> Result:
    return _in_parts(ENTROPY, scores, _NO_BYTES, k, tau, True)[0], None


def log_prob_k(scores: Array, chosen: Array, k: Orders, tau: float, want_grad: bool) -> Result:
    return _in_parts(LOG_PROB, scores, chosen.view(np.uint8), k, tau, want_grad)


def subset_sizes(scores: Array, chosen: Array) -> Array:
    """NumPy's own sum of booleans would cost as much as log P(A) does."""
    nothing, chosen = _NOTHING[scores.itemsize == 8], jobs.packed(chosen.view(np.uint8))
    counts = np.empty(len(chosen), np.int64)
    parts = Parts(COUNT, nothing, chosen, counts, nothing, nothing.ravel(), nothing, 1.0)
    compiled(regimes.DISTRIBUTION, scores.dtype)(parts)
    return counts


def sample_k(scores: Array, seeds: Array, k: Orders, tau: float, want_grad: bool) -> Result:
    """0 for each row, or NaN if it has no distribution; and in place of a gradient, the draw."""
    (rows, n), nothing = scores.shape, _NOTHING[scores.itemsize == 8]
    values, draws = np.empty(rows, scores.dtype), np.empty((rows, n), scores.dtype)
    chain, orders = regimes.DRAWS.for_orders(n, k, False)
    arrays = (
        scores,
        nothing,
        draws,
        values,
        orders,
        _NO_INTEGERS,
        np.ascontiguousarray(seeds, np.int64),
        nothing,
    )
    jobs.solve(regimes.DRAWS, chain, arrays, (n, 1, 1, tau, 0.0, 0.0))
    return values, draws


def all_orders(scores: Array, k: Orders, tau: float, want_grad: bool) -> Result:
    (rows, n), dtype, nothing = scores.shape, scores.dtype, _NOTHING[scores.itemsize == 8]
    solve_rows, values = compiled(regimes.ALL_ORDERS, dtype), np.empty((rows, n + 1), dtype)

    def work(numbers: Iterator[int]) -> None:
        scratch = np.empty(scratch_size(n), dtype)
        for r in numbers:
            ranked = np.sort(scores[r : r + 1])[:, ::-1].copy()
            reals, integers = (ranked, nothing, values[r : r + 1], values[r]), (_NO_INTEGERS,) * 3
            solve_rows(Batch(*reals, *integers, nothing, _NO_INTEGERS, scratch, n, 1, 1, tau, 0.0, 0.0))

    threads.share(work, range(rows), min(threads.allowed(), rows))
    # Where one subset dominates and F is nearly 0, the kernel for one order keeps more of its digits.
    for r, order in np.argwhere(np.abs(values[:, 1:-1]) < tau / 2).tolist():
        values[r, order + 1] = logsumexp_k(scores[r : r + 1], order + 1, tau, False)[0][0]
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
    chain, orders = plan.for_orders(n, k, tau == 0)
    stride, vectors = 1, nothing if vectors is None else vectors
    if len(shape) > 2 or not scores.flags.c_contiguous:
        stride = shape[-2] if chain == (plan.short,) and _is_interleaved(scores) else 1
        scores, vectors = _as_matrix(scores, stride), _as_matrix(vectors, stride) if vectors.size else vectors
    grad_stride = stride if want_grad == ANY_LAYOUT else 1
    values, grads = np.empty(rows, dtype), np.empty(scores.shape, dtype) if want_grad else nothing
    arrays = scores, vectors, grads, values, orders, labels, _NO_INTEGERS, nothing
    jobs.solve(plan, chain, arrays, (n, stride, grad_stride, tau, alpha, divisor))

    if not want_grad:
        return values, None
    if grad_stride > 1:
        return values, grads.reshape((*shape[:-2], n, stride)).swapaxes(-1, -2)
    return values, grads if grads.shape == shape else grads.reshape(shape)


def _in_parts(
    question: int, scores: Array, chosen: Array, k: Orders, tau: float, want_chances: bool
) -> tuple[Array, Array]:
    """What `distribution` makes of the parts of F: a number for each row, and one for each score."""
    dtype, n, wants_ratio = scores.dtype, scores.shape[1], question == LOG_SOFTMAX
    nothing = _NOTHING[dtype.itemsize == 8]
    plan = regimes.WITH_RATIO if wants_ratio else regimes.F
    chain, orders = plan.for_orders(n, k, tau == 0)
    values, centres = np.empty(len(scores), dtype), np.empty((len(scores), 1 + wants_ratio), dtype)
    chances = np.empty(scores.shape, dtype) if want_chances else nothing

    def finish(own: slice) -> None:
        inputs = jobs.packed(scores[own]), jobs.packed(chosen[own]), orders if chain else orders[own]
        compiled(regimes.DISTRIBUTION, dtype)(
            Parts(question, *inputs, chances[own], values[own], centres[own], tau)
        )

    arrays = scores, nothing, chances, values, orders, _NO_INTEGERS, _NO_INTEGERS, centres
    jobs.solve(plan, chain, arrays, (n, 1, 1, tau, 0.0, 0.0), finish)
    return values, chances if want_chances else None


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
