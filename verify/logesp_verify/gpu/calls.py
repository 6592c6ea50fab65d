"""A workload as calls of the public functions on the GPU, and its yardstick as another."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

import logesp
from logesp_verify.cases.arguments import Array
from logesp_verify.cases.workloads import Workload
from logesp_verify.judging.quantities import LOSS, QUANTITIES, F

#: It gives arrays that have the rows on their first axis.
Call: TypeAlias = Callable[[], Sequence[Any]]
#: So many rows and scores at most are made on the host. A larger batch repeats them.
_MOST_ROWS, _MOST_SCORES = 1021, 2**20


class Library(NamedTuple):
    """``put(array, rows, dtype)`` repeats a host array to so many rows on the device. ``get`` widens."""

    put: Callable[[Array, int, str], Any]
    get: Callable[[Any], Array]


def _put_by_cupy(array: Array, rows: int, dtype: str) -> Any:
    import cupy

    return cupy.asarray(array.astype(dtype))[cupy.asarray(np.arange(rows) % len(array))]


def _put_by_torch(place: str, array: Array, rows: int, dtype: str) -> Any:
    import torch

    return torch.from_numpy(array).to(place, getattr(torch, dtype))[torch.arange(rows) % len(array)]


def _put_by_jax(array: Array, rows: int, dtype: str) -> Any:
    import jax

    return jax.device_put(array[np.arange(rows) % len(array)].astype(dtype), jax.devices("gpu")[0])


def tensor_library(place: str) -> Library:
    return Library(partial(_put_by_torch, place), lambda tensor: tensor.double().numpy(force=True))


CUPY = Library(_put_by_cupy, lambda array: array.get().astype(np.float64))
TENSORS = tensor_library("cuda")
JAX = Library(_put_by_jax, partial(np.asarray, dtype=np.float64))


def title(workload: Workload) -> str:
    name = _function(workload)
    if workload.library == "torch":
        return f"{'SmoothTopkLoss' if name == LOSS.function else name} and backward"
    return (
        name
        + " and gradient" * (name in (F.function, LOSS.function))
        + ", jitted" * (workload.library == "jax")
    )


def _function(workload: Workload) -> str:
    return "softmax_k" if workload.quantity == "softmax" else QUANTITIES[workload.quantity].function


def arrays_of(workload: Workload, library: Library) -> list[Any]:
    """The scores and the operands; and for a step that is not the loss's, the incoming gradient."""
    rows = min(workload.rows, _MOST_ROWS, max(_MOST_SCORES // workload.n, 2))
    scores = replace(workload, rows=rows).normal_scores()
    arrays = QUANTITIES.get(workload.quantity, F).typical(scores, workload.k, workload.tau).arrays
    if workload.library == "torch" and workload.quantity != LOSS.name:
        arrays = (scores, np.roll(scores, 1))
    return [
        library.put(a, workload.rows, workload.dtype if a.dtype.kind == "f" else a.dtype.name) for a in arrays
    ]


def call_of(workload: Workload, arrays: Sequence[Any]) -> Call:
    k, tau, function = workload.k, workload.tau, getattr(logesp, _function(workload))
    function = partial(function, method=workload.method)
    if workload.library == "torch" and workload.quantity == LOSS.name:
        from logesp.nn import SmoothTopkLoss

        return _loss_step(SmoothTopkLoss(k, tau, reduction="sum", method=workload.method), *arrays)
    if workload.library == "torch":
        return _softmax_step(lambda scores: function(scores, k, tau), *arrays)
    quantity = QUANTITIES.get(workload.quantity)

    def call(*arrays: Any) -> Any:
        if quantity is None or quantity.is_random:
            return (function(*arrays, k, tau),)
        if quantity.has_gradient:
            return function(*arrays, k, tau, return_grad=True)
        return (quantity.invoke(function, *arrays, k, tau),)

    if workload.library != "jax":
        return partial(call, *arrays)
    import jax

    jitted = jax.jit(call)
    return lambda: jax.block_until_ready(jitted(*arrays))


def yardstick_of(workload: Workload, tensors: Sequence[Any]) -> tuple[str, Call]:
    """The name of torch's nearest operation, and a call of it that goes as far backward as ours does."""
    import torch

    if workload.library != "torch":
        return "softmax", partial(torch.softmax, tensors[0], -1)  # type: ignore[return-value]
    if workload.quantity == LOSS.name:
        return "cross_entropy and backward", _loss_step(torch.nn.CrossEntropyLoss(reduction="sum"), *tensors)
    return "softmax and backward", _softmax_step(partial(torch.softmax, dim=-1), *tensors)


def _loss_step(loss: Callable[..., Any], scores: Any, labels: Any) -> Call:
    import torch

    leaf = scores.detach().requires_grad_()
    return lambda: torch.autograd.grad(loss(leaf, labels), leaf)


def _softmax_step(softmax: Callable[..., Any], scores: Any, incoming: Any) -> Call:
    import torch

    leaf = scores.detach().requires_grad_()
    incoming = incoming if softmax(leaf).ndim == 2 else incoming[:, 0]
    return lambda: torch.autograd.grad(softmax(leaf), leaf, incoming)
