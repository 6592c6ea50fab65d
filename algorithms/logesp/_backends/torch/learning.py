"""Derivatives in τ and α.

The kernels see only their values, τ₀ and α₀. The rest enters through terms that are exactly 0, so the result
and its gradient in the scores are as without them, and derivatives of every order are right:

- α is the same as lowering the label's score by kα.
- Whatever depends on (s − c)/τ alone is the same at τ as at τ₀ with the gaps stretched by τ₀/τ.
- F and the loss are a part without τ, plus τ times such a function. Only that last part is differentiated,
  since the whole would cancel: (F − π·s)/τ is the entropy, but not in floating point.
"""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from logesp._backends.torch.centring import FAR, Solve, Split, centred, over_tau, variation
from logesp._method import Result
from logesp._quantities import HESSIAN, LOG_PROB, LOG_SOFTMAX, LOSS, F, Query


def solve_with_derivatives(solve: Solve, rows: Tensor, query: Query, fixed: Query, want_grad: bool) -> Result:
    """In ``fixed``, whichever of τ and α is learned is replaced by its value."""
    k: Any = query.k
    rivals = rows
    if query.quantity is LOSS:
        is_label = (
            torch.arange(rows.shape[1], device=rows.device) == query.operands[0].to(rows.device)[:, None]
        )
        order = k.to(rows.device)[:, None] if isinstance(k, Tensor) else k
        alpha: Any = query.parameters[0]
        if alpha is not fixed.parameters[0]:
            rows = rows - is_label * (order * variation(alpha).to(rows))
        rivals = rows.masked_fill(is_label, -math.inf)
    if query.tau is fixed.tau:
        return solve(rows, fixed, want_grad)

    tau = torch.as_tensor(query.tau).to(rows.device, torch.float64)
    is_soft = tau.detach() > 0
    stretch = 1 / (
        torch.where(is_soft, tau, 1.0) / torch.where(is_soft, tau.detach(), 1.0)
    )  # 1/τ may overflow.
    split = Split.of(solve, rivals, (query.operands[0] != 0).sum(1) if query.quantity is LOG_PROB else k)
    gaps = rows - split.centre
    if query.quantity is LOSS:
        own = torch.where(is_label, rows, 0.0).sum(1, keepdim=True).double()
        margins = (split.centre - own) + order * torch.ones_like(own) * fixed.parameters[0]
        gaps = torch.where(is_label, -margins.to(rows.dtype), gaps)
    # A far score matters to nothing but a logarithm, and its huge gap could meet a 0 as an infinity.
    matters = gaps.abs() <= FAR * tau.detach() * (order if query.quantity is LOSS else 1)
    if query.quantity is LOG_SOFTMAX:
        matters = matters | (gaps < 0)
    elif query.quantity is LOG_PROB:
        matters = matters | ((query.operands[0] != 0).to(rows.device) != (gaps > 0))
    gaps = torch.where(matters & gaps.isfinite(), gaps, 0.0)

    def at_tau() -> Result:
        return solve(_stretched(rows, gaps, stretch), fixed, want_grad)

    if query.quantity is not F and query.quantity is not LOSS:
        return at_tau()[0] * (stretch.to(rows.dtype) if query.quantity is HESSIAN else 1), None

    value, x = solve(rows, fixed, False)[0], centred(rivals, split, fixed.tau)
    if query.quantity is F:
        smoothing = partial(_excess, solve, x, matters, Query(LOG_PROB, 0, 1.0, (split.largest(),)))
    else:
        hinge, at_hinge = (
            over_tau(margins / order, fixed.tau)[:, 0],
            Query(LOSS, k, 1.0, fixed.operands, (0.0,)),
        )
        smoothing = partial(_loss_smoothing, solve, torch.where(is_label, 0.0, x), matters, hinge, at_hinge)
    change = tau * smoothing(stretch) - tau.detach() * smoothing(stretch.detach())
    # An infinite loss stays so at any τ.
    factor = torch.where(value.isnan(), math.nan, torch.where(value.isinf(), float(query.quantity is F), 1.0))
    change = variation(change * factor)
    return value + change.to(rows.dtype), at_tau()[1] if want_grad else None


def _stretched(scores: Tensor, gaps: Tensor, stretch: Tensor) -> Tensor:
    return scores + gaps * variation(stretch).to(scores.dtype)


def _excess(solve: Solve, x: Tensor, matters: Tensor, of_largest: Query, stretch: Tensor) -> Tensor:
    """F, less the sum of the k largest, over τ."""
    return -solve(_stretched(x, torch.where(matters & x.isfinite(), x, 0.0), stretch), of_largest, False)[0]  # type: ignore[no-any-return]


def _loss_smoothing(
    solve: Solve, x: Tensor, matters: Tensor, hinge: Tensor, at_hinge: Query, stretch: Tensor
) -> Tensor:
    """The loss, less its hinge where that is active, over τ. In x the label's score is the centre."""
    # With no margin, the loss is softplus of log(σ_k/σ_{k−1}). It is 0 if the rivals are too few.
    loss = solve(_stretched(x, torch.where(matters & x.isfinite(), x, 0.0), stretch), at_hinge, False)[0]
    is_flat = (loss == 0) | loss.isinf()
    log_ratio = torch.where(is_flat, 1.0, loss).expm1().log()
    z = hinge.nan_to_num(0.0).clamp(-FAR, FAR) * stretch + log_ratio
    smoothing = torch.where(z > 0, log_ratio, 0.0) + torch.where(z > 0, -z, z).exp().log1p()
    return torch.where(is_flat, 0.0, smoothing)
