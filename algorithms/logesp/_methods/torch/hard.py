"""The limit τ = 0: the scores tied at the k-th place share what is left."""

import torch
from torch import Tensor

from logesp._methods.torch.ranking import Ranking, Solution, counted


def solve(ranking: Ranking) -> Solution:
    scores, dtype, is_loss = ranking.scores, ranking.scores.dtype, ranking.is_loss
    largest = ranking.largest(not is_loss)
    above, tied = scores > largest.centre, scores == largest.centre
    ties, left = counted(tied), ranking.order - counted(above)

    def gradient(factor: Tensor) -> Tensor:
        share, whole = (factor * (1 if is_loss else left) / ties).to(dtype), factor.to(dtype)
        grad = torch.where(tied, share, whole * 0)
        return grad if is_loss else torch.where(above, whole, grad, out=grad)

    return Solution(
        largest, ((ties - left + 1) / left).log() if is_loss else torch.zeros_like(ties), gradient
    )


def bytes_a_row(n: int, k: int, dtype: torch.dtype) -> int:
    return max(n * (2 * dtype.itemsize + 6), (n + 4 * k) * dtype.itemsize) + 100
