"""F and its gradient; and that gradient, π, alone."""

from dataclasses import replace
from typing import Any

from logesp_verify import reference
from logesp_verify.cases.arguments import Array
from logesp_verify.judging import units
from logesp_verify.judging.quantities.quantity import Quantity


def _errors(exact: reference.Exact, value: Any, grad: Array | None, dtype: Any, k: int) -> dict[str, float]:
    errors = units.errors(exact, value, grad, dtype)
    return errors if grad is None else errors | {"mass": units.total_error(exact, grad, max(k, 1), dtype)}


F = Quantity(
    name="F",
    title="F",
    function="logsumexp_k",
    value_measure="value",
    grad_measure="grad",
    exact=reference.exact,
    exact_seconds=reference.cost_seconds,
    errors=_errors,
    bounds=lambda bound: {"value": bound.value, "grad": bound.grad, "tail": bound.tail, "mass": bound.tail},
    right=lambda exact: (exact.value, exact.grad),
    has_laws=True,
)


def _errors_of_pi(exact: reference.Exact, pi: Array, grad: Any, dtype: Any, k: int) -> dict[str, float]:
    errors = _errors(exact, exact.value, pi, dtype, k)
    return {"softmax": errors["grad"], "tail": errors["tail"], "mass": errors["mass"]}


SOFTMAX = replace(
    F,
    name="softmax",
    title="π",
    function="softmax_k",
    value_measure="softmax",
    grad_measure="",
    errors=_errors_of_pi,
    bounds=lambda bound: {"softmax": bound.grad, "tail": bound.tail, "mass": bound.tail},
    right=lambda exact: (exact.grad, None),
    has_laws=False,
    per_score=True,
)
