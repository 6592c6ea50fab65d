"""Answers by the library in float64, in the reference's form. They only steer a climb in float32."""

import math
from typing import Any

import numpy as np

import logesp
from logesp_verify.judging.quantities import HESSIAN, LOSS, SOFTMAX, F
from logesp_verify.judging.trial import Trial
from logesp_verify.reference.result import EPS, Exact, ExactProduct


@np.errstate(all="ignore")
def estimate(trial: Trial) -> Any:
    """None where the reference must answer. That includes the edge cases, where it is quick."""
    quantity, ((row,), k, tau, operands, parameters) = trial.quantity, trial.arguments
    is_ordinary = tau > 0 and (row < np.inf).all() and 0 < k < np.count_nonzero(row > -np.inf)
    if row.dtype != np.float32 or trial.form != "scores" or quantity.is_random or not is_ordinary:
        return None
    row, masked, none = row.astype(np.float64), row == -np.inf, np.zeros(len(row))
    if quantity in (F, SOFTMAX):
        value, pi = logesp.logsumexp_k(row, k, tau, return_grad=True)
        terms = pi[~masked] * row[~masked]
        unit = EPS * (np.abs(terms).sum() + abs(value - terms.sum()) + tau)
        return Exact(float(value), pi, 0.0, none, float(unit), 1.0, tau, masked)
    if quantity is LOSS:
        label = int(operands[0][0])
        value, grad = logesp.topk_loss(row, label, k, tau, alpha=parameters[0], return_grad=True)
        slope = max(-float(grad[label]), 1e-300)
        conditioning = 1 + math.log(max(1 / (k * slope) - 1, 1))
        unit = EPS * float(value) * conditioning
        return Exact(float(value), grad, 0.0, none, unit, slope * conditioning, tau, masked)
    if quantity is HESSIAN:
        vector = np.where(masked, 0.0, operands[0][0].astype(np.float64))
        size = float(np.abs(vector).max())
        product = logesp.hessian_k(row, k, tau, vector=vector / (size or 1)) * tau
        variance = logesp.softmax_k(row, k, tau) * logesp.softmax_k(-row, len(row) - k, tau)
        return ExactProduct(product, variance, size, tau, masked)
    return quantity.invoke(getattr(logesp, quantity.function), row, *(each[0] for each in operands), k, tau)
