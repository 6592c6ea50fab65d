"""F, the loss, their derivatives and the distribution in high precision, sharing no code with the library."""

from logesp_verify.reference.cost import TooCostly
from logesp_verify.reference.covariance import exact_loss_product, exact_product, product_seconds
from logesp_verify.reference.distribution import (
    ExactDistribution,
    distribution_seconds,
    exact_distribution,
    exact_log_prob,
)
from logesp_verify.reference.hessian import exact_hvp, exact_loss_hvp
from logesp_verify.reference.logsumexp import cost_seconds, exact
from logesp_verify.reference.loss import exact_loss
from logesp_verify.reference.result import Exact, ExactProduct
from logesp_verify.reference.weights import exact_sigma

__all__ = [
    "Exact",
    "ExactDistribution",
    "ExactProduct",
    "TooCostly",
    "cost_seconds",
    "distribution_seconds",
    "exact",
    "exact_distribution",
    "exact_hvp",
    "exact_log_prob",
    "exact_loss",
    "exact_loss_hvp",
    "exact_loss_product",
    "exact_product",
    "exact_sigma",
    "product_seconds",
]
