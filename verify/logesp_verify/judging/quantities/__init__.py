"""The table of quantities, one file a row. verify, search, pick, asv and the GPU command all read it."""

from logesp_verify.judging.quantities.distribution import ENTROPY, LOG_PROB, LOG_SOFTMAX
from logesp_verify.judging.quantities.hessian import HESSIAN
from logesp_verify.judging.quantities.logsumexp import SOFTMAX, F
from logesp_verify.judging.quantities.loss import LOSS
from logesp_verify.judging.quantities.quantity import Quantity
from logesp_verify.judging.quantities.sample import SAMPLE

QUANTITIES = {
    quantity.name: quantity for quantity in (F, LOSS, HESSIAN, LOG_SOFTMAX, LOG_PROB, ENTROPY, SAMPLE)
}
#: With π alone, which is checked only when it is named, since it is also the gradient of F.
BY_NAME = QUANTITIES | {SOFTMAX.name: SOFTMAX}

__all__ = [
    "BY_NAME",
    "ENTROPY",
    "HESSIAN",
    "LOG_PROB",
    "LOG_SOFTMAX",
    "LOSS",
    "QUANTITIES",
    "SAMPLE",
    "SOFTMAX",
    "F",
    "Quantity",
]
