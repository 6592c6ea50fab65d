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
    if name != GATES["sample"].name:
        value, mask = solve(problem)
    else:
        value, mask = solve(problem.changed(quantity=SAMPLE)) if has_draws else _draw(solve, problem)
    mask = mask.to(rows.dtype)

    def mend(mended: Callable[[Tensor, Tensor, int], Tensor], is_doubtful: Tensor) -> None:
        # Picking rows out would wait for a device, and does not pay for most of the rows.
        if not rows.is_cpu or 2 * (count := int(is_doubtful.count_nonzero())) > is_doubtful.numel():
            mask.copy_(mended(rows, mask, k))
        elif count:
            own = is_doubtful.nonzero(as_tuple=True)
            mask[own] = mended(rows[own], mask[own], k)

    if name == GATES["hard"].name:
        mend(_first_ties, _count(mask.ceil_()) > k)  # Every tied score has a share, so this marks them all.
    mend(_short_or_nan, ~value.isfinite().view(rows.shape[:-1]))
    return value, mask


def _count(mask: Tensor) -> Tensor:
    """Floats are summed faster, and are exact on all but the longest rows."""
    is_long = mask.shape[-1] > 2**24
    return mask.sum(-1, dtype=torch.int64 if is_long else torch.promote_types(mask.dtype, torch.float32))


def _first_ties(rows: Tensor, mask: Tensor, k: int) -> Tensor:
    """It works in floats, since torch does not vectorise booleans on a CPU."""
    least_marked = torch.maximum(rows, (0.5 - mask).mul_(math.inf)).amin(-1, keepdim=True)
    ties = torch.eq(rows, least_marked, out=torch.empty_like(mask))
    ranks = ties.cumsum(-1, dtype=torch.int32)
    room = ranks[..., -1:] - (_count(mask)[..., None] - k).int()
    return mask - ties.mul_(ranks.gt_(room))


def _short_or_nan(rows: Tensor, mask: Tensor, k: int) -> Tensor:
    unmasked = torch.gt(rows, -math.inf, out=torch.empty_like(mask))
    mask = torch.where(_count(unmasked)[..., None] < k, unmasked, mask)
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
