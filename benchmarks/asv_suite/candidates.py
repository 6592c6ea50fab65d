"""What is measured: the library's methods, any in LOGESP_BENCH_METHODS, and two yardsticks from torch."""

import os
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

import logesp
from logesp_verify.candidates.methods import from_method
from logesp_verify.judging.candidate import Candidate
from logesp_verify.outside.function import in_process
from logesp_verify.support.records import Device

_FIRST = ("simd", "fft")


def implementations() -> dict[str, Callable[[], Candidate]]:
    """How to make each one. They are made late, since a process that has probed a GPU cannot fork."""
    # asv's pages open on the first few, so those must have a result at every point.
    methods = sorted(
        logesp.methods(), key=lambda method: (method.name not in _FIRST, method.name != _FIRST[0])
    )
    ours = {method.name: partial(_method, method) for method in methods}
    specs = filter(None, os.environ.get("LOGESP_BENCH_METHODS", "").split(","))
    return ours | {spec: partial(in_process, spec) for spec in specs}


def _method(method: Any) -> Candidate:
    if hasattr(method, "work"):
        return from_method(method)
    # The records of version 0.1.0 have no work, and their bounds take no k.
    is_slow = method.refusal(10**6, 500_000) is not None
    missing = {
        "bound": lambda n, k: method.bound(n),
        "work": lambda n, k: 100 * n * (k if is_slow else 1),
        "why_unavailable": method.why_unavailable,
    }
    return from_method(SimpleNamespace(**vars(method) | missing))


def _softmax(scores: Any, *unused: Any) -> Any:
    return scores.softmax(-1)


def _cross_entropy(scores: Any, labels: Any, *unused: Any) -> Any:
    import torch

    leaf = scores.detach().requires_grad_()
    torch.nn.functional.cross_entropy(leaf, labels).backward()
    return leaf.grad


def _yardstick(name: str, functions: dict[str, Any]) -> Candidate:
    if find_spec("torch") is None:
        return Candidate(name, "baseline", functions, unavailable="torch is not installed")
    import torch

    return Candidate(
        name, "baseline", functions, work=lambda n, k: n, device=Device("torch", torch.from_numpy)
    )


YARDSTICKS: dict[str, Callable[[], Candidate]] = {
    "torch.softmax": partial(_yardstick, "torch.softmax", {"F": _softmax}),
    "cross_entropy": partial(_yardstick, "cross_entropy", {"loss": _cross_entropy}),
}


def find(name: str) -> Candidate:
    return (implementations() | YARDSTICKS)[name]()
