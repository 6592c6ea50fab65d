"""The loss under the conventions of ``torch.nn.functional.cross_entropy``."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from logesp import _dispatch, _validate
from logesp._api import topk_loss
from logesp._backends import operations_for
from logesp._backends.torch import internals
from logesp._backends.torch.context import is_differentiated, is_plain
from logesp._backends.torch.tensors import OPERATIONS, integer_tensor
from logesp._evaluate import evaluate
from logesp._method import ANY_LAYOUT, IGNORED, Array
from logesp._quantities import CRITERION

#: Up to this many rows, Python's own arithmetic on a list is quicker than one call of NumPy.
_SMALL_BATCH = 128
#: By the size of the dtype. NumPy would warn of a sum past it.
_LARGEST = {4: float(np.finfo(np.float32).max), 8: math.inf}


def check_reduction(reduction: str) -> None:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction={reduction!r} must be 'mean', 'sum' or 'none'")


def held(name: str, value: Any) -> Any:
    """τ or α as a module holds it: checked, and a float unless it is a tensor that can be learned."""
    number = OPERATIONS.temperature(value) if name == "tau" else OPERATIONS.parameter(name, value)
    is_learnable = isinstance(value, torch.nn.Parameter) or getattr(value, "requires_grad", False)
    return value if is_learnable else number


def shown(number: Any) -> str:
    if not isinstance(number, Tensor):
        return str(number)
    return "learned" if number.is_meta else f"{number.item():g} (learned)"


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
        labels = target.numpy()
        lowest, highest = _extremes(labels)
        if (
            lowest >= 0
            and highest < scores.shape[1]
            and (ignore_index is None or not lowest <= ignore_index <= highest)
        ):
            return _reduced_loss(
                scores, (target, labels, k, tau, alpha, labels.size if reduction == "mean" else 1)
            )

    # If the scores are sharded, all else is small, and is worked on whole in every process.
    ops = operations_for(scores)
    target, weight = ops.whole(target), ops.whole(weight)
    tau, alpha = OPERATIONS.temperature(ops.whole(tau)), OPERATIONS.parameter("alpha", ops.whole(alpha))
    check_reduction(reduction)
    axis = _check_shapes(scores, target, weight)
    # Half precision is reduced in float32 too: a sum of losses overflows float16 long before their mean.
    scores, dtype = OPERATIONS.stored_scores(scores, method, False)
    target = integer_tensor("labels", target)
    kept = torch.ones_like(target, dtype=torch.bool) if ignore_index is None else target != ignore_index
    # A weight of 0 cannot silence a row, since its gradient may be NaN.
    classes = torch.where(kept, target, IGNORED)
    by_row = evaluate(CRITERION, scores, k, tau, axis, method, False, (classes,), (alpha,))
    losses, weights = ops.whole(by_row), kept
    if weight is not None:
        weights = weight.index_select(0, (target * kept).flatten()).view(target.shape).to(losses.dtype)
        weights = torch.where(kept, weights, 0.0)
    losses = torch.where(kept, losses, 0.0) * weights
    if reduction != "none":
        losses = losses.sum() / weights.sum() if reduction == "mean" else losses.sum()
    return ops.spread(losses.to(dtype), by_row)  # type: ignore[no-any-return]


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
    """Whether this is an eager training step by simd, with all but the labels plainly valid."""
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
        and 0 <= tau <= _dispatch.HUGE_TAU
        and abs(alpha) < math.inf
        and reduction in ("mean", "sum")
        and method in ("auto", "simd")
        and _dispatch.record_of(method).name == "simd"
    )


def _extremes(labels: Array) -> tuple[int, int]:
    if labels.size > _SMALL_BATCH:
        return labels.min(), labels.max()
    ordered = sorted(labels.ravel().tolist())
    return ordered[0], ordered[-1]


class _ReducedLoss(torch.autograd.Function):
    """The whole criterion as one node. On a small batch, each further call of torch costs a tenth more."""

    @staticmethod
    def forward(ctx: Any, scores: Tensor, problem: tuple[Tensor, Array, int, float, float, int]) -> Tensor:
        target, labels, *ctx.numbers, ctx.count = problem
        rows = array = scores.numpy(force=True)
        if array.ndim > 2:
            rows = array.reshape(*array.shape[:2], -1).swapaxes(1, 2)
        kernels: Any = _dispatch.kernels_of("simd")
        losses, grad = kernels.topk_loss(rows, labels.ravel(), *ctx.numbers, ANY_LAYOUT, ctx.count)
        grad = grad if rows is array else grad.swapaxes(1, 2).reshape(array.shape)
        # Only a second derivative needs the scores, and a caller may go on to overwrite images.
        ctx.images = None if rows is array else (scores, internals.version(scores))
        ctx.save_for_backward(None if ctx.images else scores, target, torch.from_numpy(grad))
        total = (
            sum(losses.tolist())
            if losses.size <= _SMALL_BATCH
            else torch.from_numpy(losses).sum(dtype=torch.float64).item()
        )
        loss = total / ctx.count
        return torch.from_numpy(np.array(math.inf if loss > _LARGEST[array.itemsize] else loss, array.dtype))

    @staticmethod
    def backward(ctx: Any, weight: Tensor) -> Any:
        scores, target, grad = ctx.saved_tensors
        images, is_last = ctx.images, internals.may_overwrite_saved_tensors(weight)
        ctx.images = None if is_last else images
        if is_differentiated():
            if images and internals.version(scores := images[0]) != images[1]:
                raise RuntimeError(
                    "a second derivative of the loss needs its input, which was modified in place"
                )
            k, tau, alpha = ctx.numbers
            grad = topk_loss(scores, target, k, tau, alpha=alpha, axis=1, return_grad=True)[1] / ctx.count
        elif is_last and is_plain(weight):
            return grad if weight.item() == 1 else grad.mul_(weight), None
        return grad * weight, None


_reduced_loss: Callable[..., Tensor] = _ReducedLoss.apply
