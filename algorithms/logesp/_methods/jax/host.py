"""The kernels on NumPy arrays. XLA compiles for each shape, so small batches are padded to a few shapes."""

from functools import partial
from typing import Any

import jax
import numpy as np

from logesp._method import Array, Result
from logesp._methods.jax import kernels

#: A batch of more scores than the first keeps its shape. Any other is cut into blocks of about the second.
_MOST_PADDED, _BLOCK = 2**16, 2**9


def _solve(name: str, operands: int, scores: Array, *arguments: Any) -> Result:
    (rows, n), (k, *numbers, want_grad) = scores.shape, arguments[operands:]
    height, width = rows, n
    if scores.size <= _MOST_PADDED:
        width = next(width for width in 32 * 8 ** np.arange(5) if width >= n)
        height = max(_BLOCK // width, 1)

    def blocks(array: Array, filler: float = 0) -> Array:
        padding = [(0, -rows % height), (0, width - n)][: array.ndim]
        return np.pad(array, padding, constant_values=filler).reshape(-1, *(height, width)[: array.ndim])

    arrays = blocks(scores, -np.inf), blocks(np.broadcast_to(k, rows), 1), *map(blocks, arguments[:operands])
    with jax.enable_x64(scores.dtype == np.float64), jax.ensure_compile_time_eval():
        parts = [
            kernels.solve(name, own, rest, k, numbers, True) for own, k, *rest in zip(*arrays, strict=True)
        ]
    value, *grad = (np.concatenate(each)[:rows] for each in zip(*parts, strict=True))
    return value[:, :n] if value.ndim == 2 else value, grad[0][:, :n] if want_grad else None


logsumexp_k = partial(_solve, "logsumexp_k", 0)
log_softmax_k = partial(_solve, "log_softmax_k", 0)
entropy_k = partial(_solve, "entropy_k", 0)
log_prob_k = partial(_solve, "log_prob_k", 1)
topk_loss = partial(_solve, "topk_loss", 1)
hessian_k = partial(_solve, "hessian_k", 1)
topk_loss_hessian = partial(_solve, "topk_loss_hessian", 2)
