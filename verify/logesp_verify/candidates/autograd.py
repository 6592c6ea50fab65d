"""A function of tensors as a candidate: forward, and then backward through torch's autograd."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import logesp
from logesp_verify.candidates.methods import call_opening, from_method
from logesp_verify.cases.arguments import Answer, Array
from logesp_verify.cases.workloads import Workload
from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.quantities import BY_NAME, HESSIAN, LOSS, SOFTMAX, F, Quantity
from logesp_verify.support.records import Device


def in_training(method: Any) -> Candidate:
    """A library method, called on tensors that lie where it works."""
    import torch

    place = "cuda" if method.device.arrays == "cupy" and torch.cuda.is_available() else "cpu"
    return replace(
        from_method(method),
        functions=on_tensors(lambda q: partial(getattr(logesp, q.function), method=method.name), place, True),
        device=tensors_on(place),
        code=partial(training_code, "logesp", f', method="{method.name}"'),
        all_orders=None,
    )


def on_tensors(
    function_of: Callable[[Quantity], Any], place: str, has_backward: bool
) -> dict[str, Callable[..., Answer]]:
    """F, the loss and π. The backward pass of π, if it is wanted, is offered as the Hessian's product."""
    functions = {q.name: differentiated(function_of(q), q, place) for q in (F, LOSS, SOFTMAX)}

    def backward(scores: Any, vector: Any, k: int, tau: float) -> Any:
        import torch

        return torch.autograd.grad(function_of(SOFTMAX)(scores.requires_grad_(), k, tau), scores, vector)[0]

    return functions | ({HESSIAN.name: differentiated(backward, HESSIAN, place)} if has_backward else {})


def tensors_on(place: str) -> Device:
    def put(array: Array) -> Any:
        import torch

        return torch.from_numpy(array if array.flags.carray else array.copy()).to(place)

    def wait() -> None:
        if place == "cuda":
            import torch

            torch.cuda.synchronize()

    return Device("torch", put, lambda tensor: tensor.numpy(force=True), wait)


def differentiated(function: Callable[..., Any], quantity: Quantity, place: str) -> Callable[..., Answer]:
    """It answers tensors with tensors, to be timed; and NumPy arrays with NumPy arrays, to be judged."""
    device, count = tensors_on(place), 1 + len(quantity.operands)

    def call(*arguments: Any) -> Answer:
        import torch

        arrays, (k, tau, *parameters, want_grad) = arguments[:count], arguments[count:]
        if isinstance(arrays[0], np.ndarray):
            value, grad = call(*map(device.put, arrays), *arguments[count:])
            return device.get(value), None if grad is None else device.get(grad)
        scores = arrays[0].detach().requires_grad_(want_grad)
        value = function(
            scores, *arrays[1:], k, tau, **dict(zip(quantity.parameters, parameters, strict=True))
        )
        gradient: Any = torch.autograd.grad(value.sum(), scores)[0] if want_grad else None
        return value, gradient

    return call


def training_code(module: str, options: str, workload: Workload) -> str:
    """A line for ``scores`` that are a tensor and require a gradient."""
    quantity = BY_NAME[workload.quantity]
    value, backward = (
        quantity.value_measure,
        "backward(vector)" if quantity is SOFTMAX else "sum().backward()",
    )
    return f"import {module}; {value} = {call_opening(module, options, workload)}); {value}.{backward}"
