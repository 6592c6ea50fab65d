"""An outside function as a candidate."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from logesp_verify.cases.arguments import Answer, Arguments, Array
from logesp_verify.cases.workloads import Workload
from logesp_verify.judging import forms
from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.quantities import HESSIAN, SOFTMAX, Quantity
from logesp_verify.judging.tolerance import Tolerance
from logesp_verify.outside.answers import Convention, Function, as_answer
from logesp_verify.outside.forecast import Forecast
from logesp_verify.outside.protocol import Invocation
from logesp_verify.outside.worker import Worker
from logesp_verify.support.records import Device
from logesp_verify.support.timing import Timer

__all__ = ["Convention", "in_process", "in_worker"]


@contextmanager
def in_worker(spec: str, convention: Convention, has_backward: bool = False) -> Iterator[Candidate]:
    """The function in a process of its own, which lives as long as the block.

    If it ``has_backward`` and gives π, its backward pass is offered as the Hessian's product.
    """
    worker, quantity = Worker(spec, convention), convention.quantity
    function = _RemoteFunction(worker)
    offered = [quantity, HESSIAN] if has_backward and quantity is SOFTMAX else [quantity]
    try:
        worker.start()
        yield Candidate(
            spec,
            "outside",
            {each.name: partial(function, each) for each in offered},
            work=function.forecast.work,
            needs=() if convention.library == "numpy" else (convention.library,),
            tolerance=Tolerance(),
            want_grads=(True,),
            remote_timer=function.timer,
            code=partial(_code, spec, convention),
            device=Device(convention.library),
            form=convention.form,
            printed=function.printed,
        )
    finally:
        worker.stop()


def in_process(spec: str, convention: Convention | None = None) -> Candidate:
    """The function in this process, so that asv times no pipe with it."""
    convention = convention or Convention()
    function, arrays = Function(spec, convention), 1 + len(convention.quantity.operands)

    def answer(*arguments: Any) -> Answer:
        call = function.prepared(arguments[:arrays], arguments[arrays:-1], arguments[-1])
        return as_answer(call(), arguments[0].dtype)

    return Candidate(
        spec, "outside", {convention.quantity.name: answer}, want_grads=(True,), form=convention.form
    )


class _RemoteFunction:
    def __init__(self, worker: Worker) -> None:
        self.forecast, self.printed, self._worker = Forecast(), list[str](), worker

    def __call__(self, quantity: Quantity, scores: Array, *rest: Any) -> Answer:
        operands, (k, tau, *parameters, want_grad) = (
            rest[: len(quantity.operands)],
            rest[len(quantity.operands) :],
        )
        invocation = Invocation(Arguments(scores, k, tau, operands, tuple(parameters)), want_grad)
        reply = self._worker.ask(invocation)
        if not invocation.is_trivial:
            self.forecast.note(len(scores), scores.shape[1], k, reply.seconds)
        if reply.printed and not self.printed:
            self.printed.append(reply.printed)
        assert reply.value is not None
        return reply.value, reply.grad

    def timer(self, arguments: Arguments, want_grad: bool) -> Timer:
        """The worker keeps the time, so that sending it the data is not counted."""
        return lambda calls: self._worker.ask(Invocation(arguments, want_grad, calls)).seconds


def _code(spec: str, convention: Convention, workload: Workload) -> str:
    quantity, is_training = convention.quantity, workload.library == "torch"
    numbers = quantity.typical(np.zeros((1, 1)), workload.k, workload.tau).numbers
    call = forms.call_text(f"load({spec!r})", quantity, convention.form, *map(repr, numbers))
    first, lines = forms.ARGUMENT[convention.form], ["from logesp_verify.outside import load"]
    if convention.library != "numpy" and not is_training:
        convert = "torch.as_tensor" if convention.torch else "jax.device_put"
        lines.append(f"import {convention.library}")
        lines += [f"{each} = {convert}({each})" for each in (first, *quantity.operands)]
    backward = "result.backward(vector)" if quantity is SOFTMAX else "result.sum().backward()"
    return "; ".join([*lines, f"result = {call}", *[backward] * is_training])
