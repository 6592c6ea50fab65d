"""torch.export keeps only what a Function's forward does, so there the operators carry their own backward."""

from typing import Any

import torch
from torch import Tensor

from logesp._backends.torch.hessian import Product, multiply


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    scores, operand, orders, ctx.k, ctx.numbers, ctx.method, ctx.quantity = inputs
    ctx.save_for_backward(scores, operand, orders, output[1])
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, weight: Tensor | None, vector: Tensor | None) -> Any:
    scores, operand, orders, grad = ctx.saved_tensors
    total = torch.zeros_like(grad) if weight is None else weight[:, None] * grad
    if vector is not None:
        total = total + multiply(
            vector, scores, operand, orders, ctx.k, ctx.numbers, ctx.method, ctx.quantity
        )
    return total, *[None] * 6


solve_exported = torch.ops.logesp.solve_exported
torch.library.register_autograd("logesp::solve_exported", _backward, setup_context=_save)
torch.library.register_autograd(
    "logesp::hessian_product_exported", Product.backward, setup_context=Product.setup_context
)
