"""Any k, in O(n): tilt, and read P(N = k) off the characteristic function."""

import torch
from torch import Tensor

from logesp._arrays.ops import largest_order
from logesp._methods.torch.ranking import Ranking, Solution, added, column_blocks, counted, summed
from logesp._methods.torch.spectrum import Spectrum, find_tilt, spectrum_bytes

#: A score this many temperatures from the k-th largest is settled, in either precision.
_FAR = 750


def solve(ranking: Ranking) -> Solution:
    order, is_loss, dtype = ranking.order, ranking.is_loss, ranking.scores.dtype
    largest = ranking.largest(not is_loss)
    x = ranking.log_odds(ranking.scores, largest.centre)
    eta, blocks = find_tilt(x, order - 0.5, largest_order(ranking.k)), column_blocks(x.shape[1])
    if not is_loss:
        # The scores between 0 and η are high coins or among the k largest, but not both.
        between = added(summed(_between(x[:, block], eta)) for block in blocks)
        # Round-off must not blur a row that leaves no choice.
        is_forced = counted(x > -_FAR) == order
    spectrum = Spectrum(x.sub_(eta), order)

    at_k = summed(spectrum.phi.real)
    weights = spectrum.phi / at_k
    if is_loss:
        shifted = spectrum.phi * torch.complex(1 - spectrum.chord / 2, spectrum.sin)
        below_k = summed(shifted.real)
        logarithm, weights = (at_k / below_k).log() + eta, weights - shifted / below_k
    else:
        taken_out = (order - spectrum.high_count) * eta - between
        logarithm = (taken_out + spectrum.log_norm + (at_k / spectrum.period).log()).masked_fill_(
            is_forced, 0
        )

    def gradient(factor: Tensor) -> Tensor:
        """P(heads), which the loss's difference of two orders cancels, plus the average of g."""
        numerators = spectrum.numerators(weights)
        near, series = spectrum.near_sum(numerators), spectrum.series_of(numerators)
        for block, coins in spectrum.far_coins():
            signed_q, average = spectrum.far_q[:, block], coins.evaluate(series)
            signed_q.copy_(average if is_loss else _plus_heads(average, signed_q))
        if not is_loss:
            near = _plus_heads(near, spectrum.near_q)
            near = torch.where(is_forced, near.round(), near)
        return spectrum.far_q.scatter_(1, spectrum.places, near.clamp_(0, 1)).mul_(factor.to(dtype))

    return Solution(largest, logarithm, gradient)


def bytes_a_row(n: int, k: int, dtype: torch.dtype) -> int:
    return 6 * n * dtype.itemsize + spectrum_bytes(n, dtype)


def _between(x: Tensor, eta: Tensor) -> Tensor:
    return x.abs().masked_fill_((x > eta) != (x < 0), 0)


def _plus_heads(average: Tensor, signed_q: Tensor) -> Tensor:
    """The 1 of a high coin is added last."""
    return average.add_(signed_q).add_(signed_q.signbit())
