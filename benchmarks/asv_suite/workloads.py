"""A row of the table of workloads as a call, and its yardstick as another."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import numpy as np

import logesp
from logesp_verify.cases.arguments import Array
from logesp_verify.cases.workloads import WORKLOADS, Workload
from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.quantities import HESSIAN, LOSS, QUANTITIES, F
from logesp_verify.support.timing import Call

from . import ROOT

ON_CPU = {workload.name: workload for workload in WORKLOADS if not workload.on_gpu}
#: The height and the width of an image.
_SIDE = 32


def is_available(workload: Workload) -> bool:
    if not hasattr(logesp, QUANTITIES[workload.quantity].function):  # An earlier commit is being measured.
        return False
    return "torch" not in (workload.library, workload.method) or find_spec("torch") is not None


def _scores(workload: Workload) -> Array:
    dtype = np.dtype("float32" if workload.dtype == "bfloat16" else workload.dtype)
    if workload.scores == "wide":  # With no copy, which would hide the peak memory of a call.
        scores = np.random.default_rng(0).standard_normal((workload.rows, workload.n), dtype)
        return np.multiply(scores, 3, out=scores)
    scores = workload.normal_scores()
    if workload.scores == "masked":
        scores[np.random.default_rng(1).random(scores.shape) < 0.9] = -np.inf
    elif workload.scores in ("tied", "equal"):
        scores = scores.round() if workload.scores == "tied" else np.ones_like(scores)
    elif workload.scores != "normal":
        scores = np.resize(np.load(ROOT / "tests" / "data" / f"{workload.scores}.npy"), scores.shape)
    return scores.astype(dtype)


def arrays_of(workload: Workload) -> list[Array]:
    """The scores and the operands."""
    scores = _scores(workload)
    arrays = list(QUANTITIES[workload.quantity].typical(scores, workload.k, workload.tau).arrays)
    if workload.layout == "images":
        arrays = [array.reshape(-1, _SIDE, _SIDE, *array.shape[1:]) for array in arrays]
        arrays = [np.ascontiguousarray(np.moveaxis(a, -1, 1)) if a.ndim == 4 else a for a in arrays]
    return [*map(np.asfortranarray, arrays)] if workload.layout == "columns" else arrays


def training_step(forward: Callable[..., Any], arrays: Sequence[Array], dtype: str = "float32") -> Call:
    """Forward and backward through ``forward(scores, *operands)``."""
    import torch

    scores, *operands = map(torch.from_numpy, arrays)
    scores = scores.to(getattr(torch, dtype)).requires_grad_()
    incoming = torch.randn_like(forward(scores, *operands))

    def step() -> Any:
        scores.grad = None
        forward(scores, *operands).backward(incoming)
        return scores.grad

    return step


def call_of(workload: Workload) -> Call:
    arrays, quantity = arrays_of(workload), QUANTITIES[workload.quantity]
    function = getattr(logesp, quantity.function)
    k = np.arange(workload.rows) % workload.k + 1 if workload.k_a_row else workload.k
    options: dict[str, Any] = {"k": k, "tau": workload.tau, "method": workload.method, "axis": 1}
    if workload.k_a_row and workload.layout == "images":
        options["k"] = options["k"].reshape(-1, _SIDE, _SIDE)
    if quantity.is_random:
        return partial(function, *arrays, options["k"], workload.tau, rng=0, axis=1)
    if not quantity.has_gradient:
        numbers = options.pop("k"), options.pop("tau")

        def value(*arrays: Any) -> Any:
            return quantity.invoke(function, *arrays, *numbers, **options)

        return (
            partial(value, *arrays)
            if workload.library == "numpy"
            else training_step(value, arrays, workload.dtype)
        )
    if workload.library == "numpy":
        return partial(function, *arrays, **options, return_grad=workload.want_grad)
    if workload.quantity == LOSS.name:
        from logesp.nn import SmoothTopkLoss

        forward: Callable[..., Any] = SmoothTopkLoss(workload.k, workload.tau, method=workload.method)
    else:
        forward = partial(logesp.softmax_k if workload.want_grad else function, **options)
    return training_step(forward, arrays, workload.dtype)


def call_by(candidate: Candidate, workload: Workload) -> Call:
    """By any implementation, with the data already on its device, which the call waits for."""
    quantity = QUANTITIES[workload.quantity]
    prepared = candidate.prepared(
        quantity, quantity.typical(_scores(workload), workload.k, workload.tau), workload.want_grad
    )

    def call() -> None:
        prepared()
        candidate.device.wait()

    return call


def yardstick_of(workload: Workload) -> tuple[str, Call]:
    """The name of torch's nearest operation, and a call of it that goes as far backward as ours does.

    The rest of the distribution is measured against our own ``softmax_k``.
    """
    import torch

    if QUANTITIES[workload.quantity] not in (F, LOSS, HESSIAN):
        backward = " and its backward" * (workload.library == "torch")
        return f"softmax_k{backward}", call_of(replace(workload, quantity=F.name, want_grad=True))
    arrays = arrays_of(workload)
    if workload.layout == "broadcast":
        arrays = [np.repeat(array, workload.rows, axis=0) for array in arrays]
    if workload.quantity == HESSIAN.name:
        # Ours is a bare call, so this one leaves out autograd too.
        scores, vector = map(torch.from_numpy, arrays)
        backward_of = torch.ops.aten._softmax_backward_data.default
        return "softmax and its backward", lambda: backward_of(vector, scores.softmax(1), 1, scores.dtype)
    if workload.library == "numpy":
        return "softmax", partial(torch.softmax, torch.from_numpy(arrays[0]), 1)
    if workload.quantity == LOSS.name:
        return "cross_entropy", training_step(torch.nn.functional.cross_entropy, arrays, workload.dtype)
    name = "softmax" if workload.want_grad else "logsumexp"
    return f"{name} and its backward", training_step(
        partial(getattr(torch, name), dim=1), arrays, workload.dtype
    )


@cache
def warmed(name: str) -> Call:
    call = call_of(ON_CPU[name])
    call()
    return call
