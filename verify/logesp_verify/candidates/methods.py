"""A library method as a candidate, called as users call it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import logesp
from logesp_verify.cases.arguments import Answer, Array
from logesp_verify.cases.workloads import Workload
from logesp_verify.judging import forms
from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.quantities import BY_NAME, SAMPLE, SOFTMAX, Quantity
from logesp_verify.support.records import Bound


def from_method(method: Any) -> Candidate:
    return Candidate(
        method.name,
        "method",
        {name: _public_call(q, method.name) for name, q in BY_NAME.items() if _offers(method, q)},
        method.bound,
        method.refusal,
        method.work,
        method.needs,
        method.device,
        method.why_unavailable,
        code=partial(library_code, "logesp", f', method="{method.name}"'),
        uses_shared_code=lambda quantity: (
            quantity is not SOFTMAX and not hasattr(method.load(), quantity.function)
        ),
        shared_bound=_shared_bound,
        all_orders=partial(_all_orders, method.name) if getattr(method, "has_all_orders", False) else None,
        timed={SAMPLE.name: partial(_one_draw, method.name)},
    )


def _offers(method: Any, quantity: Quantity) -> bool:
    """An earlier version of the library, as asv measures, has fewer quantities. Two methods make draws."""
    return hasattr(logesp, quantity.function) and (method.name in ("simd", "cupy") or not quantity.is_random)


def _shared_bound(n: int, k: int) -> Bound:
    """The shared array code is the product tree of the torch method."""
    return Bound(*next(each for each in logesp.methods() if each.name == "torch").bound(n, k))


def _all_orders(method: str, scores: Array, tau: float) -> Any:
    return logesp.logsumexp_k(scores[:, None], np.arange(scores.shape[1] + 1), tau, method=method)


def _one_draw(method: str, scores: Array, k: int, tau: float, want_grad: bool) -> Any:
    return logesp.sample_k(scores, k, tau, rng=0, method=method)


def _public_call(quantity: Quantity, method: str) -> Callable[..., Answer]:
    # In an earlier version, as asv measures, all draws are simd's and there is no argument to say so.
    options = {} if quantity.is_random and method == "simd" else {"method": method}
    return library_call(partial(getattr(logesp, quantity.function), **options), quantity)


def library_call(function: Callable[..., Any], quantity: Quantity) -> Callable[..., Answer]:
    """For a function with the signature that the library gives this quantity."""
    positional = len(quantity.operands) + 3

    def call(*arguments: Any) -> Answer:
        *parameters, want_grad = arguments[positional:]
        keywords = dict(zip(quantity.parameters, parameters, strict=True))
        result = function(*arguments[:positional], **keywords, return_grad=want_grad)
        return result if want_grad else (result, None)

    def call_for_value(*arguments: Any) -> Answer:
        return quantity.invoke(function, *arguments[:-1]), None

    return call if quantity.has_gradient else call_for_value


def library_code(module: str, options: str, workload: Workload) -> str:
    quantity = BY_NAME[workload.quantity]
    call, value = call_opening(module, options, workload), quantity.value_measure
    statement = f"{value}, grad = {call}, return_grad=True)" if workload.want_grad else f"{value} = {call})"
    return f"import {module}; {statement}"


def call_opening(module: str, options: str, workload: Workload) -> str:
    """The call of the public function, up to its closing bracket."""
    quantity, numbers = BY_NAME[workload.quantity], (f"k={workload.k}", f"tau={workload.tau!r}")
    name = f"{module}.{quantity.function}"
    return forms.call_text(name, quantity, "scores", *numbers).removesuffix(")") + options
