"""NumPy in, NumPy out: validate, flatten to rows, solve, restore the shape."""

from dataclasses import replace
from typing import Any

import numpy as np

from logesp import _dispatch as _catalog
from logesp import _validate
from logesp._arrays.subnormals import solve_unflushed
from logesp._backends.layout import Batch
from logesp._method import Array, Result
from logesp._rows import Task

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


def evaluate(
    scores: Any, labels: Any, k: Any, tau: float, alpha: float, axis: Any, method: str, want_grad: bool
) -> Result:
    """F if ``labels`` is None, otherwise the loss."""
    method = "simd" if method == "auto" else _catalog.find(method).name
    scores = _validate.real_scores(scores)
    dtype = scores.dtype.newbyteorder("=") if scores.dtype.kind == "f" else _FLOAT64
    scores = scores.astype(_FLOAT32 if dtype == _FLOAT32 else _FLOAT64, copy=False)
    batch = Batch(np, scores, labels, k, axis, _validate.labels_in_range)
    if batch.rows.size:
        value, grad = solve_rows(method, batch.rows, Task(batch.k, tau, batch.labels, alpha), want_grad)
    else:
        value, grad = batch.zeros(want_grad)

    if dtype != scores.dtype:
        with np.errstate(over="ignore", under="ignore"):
            value, grad = value.astype(dtype), None if grad is None else grad.astype(dtype)
    value, grad = batch.restore(value, grad)
    return value[()], grad


def solve_rows(method: str, rows: Array, task: Task, want_grad: bool) -> Result:
    """Solve where the method works, and bring the result back."""
    device = _catalog.find(method).device
    if device.arrays == "numpy":
        return task.solve(method, rows, want_grad)
    _catalog.kernels_of(method)  # Says why, if the device is not there.
    if task.labels is not None:
        task = replace(task, labels=device.put(task.labels))
    solve = solve_unflushed if device.arrays == "cupy" else Task.solve
    value, grad = solve(task, method, device.put(rows), want_grad)
    return device.get(value), None if grad is None else device.get(grad)
