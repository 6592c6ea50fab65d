"""The backward pass of an ordinary training step, at the least cost in time and memory.

The derivative of the value is the gradient that the method already gave, and the derivative of that gradient
is the Hessian's product. The Function of ``traceable`` has twice the overhead, and overwrites nothing.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from logesp import _dispatch
from logesp._backends.torch import cupy_bridge, internals, ops
from logesp._backends.torch.context import is_differentiated, is_plain
from logesp._backends.torch.hessian import multiply_eagerly
from logesp._backends.torch.solve import HALVES, at_least_float, solve
from logesp._backends.torch.traceable import attach
from logesp._problem import IGNORED, Problem, Result

#: Up to this many rows, Python's own arithmetic on a list is quicker than one call of torch.
SMALL_BATCH = 128
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


class _Save(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: Tensor) -> Tensor:
        ctx.save_for_backward(scores)
        return scores.new_empty(0)


class _Held:
    """Scores that are saved apart, so that autograd checks them for changes only if they are needed."""

    def __init__(self, scores: Tensor) -> None:
        self._owner = _save(scores)

    def unless_modified(self) -> Tensor | None:
        try:
            return self._owner.grad_fn.saved_tensors[0]  # type: ignore[no-any-return]
        except RuntimeError:
            return None


class _Eager(torch.autograd.Function):
    """The value, the sum of the values, or the gradient alone.

    A gradient in half precision is found again if it is to be scaled. The saved one would be rounded twice,
    and in float16 would have underflowed before a loss's scale could lift it. A GPU does not even save it.
    Only a sum of losses in bfloat16 takes that second rounding, which spares a training step a second solve.
    """

    @staticmethod
    def forward(ctx: Any, scores: Tensor, method: str, problem: Problem, held: _Held | None) -> Any:
        keeps_grad = problem.want_value and not (
            scores.dtype in HALVES and cupy_bridge.serves(method, scores)
        )
        keeps_layout = scores.ndim > 2 or bool(problem.divisor)
        value, grad = solve(
            method, problem.changed(want_grad=True, keeps_layout=keeps_layout) if keeps_grad else problem
        )
        orders = None if isinstance(problem.k, int) else problem.k
        ctx.save_for_backward(
            grad if keeps_grad else None, scores if held is None else None, orders, *problem.operands
        )
        # The tensors are left out, so that autograd can free them.
        ctx.problem = Problem(
            problem.quantity, None, problem.k if orders is None else None, problem.tau, alpha=problem.alpha
        )
        ctx.method, ctx.want_value, ctx.divisor, ctx.held = method, problem.want_value, problem.divisor, held
        if not problem.want_value:
            return grad
        return _divided_sum(value, problem.divisor) if problem.divisor else value.clone()

    @staticmethod
    def saved_problem(ctx: Any, scores: Any, orders: Tensor | None, *operands: Tensor) -> Problem:
        """Its rows are None if they were held, and have been modified."""
        problem: Problem = ctx.problem
        scores = scores if ctx.held is None else ctx.held.unless_modified()
        return problem.with_arrays(scores, operands, k=problem.k if orders is None else orders)

    @staticmethod
    def backward(ctx: Any, incoming: Tensor) -> Any:
        grad, *saved = ctx.saved_tensors
        if not ctx.want_value:
            return multiply_eagerly(ctx.method, _Eager.saved_problem(ctx, *saved), incoming), None, None, None
        is_direct = is_plain(incoming) and not (torch.is_grad_enabled() or internals.is_batched(incoming))
        is_last = internals.may_overwrite_saved_tensors(incoming) and (is_direct or not is_differentiated())
        if is_direct and is_last and ctx.divisor and incoming.item() == 1:
            ctx.held = None
            return grad, None, None, None
        if ctx.divisor and ctx.problem.quantity.unless_ignored and not (is_direct and incoming.isfinite()):
            incoming = torch.where(saved[-1] == IGNORED, 0.0, incoming)  # Their gradient stays 0.
        found_again = (torch.float16,) if ctx.divisor else HALVES
        if grad is None or grad.dtype in found_again or torch.is_grad_enabled():
            problem = _Eager.saved_problem(ctx, *saved).changed(want_grad=True)
            if problem.rows is not None and is_direct:
                if is_last and grad is not None:
                    ctx.held, _ = None, grad.set_()  # This frees it, to make room.
                return _scaled_gradient(ctx.method, problem, incoming / (ctx.divisor or 1)), None, None, None
            if problem.rows is not None:
                grad = _differentiable_gradient(ctx.method, problem, None if ctx.divisor else grad)
                grad = grad / ctx.divisor if ctx.divisor else grad
            elif torch.is_grad_enabled():
                raise RuntimeError(
                    "a second derivative of the loss needs its input, which was modified in place"
                )
        incoming = incoming.reshape(*grad.shape[:-1], 1) if incoming.ndim else incoming
        if not is_last:
            return grad * incoming, None, None, None
        # It is not needed again, so it is scaled where it lies: no second array to fill.
        ctx.held = None
        return grad.mul_(incoming), None, None, None


def _scaled_gradient(method: str, problem: Problem, factors: Tensor) -> Any:
    factors = factors.expand(problem.rows.shape[:-1].numel())
    return solve(method, problem.changed(factors=factors, keeps_layout=problem.rows.ndim > 2))[1]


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
    grad = solve(method, problem)[1] if grad is None or grad.dtype in HALVES else grad
    if not torch.is_grad_enabled():
        return grad  # type: ignore[no-any-return]
    return attach(None, grad.reshape(-1, shape[-1]), None, None, *ops.arguments_of(method, problem)).view(
        shape
    )


_apply: Callable[..., Tensor] = _Eager.apply
_save: Callable[..., Any] = _Save.apply


def solve_eagerly(method: str, problem: Problem) -> Result:
    """A caller may overwrite images, or scores in half precision on the CPU, before the backward pass."""
    rows, held = problem.rows, None
    if problem.divisor and not (
        _dispatch.record_of(method).takes_divisor and problem.tau <= _dispatch.HUGE_TAU
    ):
        problem = problem.changed(divisor=None, labels=problem.labels.clone())  # A caller may reuse them.
    if rows.ndim > 2 or (rows.dtype in HALVES and rows.is_cpu):
        # The modules' loss is spared a copy of its logits, unless it would rob a second derivative of them.
        quantity = problem.quantity
        if (problem.divisor and not quantity.unless_ignored) or (quantity.is_summed and rows.ndim == 2):
            held = _Held(rows)
        else:
            problem = problem.changed(rows=rows.clone())
    result = _apply(problem.rows, method, problem, held)
    return (result, None) if problem.want_value else (None, result)
