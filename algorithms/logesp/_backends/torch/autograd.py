"""Derivatives for results that were computed out of autograd's sight.

The derivative of the value is the gradient that the method already gave. The derivative of that gradient is
the Hessian's product, in ``hessian``. One Function would do, but that which transforms and the compiler can
follow has twice the overhead.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from logesp._backends.torch import internals, ops
from logesp._backends.torch.context import is_differentiated, is_plain, refuse_nested_forward_mode
from logesp._backends.torch.hessian import multiply, multiply_eagerly
from logesp._backends.torch.solve import HALVES, at_least_float, solve
from logesp._problem import Problem

#: Up to this many rows, Python's own arithmetic on a list is quicker than one call of torch.
SMALL_BATCH = 128
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


class _Traceable(torch.autograd.Function):
    """Passes on the value, or without one the gradient, as a function of the operators' arguments."""

    generate_vmap_rule = True

    @staticmethod
    def forward(value: Tensor | None, grad: Tensor, *arguments: Any) -> Tensor:
        return (grad if value is None else value).clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        value, grad, scores, operand, orders, ctx.k, numbers, ctx.method, ctx.quantity = inputs
        saved = None if value is None else grad, scores, operand, orders, numbers
        ctx.save_for_backward(*saved)
        ctx.save_for_forward(*saved)

    @staticmethod
    def derivative(ctx: Any, vector: Tensor, is_backward: bool) -> Tensor:
        grad, scores, operand, orders, numbers = ctx.saved_tensors
        arguments = scores, operand, orders, ctx.k, numbers, ctx.method, ctx.quantity
        if grad is None:
            return multiply(vector, *arguments)
        grad = _attach(None, grad, *arguments) if is_differentiated() else grad
        return vector[:, None] * grad if is_backward else (vector.to(grad.dtype) * grad).sum(-1)

    @staticmethod
    def backward(ctx: Any, incoming: Tensor) -> Any:
        return None, None, _Traceable.derivative(ctx, incoming, True), *[None] * 6

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        return _Traceable.derivative(ctx, tangents[2], False)


class _Eager(torch.autograd.Function):
    """The value, the sum of the values, or the gradient alone, in an ordinary training step.

    In half precision the backward pass finds the gradient itself. One that was saved would be rounded twice,
    and in float16 would underflow before a loss's scale could lift it.
    """

    @staticmethod
    def forward(ctx: Any, scores: Tensor, method: str, problem: Problem) -> Any:
        keeps_grad, is_stack = problem.want_value and scores.dtype not in HALVES, scores.ndim > 2
        if keeps_grad:
            problem = problem.changed(want_grad=True, keeps_layout=is_stack or bool(problem.divisor))
        value, grad = solve(method, problem)
        # A caller may go on to overwrite images. Of a sum, only a second derivative needs them.
        ctx.images = (scores, internals.version(scores)) if is_stack and problem.divisor else None
        orders = None if isinstance(problem.k, int) else problem.k
        ctx.save_for_backward(
            grad if keeps_grad else None, None if ctx.images else scores, orders, *problem.operands
        )
        # The tensors are left out, so that autograd can free them.
        ctx.problem = Problem(
            problem.quantity, None, problem.k if orders is None else None, problem.tau, alpha=problem.alpha
        )
        ctx.method, ctx.want_value, ctx.divisor = method, problem.want_value, problem.divisor
        if not problem.want_value:
            return grad
        return _divided_sum(value, problem.divisor) if problem.divisor else value.clone()

    @staticmethod
    def saved_problem(ctx: Any, scores: Any, orders: Tensor | None, *operands: Tensor) -> Problem:
        if ctx.images and internals.version(scores := ctx.images[0]) != ctx.images[1]:
            raise RuntimeError("a second derivative of the loss needs its input, which was modified in place")
        problem: Problem = ctx.problem
        return problem.with_arrays(scores, operands, k=problem.k if orders is None else orders)

    @staticmethod
    def backward(ctx: Any, incoming: Tensor) -> Any:
        grad, *saved = ctx.saved_tensors
        if not ctx.want_value:
            return multiply_eagerly(ctx.method, _Eager.saved_problem(ctx, *saved), incoming), None, None
        is_unwatched = is_plain(incoming) and not torch.is_grad_enabled()
        if grad is None or torch.is_grad_enabled():
            problem = _Eager.saved_problem(ctx, *saved).changed(want_grad=True)
            if is_unwatched and not internals.is_batched(incoming):
                return solve(ctx.method, problem.changed(factors=incoming))[1], None, None
            grad = _differentiable_gradient(ctx.method, problem, None if ctx.divisor else grad)
            grad = grad / ctx.divisor if ctx.divisor else grad
        if not ctx.divisor:
            incoming = incoming.reshape(*grad.shape[:-1], 1)
        if not (
            internals.may_overwrite_saved_tensors(incoming) and (is_unwatched or not is_differentiated())
        ):
            return grad * incoming, None, None
        # It is not needed again, so it is scaled where it lies: no second array to fill.
        ctx.images = None
        return (
            grad if ctx.divisor and is_unwatched and incoming.item() == 1 else grad.mul_(incoming),
            None,
            None,
        )


def _divided_sum(values: Tensor, divisor: float) -> Tensor:
    """Added up in double, and rounded once."""
    is_small = values.shape[0] <= SMALL_BATCH
    quotient = (sum(values.tolist()) if is_small else values.sum(dtype=torch.float64).item()) / divisor
    if values.dtype == torch.float64:
        return torch.from_numpy(np.array(quotient))
    return torch.from_numpy(np.array(math.inf if quotient > _LARGEST_FLOAT32 else quotient, np.float32))


def _differentiable_gradient(method: str, problem: Problem, grad: Any) -> Tensor:
    """It is found again if none is given."""
    shape, problem = problem.rows.shape, problem.changed(rows=at_least_float(problem.rows))
    grad = solve(method, problem)[1] if grad is None else grad
    if not torch.is_grad_enabled():
        return grad  # type: ignore[no-any-return]
    return _attach(None, grad.reshape(-1, shape[-1]), *ops.arguments_of(method, problem)).view(shape)


_attach: Callable[..., Tensor] = _Traceable.apply
solve_eagerly: Callable[[Tensor, str, Problem], Tensor] = _Eager.apply


def solve_traceably(want_grad: bool, scores: Tensor, *others: Any) -> tuple[Tensor, Tensor]:
    """The value and, if asked, the gradient of an operator's arguments, under any transform or compiler."""
    refuse_nested_forward_mode()
    value, grad = torch.ops.logesp.solve(scores.detach(), *others)
    value = _attach(value, grad, scores, *others)
    return value, _attach(None, grad, scores, *others) if want_grad else grad
