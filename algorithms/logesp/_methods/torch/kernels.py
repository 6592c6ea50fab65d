"""The method's kernels: which solver takes a problem, and how many rows it takes at a time.

The solvers here work in place, out of autograd's sight. While a graph is recorded, for a third derivative,
the shared array code serves instead.
"""

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from logesp._arrays import dominance, loss_hessian, portable
from logesp._arrays import hard as shared_hard
from logesp._arrays.ops import largest_order
from logesp._method import Orders, Result
from logesp._methods.torch import hard, head_and_tail, hessian, large_k, results

#: The arrays of one chunk take at most so many times the bytes of all the scores, or else the second.
_WORKING_SHARE, _WORKING_BYTES = 3.5, 2**21
#: Bytes that the caller and autograd hold for each row, which tell on the very shortest.
_KEPT_A_ROW = 16
#: Up to this k, a head and a tail take the fewest operations on rows of any length.
_SMALL_K = 8


def logsumexp_k(scores: Tensor, k: Orders, tau: float, want_grad: bool) -> Result:
    value, grad = _solve("logsumexp_k", scores, (), k, tau, want_grad)
    if scores.is_cpu and not scores.requires_grad and (value.abs() < tau / 2).any():
        dominance.refine(value.numpy(), scores.numpy(force=True), k, tau)
    return value, grad


def topk_loss(scores: Tensor, labels: Tensor, k: Orders, tau: float, alpha: float, want_grad: bool) -> Result:
    return _solve("topk_loss", scores, (labels,), k, tau, alpha, want_grad)


def hessian_k(
    scores: Tensor, vector: Tensor, k: Orders, tau: float, want_grad: bool, divisor: float | None = None
) -> Result:
    def multiply(rows: Tensor, vectors: Tensor, k: Orders) -> Result:
        return hessian.hessian_k(rows, vectors, k, tau, divisor or tau), None

    return _in_chunks(multiply, hessian.bytes_a_row(scores.shape[1], scores.dtype), scores, (vector,), k)


def topk_loss_hessian(scores: Tensor, labels: Tensor, vector: Tensor, k: Orders, *rest: Any) -> Result:
    def multiply(*arguments: Any) -> Result:
        return loss_hessian.topk_loss_hessian(sys.modules[__name__], *arguments, *rest)

    return _in_chunks(multiply, 64 * scores.shape[1], scores, (labels, vector), k)


def _solve(
    name: str, scores: Tensor, operands: tuple[Tensor, ...], k: Orders, tau: float, *rest: Any
) -> Result:
    if scores.requires_grad:
        shared = portable.KERNELS if tau > 0 else shared_hard.KERNELS
        return getattr(shared, name)(scores, *operands, k, tau, *rest)  # type: ignore[no-any-return]
    sizes = scores.shape[1], largest_order(k), scores.dtype
    solver = hard if tau == 0 else head_and_tail if _suits_head_and_tail(*sizes) else large_k

    def solve(*arguments: Any) -> Result:
        return getattr(results, name)(solver.solve, *arguments, tau, *rest)  # type: ignore[no-any-return]

    return _in_chunks(solve, solver.bytes_a_row(*sizes), scores, operands, k)


def _suits_head_and_tail(n: int, k: int, dtype: torch.dtype) -> bool:
    if k <= _SMALL_K or k > head_and_tail.MAX_K:
        return k <= _SMALL_K
    return head_and_tail.bytes_a_row(n, k, dtype) <= large_k.bytes_a_row(n, k, dtype)


def _in_chunks(
    solve: Callable[..., Result], row_bytes: int, scores: Tensor, operands: tuple[Tensor, ...], k: Orders
) -> Result:
    """Apply ``solve(scores, *operands, k)``, whose arrays and results take so many bytes a row."""
    rows, whole_bytes = scores.shape[0], scores.numel() * scores.itemsize
    budget = max(_WORKING_SHARE * whole_bytes - _KEPT_A_ROW * rows, _WORKING_BYTES)

    def chunk(own: slice) -> Result:
        # A sum along a strided axis would be taken in order, and so less accurately.
        arrays = (array[own].contiguous() for array in (scores, *operands))
        return solve(*arrays, k if isinstance(k, int) else k[own])

    if rows * row_bytes <= budget + whole_bytes / 2 or rows == 1:
        return chunk(slice(None))
    step = max(1, int(budget // row_bytes))
    wholes: list[Tensor] = []
    for start in range(0, rows, step):
        own = slice(start, start + step)
        parts = [part for part in chunk(own) if part is not None]
        wholes = wholes or [scores.new_empty((rows, *part.shape[1:])) for part in parts]
        for whole in wholes:
            whole[own] = parts.pop(0)
    return wholes[0], wholes[1] if len(wholes) > 1 else None
