"""The Hessian's product under autograd. Only its derivative in the scores takes plain operations."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from logesp._backends.torch import ops
from logesp._backends.torch.context import is_exporting, is_unwatched, refuse_nested_forward_mode
from logesp._backends.torch.solve import at_least_float, hessian_product, plain_derivative
from logesp._problem import Problem


class Product(torch.autograd.Function):
    """Takes the arguments of the operator ``hessian_product``."""

    generate_vmap_rule = True

    @staticmethod
    def forward(*arguments: Any) -> Tensor:
        return torch.ops.logesp.hessian_product(*arguments)  # type: ignore[no-any-return]

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        scores, operand, orders, ctx.k, numbers, ctx.method, vector, ctx.quantity = inputs
        ctx.save_for_backward(scores, operand, orders, numbers, vector)
        ctx.save_for_forward(scores, operand, orders, numbers, vector)
        ctx.set_materialize_grads(False)

    @staticmethod
    def along_scores(ctx: Any, direction: Tensor) -> Tensor:
        if torch.compiler.is_compiling():  # Its thousands of plain operations would take minutes to compile.
            raise NotImplementedError(
                "third derivatives of F or the loss are available only outside torch.compile"
            )
        scores, operand, orders, numbers, vector = ctx.saved_tensors
        try:
            problem = ops.unpacked(scores, operand, orders, ctx.k, numbers, ctx.method, ctx.quantity)[1]
        except RuntimeError as error:  # The numbers cannot be read.
            raise NotImplementedError("third derivatives are not available under vmap over τ or α") from error
        unmasked = (torch.where(scores == -math.inf, 0.0, each) for each in (direction, vector))
        return plain_derivative(problem, *unmasked)

    @staticmethod
    def along_vector(ctx: Any, direction: Tensor) -> Tensor:
        scores, operand, orders, numbers, _ = ctx.saved_tensors
        return multiply(direction, scores, operand, orders, ctx.k, numbers, ctx.method, ctx.quantity)

    @staticmethod
    def backward(ctx: Any, incoming: Tensor | None) -> Any:
        grads: list[Tensor | None] = [None] * len(ctx.needs_input_grad)
        for place, derivative in ((0, Product.along_scores), (_VECTOR, Product.along_vector)):
            if incoming is not None and ctx.needs_input_grad[place]:
                grads[place] = derivative(ctx, incoming)
        return tuple(grads)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        pairs = (tangents[0], Product.along_scores), (tangents[_VECTOR], Product.along_vector)
        return sum(derivative(ctx, tangent) for tangent, derivative in pairs if tangent is not None)


#: The place of the vector among those arguments.
_VECTOR = 6
_apply: Callable[..., Tensor] = Product.apply


def multiply(vector: Tensor, *arguments: Any) -> Tensor:
    """Under any transform or compiler. It takes the arguments of the operator ``solve``."""
    refuse_nested_forward_mode()
    apply = torch.ops.logesp.hessian_product_exported if is_exporting() else _apply
    return apply(*arguments[:_VECTOR], at_least_float(vector), *arguments[_VECTOR:])


def multiply_eagerly(method: str, problem: Problem, vector: Tensor) -> Tensor:
    """With no operator or Function in between, where nothing is watching."""
    scores = problem.rows
    if is_unwatched(scores, vector) and problem.quantity.hessian:
        return hessian_product(method, problem, vector)
    return multiply(vector.reshape(-1, scores.shape[-1]), *ops.arguments_of(method, problem)).view(
        scores.shape
    )
