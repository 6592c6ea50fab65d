"""The kernel of every quantity from one solver of the centred problem, a chunk of rows at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partialmethod

import numpy as np

from logesp._arrays import distribution, dominance, draws, logsumexp, loss
from logesp._arrays.centring import Solver, kth_largest
from logesp._arrays.ops import largest_order, namespace
from logesp._arrays.subnormals import unflushed
from logesp._problem import Problem, Result

#: A result for each score takes dozens of passes, which NumPy makes far faster over this many at a time.
_SCORES_IN_CACHE = 2**16


@dataclass(frozen=True)
class ArrayKernels:
    """The kernels of a method, given its solver and how many rows of (n, k) it takes at a time."""

    solve: Solver
    chunk_rows: Callable[[int, int], int]

    def logsumexp_k(self, problem: Problem) -> Result:
        value, grad = self.in_chunks(logsumexp.logsumexp_k, problem)
        if isinstance(value, np.ndarray):
            dominance.refine(value, problem.rows, problem.k, problem.tau)
        return value, grad

    def in_chunks(self, formula: Callable[[Solver, Problem], Result], problem: Problem) -> Result:
        """The formula's values are a column, unless the quantity has one for each score."""
        scores, per_score, xp = problem.rows, problem.quantity.per_score, namespace(problem.rows)
        batch, n = scores.shape
        # torch bounds nothing by chunking while it records a graph, and would pay a loop over rows.
        is_recorded = getattr(scores, "requires_grad", False)
        step = batch if is_recorded else max(1, self.chunk_rows(n, largest_order(problem.k)))
        if per_score and xp is np:
            step = max(1, min(step, _SCORES_IN_CACHE // n))

        def chunk(start: int) -> Result:
            part = problem.of_rows(slice(start, min(start + step, batch)))
            # NumPy sums pairwise only along a contiguous axis.
            rows = np.ascontiguousarray(part.rows) if xp is np else unflushed(part.rows, part.tau)
            value, grad = formula(self.solve, part.changed(rows=rows))
            return (
                xp.astype(value if per_score else value[:, 0], scores.dtype, copy=False),
                None if grad is None else xp.astype(grad, scores.dtype, copy=False),
            )

        # Overflow to ±inf and underflow to 0 are how far-off scores are settled.
        with np.errstate(all="ignore"):
            first_value, first_grad = chunk(0)
            if step >= batch:
                return first_value, first_grad
            value = xp.empty_like(scores if per_score else scores[:, 0])
            grad = None if first_grad is None else xp.empty_like(scores)
            for start in range(0, batch, step):
                rows = slice(start, min(start + step, batch))
                value[rows, ...], part_grad = chunk(start) if start else (first_value, first_grad)
                if grad is not None:
                    grad[rows, :] = part_grad
        return value, grad

    topk_loss = partialmethod(in_chunks, loss.topk_loss)
    log_softmax_k = partialmethod(in_chunks, distribution.log_softmax_k)
    entropy_k = partialmethod(in_chunks, distribution.entropy_k)
    log_prob_k = partialmethod(in_chunks, distribution.log_prob_k)
    sample_k = partialmethod(in_chunks, draws.sample_k)
    kth_largest = partialmethod(in_chunks, kth_largest)
