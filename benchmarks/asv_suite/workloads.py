"""A row of the table of workloads as a call, and its yardstick as another."""

from collections.abc import Callable, Sequence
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
    # An earlier commit may be measured. A learned τ came with the entropy.
    if not hasattr(logesp, "entropy_k" if workload.learned else QUANTITIES[workload.quantity].function):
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
    elif workload.scores == "causal":
        scores[np.arange(workload.n) > np.linspace(0, workload.n, workload.rows)[:, None]] = -np.inf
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
    if workload.layout == "transposed":
        arrays = [np.moveaxis(a.reshape(-1, _SIDE, *a.shape[1:]), -1, 1) for a in arrays]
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


def number_of(workload: Workload, value: float) -> Any:
    if not workload.learned:
        return value
    import torch

    return torch.nn.Parameter(torch.tensor(value))


def call_of(workload: Workload) -> Call:
    arrays, quantity = arrays_of(workload), QUANTITIES[workload.quantity]
    function, tau = getattr(logesp, quantity.function), number_of(workload, workload.tau)
    k: Any = np.arange(workload.rows) % workload.k + 1 if workload.k_a_row else workload.k
    k = k.reshape(-1, _SIDE, _SIDE) if workload.k_a_row and workload.layout == "images" else k
    options: dict[str, Any] = {"method": workload.method, "axis": 1}
    if quantity.is_random:
        return partial(function, *arrays, k, tau, rng=0, axis=1)
    if quantity.has_gradient and workload.library == "numpy":
        return partial(function, *arrays, k, tau, **options, return_grad=workload.want_grad)

    def value(*arrays: Any) -> Any:
        return quantity.invoke(function, *arrays, k, tau, **options)

    if workload.library == "numpy":
        return partial(value, *arrays)
    forward: Callable[..., Any] = value
    if quantity is LOSS:
        from logesp.nn import SmoothTopkLoss

        forward = SmoothTopkLoss(k, tau, number_of(workload, 1.0), method=workload.method)
    elif quantity is F:
        forward = partial(logesp.softmax_k if workload.want_grad else function, k=k, tau=tau, **options)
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


def nearest_forward(workload: Workload) -> tuple[str, Callable[..., Any]]:
    """Each is ours at k = 1, or for a draw the usual stand-in for ours."""
    import torch
    from torch.nn.functional import cross_entropy

    softmax_backward = torch.ops.aten._softmax_backward_data.default
    is_value = workload.library == "torch" and not workload.want_grad
    nearest: dict[str, tuple[str, Callable[..., Any]]] = {
        F.name: ("logsumexp", lambda s: s.logsumexp(1)) if is_value else ("softmax", lambda s: s.softmax(1)),
        LOSS.name: ("cross_entropy", cross_entropy)
        if workload.library == "torch"
        else ("softmax", lambda s, labels: s.softmax(1)),
        # Ours is a bare call, so this one leaves out autograd too.
        HESSIAN.name: (
            "softmax and its backward",
            lambda s, v: softmax_backward(v.to(s.dtype), s.softmax(1), 1, s.dtype),
        ),
        "log_softmax": ("log_softmax", lambda s: s.log_softmax(1)),
        "log_prob": ("Σ chosen·log_softmax", lambda s, chosen: (s.log_softmax(1) * chosen).sum(1)),
        "entropy": ("Σ softmax·log_softmax", lambda s: (s.softmax(1) * s.log_softmax(1)).sum(1)),
        "sample": (
            "Gumbel top-k",
            lambda s, *_: (s - torch.rand_like(s).log().neg().log()).topk(workload.k, 1),
        ),
    }
    (name, forward), tau = nearest[workload.quantity], number_of(workload, 1.0)
    if workload.learned:
        return f"{name} of s/τ", lambda scores, *operands: forward(scores / tau, *operands)
    return name, forward


def yardstick_of(workload: Workload) -> tuple[str, Call]:
    """The name of torch's nearest operation, and a call of it that goes as far backward as ours does."""
    import torch

    arrays, (name, nearest) = arrays_of(workload), nearest_forward(workload)
    if workload.layout == "broadcast":
        arrays = [np.repeat(array, workload.rows, axis=0) for array in arrays]
    if workload.library == "numpy":
        return name, partial(nearest, *map(torch.from_numpy, arrays))
    name += {LOSS.name: "", HESSIAN.name: ", differentiated"}.get(workload.quantity, " and its backward")
    return name, training_step(nearest, arrays, workload.dtype)


@cache
def warmed(name: str) -> Call:
    call = call_of(ON_CPU[name])
    call()
    return call
