"""torch.export keeps only what a Function's forward does, so there the operators carry their own backward."""

from typing import Any

import torch
from torch import Tensor

from logesp._backends.derivatives import rules
from logesp._backends.torch import ops
from logesp._backends.torch.hessian import Product
from logesp._backends.torch.traceable import restored
from logesp._problem import Problem, Result


def solve_exported(method: str, problem: Problem) -> Result:
    """A learned τ or α is differentiated through the operator's ``numbers``."""
    arguments = ops.arguments_of(method, problem)
    if not problem.quantity.has_gradient:
        return torch.ops.logesp.evaluate_exported(*arguments), None
    value, grad = torch.ops.logesp.solve_exported(*arguments)
    return value, grad if problem.want_grad else None


def _save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    scores, operand, orders, ctx.k, numbers, ctx.method, ctx.quantity = inputs
    ctx.save_for_backward(
        output if isinstance(output, Tensor) else output[1], scores, operand, orders, numbers
    )
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, *incoming: Tensor | None) -> Any:
    """That of the value, and of the gradient if there is one."""
    saved, scores, operand, orders, numbers = ctx.saved_tensors
    learned = [*numbers.unbind(), None][:2] if ctx.needs_input_grad[ops.NUMBERS] else [None, None]
    arguments = scores, operand, orders, ctx.k, numbers.detach(), ctx.method, ctx.quantity
    ad, problem = restored(*learned, *arguments)
    in_scores, in_numbers = torch.zeros_like(scores), torch.zeros_like(numbers)
    for want_value, own in zip((True, False), incoming, strict=False):
        if own is not None:
            wanted = (number is not None for number in learned)
            part, *rest = rules.pull(ad, problem.changed(want_value=want_value), saved, own, *wanted)
            in_scores = in_scores + part
            if rest[0] is not None:
                in_numbers = in_numbers + torch.stack(rest[: len(numbers)]).to(numbers.device)
    return in_scores, None, None, None, in_numbers, None, None


for _name in ("solve", "evaluate"):
    torch.library.register_autograd(f"logesp::{_name}_exported", _backward, setup_context=_save)
torch.library.register_autograd(
    "logesp::hessian_product_exported", Product.backward, setup_context=Product.setup_context
)
