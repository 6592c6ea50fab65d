"""Derivatives for results that were computed out of autograd's sight.

The derivative of the value is the gradient that the method already gave. The derivative of that
gradient is ``hessian_product``, which is made of plain operations, so every higher order follows.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from logesp._backends.torch import internals, ops
from logesp._backends.torch.solve import Settings, hessian_product, solve


def _is_differentiated() -> bool:
    """Whether a derivative may be taken of what is being computed."""
    return torch.is_grad_enabled() or internals.under_transform() or internals.in_forward_mode()


class _Gradient(torch.autograd.Function):
    """Passes on a gradient as a function of the scores."""

    generate_vmap_rule = True

    @staticmethod
    def forward(scores: Tensor, grad: Tensor, *problem: Any) -> Tensor:
        return grad.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        scores, _, operand, orders, numbers, ctx.k, ctx.method, ctx.quantity = inputs
        ctx.save_for_backward(scores, operand, orders, numbers)
        ctx.save_for_forward(scores, operand, orders, numbers)

    @staticmethod
    def backward(ctx: Any, vector: Tensor) -> Any:
        return _Gradient.jvp(ctx, vector), *[None] * 7

    @staticmethod
    def jvp(ctx: Any, vector: Tensor, *unused: Any) -> Tensor:
        scores, operand, orders, numbers = ctx.saved_tensors
        if torch.compiler.is_compiling():
            return _compiled_product(
                scores, operand, orders, ctx.k, numbers, ctx.method, vector, ctx.quantity
            )
        settings = ops.unpack(operand, ctx.k, numbers, ctx.method, ctx.quantity)
        return hessian_product(scores, operand, orders, settings, vector)


class _CompiledProduct(torch.autograd.Function):
    """The Hessian product as one operator: its thousand plain operations would take minutes to compile."""

    generate_vmap_rule = True

    @staticmethod
    def forward(*arguments: Any) -> Tensor:
        return torch.ops.logesp.hessian_product(*arguments)  # type: ignore[no-any-return]

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, *unused: Any) -> Any:
        raise NotImplementedError(
            "third derivatives of F or the loss are available only outside torch.compile"
        )

    jvp = backward


class _Value(torch.autograd.Function):
    """Passes on a value as a function of the scores."""

    generate_vmap_rule = True

    @staticmethod
    def forward(scores: Tensor, value: Tensor, grad: Tensor, *problem: Any) -> Tensor:
        return value.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        scores, _, *tensors, ctx.k, ctx.method, ctx.quantity = inputs
        ctx.save_for_backward(scores, *tensors)
        ctx.save_for_forward(scores, *tensors)

    @staticmethod
    def gradient(ctx: Any) -> Tensor:
        saved = ctx.saved_tensors
        return _attach_gradient(*saved, ctx.k, ctx.method, ctx.quantity) if _is_differentiated() else saved[1]

    @staticmethod
    def backward(ctx: Any, weight: Tensor) -> Any:
        return weight[:, None] * _Value.gradient(ctx), *[None] * 8

    @staticmethod
    def jvp(ctx: Any, vector: Tensor, *unused: Any) -> Tensor:
        return (vector * _Value.gradient(ctx)).sum(-1)


class _EagerValue(torch.autograd.Function):
    """The value in an ordinary training step, at half the overhead of ``_Value``.

    It can reduce the rows too, which spares the graph a node.
    """

    @staticmethod
    def forward(ctx: Any, scores: Tensor, problem: tuple[Any, Any, Settings], reduction: str) -> Tensor:
        value, grad = solve(scores.detach(), *problem, True)
        ctx.save_for_backward(scores, grad, *problem[:2])
        ctx.settings, ctx.reduction = problem[2], reduction
        return value.clone() if reduction == "none" else value.mean() if reduction == "mean" else value.sum()

    @staticmethod
    def backward(ctx: Any, weight: Tensor) -> Any:
        scores, grad, operand, orders = ctx.saved_tensors
        if torch.is_grad_enabled():
            quantity, k, _, _, method = ctx.settings
            grad = _attach_gradient(
                scores, grad, operand, orders, ops.pack(ctx.settings), k, method, quantity
            )
        if ctx.reduction != "sum":
            weight = weight / grad.shape[0] if ctx.reduction == "mean" else weight[:, None]
        # Unless it is needed again, the saved gradient is scaled where it lies: no second array to fill.
        spent = internals.may_overwrite_saved_tensors(weight) and not _is_differentiated()
        return grad.mul_(weight) if spent else grad * weight, None, None


_compiled_product: Callable[..., Tensor] = _CompiledProduct.apply
_attach_gradient: Callable[..., Tensor] = _Gradient.apply
_attach_value: Callable[..., Tensor] = _Value.apply
solve_eagerly: Callable[..., Tensor] = _EagerValue.apply


def solve_traceably(
    scores: Tensor,
    operand: Any,
    orders: Any,
    numbers: Tensor,
    k: int,
    method: str,
    quantity: str,
    return_grad: bool,
) -> tuple[Tensor, Tensor]:
    """The value and, if asked, the gradient, under any transform or compiler."""
    if internals.in_nested_forward_mode():
        raise NotImplementedError(
            "torch would silently give 0 for forward mode within forward mode here, as in "
            "jacfwd(jacfwd(f)); use torch.func.hessian, jacfwd(jacrev(f)) or jacrev(jacfwd(f))"
        )
    value, grad = torch.ops.logesp.solve(scores.detach(), operand, orders, k, numbers, method, quantity)
    problem = operand, orders, numbers, k, method, quantity
    value = _attach_value(scores, value, grad, *problem)
    return value, _attach_gradient(scores, grad, *problem) if return_grad else grad


def is_plain(scores: Tensor) -> bool:
    """Whether the scores are a real tensor, under no transform, tracer or forward mode."""
    return not (
        torch.compiler.is_compiling()
        or type(scores) not in (Tensor, torch.nn.Parameter)
        or internals.under_transform()
        or internals.in_forward_mode()
        or internals.under_dispatch_mode()
        or torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
    )
