"""The arithmetic on a matrix of rows: value and gradient by any method, and Hessian-vector products."""

from typing import NamedTuple

import torch
from torch import Tensor

from logesp import _dispatch as _catalog
from logesp import _validate
from logesp._backends import numpy as _numpy_front
from logesp._backends.torch import cupy_bridge
from logesp._rows import Task


class Request(NamedTuple):
    """The arguments that are not one a row. ``k`` is unused where there is a tensor of orders."""

    k: int
    tau: float
    alpha: float
    method: str


def _task(n: int, labels: object, orders: Tensor | None, request: Request) -> Task:
    k = request.k if orders is None else _validate.orders(orders, n, lowest=0 if labels is None else 1)
    return Task(k, request.tau, labels, request.alpha)


def solve(
    scores: Tensor, labels: Tensor | None, orders: Tensor | None, request: Request, want_grad: bool
) -> tuple[Tensor, Tensor | None]:
    """Value and gradient of real tensors that carry no graph."""
    n = scores.shape[1]
    arrays = _catalog.find(request.method).device.arrays
    # Apple's GPUs have no float64, in which the torch method works.
    in_place = (arrays == "torch" and not scores.is_mps) or (arrays == "cupy" and scores.is_cuda)
    if not (scores.is_cpu or in_place):
        value, grad = solve(
            scores.cpu(), labels if labels is None else labels.cpu(), orders, request, want_grad
        )
        return value.to(scores.device), grad if grad is None else grad.to(scores.device)
    checked = _validate.labels_in_range(labels.numpy(), n) if labels is not None and labels.is_cpu else None
    if arrays == "torch":
        labels = labels if labels is None else labels.to(scores.device, non_blocking=True)
        return _task(n, labels, orders, request).solve(request.method, scores, want_grad)
    if scores.is_cuda:
        return cupy_bridge.solve(_task(n, labels, orders, request), scores, want_grad)
    task = _task(n, checked, orders, request)
    value, grad = _numpy_front.solve_rows(request.method, scores.numpy(force=True), task, want_grad)
    return torch.from_numpy(value), grad if grad is None else torch.from_numpy(grad)


def hessian_product(
    scores: Tensor, labels: Tensor | None, orders: Tensor | None, request: Request, vector: Tensor
) -> Tensor:
    """The Hessian of each row times a vector, in O(nk) and itself differentiable to any order.

    The Hessian is symmetric, so this is one reverse pass over the gradient in plain operations.
    """
    if scores.is_mps:
        labels = labels if labels is None else labels.cpu()
        return hessian_product(scores.cpu(), labels, orders, request, vector.cpu()).to(scores.device)
    task = _task(scores.shape[1], labels if labels is None else labels.to(scores.device), orders, request)

    def gradient(rows: Tensor) -> Tensor:
        return task.solve("torch", rows, True)[1]  # type: ignore[return-value]

    if torch._C._are_functorch_transforms_active():
        return torch.func.vjp(gradient, scores)[1](vector)[0]  # type: ignore[no-any-return]
    # torch.func would refuse to run under saved-tensor hooks, such as those of save_on_cpu.
    rows, vector = scores.clone(), vector.clone()  # These require grad only if a graph is being built.
    keep_graph = rows.requires_grad or vector.requires_grad
    with torch.enable_grad():
        grad = gradient(rows if rows.requires_grad else rows.requires_grad_())
    if not grad.requires_grad:  # τ = 0
        return vector * 0
    return torch.autograd.grad(grad, rows, vector, create_graph=keep_graph)[0]
