"""Centred scores under autograd, from which the derivatives that no kernel gives are put together."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor

from logesp._method import Result
from logesp._quantities import F, Query

#: ``solve(rows, query, want_grad)``, differentiable in the rows alone.
Solve: TypeAlias = Callable[[Tensor, Query, bool], Result]

#: e to minus this is 0 in double.
FAR = 800.0


class Split(NamedTuple):
    """A matrix of rows, divided at its k-th place. None of this has a derivative."""

    #: A column of the k-th largest scores, with 0 for any that is missing or infinite.
    centre: Tensor
    #: π at τ = 0, which is 0 throughout a row with too few scores.
    shares: Tensor

    @classmethod
    def of(cls, solve: Solve, rows: Tensor, k: Any) -> "Split":
        rows = rows.detach()
        shares: Any = solve(rows, Query(F, k, 0.0), True)[1]
        centre = torch.where(shares > 0, rows, math.inf).amin(1, keepdim=True)
        return cls(centre.nan_to_num(0.0, 0.0, 0.0), shares)

    def largest(self) -> Tensor:
        """A mask of k largest scores: of those tied at the k-th place, the first."""
        is_tied = (self.shares > 0) & (self.shares < 1)
        places = torch.where(is_tied, self.shares, 0.0).sum(1, keepdim=True, dtype=torch.float64).round()
        return (self.shares == 1) | (is_tied & (is_tied.cumsum(1) <= places))


def over_tau(gaps: Tensor, tau: Any) -> Tensor:
    """gaps/τ in float64, for a τ with no derivative. At τ = 0 it is the limit, whose derivative is 0."""
    gaps = gaps.double()
    if not isinstance(tau, Tensor) and tau > 2.0**-900:
        return gaps / tau  # type: ignore[no-any-return]
    tau = torch.ones((), dtype=torch.float64, device="cpu") * tau
    # Some devices multiply by 1/τ, which may overflow.
    lift = torch.where(tau > 2.0**-900, 1.0, torch.full_like(tau, 2.0**200))
    limit = torch.where(gaps == 0, 0.0, gaps.detach() * math.inf)
    return torch.where(tau > 0, gaps * lift / torch.where(tau > 0, tau * lift, 1.0), limit)


def centred(rows: Tensor, split: Split, tau: Any) -> Tensor:
    """x = (s − c)/τ in float64. It has no derivative where it is infinite."""
    x = over_tau(rows.double() - split.centre, tau)
    return torch.where(x.isinf(), x.detach(), x)


def variation(tensor: Tensor) -> Tensor:
    """0, with the derivatives of the tensor. Where that is not finite, it has none."""
    finite = torch.where(tensor.isfinite(), tensor, 0.0)
    return finite - finite.detach()
