"""F and the loss, with their gradients, from any solver and in few operations."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

from logesp._arrays.centring import divide
from logesp._arrays.ops import column
from logesp._margin import split_product, two_sum
from logesp._methods.torch.ranking import Ranking, Solution
from logesp._problem import IGNORED, Orders, Problem, Result

Solver: TypeAlias = Callable[[Ranking], Solution]


def logsumexp_k(solve: Solver, problem: Problem) -> Result:
    scores, k, tau = problem.rows, problem.k, problem.tau
    (centre, has_nan, total), logarithm, gradient = solve(Ranking.of(scores, at_least_one(k), tau))
    assert total is not None
    too_few, is_empty = centre == -math.inf, column(k, scores) == 0
    value = total.add(logarithm, alpha=tau).masked_fill_(too_few, -math.inf).masked_fill_(is_empty, 0)
    value = value.masked_fill_(has_nan, math.nan)[:, 0].to(scores.dtype)
    if not problem.want_grad:
        return value, None
    return value, gradient(_settled(torch.ones_like(total), too_few | is_empty, has_nan))


def topk_loss(solve: Solver, problem: Problem) -> Result:
    scores, labels, k, tau = problem.rows, problem.labels, problem.k, problem.tau
    # Labels on a GPU cannot be checked without waiting for it: one out of range gives a NaN row.
    places = labels.clamp(0, scores.shape[1] - 1)[:, None]
    own = scores.gather(1, places).double().masked_fill_(places != labels[:, None], math.nan)
    ranking = Ranking.of(scores.scatter(1, places, -math.inf), k, tau, is_loss=True)
    (centre, has_nan, _), log_ratio, gradient = solve(ranking)
    order = ranking.order
    del ranking

    hinge, z = _hinge(centre.double(), own, k, order, tau, problem.alpha)
    z += log_ratio
    loss = (
        hinge.add(log_ratio, alpha=tau)
        .masked_fill_(z <= 0, 0)
        .add_(z.abs().neg_().exp_().log1p_(), alpha=tau)
    )
    is_ignored = (labels == IGNORED)[:, None]
    label_masked, is_zero = own == -math.inf, (centre == -math.inf) | is_ignored
    has_nan = (has_nan | own.isnan()).masked_fill_(is_ignored, False)
    loss.masked_fill_(is_zero, 0).masked_fill_(label_masked, math.inf).masked_fill_(has_nan, math.nan)
    loss = loss[:, 0].to(scores.dtype)
    if not problem.want_grad:
        return loss, None
    slope = _settled(z.sigmoid_().div_(order), label_masked | is_zero, has_nan)
    return loss, gradient(slope).scatter_(1, places, (0.0 - slope).to(scores.dtype))


def at_least_one(k: Orders) -> Orders:
    return max(k, 1) if isinstance(k, int) else np.maximum(k, 1)


def _hinge(
    centre: Tensor, own: Tensor, k: Orders, order: Tensor | int, tau: float, alpha: float
) -> tuple[Tensor, Tensor]:
    """α + (centre − own)/k, and that over τ."""
    high, low = (each if isinstance(k, int) else column(each, own) for each in split_product(k, alpha))
    is_tied = own == centre  # Equal infinities too.
    gap, error = two_sum(centre.masked_fill(is_tied, 0), own.neg().masked_fill_(is_tied, 0))
    # In this order, each sum is exact wherever a later one could cancel it.
    margin = gap.add_(high).add_(low).add_(error)
    in_range = margin.abs() < math.inf
    halves = (centre / 2).sub_(own, alpha=0.5).masked_fill_(is_tied, 0)
    hinge = torch.where(in_range, margin / order, halves.div_(order).add_(alpha / 2).mul_(2))
    return hinge, torch.where(in_range, divide(margin, order, tau), divide(hinge, 1.0, tau))


def _settled(factor: Tensor, is_flat: Tensor, has_nan: Tensor) -> Tensor:
    return factor.masked_fill_(is_flat, 0).masked_fill_(has_nan, math.nan)
