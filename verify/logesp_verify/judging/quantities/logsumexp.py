"""F and its gradient."""

from logesp_verify import reference
from logesp_verify.judging import units
from logesp_verify.judging.quantities.quantity import Quantity

F = Quantity(
    name="F",
    title="F",
    function="logsumexp_k",
    value_measure="value",
    grad_measure="grad",
    exact=reference.exact,
    exact_seconds=reference.cost_seconds,
    errors=units.errors,
    bounds=lambda bound: {"value": bound.value, "grad": bound.grad, "tail": bound.tail},
    has_laws=True,
)
