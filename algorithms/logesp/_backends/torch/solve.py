"""The arithmetic on a matrix of rows: value and gradient by any method, and Hessian-vector products."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from logesp import _dispatch, _validate
from logesp._backends.torch import cupy_bridge, internals
from logesp._backends.torch.gate import solve_gate
from logesp._problem import BFLOAT16, Array, Problem, Result
from logesp._quantities import GATE_NAMES, GATES, LOG_PROB, F

HALVES = (torch.float16, torch.bfloat16)


def at_least_float(tensor: Tensor) -> Tensor:
    """Half precision is left as it is only on the shortest ways to the kernels that read it."""
    return tensor.float() if tensor.dtype in HALVES else tensor


def lacks_float64(tensor: Tensor) -> bool:
    """Whether its device does, as Apple's GPUs and some of Intel's do."""
    return tensor.is_mps or (tensor.is_xpu and not torch.xpu.get_device_properties(tensor.device).has_fp64)


def _with_host_orders(problem: Problem) -> Problem:
    if not isinstance(problem.k, Tensor):
        return problem
    return problem.changed(
        k=_validate.orders(_host_orders(problem.k), problem.rows.shape[-1], problem.quantity.lowest_k)
    )


def _host_orders(orders: Tensor) -> Any:
    # Under a transform a tensor has no memory to share, but can still be listed.
    return listed(orders) if internals.under_transform() else to_host(orders)


def listed(numbers: Tensor) -> list[Any]:
    try:
        return numbers.tolist()
    except RuntimeError:  # Under a transform, torch 2.7 gives them only one by one.
        return [number.item() for number in numbers]


def solve(method: str, problem: Problem) -> Result:
    """By any method, on real tensors, out of autograd's sight."""
    scores, problem = problem.rows, problem if isinstance(problem.k, int) else _with_host_orders(problem)
    is_cpu, is_fused = scores.is_cpu, cupy_bridge.serves(method, scores)
    method = "cupy" if is_fused else "torch" if method == "auto" and not is_cpu else method
    # The torch method works in float64.
    is_in_torch = _dispatch.record_of(method).device.arrays == "torch" and not lacks_float64(scores)
    if (name := problem.quantity.name) in GATE_NAMES:
        problem = problem.changed(tau=0.0) if name == GATES["hard"].name else problem
        if not is_fused:
            return solve_gate(partial(solve, method), problem, has_draws=not is_in_torch)
    if is_fused or is_in_torch:
        if problem.labels is not None and problem.labels.is_cpu:
            problem.changed(labels=to_host(problem.labels)).check_operands()
        # A copy to the host must be waited for.
        problem = problem.moved(lambda tensor: tensor.detach().to(scores.device, non_blocking=not is_cpu))
        return (cupy_bridge.solve if is_fused else _dispatch.solve)(method, problem)
    problem = problem.moved(to_host)
    if problem.factors is not None:
        problem = problem.changed(factors=to_host(problem.factors))
    problem.check_operands()
    value, grad = _dispatch.solve(method, problem)
    value, grad = _from_host(value), None if grad is None else _from_host(grad)
    return (
        (value, grad)
        if is_cpu
        else (value.to(scores.device), None if grad is None else grad.to(scores.device))
    )


def hessian_product(method: str, problem: Problem, vector: Tensor) -> Tensor:
    """The Hessian of each row times a vector, likewise."""
    scores, quantity = problem.rows, problem.quantity
    # Array code follows if there are labels or a subset, and a tangent may have a dtype of its own.
    if quantity.has_margin or problem.chosen is not None or vector.dtype != scores.dtype:
        scores = at_least_float(scores)
        vector = vector.to(scores.dtype)
    if quantity.name == LOG_PROB.name:
        return _of_log_prob(partial(hessian_product, method), problem.changed(rows=scores.detach()), vector)
    assert quantity.hessian
    product = Problem(
        quantity.hessian,
        scores,
        problem.k,
        problem.tau,
        want_grad=False,
        alpha=problem.alpha,
        labels=problem.labels,
        vector=vector,
    )
    found: Tensor = solve(method, product)[0]
    # Forward mode refuses a Function whose result is a view.
    return found if found.shape == scores.shape else found.view(scores.shape)


def _of_log_prob(of_f: Callable[..., Tensor], problem: Problem, *vectors: Tensor) -> Tensor:
    """Past the first, the derivatives of log P(A) are those of −F/τ; or 0, if A holds a masked score."""
    scores, chosen, tau = problem.rows, problem.chosen, problem.tau
    orders = torch.ones(len(chosen), dtype=torch.int64) if chosen.is_meta else (chosen != 0).sum(1)
    derivative = of_f(Problem(F, scores, orders, tau), *vectors)
    # Two factors, since 1/τ may overflow where the derivative is 0.
    root = min(tau**-0.5, torch.finfo(scores.dtype).max) if tau else 0.0
    is_impossible = ((chosen != 0).to(scores.device) & (scores == -math.inf)).any(1, keepdim=True)
    return torch.where(is_impossible, 0.0, derivative * -root * root)


def to_host(tensor: Tensor) -> Array:
    if tensor.dtype is torch.bfloat16:
        return tensor.detach().view(torch.int16).numpy(force=True).view(BFLOAT16)
    return tensor.numpy(force=True)


def _from_host(array: Array) -> Tensor:
    if array.dtype is BFLOAT16:
        return torch.from_numpy(array.view("int16")).view(torch.bfloat16)
    return torch.from_numpy(array)


def plain_derivative(problem: Problem, *vectors: Tensor) -> Tensor:
    """The gradient's derivative along each vector in turn, in O(nk) and itself differentiable to any order.

    Such derivatives are symmetric, so each is one reverse pass over the last, in plain operations.
    """
    scores = problem.rows
    if problem.quantity.name == LOG_PROB.name:
        return _of_log_prob(plain_derivative, problem, *vectors)
    if problem.quantity.name in GATE_NAMES:
        problem = Problem(F, scores, problem.k, problem.tau)
    if lacks_float64(scores):
        on_cpu = (vector.cpu() for vector in vectors)
        return plain_derivative(problem.changed(rows=scores.cpu()), *on_cpu).to(scores.device)
    problem = _with_host_orders(problem).moved(lambda tensor: tensor.to(scores.device))

    def derivative(rows: Tensor, along: tuple[Tensor, ...]) -> Tensor:
        if along:
            return _pulled_back(lambda each: derivative(each, along[1:]), rows, along[0])
        return _dispatch.solve("torch", problem.changed(rows=rows, want_grad=True))[1]  # type: ignore[return-value]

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
