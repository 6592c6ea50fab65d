"""The table of quantities, one file a row. verify, search, pick, asv and the GPU command all read it."""

from logesp_verify.judging.quantities.hessian import HESSIAN
from logesp_verify.judging.quantities.logsumexp import F
from logesp_verify.judging.quantities.loss import LOSS
from logesp_verify.judging.quantities.quantity import Quantity

QUANTITIES = {quantity.name: quantity for quantity in (F, LOSS, HESSIAN)}

__all__ = ["HESSIAN", "LOSS", "QUANTITIES", "F", "Quantity"]
