"""A method as the contest sees it: something to judge, to time, and to paste."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import logesp
from logesp._method import Method
from logesp_verify.judging.candidate import Candidate, from_method
from logesp_verify.outside.function import Function
from logesp_verify.outside.protocol import Request
from logesp_verify.pick.ladder import Batch, Workload
from logesp_verify.support.usage import UsageError, check_names

Clock: TypeAlias = Callable[[], float]
#: Makes so many calls on a batch that is already in place, and returns the seconds that they took.
Timer: TypeAlias = Callable[[int], float]
#: The α with which a loss is timed: the library's default.
MARGIN = 1.0


@dataclass(frozen=True)
class Entrant:
    candidate: Candidate
    needs: tuple[str, ...]
    timer: Callable[[Batch], Timer]
    code: Callable[[Workload], str]


def entrants(names: Sequence[str], outside: Mapping[str, Function]) -> list[Entrant]:
    """The entrants with these names; given none, every method of the library."""
    known = {method.name: of_method(method) for method in logesp.methods()}
    known |= {spec: of_function(function) for spec, function in outside.items()}
    check_names(names, known)
    return [known[name] for name in dict.fromkeys(names or known)]


def packages(names: Sequence[str]) -> list[str]:
    """The names in lower case, once it is sure that each is a package that some method needs."""
    known = sorted({package for method in logesp.methods() for package in method.needs})
    for name in names:
        if name.lower() not in known:
            raise UsageError(f"no method needs {name!r}; --without takes {', '.join(known)}")
    return [name.lower() for name in names]


def of_method(method: Method, clock: Clock = time.perf_counter) -> Entrant:
    timer, code = partial(_device_timer, method, clock), partial(_library_code, method.name)
    return Entrant(from_method(method), method.needs, timer, code)


def _device_timer(method: Method, clock: Clock, batch: Batch) -> Timer:
    """The data is moved before the clock starts, and the device has finished before it stops."""
    device = method.device
    function: Callable[..., object] = logesp.logsumexp_k if batch.labels is None else logesp.topk_loss
    arrays = [device.put(array) for array in (batch.scores, batch.labels) if array is not None]
    call = partial(function, *arrays, batch.k, batch.tau, method=method.name, return_grad=batch.want_grad)

    def timer(calls: int) -> float:
        device.wait()
        start = clock()
        for _ in range(calls):
            call()
        device.wait()
        return clock() - start

    return timer


def _library_code(name: str, workload: Workload) -> str:
    value, call = (
        ("value", "logsumexp_k(scores") if workload.quantity == "F" else ("loss", "topk_loss(scores, labels")
    )
    call = f'logesp.{call}, k={workload.k}, tau={workload.tau!r}, method="{name}"'
    statement = f"{value}, grad = {call}, return_grad=True)" if workload.want_grad else f"{value} = {call})"
    return f"import logesp; {statement}"


def of_function(function: Function) -> Entrant:
    needs = ("torch",) if function.convention.torch else ()
    return Entrant(
        function.candidate(), needs, partial(_worker_timer, function), partial(_outside_code, function.spec)
    )


def _worker_timer(function: Function, batch: Batch) -> Timer:
    """The worker keeps the time, so that sending it the data is not counted."""
    if batch.labels is None:
        request = Request((batch.scores,), (batch.k, batch.tau), batch.want_grad)
    else:
        request = Request((batch.scores, batch.labels), (batch.k, batch.tau, MARGIN), batch.want_grad)
    return lambda calls: function.worker.ask(request._replace(timed_calls=calls)).seconds


def _outside_code(spec: str, workload: Workload) -> str:
    numbers = f"{workload.k}, {workload.tau!r}"
    arguments = f"scores, {numbers}" if workload.quantity == "F" else f"scores, labels, {numbers}, {MARGIN}"
    return f"from logesp_verify.outside import load; result = load({spec!r})({arguments})"
