"""Small k in a few passes over the row.

The 2k largest scores are a head, whose factors are multiplied in one at a time. The rest are the tail, which
needs only its power sums, and whose gradient is one Horner form. Both have alternating signs, and both are
stable because 2k scores are at least as large as any of the tail.
"""

import numpy as np
import torch
from torch import Tensor

from logesp._arrays.ops import largest_order
from logesp._methods.torch.ranking import Ranking, Solution

#: The head costs about 8k³ steps a row, and the cancellation in the tail grows by a sixth with each k.
MAX_K = 16


def solve(ranking: Ranking) -> Solution:
    degree, is_loss, dtype = largest_order(ranking.k), ranking.is_loss, ranking.scores.dtype
    head, places = ranking.scores.topk(min(2 * degree, ranking.scores.shape[1]))
    largest = ranking.largest(not is_loss, head)
    weights = ranking.log_odds(ranking.scores, largest.centre).exp_().scatter_(1, places, 0)
    head_weights = ranking.log_odds(head.double(), largest.centre).abs_().neg_().exp_().T
    order = ranking.order if isinstance(ranking.order, int) else ranking.order.T
    is_chosen = torch.arange(len(head_weights), device=head.device)[:, None] < order

    tail = _tail_polynomial(weights, degree)
    below_k = _multiply_head(tail, head_weights, is_chosen, int(np.min(ranking.k)), degree)
    whole = below_k[1:, -1]  # Entry m is coefficient k − m of the whole product.

    def gradient(factor: Tensor) -> Tensor:
        # Dividing 1 + w·z out of the whole product gives w·(r₁ − w·(r₂ − …)), where r_m = e_{k−m}/e_k.
        ratios = whole[1:-1] / whole[0]
        if is_loss:
            ratios.addcdiv_(whole[2:], whole[1], value=-1)
        *ratios_before, last = ratios.mul_(factor.T).to(dtype)[..., None]
        grad: Tensor = last.expand_as(weights).clone(memory_format=torch.contiguous_format)
        for ratio in reversed(ratios_before):
            torch.addcmul(ratio, weights, grad, value=-1, out=grad)
        shares = _head_gradient(below_k[:, :-1], head_weights, is_chosen, is_loss)
        return grad.mul_(weights).scatter_(1, places, (shares.T * factor).to(dtype))

    return Solution(largest, (whole[0] / whole[1] if is_loss else whole[0]).log()[:, None], gradient)


def bytes_a_row(n: int, k: int, dtype: torch.dtype) -> int:
    size = min(2 * k, n) + 1
    return 2 * n * dtype.itemsize + 8 * size * (4 * k + size + 16) + 200


def _tail_polynomial(weights: Tensor, degree: int) -> Tensor:
    """Coefficients 1 to ``degree`` of Π(1 + w·z), of shape (rows, degree), by Newton's identities."""
    power, sums = weights, [weights.sum(1)]
    for m in range(1, degree):
        power = power.mul_(weights) if m > 1 else power * weights
        sums.append(power.sum(1))
    # With c_j = (−1)^j·e_j, they read j·c_j + Σ_m p_m·c_{j−m} = −p_j: a triangular system, Toeplitz off its
    # diagonal.
    j = torch.arange(1, degree + 1, device=weights.device)
    powers = torch.stack(sums, 1).double()
    system = powers[:, j[:, None] - (j + 1)]
    system.diagonal(dim1=1, dim2=2).copy_(j)
    coefficients = torch.linalg.solve_triangular(system, powers[..., None], upper=False)[..., 0]
    coefficients[:, 1::2].neg_()
    return coefficients  # type: ignore[no-any-return]


def _multiply_head(tail: Tensor, weights: Tensor, is_chosen: Tensor, least_k: int, degree: int) -> Tensor:
    """Entry [m + 1, i] is coefficient k − m of the product that leaves out score i, or past the head none.

    A subset is the k largest with some dropped and as many added. An added score's weight raises the degree,
    and a dropped one's lowers it. All are added before any is dropped, so that the product can be cut short.
    """
    size, rows = weights.shape
    factors = weights[:, None].repeat(1, size + 1, 1)
    factors.diagonal().zero_()
    added, dropped = factors, factors
    if least_k < degree:
        added, dropped = factors * ~is_chosen[:, None], factors[:degree].mul_(is_chosen[:degree, None])
    # The degree falls along the first axis, from k + ``degree`` to k − ``degree`` − 1.
    product, spare = weights.new_zeros((2, 2 * degree + 2, size + 1, rows)).unbind()
    product[:degree] = tail.T.flip(0)[:, None]
    product[degree].fill_(1)
    spare[degree].fill_(1)
    for i in range(size - 1, least_k - 1, -1):
        torch.addcmul(product[:degree], added[i], product[1 : degree + 1], out=spare[:degree])
        product, spare = spare, product
    spare[0] = product[0]
    for i in range(degree - 1, -1, -1):
        torch.addcmul(product[1:], dropped[i], product[:-1], out=spare[1:])
        product, spare = spare, product
    return product[degree - 1 :]


def _head_gradient(below_k: Tensor, weights: Tensor, is_chosen: Tensor, is_loss: bool) -> Tensor:
    """From two sums of positive terms: those in which a score stays on its side, and the rest."""
    orders = 2 if is_loss else 1
    stays = below_k[1 : orders + 1]
    swaps = torch.where(is_chosen, below_k[:orders], below_k[2 : orders + 2]).mul_(weights)
    if not is_loss:
        return (torch.where(is_chosen, stays, swaps) / (stays + swaps))[0]
    # Either chance changes by as much from k − 1 to k, and the smaller keeps more digits.
    at_k, below = (torch.where(swaps[0] < stays[0], swaps, stays) / (stays + swaps)).unbind()
    return (at_k - below).abs_()
