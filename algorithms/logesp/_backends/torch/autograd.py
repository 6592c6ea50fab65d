"""Derivatives for results that were computed out of autograd's sight.

The derivative of the value is the gradient that the method already gave. The derivative of that
gradient is the Hessian's product, in ``hessian``.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from logesp._backends.torch import internals, ops
from logesp._backends.torch.context import is_differentiated, is_plain, refuse_nested_forward_mode
from logesp._backends.torch.hessian import multiply, multiply_eagerly
from logesp._backends.torch.solve import HALVES, Settings, solve
from logesp._method import ANY_LAYOUT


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
        return multiply(scores, operand, orders, ctx.k, numbers, ctx.method, vector, ctx.quantity)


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
        return _attach_gradient(*saved, ctx.k, ctx.method, ctx.quantity) if is_differentiated() else saved[1]

    @staticmethod
    def backward(ctx: Any, weight: Tensor) -> Any:
        return weight[:, None] * _Value.gradient(ctx), *[None] * 8

    @staticmethod
    def jvp(ctx: Any, vector: Tensor, *unused: Any) -> Tensor:
        grad = _Value.gradient(ctx)
        return (vector.to(grad.dtype) * grad).sum(-1)


class _EagerValue(torch.autograd.Function):
    """The value in an ordinary training step, at half the overhead of ``_Value``.

    In half precision the backward pass finds the gradient itself. One that was saved would be rounded twice,
    and in float16 would underflow before a loss's scale could lift it.
    """

    @staticmethod
    def forward(ctx: Any, scores: Tensor, problem: tuple[Any, Any, Settings]) -> Tensor:
        want_grad = ANY_LAYOUT if scores.ndim > 2 else scores.dtype not in HALVES
        value, grad = solve(scores.detach(), *problem, want_grad)
        ctx.save_for_backward(scores, grad, *problem[:2])
        ctx.settings = problem[2]
        return value.clone()

    @staticmethod
    def backward(ctx: Any, weight: Tensor) -> Any:
        scores, grad, operand, orders = ctx.saved_tensors
        if grad is None:
            if is_plain(weight) and not (is_differentiated() or internals.is_batched(weight)):
                return solve(scores.detach(), operand, orders, ctx.settings, True, weight)[1], None
            scores = scores.float()
            grad = solve(scores.detach(), operand, orders, ctx.settings, True)[1]
        if torch.is_grad_enabled():
            quantity, k, _, _, method = ctx.settings
            grad = _attach_gradient(
                scores, grad, operand, orders, ops.pack(ctx.settings), k, method, quantity
            )
        weight = weight.reshape(*grad.shape[:-1], 1)
        # Unless it is needed again, the saved gradient is scaled where it lies: no second array to fill.
        spent = internals.may_overwrite_saved_tensors(weight) and not is_differentiated()
        return grad.mul_(weight) if spent else grad * weight, None


class _EagerGradient(torch.autograd.Function):
    """The gradient alone in an ordinary training step. Nothing is copied, and only the scores are kept."""

    @staticmethod
    def forward(ctx: Any, scores: Tensor, problem: tuple[Any, Any, Settings]) -> Any:
        ctx.save_for_backward(scores, *problem[:2])
        ctx.settings = problem[2]
        return solve(scores.detach(), *problem, True)[1]

    @staticmethod
    def backward(ctx: Any, vector: Tensor) -> Any:
        scores, operand, orders = ctx.saved_tensors
        return multiply_eagerly(scores, operand, orders, ctx.settings, vector), None


gradient_eagerly: Callable[..., Tensor] = _EagerGradient.apply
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
    refuse_nested_forward_mode()
    value, grad = torch.ops.logesp.solve(scores.detach(), operand, orders, k, numbers, method, quantity)
    problem = operand, orders, numbers, k, method, quantity
    value = _attach_value(scores, value, grad, *problem)
    return value, _attach_gradient(scores, grad, *problem) if return_grad else grad
