"""The loss of a linear layer's logits, of which only a chunk of rows exists at a time."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks

from logesp._backends.torch import internals
from logesp._backends.torch.tensors import integer_tensor
from logesp._criterion import check_reduction, criterion

#: A chunk's logits and their gradient then take a 24th of the room of all the logits.
_CHUNKS = 48
#: With fewer rows, the products would spend their time reading the weight. A device always takes the most.
_MIN_ROWS, _MAX_ROWS = 64, 1024
#: With fewer logits, a chunk would spend its time in Python.
_MIN_LOGITS = 2**15
#: In half precision, so many entries of the weight's gradient are widened at a time.
_WIDENED = 2**20


class _Task(NamedTuple):
    """All but the leaves, which are the input, the layer's weight and bias, τ, α and the classes' weights."""

    #: The rows that are not ignored, and every row's target.
    kept: Tensor
    target: Tensor
    k: int
    is_summed: bool
    method: str
    #: That of the products.
    dtype: torch.dtype


def linear_loss(
    leaves: Sequence[Any], target: Any, k: int, ignore_index: int | None, reduction: str, method: str
) -> Tensor:
    if torch.compiler.is_compiling():  # The chunks depend on the targets, and there is nothing to fuse.
        untraced: Callable[..., Tensor] = torch.compiler.disable(linear_loss)
        return untraced(leaves, target, k, ignore_index, reduction, method)
    if internals.under_transform() or internals.in_forward_mode():
        raise NotImplementedError(
            "linear_topk_loss takes neither torch.func nor forward mode; SmoothTopkLoss does"
        )
    input, layer, bias, tau, alpha, weight = leaves
    check_reduction(reduction)
    _check_shapes(input, layer, target, bias, weight)
    # On no rows, these raise whatever the layer or the loss would, and give the dtypes.
    logits = torch.nn.functional.linear(input.new_empty(0, layer.shape[1]), layer, bias)
    dtype = criterion(logits, target.flatten()[:0], k, tau, alpha, weight, ignore_index, "none", method).dtype

    flat = integer_tensor("target", target).flatten().to(input.device)
    is_kept = torch.ones_like(flat) if ignore_index is None else flat != ignore_index
    task = _Task(is_kept.nonzero()[:, 0], flat, k, reduction != "none", method, logits.dtype)
    # The forward pass can find the gradients too, if the backward pass would only scale them. In float16
    # they could underflow before that, and the mean of no rows would scale them by 1/0.
    is_early = (
        torch.is_grad_enabled() and task.is_summed and task.dtype != torch.float16 and len(task.kept) > 0
    )
    losses = _apply(task, is_early, input.reshape(len(flat), layer.shape[1]), *leaves[1:])
    if reduction == "mean":
        losses = losses / (
            len(task.kept) if weight is None else weight[flat[task.kept]].sum(dtype=losses.dtype)
        )
    return (losses if task.is_summed else losses.view(target.shape)).to(dtype)


def _check_shapes(
    input: Tensor, layer: Tensor, target: Tensor, bias: Tensor | None, weight: Tensor | None
) -> None:
    given = [input, layer, target, *(each for each in (bias, weight) if each is not None)]
    if not all(isinstance(each, Tensor) and not hasattr(each, "device_mesh") for each in given):
        raise TypeError(
            "input, linear_weight, target, linear_bias and weight must be tensors, and not DTensors"
        )
    if layer.ndim != 2 or input.shape[-1:] != layer.shape[1:]:
        raise ValueError(
            f"linear_weight has shape {tuple(layer.shape)} and input {tuple(input.shape)}; they must be "
            "(classes, features) and (..., features)"
        )
    for name, array, shape in (("target", target, input.shape[:-1]), ("linear_bias", bias, layer.shape[:1])):
        if array is not None and array.shape != shape:
            raise ValueError(f"{name} has shape {tuple(array.shape)}; it must be {tuple(shape)}")


class _LinearLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, task: _Task, is_early: bool, *leaves: Any) -> Tensor:
        ctx.task, ctx.others = task, [None if isinstance(each, Tensor) else each for each in leaves]
        ctx.save_for_backward(task.target, *(each if isinstance(each, Tensor) else None for each in leaves))
        wanted = [is_early and each for each in ctx.needs_input_grad[2:]]
        losses, grads = _in_chunks(task, leaves, wanted, None)
        ctx.grads = grads if is_early else None
        return losses

    @staticmethod
    def backward(ctx: Any, incoming: Tensor) -> Any:
        if torch.is_grad_enabled():
            raise NotImplementedError("linear_topk_loss has no second derivatives; SmoothTopkLoss has")
        # They are scaled where they lie, so a second backward pass finds them again.
        grads, ctx.grads = ctx.grads, None
        if grads is not None:
            return (
                None,
                None,
                *(None if each is None else each.mul_(incoming.to(each.device)) for each in grads),
            )
        saved = zip(ctx.saved_tensors[1:], ctx.others, strict=True)
        leaves = [other if tensor is None else tensor for tensor, other in saved]
        return None, None, *_in_chunks(ctx.task, leaves, ctx.needs_input_grad[2:], incoming)[1]


_apply: Callable[..., Tensor] = _LinearLoss.apply


def _in_chunks(
    task: _Task, leaves: Sequence[Any], wanted: Sequence[bool], incoming: Any
) -> tuple[Tensor, list[Any]]:
    """The losses or their sum, and the gradients that are wanted. All are in float32 at least."""
    input, layer = leaves[0].detach(), leaves[1].detach().to(task.dtype)
    bias = None if leaves[2] is None else leaves[2].detach().to(task.dtype)
    wide = torch.promote_types(task.dtype, torch.float32)
    grads: list[Any] = [
        torch.zeros_like(leaf, dtype=torch.promote_types(leaf.dtype, wide)) if is_wanted else None
        for leaf, is_wanted in zip(leaves, wanted, strict=True)
    ]
    tau, alpha, weight = numbers = [
        leaf.detach().requires_grad_(is_wanted) if isinstance(leaf, Tensor) else leaf
        for leaf, is_wanted in zip(leaves[3:], wanted[3:], strict=True)
    ]
    losses = input.new_zeros(len(input), dtype=wide)
    step = min(max(len(input) // _CHUNKS, _MIN_ROWS), _MAX_ROWS) if input.is_cpu else _MAX_ROWS
    step = max(step, _MIN_LOGITS // len(layer))
    room = layer.new_empty(min(step, len(task.kept)), len(layer))

    def add_chunk(rows: Tensor) -> None:
        features = input[rows].to(task.dtype)
        logits = room[: len(rows)]
        if bias is None:
            torch.mm(features, layer.T, out=logits)
        else:
            torch.addmm(bias, features, layer.T, out=logits)
        logits = logits.detach().requires_grad_(any(wanted))
        with torch.enable_grad():
            reduction = "sum" if task.is_summed else "none"
            loss = criterion(
                logits, task.target[rows], task.k, tau, alpha, weight, None, reduction, task.method, False
            )
        losses[rows[:1] if task.is_summed else rows] = loss.detach()
        if not any(wanted):
            return
        loss.backward(incoming if task.is_summed else incoming[rows])
        assert logits.grad is not None
        if wanted[0]:
            grads[0][rows] = (logits.grad @ layer).to(grads[0].dtype)
        if wanted[1]:
            _add_product(grads[1], logits.grad.T, features)
        if wanted[2]:
            grads[2] += logits.grad.sum(0)

    with (
        torch.autocast(input.device.type, enabled=False),
        # A checkpoint's hooks would run its whole region again for each chunk's backward pass.
        saved_tensors_hooks(Tensor.detach, Tensor.detach),
        # Handing each of those to a device's own thread would take longer than the pass.
        torch.autograd.set_multithreading_enabled(False),
    ):
        for start in range(0, len(task.kept), step):
            add_chunk(task.kept[start : start + step])
    for total, number in zip(grads[3:], numbers, strict=True):
        if total is not None and number.grad is not None:
            total += number.grad
    return losses.sum() if task.is_summed else losses, grads


def _add_product(total: Tensor, left: Tensor, right: Tensor) -> None:
    if total.dtype == left.dtype:
        total.addmm_(left, right)
    elif total.is_cuda and internals.ADDS_WIDE_PRODUCTS:
        torch.addmm(total, left, right, out_dtype=total.dtype, out=total)
    else:
        step = max(_WIDENED // max(right.shape[1], 1), 1)
        for own, part in zip(total.split(step), left.split(step), strict=True):
            own += part @ right
