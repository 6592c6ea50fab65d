"""The loss under the conventions of ``torch.nn.functional.cross_entropy``."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from logesp import _dispatch, _validate
from logesp._api import topk_loss
from logesp._backends.torch import autograd
from logesp._backends.torch.context import is_plain
from logesp._backends.torch.solve import Settings
from logesp._backends.torch.tensors import OPERATIONS
from logesp._quantities import LOSS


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
    tau, alpha = OPERATIONS.temperature(tau), OPERATIONS.parameter("alpha", alpha)
    check_reduction(reduction)
    axis = _check_shapes(scores, target, weight)
    if weight is None and reduction != "none" and _is_everyday(scores, target, k, ignore_index):
        _validate.orders(k, scores.shape[1], LOSS.lowest_k)
        method = _dispatch.resolve(method, OPERATIONS.default_method(scores))
        settings = Settings(LOSS.name, k, tau, (alpha,), method)
        return autograd.solve_eagerly(scores, (target, None, settings), reduction)

    # Half precision is reduced in float32 too: a sum of losses overflows float16 long before their mean.
    scores, dtype = OPERATIONS.working_scores(scores)
    kept = (
        torch.ones_like(target, dtype=torch.bool) if ignore_index is None else target.long() != ignore_index
    )
    labels = torch.where(kept, target, torch.zeros_like(target))
    losses: Tensor = topk_loss(scores, labels, k, tau, alpha=alpha, axis=axis, method=method)
    weights = kept
    if weight is not None:
        weights = weight.index_select(0, labels.long().flatten()).view(labels.shape).to(losses.dtype) * kept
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


def _is_everyday(scores: Tensor, target: Tensor, k: Any, ignore_index: int | None) -> bool:
    """Whether this is an eager training step on a CPU matrix, in which no row is ignored."""
    return (
        is_plain(scores)
        and scores.requires_grad
        and torch.is_grad_enabled()
        and scores.is_cpu
        and target.is_cpu
        and scores.ndim == 2
        and scores.numel() > 0
        and scores.dtype in (torch.float32, torch.float64)
        and target.dtype == torch.int64
        and type(k) is int
        and (ignore_index is None or not np.count_nonzero(target.numpy() == ignore_index))
    )
