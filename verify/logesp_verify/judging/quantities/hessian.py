"""The Hessian of F times a vector."""

from dataclasses import replace

import numpy as np

from logesp_verify import reference
from logesp_verify.cases.arguments import Arguments, Array
from logesp_verify.cases.vectors import with_vectors
from logesp_verify.judging import units
from logesp_verify.judging.quantities.quantity import Quantity


def _typical(scores: Array, k: int, tau: float) -> Arguments:
    return Arguments(
        scores, k, tau, (np.random.default_rng(1).standard_normal(scores.shape).astype(scores.dtype),)
    )


HESSIAN = Quantity(
    name="hessian",
    title="The Hessian's product",
    function="hessian_k",
    value_measure="hessian",
    grad_measure="",
    exact=reference.exact_product,
    exact_seconds=reference.product_seconds,
    errors=lambda exact, value, grad, dtype, k: {"hessian": units.product_error(exact, value, dtype)},
    bounds=lambda bound: {"hessian": bound.tail},
    right=lambda exact: (exact.product * (exact.size / exact.temperature if exact.temperature else 0), None),
    operands=("vector",),
    pose=with_vectors,
    typical=_typical,
    # A tolerance is on the scale of the largest variance that a score can have.
    relaxed=lambda exact, *arguments: replace(exact, variance=np.full_like(exact.variance, 0.25)),
    per_score=True,
    invoke=lambda function, scores, vector, k, tau, **options: function(
        scores, k, tau, vector=vector, **options
    ),
)
