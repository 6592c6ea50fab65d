"""What is measured: the library's methods, any in LOGESP_BENCH_METHODS, and two yardsticks from torch."""

import os
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

import logesp
from logesp._method import Device, Method
from logesp._methods.limits import refuse_long_work
from logesp_verify.judging.candidate import Candidate, from_method
from logesp_verify.outside import load


class Implementation(NamedTuple):
    candidate: Candidate
    device: Device = Device()


def implementations() -> dict[str, Callable[[], Implementation]]:
    """How to make each one. They are made late, since a process that has probed a GPU cannot fork."""
    ours = {method.name: partial(_method, method) for method in logesp.methods()}
    specs = filter(None, os.environ.get("LOGESP_BENCH_METHODS", "").split(","))
    return ours | {spec: partial(_outside, spec) for spec in specs}


def _outside(spec: str) -> Implementation:
    """``function(scores, k, tau)``, called in this process so that no pipe is timed with it."""
    function = load(spec)

    def logsumexp_k(scores: Any, k: int, tau: float, want_grad: bool) -> Any:
        answer = function(scores, k, tau)
        value, grad = answer if isinstance(answer, tuple) else (answer, None)
        return np.asarray(value, scores.dtype), None if grad is None else np.asarray(grad, scores.dtype)

    # It declares no limits, so it gets those of an O(nk) method.
    return Implementation(Candidate(spec, "outside", logsumexp_k, refusal=refuse_long_work))


def _method(method: Method) -> Implementation:
    return Implementation(from_method(method), method.device)


def _softmax(scores: Any, k: int, tau: float, want_grad: bool) -> Any:
    return scores.softmax(-1)


def _cross_entropy(scores: Any, labels: Any, k: int, tau: float, alpha: float, want_grad: bool) -> Any:
    import torch

    leaf = scores.detach().requires_grad_()
    torch.nn.functional.cross_entropy(leaf, labels).backward()
    return leaf.grad


def _yardstick(name: str, value: Any, loss: Any) -> Implementation:
    if find_spec("torch") is None:
        return Implementation(Candidate(name, "baseline", value, loss, unavailable="torch is not installed"))
    import torch

    return Implementation(Candidate(name, "baseline", value, loss), Device("torch", put=torch.from_numpy))


YARDSTICKS: dict[str, Callable[[], Implementation]] = {
    "torch.softmax": partial(_yardstick, "torch.softmax", _softmax, None),
    "cross_entropy": partial(_yardstick, "cross_entropy", None, _cross_entropy),
}


def find(name: str) -> Implementation:
    return (implementations() | YARDSTICKS)[name]()
