"""The arithmetic on a matrix of rows: value and gradient by any method, and Hessian-vector products.

Autograd and the operators see three tensors: the scores, the quantity's operand if it has one, and the
orders if there is a k for each row.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from logesp import _dispatch, _validate
from logesp._backends.torch import cupy_bridge, internals
from logesp._method import Array
from logesp._quantities import LOG_PROB, QUANTITIES, F, Quantity, Query

HALVES = (torch.float16, torch.bfloat16)


class Settings(NamedTuple):
    """The arguments that are not tensors. ``k`` is unused where there is a tensor of orders."""

    quantity: str
    k: int
    tau: float
    parameters: tuple[float, ...]
    method: str


def at_least_float(tensor: Tensor) -> Tensor:
    """Half precision is left as it is only on the shortest ways to the CUDA kernels."""
    return tensor.float() if tensor.dtype in HALVES else tensor


def lacks_float64(tensor: Tensor) -> bool:
    """Whether its device does, as Apple's GPUs and some of Intel's do."""
    return tensor.is_mps or (tensor.is_xpu and not torch.xpu.get_device_properties(tensor.device).has_fp64)


def _query(
    quantity: Quantity, n: int, operands: tuple[Any, ...], orders: Tensor | None, settings: Settings
) -> Query:
    k = settings.k if orders is None else _validate.orders(_host_orders(orders), n, quantity.lowest_k)
    return Query(
        quantity, k, settings.tau, tuple([each for each in operands if each is not None]), settings.parameters
    )


def _host_orders(orders: Tensor) -> Any:
    # Under a transform a tensor has no memory to share, but can still be listed.
    return listed(orders) if internals.under_transform() else _to_host(orders)


def listed(numbers: Tensor) -> list[Any]:
    try:
        return numbers.tolist()
    except RuntimeError:  # Under a transform, torch 2.7 gives them only one by one.
        return [number.item() for number in numbers]


def solve(
    scores: Tensor,
    operand: Tensor | None,
    orders: Tensor | None,
    settings: Settings,
    want_grad: bool,
    factors: Tensor | None = None,
) -> tuple[Tensor, Tensor | None]:
    """Value and gradient of real tensors that carry no graph."""
    query = _query(QUANTITIES[settings.quantity], scores.shape[-1], (operand,), orders, settings)
    return _solve(
        settings.method, scores, query if factors is None else query._replace(factors=factors), want_grad
    )


def hessian_product(
    scores: Tensor, operand: Tensor | None, orders: Tensor | None, settings: Settings, vector: Tensor
) -> Tensor:
    """The Hessian of each row times a vector, for real tensors that carry no graph."""
    quantity, method = QUANTITIES[settings.quantity].hessian, settings.method
    assert quantity is not None
    # Array code follows if there is an operand, and a tangent may have a dtype of its own.
    if operand is not None or vector.dtype != scores.dtype:
        scores = at_least_float(scores)
        vector = vector.to(scores.dtype)
    if settings.quantity == LOG_PROB.name:
        return _of_log_prob(hessian_product, scores, operand, settings, vector)
    if operand is not None and scores.ndim > 2:  # The loss's product is put together in array code.
        rows, flat = scores.flatten(0, 1), vector.flatten(0, 1)
        return hessian_product(rows, operand, orders, settings, flat).view(scores.shape)
    return _solve(
        method, scores, _query(quantity, scores.shape[-1], (operand, vector), orders, settings), False
    )[0]


def _of_log_prob(of_f: Any, scores: Tensor, chosen: Any, settings: Settings, *vectors: Tensor) -> Tensor:
    """Past the first, the derivatives of log P(A) are those of −F/τ; or 0, if A holds a masked score."""
    orders = torch.ones(len(chosen), dtype=torch.int64) if chosen.is_meta else (chosen != 0).sum(1)
    derivative = of_f(scores, None, orders, settings._replace(quantity=F.name), *vectors)
    # Two factors, since 1/τ may overflow where the derivative is 0.
    root = min(settings.tau**-0.5, torch.finfo(scores.dtype).max) if settings.tau else 0.0
    is_impossible = ((chosen != 0).to(scores.device) & (scores == -math.inf)).any(1, keepdim=True)
    return torch.where(is_impossible, 0.0, derivative * -root * root)


def _solve(method: str, scores: Tensor, query: Query, want_grad: bool) -> tuple[Tensor, Tensor | None]:
    is_fused, n = cupy_bridge.serves(method, scores), scores.shape[-1]
    method = "cupy" if is_fused else "torch" if method == "auto" and not scores.is_cpu else method
    # The torch method works in float64.
    if is_fused or (_dispatch.record_of(method).device.arrays == "torch" and not lacks_float64(scores)):
        if query.operands and query.operands[0].is_cpu:
            query.check_operands(n, _to_host)
        # A copy to the host must be waited for.
        query = query.moved(lambda tensor: tensor.to(scores.device, non_blocking=not scores.is_cpu))
        return (cupy_bridge.solve if is_fused else _dispatch.solve)(method, scores, query, want_grad)
    query = query.moved(_to_host)
    query.check_operands(n)
    value, grad = _dispatch.solve_from_host(method, _to_host(scores), query, want_grad)
    return _from_host(value, scores), grad if grad is None else _from_host(grad, scores)


def _to_host(tensor: Tensor) -> Array:
    return tensor.numpy(force=True)


def _from_host(array: Array, like: Tensor) -> Tensor:
    tensor = torch.from_numpy(array)
    return tensor if like.is_cpu else tensor.to(like.device)


def plain_derivative(
    scores: Tensor, operand: Tensor | None, orders: Tensor | None, settings: Settings, *vectors: Tensor
) -> Tensor:
    """The gradient's derivative along each vector in turn, in O(nk) and itself differentiable to any order.

    Such derivatives are symmetric, so each is one reverse pass over the last, in plain operations.
    """
    if settings.quantity == LOG_PROB.name:
        return _of_log_prob(plain_derivative, scores, operand, settings, *vectors)
    if lacks_float64(scores):
        on_cpu = (vector.cpu() for vector in vectors)
        return plain_derivative(scores.cpu(), operand, orders, settings, *on_cpu).to(scores.device)
    n = scores.shape[-1]
    query = _query(QUANTITIES[settings.quantity], n, (operand,), orders, settings)
    query = query.moved(lambda tensor: tensor.to(scores.device))

    def derivative(rows: Tensor, along: tuple[Tensor, ...]) -> Tensor:
        if along:
            return _pulled_back(lambda each: derivative(each, along[1:]), rows, along[0])
        grad: Tensor = _dispatch.solve("torch", rows.reshape(-1, n), query, True)[1]  # type: ignore[assignment]
        return grad.reshape(rows.shape)

    return derivative(scores, vectors)


def _pulled_back(gradient: Callable[[Tensor], Tensor], scores: Tensor, vector: Tensor) -> Tensor:
    if internals.under_transform():
        return torch.func.vjp(gradient, scores)[1](vector)[0]  # type: ignore[no-any-return]
    # torch.func would refuse to run under saved-tensor hooks, such as those of save_on_cpu.
    rows, vector = scores.clone(), vector.clone()  # These require grad only if a graph is being built.
    keep_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        grad = gradient(rows if rows.requires_grad else rows.requires_grad_())
    if not grad.requires_grad:  # τ = 0
        return vector * 0
    return torch.autograd.grad(grad, rows, vector, create_graph=keep_graph, materialize_grads=True)[0]
