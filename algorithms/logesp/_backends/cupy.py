"""CuPy in, CuPy out: validate, flatten to rows, solve, restore the shape. Scores stay on their device."""

from typing import Any

import numpy as np

from logesp import _dispatch as _catalog
from logesp import _validate
from logesp._arrays.subnormals import solve_unflushed
from logesp._backends import numpy as _numpy_front
from logesp._backends.layout import Batch
from logesp._method import Array, Result
from logesp._rows import Task


def evaluate(
    scores: Array, labels: Any, k: Any, tau: float, alpha: float, axis: Any, method: str, want_grad: bool
) -> Result:
    """F if ``labels`` is None, otherwise the loss."""
    import cupy

    dtype = _result_dtype(scores.dtype)
    # CuPy allocates and launches on the current device, wherever the operands are.
    with scores.device:
        if scores.dtype not in (np.float32, np.float64):
            scores = scores.astype(np.float64 if dtype == np.float64 else np.float32)
        if method == "auto" or _catalog.find(method).name == "cupy":
            value, grad = _on_device(scores, labels, k, tau, alpha, axis, want_grad)
        else:
            value, grad = _numpy_front.evaluate(scores.get(), labels, k, tau, alpha, axis, method, want_grad)
        return cupy.asarray(value, dtype=dtype), None if grad is None else cupy.asarray(grad, dtype=dtype)


def _result_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.kind in "biu":
        return np.dtype(np.float64)
    if dtype.kind == "f" or dtype.name == "bfloat16":
        return dtype
    raise TypeError(f"scores must be real numbers, such as float32 or float64, not {dtype}")


def _on_device(
    scores: Array, labels: Any, k: Any, tau: float, alpha: float, axis: Any, want_grad: bool
) -> Result:
    import cupy

    batch = Batch(cupy, scores, labels, k, axis, _labels_on_device)
    if not batch.rows.size:
        return batch.restore(*batch.zeros(want_grad))
    task = Task(batch.k, tau, batch.labels, alpha)
    return batch.restore(*solve_unflushed(task, "cupy", batch.rows, want_grad))


def _labels_on_device(labels: Any, n: int) -> Array:
    """Labels that are there already are not read back: one out of range makes its row NaN."""
    import cupy

    if not isinstance(labels, cupy.ndarray):
        labels = _validate.labels_in_range(labels, n)
    elif labels.size and labels.dtype.kind not in "iu":
        raise TypeError(f"labels must be an integer or an array of integers, not {labels.dtype}")
    return cupy.asarray(labels, dtype=np.int64)
