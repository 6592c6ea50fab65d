"""CuPy's own operations, casts included, read a float32 subnormal as 0.

At tiny τ that would tie scores that differ. The fused kernel sees to this itself; the array code, which
takes τ = 0 and large k, is given the scores in float64.
"""

import numpy as np

from logesp._method import Array, Result
from logesp._methods.cupy.variants import FLUSH_SAFE_TAU, MAX_K
from logesp._rows import Task

_MAGNITUDE_BITS = 2**31 - 1
_SMALLEST_NORMAL_BITS = 2**23
_SMALLEST_SUBNORMAL = 2.0**-149


def solve_unflushed(task: Task, method: str, rows: Array, want_grad: bool) -> Result:
    """``Task.solve`` for CuPy rows on the current device."""
    harmless = task.tau >= FLUSH_SAFE_TAU or rows.dtype == np.float64
    if harmless or (not task.is_hard(rows.shape[1]) and np.max(task.k) <= MAX_K):
        return task.solve(method, rows, want_grad)
    value, grad = task.solve(method, _widened(rows), want_grad)
    return value.astype(np.float32), None if grad is None else grad.astype(np.float32)


def _widened(scores: Array) -> Array:
    import cupy

    bits = scores.view(np.int32)
    magnitude = bits & _MAGNITUDE_BITS
    subnormal = cupy.where(bits < 0, -magnitude, magnitude).astype(np.float64) * _SMALLEST_SUBNORMAL
    return cupy.where(magnitude < _SMALLEST_NORMAL_BITS, subnormal, scores.astype(np.float64))
