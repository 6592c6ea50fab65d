"""A row of the table of workloads as a call, and its yardstick as another."""

from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import numpy as np

import logesp
from logesp_verify.cases.arguments import Arguments
from logesp_verify.cases.workloads import WORKLOADS, Workload
from logesp_verify.judging.quantities import QUANTITIES

from . import ROOT
from .points import skip

Call = Callable[[], Any]


def _arguments(workload: Workload) -> Arguments:
    if workload.logits is None:
        scores = workload.normal_scores()
    else:
        stored = np.load(ROOT / "tests" / "data" / f"{workload.logits}.npy")
        scores = np.resize(stored, (workload.rows, workload.n)).astype(workload.dtype)
    return QUANTITIES[workload.quantity].typical(scores, workload.k, workload.tau)


def training_step(criterion: Callable[..., Any], arguments: Arguments) -> Call:
    """Forward and backward through ``criterion(scores, *operands)``."""
    import torch

    scores, *operands = map(torch.from_numpy, arguments.arrays)
    scores.requires_grad_()

    def step() -> None:
        scores.grad = None
        criterion(scores, *operands).backward()

    return step


def call_of(workload: Workload) -> Call:
    arguments = _arguments(workload)
    if workload.library == "torch":
        from logesp.nn import SmoothTopkLoss

        return training_step(SmoothTopkLoss(workload.k, workload.tau, method=workload.method), arguments)
    function = getattr(logesp, QUANTITIES[workload.quantity].function)
    options = {"method": workload.method, "return_grad": workload.want_grad}
    return partial(function, *arguments.arrays, workload.k, workload.tau, **options)


def yardstick_of(workload: Workload) -> Call:
    import torch

    if workload.yardstick == "cross_entropy":
        return training_step(torch.nn.functional.cross_entropy, _arguments(workload))
    return partial(torch.softmax, torch.from_numpy(_arguments(workload).scores), -1)


@cache
def warmed(name: str) -> Call:
    (workload,) = (each for each in WORKLOADS if each.name == name)
    if workload.library == "torch" and find_spec("torch") is None:
        return skip
    call = call_of(workload)
    call()
    return call
