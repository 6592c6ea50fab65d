"""The method's kernels: which solver takes a problem, and how many rows it takes at a time.

The solvers here work in place, out of autograd's sight. While a graph is recorded, for a third derivative,
the shared array code serves instead.
"""

import sys
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from logesp._arrays import dominance, loss_hessian, portable
from logesp._arrays import hard as shared_hard
from logesp._arrays.ops import largest_order
from logesp._methods.torch import hard, head_and_tail, hessian, large_k, results
from logesp._problem import Problem, Result

#: The arrays of one chunk take at most so many times the bytes of all the scores, or else the second.
_WORKING_SHARE, _WORKING_BYTES = 3.5, 2**21
#: Bytes that the caller and autograd hold for each row, which tell on the very shortest.
_KEPT_A_ROW = 16
#: Up to this k, a head and a tail take the fewest operations on rows of any length.
_SMALL_K = 8


def logsumexp_k(problem: Problem) -> Result:
    scores, (value, grad) = problem.rows, _solve(problem)
    if scores.is_cpu and not scores.requires_grad and (value.abs() < problem.tau / 2).any():
        dominance.refine(value.numpy(), scores.numpy(force=True), problem.k, problem.tau)
    return value, grad


def topk_loss(problem: Problem) -> Result:
    return _solve(problem)


def hessian_k(problem: Problem) -> Result:
    row_bytes = hessian.bytes_a_row(problem.rows.shape[1], problem.rows.dtype)
    return _in_chunks(lambda part: (hessian.hessian_k(part), None), row_bytes, problem)


def topk_loss_hessian(problem: Problem) -> Result:
    multiply = partial(loss_hessian.topk_loss_hessian, sys.modules[__name__])
    return _in_chunks(multiply, 64 * problem.rows.shape[1], problem)


def _solve(problem: Problem) -> Result:
    scores, name, is_hard = problem.rows, problem.quantity.name, problem.tau == 0
    if scores.requires_grad:
        return getattr(shared_hard.KERNELS if is_hard else portable.KERNELS, name)(problem)  # type: ignore[no-any-return]
    sizes = scores.shape[1], largest_order(problem.k), scores.dtype
    solver = hard if is_hard else head_and_tail if _suits_head_and_tail(*sizes) else large_k
    return _in_chunks(partial(getattr(results, name), solver.solve), solver.bytes_a_row(*sizes), problem)


def _suits_head_and_tail(n: int, k: int, dtype: torch.dtype) -> bool:
    if k <= _SMALL_K or k > head_and_tail.MAX_K:
        return k <= _SMALL_K
    return head_and_tail.bytes_a_row(n, k, dtype) <= large_k.bytes_a_row(n, k, dtype)


def _in_chunks(solve: Callable[[Problem], Result], row_bytes: int, problem: Problem) -> Result:
    """The arrays and the results of ``solve`` take so many bytes a row."""
    scores = problem.rows
    rows, whole_bytes = scores.shape[0], scores.numel() * scores.itemsize
    budget = max(_WORKING_SHARE * whole_bytes - _KEPT_A_ROW * rows, _WORKING_BYTES)

    def chunk(own: slice) -> Result:
        # A sum along a strided axis would be taken in order, and so less accurately.
        return solve(problem.of_rows(own).moved(Tensor.contiguous))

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
