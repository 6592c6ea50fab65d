"""F, the loss and their derivatives in high precision, sharing no code with the library."""

from logesp_verify.reference.cost import TooCostly
from logesp_verify.reference.covariance import exact_loss_product, exact_product, product_seconds
from logesp_verify.reference.hessian import exact_hvp, exact_loss_hvp
from logesp_verify.reference.logsumexp import cost_seconds, exact
from logesp_verify.reference.loss import exact_loss
from logesp_verify.reference.result import Exact, ExactProduct

__all__ = [
    "Exact",
    "ExactProduct",
    "TooCostly",
    "cost_seconds",
    "exact",
    "exact_hvp",
    "exact_loss",
    "exact_loss_hvp",
    "exact_loss_product",
    "exact_product",
    "product_seconds",
]
