"""A library method as a candidate, called as users call it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import logesp
from logesp._method import Method
from logesp_verify.cases.arguments import Answer
from logesp_verify.cases.workloads import Workload
from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.quantities import QUANTITIES, Quantity


def from_method(method: Method) -> Candidate:
    return Candidate(
        method.name,
        "method",
        {name: _public_call(quantity, method.name) for name, quantity in QUANTITIES.items()},
        method.bound,
        method.refusal,
        method.work,
        method.needs,
        method.device,
        method.why_unavailable,
        code=partial(_code, method.name),
        uses_shared_code=lambda quantity: not hasattr(method.load(), quantity.function),
    )


def _public_call(quantity: Quantity, method: str) -> Callable[..., Answer]:
    function, positional = getattr(logesp, quantity.function), len(quantity.operands) + 3

    def call(*arguments: Any) -> Answer:
        *parameters, want_grad = arguments[positional:]
        keywords = dict(zip(quantity.parameters, parameters, strict=True))
        result = function(*arguments[:positional], **keywords, method=method, return_grad=want_grad)
        return result if want_grad else (result, None)

    return call


def _code(method: str, workload: Workload) -> str:
    quantity = QUANTITIES[workload.quantity]
    arrays, value = ", ".join(["scores", *quantity.operands]), quantity.value_measure
    call = f'logesp.{quantity.function}({arrays}, k={workload.k}, tau={workload.tau!r}, method="{method}"'
    statement = f"{value}, grad = {call}, return_grad=True)" if workload.want_grad else f"{value} = {call})"
    return f"import logesp; {statement}"
