"""The shared rules of differentiation, attached to a kernel's results under any transform or compiler.

Everything here takes a learned τ and α, each None if it is fixed, and then the arguments of an operator.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from logesp import _dispatch
from logesp._backends.derivatives import rules, temperature
from logesp._backends.derivatives.autodiff import Autodiff
from logesp._backends.torch import cupy_bridge, ops
from logesp._backends.torch.context import (
    is_differentiated,
    is_plain,
    is_unwatched,
    refuse_nested_forward_mode,
)
from logesp._backends.torch.hessian import multiply_eagerly
from logesp._backends.torch.solve import lacks_float64, solve
from logesp._problem import Problem, Result
from logesp._quantities import QUANTITIES


def fixed(number: Any) -> Any:
    """The value of τ or α, without its derivatives."""
    if not isinstance(number, Tensor):
        return number
    return 1.0 if number.is_meta else number.item() if is_plain(number) else number.detach().cpu()


class _Autograd(Autodiff):
    xp = torch

    def __init__(self, method: str, tau: Tensor | None, alpha: Tensor | None) -> None:
        self.method, self.tau, self.alpha = method, tau, alpha

    def _split(self, problem: Problem) -> tuple[Problem, Any, Any]:
        """With its numbers fixed; and those of them that are learned."""
        tau, alpha = (
            own if own is number else None
            for own, number in ((self.tau, problem.tau), (self.alpha, problem.alpha))
        )
        return problem.changed(tau=fixed(problem.tau), alpha=fixed(problem.alpha)), tau, alpha

    def has_kernel(self, problem: Problem) -> bool:
        rows = problem.rows
        if self.tau is not None or not is_unwatched(rows, *problem.operands):
            return False
        method = "cupy" if cupy_bridge.serves(self.method, rows) else self.method if rows.is_cpu else "torch"
        return hasattr(_dispatch.kernels_of(method), problem.quantity.name)

    def solve(self, problem: Problem) -> Result:
        problem, tau, alpha = self._split(problem)
        if tau is None and alpha is None and is_unwatched(problem.rows):
            return solve(self.method, problem)
        return solve_traceably(problem.want_grad, tau, alpha, *ops.arguments_of(self.method, problem))

    def hessian_times(self, problem: Problem, vector: Tensor) -> Tensor:
        """The kernel sees only the values of τ and α. Their derivatives enter by a step of length 0."""
        own, *learned = self._split(problem.changed(want_value=False))
        if all(number is None for number in learned):
            return multiply_eagerly(self.method, own, vector)
        steps = (None if number is None else number - number.detach() for number in learned)
        rows = problem.rows + temperature.step(self, problem.changed(want_value=False), *steps)
        product = multiply_eagerly(self.method, own.changed(rows=rows), vector)
        for _ in range(2 - problem.quantity.degree):
            product = self.stretched(product, problem.tau)
        return product

    def constant(self, array: Tensor) -> Tensor:
        return array.detach()

    def number(self, tau: Any) -> Tensor:
        if isinstance(tau, Tensor):
            return self.wide(tau)
        return torch.tensor(tau, dtype=torch.float64, device="cpu")

    def wide(self, array: Tensor) -> Tensor:
        return array if lacks_float64(array) else array.double()

    def like(self, array: Tensor, rows: Tensor) -> Tensor:
        return array.to(rows.dtype).to(rows.device)

    def at_labels(self, problem: Problem, array: Tensor) -> Tensor:
        return array.gather(1, _places(problem))

    def with_labels(self, problem: Problem, array: Tensor, column: Any) -> Tensor:
        places = _places(problem)
        return array.scatter(1, places, column.expand(places.shape) if isinstance(column, Tensor) else column)

    def clamped(self, array: Tensor, low: Any, high: Any) -> Tensor:
        return array.clamp_(low, high) if is_unwatched(array) else array.clamp(low, high)


def _places(problem: Problem) -> Tensor:
    """On a device a label may be out of range, and its row is then NaN already."""
    rows, labels = problem.rows, problem.labels
    return labels.to(rows.device).clamp(0, rows.shape[1] - 1)[:, None]  # type: ignore[no-any-return]


def restored(tau: Any, alpha: Any, *arguments: Any) -> tuple[Autodiff, Problem]:
    """For the rules. τ and α are tensors only where they must be, since arithmetic on floats is quicker."""
    tau, alpha = (tau, alpha) if is_differentiated() else (None, None)
    numbers = arguments[ops.NUMBERS]
    method, problem = ops.problem_of(numbers.tolist() if is_plain(numbers) else numbers.unbind(), *arguments)
    learned = {name: number for name, number in (("tau", tau), ("alpha", alpha)) if number is not None}
    return _Autograd(method, tau, alpha), problem.changed(**learned)


class _Traceable(torch.autograd.Function):
    """Passes on the value, or without one the gradient. That is None if the kernel gives none."""

    generate_vmap_rule = True

    @staticmethod
    def forward(value: Tensor | None, grad: Tensor, *arguments: Any) -> Tensor:
        return (grad if value is None else value).clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        value, grad, tau, alpha, scores, operand, orders, ctx.k, numbers, ctx.method, ctx.quantity = inputs
        ctx.want_value, ctx.has_gradient = value is not None, grad is not None
        saved = (grad if ctx.want_value else None) if ctx.has_gradient else value
        ctx.save_for_backward(saved, tau, alpha, scores, operand, orders, numbers)
        ctx.save_for_forward(saved, tau, alpha, scores, operand, orders, numbers)

    @staticmethod
    def for_rules(ctx: Any) -> tuple[Autodiff, Problem, Any]:
        saved, *leading, numbers = ctx.saved_tensors
        arguments = *leading, ctx.k, numbers, ctx.method, ctx.quantity
        if saved is not None and is_differentiated():
            saved = attach(None, saved, *arguments) if ctx.has_gradient else attach(saved, None, *arguments)
        ad, problem = restored(*arguments)
        return ad, problem.changed(want_value=ctx.want_value), saved

    @staticmethod
    def backward(ctx: Any, incoming: Tensor) -> Any:
        in_scores, *in_numbers = rules.pull(*_Traceable.for_rules(ctx), incoming, *ctx.needs_input_grad[2:4])
        return None, None, *in_numbers, in_scores, *[None] * 6

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        ad, problem, saved = _Traceable.for_rules(ctx)
        d_tau, d_alpha, direction = tangents[2:5]
        return rules.push(ad, problem, saved, direction.to(problem.rows.dtype), d_tau, d_alpha)  # type: ignore[no-any-return]


class _Untraceable(torch.autograd.Function):
    """The same in torch's older style, which has half the overhead. Nothing else holds the gradient."""

    @staticmethod
    def forward(ctx: Any, value: Tensor | None, grad: Tensor, *arguments: Any) -> Tensor:
        _Traceable.setup_context(ctx, (value, grad, *arguments), None)
        return grad.detach() if value is None else value.clone()

    backward = staticmethod(_Traceable.backward)


attach: Callable[..., Tensor] = _Traceable.apply
attach_eagerly: Callable[..., Tensor] = _Untraceable.apply


def solve_traceably(want_grad: bool, tau: Any, alpha: Any, scores: Tensor, *others: Any) -> Result:
    """The value and, if asked, the gradient."""
    refuse_nested_forward_mode()
    if QUANTITIES[others[-1]].has_gradient:
        value, grad = torch.ops.logesp.solve(scores.detach(), *others)
    else:
        value, grad = torch.ops.logesp.evaluate(scores.detach(), *others), None
    arguments = tau, alpha, scores, *others
    return attach(value, grad, *arguments), attach(None, grad, *arguments) if want_grad else None


def multiply_traceably(vector: Tensor, *arguments: Any) -> Tensor:
    """The Hessian's product."""
    ad, problem = restored(*arguments)
    return ad.hessian_times(problem, vector)  # type: ignore[no-any-return]
