"""A case made ready for judging: the arguments, and the exact answer for each row."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from logesp_verify import reference
from logesp_verify.cases.loss_inputs import with_labels
from logesp_verify.judging.candidate import Array

Quantity: TypeAlias = Literal["F", "loss"]


@dataclass(frozen=True)
class Problem:
    """``labels`` is None for F."""

    scores: Array
    k: int
    tau: float
    exact: list[reference.Exact]
    labels: Array | None = None
    alpha: float = 1.0


def pose(quantity: Quantity, scores: Array, k: int, tau: float, max_seconds: float = math.inf) -> Problem:
    """Solve every row exactly, or raise ``reference.TooCostly``."""
    if quantity == "F":
        _require_affordable(scores, k, tau, max_seconds)
        return Problem(scores, k, tau, [reference.exact(row, k, tau) for row in scores])
    scores, labels, alpha = with_labels(scores, k, tau)
    others = np.where(np.arange(scores.shape[1]) == labels[:, None], -np.inf, scores)
    _require_affordable(others, k, k * tau, max_seconds)
    exact = [reference.exact_loss(row, int(y), k, tau, alpha) for row, y in zip(scores, labels, strict=True)]
    return Problem(scores, k, tau, exact, labels, alpha)


def _require_affordable(scores: Array, k: int, tau: float, max_seconds: float) -> None:
    seconds = sum(reference.cost_seconds(row, k, tau) for row in scores)
    if seconds > max_seconds:
        raise reference.TooCostly(
            f"n = {scores.shape[1]:,}, k = {k:,} would take about {seconds:,.0f} s; "
            f"this run allows {max_seconds:g} s a case"
        )
