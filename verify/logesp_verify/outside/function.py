"""An outside function as a candidate."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from logesp_verify.cases.arguments import Answer, Arguments, Array
from logesp_verify.cases.workloads import Workload
from logesp_verify.judging.candidate import BadCall, Candidate
from logesp_verify.judging.quantities import F, Quantity
from logesp_verify.judging.tolerance import Tolerance
from logesp_verify.outside.answers import Library, as_answer, call_of
from logesp_verify.outside.forecast import Forecast
from logesp_verify.outside.loading import load
from logesp_verify.outside.protocol import Invocation
from logesp_verify.outside.worker import Worker
from logesp_verify.support.records import Device
from logesp_verify.support.timing import Timer


class Convention(NamedTuple):
    """How outside functions are called."""

    torch: bool = False
    quantity: Quantity = F
    timeout: float = 5.0
    jax: bool = False

    @property
    def library(self) -> Library:
        return "jax" if self.jax else "torch" if self.torch else "numpy"


@contextmanager
def in_worker(spec: str, convention: Convention) -> Iterator[Candidate]:
    """The function in a process of its own, which lives as long as the block."""
    worker, quantity = Worker(spec, convention.library, convention.timeout), convention.quantity
    function = _RemoteFunction(worker, quantity)
    try:
        worker.start()
        yield Candidate(
            spec,
            "outside",
            {quantity.name: function},
            work=function.forecast.work,
            needs=() if convention.library == "numpy" else (convention.library,),
            tolerance=Tolerance(),
            want_grads=(True,),
            remote_timer=function.timer,
            code=partial(_code, spec, convention),
            device=Device(convention.library),
        )
    finally:
        worker.stop()


def in_process(spec: str, convention: Convention | None = None) -> Candidate:
    """The function in this process, so that asv times no pipe with it."""
    convention = convention or Convention()
    library, quantity = convention.library, convention.quantity
    function, arrays = load(spec), 1 + len(quantity.operands)

    def answer(*arguments: Any) -> Answer:
        call = call_of(function, arguments[:arrays], arguments[arrays:-1], arguments[-1], library)
        return as_answer(call(), arguments[0].dtype)

    return Candidate(spec, "outside", {quantity.name: answer}, want_grads=(True,))


class _RemoteFunction:
    def __init__(self, worker: Worker, quantity: Quantity) -> None:
        self.forecast = Forecast()
        self._worker, self._operands = worker, len(quantity.operands)
        self._has_printed = False

    def __call__(self, scores: Array, *rest: Any) -> Answer:
        k, tau, *parameters, want_grad = rest[self._operands :]
        invocation = Invocation(
            Arguments(scores, k, tau, rest[: self._operands], tuple(parameters)), want_grad
        )
        reply = self._worker.ask(invocation)
        if not invocation.is_trivial:
            self.forecast.note(len(scores), scores.shape[1], k, reply.seconds)
        if reply.printed and not self._has_printed:  # once, or a stray print would hide every other finding
            self._has_printed = True
            raise BadCall(f"printed {reply.printed!r} to standard output", "print")
        assert reply.value is not None
        return reply.value, reply.grad

    def timer(self, arguments: Arguments, want_grad: bool) -> Timer:
        """The worker keeps the time, so that sending it the data is not counted."""
        return lambda calls: self._worker.ask(Invocation(arguments, want_grad, calls)).seconds


def _code(spec: str, convention: Convention, workload: Workload) -> str:
    quantity, is_training = convention.quantity, workload.library == "torch"
    numbers = quantity.typical(np.zeros((1, 1)), workload.k, workload.tau).numbers
    arrays, imports = ["scores", *quantity.operands], "from logesp_verify.outside import load"
    if convention.library != "numpy" and not is_training:
        convert = "torch.as_tensor" if convention.torch else "jax.device_put"
        arrays, imports = [f"{convert}({each})" for each in arrays], f"import {convention.library}; {imports}"
    call = f"load({spec!r})({', '.join([*arrays, *map(repr, numbers)])})"
    return f"{imports}; result = {call}" + ("; result.sum().backward()" if is_training else "")
