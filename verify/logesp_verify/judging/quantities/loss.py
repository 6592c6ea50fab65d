"""The smooth top-k loss and its gradient."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from logesp_verify import reference
from logesp_verify.cases.arguments import Arguments, Array
from logesp_verify.cases.loss_inputs import with_labels
from logesp_verify.judging import units
from logesp_verify.judging.quantities.quantity import Quantity
from logesp_verify.reference.result import EPS, Exact


def _exact_seconds(row: Array, label: int, k: int, tau: float, alpha: float) -> float:
    return reference.cost_seconds(np.where(np.arange(len(row)) == label, -np.inf, row), k, k * tau)


def _errors(exact: Exact, value: Any, grad: Array | None, dtype: Any, k: int) -> dict[str, float]:
    errors = units.loss_errors(exact, value, grad, dtype)
    if grad is not None:
        # The scale is at most 1 by itself. The cap serves a tolerance, under which grad_scale is 1.
        errors["loss_mass"] = units.total_error(exact, grad, min(k * exact.grad_scale, 1), dtype)
    return errors


def _typical(scores: Array, k: int, tau: float) -> Arguments:
    """Random labels, and the library's default margin."""
    rows, n = scores.shape
    return Arguments(scores, k, tau, (np.random.default_rng(0).integers(n, size=(rows,)),), (1.0,))


def _on_absolute_scale(exact: Exact, row: Array, label: int, k: int, tau: float, alpha: float) -> Exact:
    """Error units that do not shrink as the loss vanishes."""
    floor = sum(EPS * abs(term) for term in (float(row[label]), alpha, tau) if math.isfinite(term))
    return replace(exact, value_unit=exact.value_unit + floor, grad_scale=1.0)


LOSS = Quantity(
    name="loss",
    title="The loss",
    function="topk_loss",
    value_measure="loss",
    grad_measure="loss_grad",
    exact=reference.exact_loss,
    exact_seconds=_exact_seconds,
    errors=_errors,
    bounds=lambda bound: {"loss": bound.loss, "loss_grad": bound.loss_grad, "loss_mass": bound.loss_grad},
    right=lambda exact: (exact.value, exact.grad),
    lowest_k=1,
    operands=("labels",),
    parameters=("alpha",),
    pose=with_labels,
    typical=_typical,
    relaxed=_on_absolute_scale,
)
