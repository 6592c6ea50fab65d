"""The kernels on NumPy arrays. XLA compiles for each shape, so small batches are padded to a few shapes."""

import jax
import numpy as np

from logesp._methods.jax import kernels
from logesp._problem import Array, Problem, Result

#: A batch of more scores than the first keeps its shape. Any other is cut into blocks of about the second.
_MOST_PADDED, _BLOCK = 2**16, 2**9


def _solve(problem: Problem) -> Result:
    scores, (rows, n) = problem.rows, problem.rows.shape
    height, width = rows, n
    if scores.size <= _MOST_PADDED:
        width = next(width for width in 32 * 8 ** np.arange(5) if width >= n)
        height = max(_BLOCK // width, 1)

    def blocks(array: Array, filler: float = 0) -> Array:
        padding = [(0, -rows % height), (0, width - n)][: array.ndim]
        return np.pad(array, padding, constant_values=filler).reshape(-1, *(height, width)[: array.ndim])

    arrays = (
        blocks(scores, -np.inf),
        blocks(np.broadcast_to(problem.k, rows), 1),
        *map(blocks, problem.operands),
    )
    with jax.enable_x64(scores.dtype == np.float64), jax.ensure_compile_time_eval():
        parts = [
            kernels.solve(problem.with_arrays(own, operands, k=k, want_grad=True))
            for own, k, *operands in zip(*arrays, strict=True)
        ]
    value, *grad = (np.concatenate(each)[:rows] for each in zip(*parts, strict=True))
    return value[:, :n] if value.ndim == 2 else value, grad[0][:, :n] if problem.want_grad else None


logsumexp_k = log_softmax_k = entropy_k = log_prob_k = topk_loss = hessian_k = topk_loss_hessian = _solve
