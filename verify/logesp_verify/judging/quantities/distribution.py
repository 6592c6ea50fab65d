"""log π, the log-probability of a subset, and the entropy."""

from typing import Any

import numpy as np

from logesp_verify import reference
from logesp_verify.cases.arguments import Arguments, Array
from logesp_verify.cases.subsets import subset_of, with_subsets
from logesp_verify.judging import units
from logesp_verify.judging.quantities.quantity import Quantity


def _logarithmic(name: str, title: str, exact: Any, sign: int = -1, **rest: Any) -> Quantity:
    rest.setdefault("exact_seconds", reference.distribution_seconds)
    return Quantity(
        name=name,
        title=title,
        function=f"{name}_k",
        value_measure=name,
        grad_measure="",
        exact=exact,
        errors=lambda exact, value, grad, dtype, k: {name: units.logarithm_error(exact, value, sign, dtype)},
        bounds=lambda bound: {name: bound.grad},
        is_derived=True,
        **rest,
    )


def _with_likely_subsets(scores: Array, k: int, tau: float) -> Arguments:
    rng = np.random.default_rng(1)
    return Arguments(scores, k, tau, (np.array([subset_of(row, k, tau, "likely", rng) for row in scores]),))


LOG_SOFTMAX = _logarithmic(
    "log_softmax",
    "log π",
    lambda *arguments, **options: reference.exact_distribution(*arguments, **options).log_pi,
    per_score=True,
)
LOG_PROB = _logarithmic(
    "log_prob",
    "The log-probability of a subset",
    lambda row, chosen, k, tau, **options: reference.exact_log_prob(row, chosen, tau, **options),
    # Each row is posed twice, and solved once.
    exact_seconds=lambda row, chosen, k, tau: reference.distribution_seconds(row, k, tau) / 2,
    operands=("chosen",),
    pose=with_subsets,
    typical=_with_likely_subsets,
    invoke=lambda function, scores, chosen, k, tau, **options: function(scores, chosen, tau, **options),
)
ENTROPY = _logarithmic(
    "entropy",
    "The entropy",
    lambda *arguments, **options: reference.exact_distribution(*arguments, **options).entropy,
    sign=1,
)
