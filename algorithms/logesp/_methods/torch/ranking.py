"""What the solvers are given and give back, and the steps that they share.

Whatever is as large as the scores stays in their precision. A few numbers a row are in float64.
"""

import math
from collections.abc import Callable, Iterable
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor

from logesp._arrays.logsumexp import sum_of_rows
from logesp._arrays.ops import column, largest_order
from logesp._problem import Orders

#: By dtype: under the first τ, 1/τ may overflow, and the gaps are lifted by the second. Under the third,
#: every weight is already 0 or 1.
_TINY_TAU = {torch.float32: (2.0**-80, 2.0**60, 2.0**-170), torch.float64: (2.0**-900, 2.0**200, 0.0)}


class Largest(NamedTuple):
    """Columns: the k-th largest score, whether the row holds a NaN, and if wanted the sum of the top k."""

    centre: Tensor
    has_nan: Tensor
    total: Tensor | None


class Solution(NamedTuple):
    """For F, log σ_k less the sum of the k largest over τ; for the loss, (F_k − F_{k−1} − centre)/kτ."""

    largest: Largest
    logarithm: Tensor
    #: π⁽ᵏ⁾, or for the loss π⁽ᵏ⁾ − π⁽ᵏ⁻¹⁾, times a column of factors. It may be called once.
    gradient: Callable[[Tensor], Tensor]


class Ranking(NamedTuple):
    """k is at least 1. For the loss the label's score is masked, and the temperature is kτ."""

    scores: Tensor
    k: Orders
    #: k as a number, or as a float64 column on the device.
    order: Tensor | int
    tau: float
    is_loss: bool

    @classmethod
    def of(cls, scores: Tensor, k: Orders, tau: float, is_loss: bool = False) -> "Ranking":
        return cls(scores, k, k if isinstance(k, int) else column(k, scores), tau, is_loss)

    def log_odds(self, scores: Tensor, centre: Tensor) -> Tensor:
        """Subtract, then divide. Equal infinities are ties, and a row with a NaN is overwritten later."""
        gaps, tau = (scores - centre).nan_to_num_(0.0, math.inf, -math.inf), self.tau
        tiny, lift, lowest = _TINY_TAU[gaps.dtype]
        if tau < tiny:
            gaps, tau = gaps.mul_(lift), max(tau, lowest) * lift
        temperature = self.order * tau if self.is_loss else tau
        return gaps.div_(temperature.to(gaps.dtype) if isinstance(temperature, Tensor) else temperature)

    def largest(self, wants_total: bool, descending: Tensor | None = None) -> Largest:
        """``descending`` holds at least the k largest scores, if they have been found already."""
        top_order, order = largest_order(self.k), self.order
        if descending is None and isinstance(order, int):
            top = self.scores.topk(top_order, sorted=False).values
            centre = first = top.amin(1, keepdim=True)
        else:
            top = self.scores.topk(top_order).values if descending is None else descending[:, :top_order]
            first = top[:, :1]
            centre = top[:, -1:] if isinstance(order, int) else top.gather(1, order.long() - 1)
        if not wants_total:
            return Largest(centre, first.isnan(), None)
        if not isinstance(order, int):
            top = top.where(torch.arange(top_order, device=top.device) < order, 0.0)
        is_double = top.dtype == torch.float64
        return Largest(centre, first.isnan(), sum_of_rows(top) if is_double else summed(top.double()))


def summed(terms: Tensor) -> Tensor:
    """The sum of each row, as a float64 column."""
    return terms.sum(1, keepdim=True).double()


def counted(condition: Tensor) -> Tensor:
    """How often it holds in each row, as a float64 column. torch makes an int64 copy of what it counts."""
    counts = (condition[:, block].sum(1, keepdim=True) for block in column_blocks(condition.shape[1]))
    return added(counts).double()


def added(parts: Iterable[Tensor]) -> Tensor:
    return reduce(torch.add, parts)


def column_blocks(n: int) -> list[slice]:
    """A long row is taken a part at a time, since chunks of rows cannot bound the memory of a single one."""
    step = n if n <= 2**16 else -(-n // 8)
    return [slice(start, start + step) for start in range(0, n, step)]
