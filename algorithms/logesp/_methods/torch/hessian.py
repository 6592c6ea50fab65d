"""The Hessian's product with a vector d, at any k, in O(n). docs/simd.md derives it.

With g = v·(i·sin t − y·C/2)/(1 − v·C) for each coin and G = Σ d·g, τ times an entry is

    E[(G − E[G])·g] + d·v·E[(cos t + v·C + i·y·sin t)/(1 − v·C)²]
"""

import math

import numpy as np
import torch
from torch import Tensor

from logesp._arrays.ops import column, largest_order
from logesp._methods.torch.ranking import Ranking, added, summed
from logesp._methods.torch.results import at_least_one
from logesp._methods.torch.spectrum import Spectrum, find_tilt, spectrum_bytes
from logesp._problem import Problem


def hessian_k(problem: Problem) -> Tensor:
    """Cov(1_A, Σ_A vector)/divisor."""
    scores, k, tau, divisor = problem.rows, problem.k, problem.tau, problem.divisor or problem.tau
    if tau == 0:
        return torch.zeros_like(scores).masked_fill_(scores.amax(1, keepdim=True).isnan(), math.nan)
    n, limits = scores.shape[1], torch.finfo(scores.dtype)
    ranking = Ranking.of(scores, at_least_one(k), tau)
    following = Ranking.of(scores, min(k + 1, n) if isinstance(k, int) else np.minimum(k + 1, n), tau)
    (centre, has_nan, _), next_largest = ranking.largest(False), following.largest(False).centre
    is_infinite = scores.isinf()
    direction = problem.vector.masked_fill(is_infinite, 0)
    size = direction.abs().amax(1, keepdim=True).clamp_(limits.tiny, limits.max)
    direction.div_(size)

    product = _covariance(ranking, centre, -0.5, direction)
    # Across a gap, the tilt that suits the rest would lose a chosen score's 1 − π in the round-off of φ.
    torch.where(scores >= centre, _covariance(ranking, next_largest, 0.5, direction), product, out=product)

    # In two equal factors, since size/divisor may overflow where the product is 0.
    gain = (size.double().sqrt() / math.sqrt(divisor)).clamp_(max=limits.max).to(scores.dtype)
    orders = column(k, scores)
    is_flat = (orders == 0) | (orders == n) | centre.isinf() | next_largest.isinf()
    product.mul_(gain).mul_(gain).masked_fill_(is_infinite, 0).masked_fill_(is_flat, 0)
    return product.masked_fill_(has_nan, math.nan)


def bytes_a_row(n: int, dtype: torch.dtype) -> int:
    return 8 * n * dtype.itemsize + spectrum_bytes(n, dtype)


def _covariance(ranking: Ranking, pivot: Tensor, offset: float, direction: Tensor) -> Tensor:
    """At the tilt where N has the mean k + ``offset``, near the score ``pivot``."""
    x = ranking.log_odds(ranking.scores, pivot)
    eta = find_tilt(x, ranking.order + offset, largest_order(ranking.k) + 1)
    spectrum = Spectrum(x.sub_(eta), ranking.order)
    near, chord, sin = spectrum.near, spectrum.chord, spectrum.sin
    near_direction = direction.gather(1, spectrum.places)

    far = added(coins.power_sums(direction[:, block]) for block, coins in spectrum.far_coins())
    weighted = (near_direction * near.v, near_direction * near.v * near.y)
    near_sums = torch.stack([(each[:, None] / spectrum.squares).sum(2) for each in weighted])
    plain, skew = near_sums + spectrum.on_angles(far)
    change, weights = torch.complex(-chord / 2 * skew, sin * plain), spectrum.phi / summed(spectrum.phi.real)
    others = spectrum.numerators(weights * (change - summed((weights * change).real)))
    # (cos t + v·C)/(1 − v·C)² is (1 + cos t)/(1 − v·C)² less 1/(1 − v·C).
    squared = torch.stack([(spectrum.t / 2).cos().square() * 2 * weights.real, -sin * weights.imag])
    single = torch.stack([-weights.real, torch.zeros_like(sin)])

    powers = torch.arange(1, far.shape[2] + 1, device=x.device)
    series, own_series = (
        spectrum.series_of(others),
        spectrum.series_of(squared) * powers + spectrum.series_of(single),
    )
    for block, coins in spectrum.far_coins():
        own = coins.evaluate(own_series).mul_(direction[:, block])
        torch.add(own, coins.evaluate(series), out=spectrum.far_q[:, block])
    own = spectrum.near_sum(squared, 2) + spectrum.near_sum(single)
    near_product = spectrum.near_sum(others).addcmul_(near_direction, own)
    return spectrum.far_q.scatter_(1, spectrum.places, near_product)
