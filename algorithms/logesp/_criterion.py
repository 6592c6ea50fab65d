"""The loss under the conventions of ``torch.nn.functional.cross_entropy``."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from logesp import _dispatch, _validate
from logesp._api import topk_loss
from logesp._backends.torch import internals
from logesp._backends.torch.context import is_differentiated, is_plain
from logesp._backends.torch.tensors import OPERATIONS
from logesp._quantities import LOSS, Query


def check_reduction(reduction: str) -> None:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction={reduction!r} must be 'mean', 'sum' or 'none'")


def criterion(
    scores: Tensor,
    target: Tensor,
    k: Any,
    tau: Any,
    alpha: Any,
    weight: Tensor | None = None,
    ignore_index: int | None = None,
    reduction: str = "mean",
    method: str = "auto",
) -> Tensor:
    if weight is None and _is_everyday(scores, target, k, tau, alpha, reduction, method):
        labels, n = target.numpy().reshape(-1), scores.shape[1]
        # As unsigned numbers, negative labels are out of range too.
        if labels.view(np.uint64).max() < n and not (
            ignore_index is not None and 0 <= ignore_index < n and ignore_index in labels
        ):
            return _reduced_loss(
                scores, target, Query(LOSS, k, tau, (labels,), (alpha,)), reduction == "mean"
            )

    tau, alpha = OPERATIONS.temperature(tau), OPERATIONS.parameter("alpha", alpha)
    check_reduction(reduction)
    axis = _check_shapes(scores, target, weight)
    # Half precision is reduced in float32 too: a sum of losses overflows float16 long before their mean.
    scores, dtype = OPERATIONS.working_scores(scores)
    kept = (
        torch.ones_like(target, dtype=torch.bool) if ignore_index is None else target.long() != ignore_index
    )
    classes = torch.where(kept, target, torch.zeros_like(target))
    losses: Tensor = topk_loss(scores, classes, k, tau, alpha=alpha, axis=axis, method=method)
    weights = kept
    if weight is not None:
        weights = weight.index_select(0, classes.long().flatten()).view(classes.shape).to(losses.dtype) * kept
    losses = torch.where(kept, losses, 0.0) * weights
    if reduction != "none":
        losses = losses.sum() / weights.sum() if reduction == "mean" else losses.sum()
    return losses.to(dtype)


def _check_shapes(scores: Tensor, target: Tensor, weight: Tensor | None) -> int:
    """The axis of the classes."""
    if not (isinstance(scores, Tensor) and isinstance(target, Tensor)):
        raise TypeError("input and target must be tensors; logesp.topk_loss takes other arrays")
    shape = scores.shape
    axis = _validate.class_axis(1 if len(shape) > 1 else 0, len(shape))
    if target.is_floating_point():
        raise TypeError(f"target must hold class indices, not probabilities or other {target.dtype}")
    expected = (*shape[:axis], *shape[axis + 1 :])
    if target.shape != expected:
        raise ValueError(f"target has shape {tuple(target.shape)}; input {tuple(shape)} needs {expected}")
    if weight is not None and weight.shape != (shape[axis],):
        raise ValueError(f"weight has shape {tuple(weight.shape)}; it needs one entry a class, {shape[axis]}")
    return axis


def _is_everyday(
    scores: Tensor, target: Tensor, k: Any, tau: Any, alpha: Any, reduction: str, method: str
) -> bool:
    """Whether this is an eager training step by simd, with arguments that are plainly valid but for the labels."""
    return (
        is_plain(scores)
        and type(target) is Tensor
        and scores.requires_grad
        and torch.is_grad_enabled()
        and scores.is_cpu
        and target.is_cpu
        and scores.dtype in (torch.float32, torch.float64)
        and target.dtype == torch.int64
        and len(shape := scores.shape) > 1
        and target.shape == (shape[0], *shape[2:])
        and 0 not in shape
        and (type(k), type(tau), type(alpha)) == (int, float, float)
        and 0 < k <= shape[1]
        and 0 <= tau < math.inf
        and abs(alpha) < math.inf
        and reduction in ("mean", "sum")
        and method in ("auto", "simd")
    )


class _ReducedLoss(torch.autograd.Function):
    """The whole criterion as one node. On a small batch, each further call of torch would cost a tenth more."""

    @staticmethod
    def forward(ctx: Any, scores: Tensor, target: Tensor, query: Query, is_mean: bool) -> Tensor:
        rows = array = scores.numpy(force=True)
        if array.ndim > 2:
            rows = array.reshape(*array.shape[:2], -1).swapaxes(1, 2)
        losses, grad = _dispatch.solve("simd", rows, query, True)
        assert grad is not None
        ctx.save_for_backward(
            scores,
            target,
            torch.from_numpy(grad if rows is array else grad.swapaxes(1, 2).reshape(array.shape)),
        )
        ctx.query, ctx.count = query, len(losses) if is_mean else 1
        with np.errstate(over="ignore"):
            return torch.from_numpy(
                np.array(np.add.reduce(losses, dtype=np.float64) / ctx.count, array.dtype)
            )

    @staticmethod
    def backward(ctx: Any, weight: Tensor) -> Any:
        scores, target, grad = ctx.saved_tensors
        if is_differentiated():
            _, k, tau, _, (alpha,) = ctx.query
            grad = topk_loss(scores, target, k, tau, alpha=alpha, axis=1, return_grad=True)[1]
        elif internals.may_overwrite_saved_tensors(weight) and is_plain(weight):
            return grad.mul_(weight.item() / ctx.count), None, None, None
        return grad * (weight / ctx.count), None, None, None


_reduced_loss: Callable[..., Tensor] = _ReducedLoss.apply
