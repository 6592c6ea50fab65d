"""torch, as the shared derivatives see it."""

import math
from typing import Any

import torch
from torch import Tensor

from logesp._backends.derivatives.autodiff import Autodiff


class _Autograd(Autodiff):
    xp = torch

    def constant(self, array: Tensor) -> Tensor:
        return array.detach()

    def wide(self, array: Tensor) -> Tensor:
        return array.double()

    def beside(self, array: Tensor, rows: Tensor) -> Tensor:
        return array.to(rows.device)

    def like(self, array: Tensor, rows: Tensor) -> Tensor:
        return array.to(rows.device, rows.dtype)

    def positions(self, rows: Tensor) -> Tensor:
        return torch.arange(rows.shape[1], device=rows.device)[None]

    def over_tau(self, gaps: Tensor, tau: Any) -> Tensor:
        gaps = gaps.double()
        if not isinstance(tau, Tensor) and tau > 2.0**-900:
            return gaps / tau  # type: ignore[no-any-return]
        tau = torch.ones((), dtype=torch.float64, device="cpu") * tau
        # Some devices multiply by 1/τ, which may overflow.
        lift = torch.where(tau > 2.0**-900, 1.0, torch.full_like(tau, 2.0**200))
        limit = torch.where(gaps == 0, 0.0, gaps.detach() * math.inf)
        return torch.where(tau > 0, gaps * lift / torch.where(tau > 0, tau * lift, 1.0), limit)


AUTOGRAD = _Autograd()
