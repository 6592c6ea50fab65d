"""The arithmetic on a matrix of rows: value and gradient by any method, and Hessian-vector products.

Autograd and the operators see three tensors: the scores, the quantity's operand if it has one, and the
orders if there is a k for each row.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from logesp import _dispatch, _validate
from logesp._backends.torch import cupy_bridge, internals
from logesp._method import Array
from logesp._quantities import QUANTITIES, Query


class Settings(NamedTuple):
    """The arguments that are not tensors. ``k`` is unused where there is a tensor of orders."""

    quantity: str
    k: int
    tau: float
    parameters: tuple[float, ...]
    method: str


def _query(n: int, operand: Tensor | None, orders: Tensor | None, settings: Settings) -> Query:
    quantity = QUANTITIES[settings.quantity]
    k = settings.k if orders is None else _validate.orders(orders, n, quantity.lowest_k)
    return Query(quantity, k, settings.tau, (operand,) if quantity.operands else (), settings.parameters)


def solve(
    scores: Tensor, operand: Tensor | None, orders: Tensor | None, settings: Settings, want_grad: bool
) -> tuple[Tensor, Tensor | None]:
    """Value and gradient of real tensors that carry no graph."""
    method, n = settings.method, scores.shape[1]
    arrays, query = _dispatch.find(method).device.arrays, _query(n, operand, orders, settings)
    # Apple's GPUs have no float64, in which the torch method works.
    if (arrays == "torch" and not scores.is_mps) or (arrays == "cupy" and scores.is_cuda):
        if operand is not None and operand.is_cpu:
            query.moved(Tensor.numpy).check_operands(n)
        query = query.moved(lambda tensor: tensor.to(scores.device, non_blocking=True))
        return (_dispatch.solve if arrays == "torch" else cupy_bridge.solve)(method, scores, query, want_grad)
    query = query.moved(_to_host)
    query.check_operands(n)
    value, grad = _dispatch.solve_from_host(method, _to_host(scores), query, want_grad)
    return _from_host(value, scores), grad if grad is None else _from_host(grad, scores)


def _to_host(tensor: Tensor) -> Array:
    return tensor.numpy(force=True)


def _from_host(array: Array, like: Tensor) -> Tensor:
    tensor = torch.from_numpy(array)
    return tensor if like.is_cpu else tensor.to(like.device)


def hessian_product(
    scores: Tensor, operand: Tensor | None, orders: Tensor | None, settings: Settings, vector: Tensor
) -> Tensor:
    """The Hessian of each row times a vector, in O(nk) and itself differentiable to any order.

    The Hessian is symmetric, so this is one reverse pass over the gradient in plain operations.
    """
    if scores.is_mps:
        return hessian_product(scores.cpu(), operand, orders, settings, vector.cpu()).to(scores.device)
    query = _query(scores.shape[1], operand, orders, settings).moved(lambda tensor: tensor.to(scores.device))

    def gradient(rows: Tensor) -> Tensor:
        return _dispatch.solve("torch", rows, query, True)[1]  # type: ignore[return-value]

    if internals.under_transform():
        return torch.func.vjp(gradient, scores)[1](vector)[0]  # type: ignore[no-any-return]
    # torch.func would refuse to run under saved-tensor hooks, such as those of save_on_cpu.
    rows, vector = scores.clone(), vector.clone()  # These require grad only if a graph is being built.
    keep_graph = rows.requires_grad or vector.requires_grad
    with torch.enable_grad():
        grad = gradient(rows if rows.requires_grad else rows.requires_grad_())
    if not grad.requires_grad:  # τ = 0
        return vector * 0
    return torch.autograd.grad(grad, rows, vector, create_graph=keep_graph)[0]
