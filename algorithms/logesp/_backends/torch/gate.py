"""The masks of ``TopkGate``. Each stands in for the gradient of F, and so is given the derivatives of π.

A row with fewer than k unmasked scores takes them all, and one with a NaN is NaN.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from logesp._problem import Problem, Result
from logesp._quantities import GATES, SAMPLE, F

Solve = Callable[[Problem], Any]
#: Knuth's 64-bit linear congruential generator.
_MULTIPLIER, _INCREMENT = 6364136223846793005, 1442695040888963407


def solve_gate(solve: Solve, problem: Problem, has_draws: bool) -> Result:
    """A hard gate comes with τ = 0. ``has_draws`` says whether the method can draw where the scores lie."""
    name, rows, k = problem.quantity.name, problem.rows.detach(), problem.k
    problem = Problem(F, rows, k, problem.tau, want_grad=True, seeds=problem.seeds)
    if name == GATES["hard"].name:
        value, mask = solve(problem)
        # Every tied score has a share, so this marks them all.
        is_doubtful = mask.ceil_().sum(-1, dtype=torch.promote_types(mask.dtype, torch.float32)) != k
    else:
        if name == GATES["soft"].name:
            value, mask = solve(problem)
        else:
            value, mask = solve(problem.changed(quantity=SAMPLE)) if has_draws else _draw(solve, problem)
        mask, is_doubtful = mask.to(rows.dtype), ~value.isfinite().view(rows.shape[:-1])
    if rows.is_cpu and not is_doubtful.any():
        return value, mask
    # Picking rows out would wait for a device.
    own = is_doubtful.nonzero(as_tuple=True) if rows.is_cpu else ...
    mask[own] = _mended(rows[own], mask[own], k, name == GATES["hard"].name)
    return value, mask


def _mended(rows: Tensor, mask: Tensor, k: int, breaks_ties: bool) -> Tensor:
    if breaks_ties:
        centre = torch.where(mask > 0, rows, math.inf).amin(-1, keepdim=True)
        is_above, is_tied = rows > centre, rows == centre
        mask = (is_above | (is_tied & (is_tied.cumsum(-1) <= k - is_above.sum(-1, keepdim=True)))).to(rows)
    is_unmasked = rows > -math.inf
    mask = torch.where(is_unmasked.sum(-1, keepdim=True) < k, is_unmasked, mask)
    return mask.masked_fill_(rows.amax(-1, keepdim=True).isnan(), math.nan)


def _draw(solve: Solve, problem: Problem) -> Result:
    """In k solves: a random member is i with probability π_i/k, and the rest are a draw of k − 1."""
    rows, state = problem.rows.clone(), problem.seeds.to(problem.rows.device)
    value, mask = solve(problem)[0], torch.zeros_like(rows)
    for k in range(problem.k, 0, -1):
        state = state * _MULTIPLIER + _INCREMENT
        uniform = ((state >> 11).double() * 2.0**-53 + 0.5)[:, None]
        sums = solve(problem.changed(rows=rows, k=k))[1].cumsum(1, dtype=torch.float64)
        member = torch.searchsorted(sums, uniform * sums[:, -1:], right=True).clamp_(max=rows.shape[1] - 1)
        mask.scatter_(1, member, 1.0)
        rows.scatter_(1, member, -math.inf)
    return value, mask
