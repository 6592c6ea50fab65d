"""The loss under the conventions of ``torch.nn.functional.cross_entropy``."""

from typing import Any

import torch
from torch import Tensor

from logesp import _validate
from logesp._backends import operations_for
from logesp._backends.torch.context import is_plain
from logesp._backends.torch.tensors import OPERATIONS, integer_tensor
from logesp._backends.torch.training import SMALL_BATCH
from logesp._evaluate import evaluate
from logesp._problem import IGNORED, Problem, Quantity
from logesp._quantities import CRITERION, SUMMED_LOSS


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
    is_rounded: bool = True,
) -> Tensor:
    """Unless it ``is_rounded``, a loss of scores in half precision stays in float32."""
    check_reduction(reduction)
    axis = _check_shapes(scores, target, weight)
    is_plain_sum = (
        weight is None and reduction != "none" and isinstance(tau, float) and isinstance(alpha, float)
    )
    if is_plain_sum and (counted := _counted_on_host(scores, target, ignore_index)):
        # The method may then do the reduction, which spares the backward pass a pass over the gradient.
        quantity, classes, count = counted
        count = count if reduction == "mean" else 1
        problem = Problem(quantity, scores, k, tau, divisor=count, alpha=alpha, labels=classes)
        losses = evaluate(problem, axis, method, ops=OPERATIONS)
        total: Tensor = losses.sum() / count if losses.ndim else losses
        # Half precision is reduced in float32, since a sum overflows float16 long before a mean.
        return (
            total
            if total.dtype == scores.dtype or not is_rounded
            else total.to(OPERATIONS.stored_scores(scores[:0], method, False)[1])
        )

    # If the scores are sharded, all else is small, and is worked on whole in every process.
    ops = operations_for(scores)
    target, weight, tau, alpha = [ops.whole(each) for each in (target, weight, tau, alpha)]
    scores, dtype = OPERATIONS.stored_scores(scores, method, False)
    target = integer_tensor("labels", target)
    kept, classes = _kept_and_classes(target, ignore_index)
    by_row = evaluate(Problem(CRITERION, scores, k, tau, alpha=alpha, labels=classes), axis, method, ops=ops)
    losses, weights = ops.whole(by_row), kept
    if weight is not None:
        weights = weight.index_select(0, (target * kept).flatten()).view(target.shape).to(losses.dtype)
        weights = torch.where(kept, weights, 0.0)
    losses = torch.where(kept, losses, 0.0) * weights
    if reduction != "none":
        losses = losses.sum() / weights.sum() if reduction == "mean" else losses.sum()
    return ops.spread(losses.to(dtype) if is_rounded else losses, by_row)  # type: ignore[no-any-return]


def _check_shapes(scores: Tensor, target: Tensor, weight: Tensor | None) -> int:
    """The axis of the classes."""
    if not (isinstance(scores, Tensor) and isinstance(target, Tensor)):
        raise TypeError("input and target must be tensors; logesp.topk_loss takes other arrays")
    shape = tuple(scores.shape)
    axis = 1 if len(shape) > 1 else _validate.class_axis(0, len(shape))
    if target.is_floating_point():
        raise TypeError(f"target must hold class indices, not probabilities or other {target.dtype}")
    expected = shape[:axis] + shape[axis + 1 :]
    if target.shape != expected:
        raise ValueError(f"target has shape {tuple(target.shape)}; input {tuple(shape)} needs {expected}")
    if weight is not None and weight.shape != (shape[axis],):
        raise ValueError(f"weight has shape {tuple(weight.shape)}; it needs one entry a class, {shape[axis]}")
    return axis


def _kept_and_classes(target: Tensor, ignore_index: int | None) -> tuple[Tensor, Tensor]:
    """A weight of 0 cannot silence a row, since its gradient may be NaN. So the kernel is told."""
    kept = torch.ones_like(target, dtype=torch.bool) if ignore_index is None else target != ignore_index
    return kept, torch.where(kept, target, IGNORED)


def _counted_on_host(
    scores: Tensor, target: Tensor, ignore_index: int | None
) -> tuple[Quantity, Tensor, int] | None:
    """The quantity, its labels and how many rows count; if the host can see that, and some do."""
    if not (is_plain(scores) and scores.is_cpu and scores.is_floating_point()):
        return None
    if not (type(target) is Tensor and target.is_cpu and target.dtype is torch.int64):
        return None
    if not (target.ndim and (count := target.numel())):
        return None
    if count <= SMALL_BATCH and target.ndim == 1:
        ordered = sorted(target.tolist())
        lowest, highest = ordered[0], ordered[-1]
    else:
        lowest, highest = _validate.extremes(target.numpy())
    may_ignore = ignore_index is not None and lowest <= ignore_index <= highest
    if lowest >= 0 and highest < scores.shape[1] and not may_ignore:
        return SUMMED_LOSS, target, count
    kept, classes = _kept_and_classes(target, ignore_index)
    return (CRITERION, classes, count) if (count := int(kept.count_nonzero())) else None
