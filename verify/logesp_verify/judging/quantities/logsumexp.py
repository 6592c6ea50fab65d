"""F and its gradient."""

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
    has_laws=True,
)
