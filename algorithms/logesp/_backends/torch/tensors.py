"""Validate, flatten to rows, solve, restore the shape. torch.compile traces all of this."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from logesp import _dispatch as _catalog
from logesp import _validate
from logesp._backends.torch.autograd import is_plain, solve_differentiably
from logesp._backends.torch.solve import Request


def evaluate(
    scores: Tensor, labels: Any, k: Any, tau: Any, alpha: Any, axis: Any, method: str, want_grad: bool
) -> tuple[Tensor, Tensor | None]:
    """F if ``labels`` is None, otherwise the loss."""
    tau, alpha = numbers(tau, alpha)
    from_back = _validate.class_axis(axis, scores.ndim) - scores.ndim
    dtype = result_dtype(scores)
    scores = working_precision(scores if from_back == -1 else scores.movedim(from_back, -1))
    batch, n = tuple(scores.shape[:-1]), scores.shape[-1]
    lowest_k, orders = 0 if labels is None else 1, None
    if type(k) is int or (not torch.compiler.is_compiling() and isinstance(k, np.generic)):
        k = _validate.orders(k, n, lowest_k)
    else:
        k, orders = 0, _integer_tensor("k", k)
        batch = _validate.batch_shape(batch, k=tuple(orders.shape))
    if labels is not None:
        labels = _integer_tensor("labels", labels)
        batch = _validate.batch_shape(batch, labels=tuple(labels.shape))
    if 0 in (*batch, n) and is_plain(scores):  # No method will run, and so none will check them.
        _validate.orders(k if orders is None else orders, n, lowest_k)
        if labels is not None and labels.is_cpu:
            _validate.labels_in_range(labels, n)
    if labels is not None and (labels.shape != batch or len(batch) != 1):
        labels = labels.expand(batch).reshape(-1)
    orders = None if orders is None else orders.expand(batch).reshape(-1)

    is_matrix = len(batch) == 1 and scores.shape[:-1] == batch
    rows = scores if is_matrix else scores.expand(*batch, n).reshape(math.prod(batch), n)
    request = Request(k, tau, alpha, resolve(method, scores))
    if rows.numel():
        value, grad = solve_differentiably(rows, labels, orders, request, want_grad)
    else:
        value, grad = rows.sum(-1), rows * 0 if want_grad else None

    value = value if is_matrix else value.reshape(batch)
    if grad is not None:
        grad = grad.reshape(*batch, n).movedim(-1, from_back).to(dtype)
    return value.to(dtype), grad


def numbers(tau: Any, alpha: Any) -> tuple[Any, Any]:
    """τ and α as floats. To the compiler a NumPy scalar is a tensor, which is checked when it has a value."""
    if not torch.compiler.is_compiling() or (type(tau) in (int, float) and type(alpha) in (int, float)):
        return _validate.temperature(tau), _validate.finite_number("alpha", alpha)

    def traced(name: str, value: Any) -> Any:
        if type(value) in (int, float):
            return value
        tensor = torch.as_tensor(value)
        if tensor.requires_grad:
            raise _validate.no_derivative(name)
        return tensor.cpu().reshape(())

    return traced("tau", tau), traced("alpha", alpha)


def resolve(method: str, scores: Tensor) -> str:
    if method == "auto":
        return "simd" if scores.is_cpu else "torch"
    return _catalog.find(method).name


def result_dtype(scores: Tensor) -> torch.dtype:
    """Floating dtypes are kept; but under autocast half precision gives float32, as softmax does."""
    if scores.dtype in (torch.float32, torch.float64):
        return scores.dtype
    if scores.is_complex():
        raise TypeError(f"scores must be real numbers, such as float32 or float64, not {scores.dtype}")
    if not scores.is_floating_point():
        return torch.float64
    under_autocast = not scores.is_meta and torch.is_autocast_enabled(scores.device.type)
    return torch.float32 if under_autocast else scores.dtype


def working_precision(scores: Tensor) -> Tensor:
    if scores.dtype in (torch.float32, torch.float64):
        return scores
    return scores.float() if scores.is_floating_point() else scores.double()


def _integer_tensor(name: str, value: Any) -> Tensor:
    """The value as int64. Its range is checked later, where a tensor is sure to have values."""
    if not isinstance(value, Tensor):
        if not torch.compiler.is_compiling():
            value = np.array(_validate.integers(name, value, -(2**63), 2**63 - 1, "to fit an int64"))
        value = torch.as_tensor(value, device="cpu")
    if value.is_floating_point() or value.is_complex() or value.dtype == torch.bool:
        raise TypeError(f"{name} must be an integer or an array of integers, not {value.dtype}")
    return value.long()  # type: ignore[no-any-return]
