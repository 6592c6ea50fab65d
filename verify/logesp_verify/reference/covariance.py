"""Hessian-vector products at any size, as the change in each score's odds of being chosen.

Those odds are w_i·P(N_i = k − 1)/P(N_i = k), so π and 1 − π both keep their digits. They are found a tiny
step either way along the vector, and the two one-sided differences must agree.
"""

import math
from dataclasses import replace

import numpy as np
from gmpy2 import mpfr
from numpy.typing import ArrayLike

from logesp_verify.reference.active_set import ActiveSet, active_set_of
from logesp_verify.reference.arguments import checked, checked_for_loss
from logesp_verify.reference.arithmetic import EXACT_BITS, Real, exp, log, precision
from logesp_verify.reference.cache import cached_numbers
from logesp_verify.reference.coins import Coins
from logesp_verify.reference.cost import overhead_seconds, require_affordable
from logesp_verify.reference.loss import SATURATED
from logesp_verify.reference.result import ExactProduct, Floats

#: The step is 2 to minus this, in units of the temperature. Rounding and curvature then cost about as much.
STEP_BITS = 72
BITS = 2 * STEP_BITS + 24
AGREEMENT = 2.0**-56
#: Beside F by the same coins: three evaluations for two, at a higher precision.
COST_OVER_F = 2.5


def exact_product(
    row: ArrayLike, vector: ArrayLike, k: int, tau: float, *, cache: bool = True
) -> ExactProduct:
    """The Hessian of F times `vector`. It is 0 at τ = 0, and NaN with fewer than k unmasked scores.

    Raises `TooCostly`, before the work, if `product_seconds` is past the limit.
    """
    scores, k, tau = checked(row, k, tau)
    zero, direction = _zero(scores, vector, tau)
    if np.count_nonzero(~zero.masked) < k:
        return replace(zero, product=np.full(scores.size, np.nan))
    if (active := _active(scores, direction, k, tau)) is None:
        return zero
    coins, along = active
    require_affordable(seconds := _seconds(coins), f"a Hessian at n = {scores.size:,} and k = {k:,}")

    def compute() -> Floats:
        with precision(_bits(coins.active)):
            ((_, variance, change),) = _by_order(coins, along, zero.size, 1)[1]
        return coins.active.spread(np.array([change, variance], np.float64)).ravel()

    inputs = np.concatenate([scores, direction])
    numbers = cached_numbers(compute, seconds, inputs, ("hessian", k, tau)) if cache else compute()
    return replace(zero, product=numbers[: scores.size], variance=numbers[scores.size :])


def product_seconds(row: ArrayLike, vector: ArrayLike, k: int, tau: float) -> float:
    scores, k, tau = checked(row, k, tau)
    active = _active(scores, _zero(scores, vector, tau)[1], k, tau)
    return overhead_seconds(scores.size, 0) if active is None else _seconds(active[0])


def exact_loss_product(
    row: ArrayLike, label: int, vector: ArrayLike, k: int, tau: float, alpha: float = 1.0
) -> ExactProduct:
    """The Hessian of the loss times `vector`."""
    scores, label, k, tau, alpha = checked_for_loss(row, label, k, tau, alpha)
    zero, direction = _zero(scores, vector, k * tau)
    others = np.where(np.arange(scores.size) == label, -np.inf, scores)
    if not np.isfinite(scores[label]) or (active := _active(others, direction, k, tau, times=k)) is None:
        return zero
    coins, along = active
    require_affordable(_seconds(coins), f"a Hessian at n = {scores.size:,} and k = {k:,}")

    with precision(EXACT_BITS):
        margin = k * mpfr(alpha) + mpfr(coins.active.centre) - float(scores[label])
    with precision(_bits(coins.active)):
        log_ratio, (more, fewer) = _by_order(coins, along, zero.size, 2)
        z = min(max(margin / coins.active.temperature + log_ratio, mpfr(-SATURATED)), mpfr(SATURATED))
        slope, rest = 1 / (1 + exp(-z)) / k, 1 / (1 + exp(z))
        steps = more[0] - fewer[0]
        rise = (steps * coins.active.counts * along).sum() / (zero.size or 1) - mpfr(direction[label]) / (
            zero.size or 1
        )
        by_group = [slope * (rest * rise * steps + more[2] - fewer[2]), np.maximum(more[1], fewer[1])]
        product, variance = coins.active.spread(np.array(by_group, np.float64))
        product[label] = -slope * rest * rise
        gain, curvature = float(slope * (1 + max(-z, 0))), float(rest * (1 + max(z, 0)))
    return replace(zero, product=product, variance=variance, gain=gain, curvature=curvature)


def _zero(scores: Floats, vector: ArrayLike, temperature: float) -> tuple[ExactProduct, Floats]:
    """The answer where nothing can move, and the vector with 0 at the masked scores."""
    direction, masked = np.asarray(vector, dtype=np.float64), scores == -np.inf
    if direction.shape != scores.shape or not np.isfinite(direction[~masked]).all():
        raise ValueError(f"vector must hold {scores.size} finite numbers, one for each score")
    direction = np.where(masked, 0.0, direction)
    product = np.full(scores.size, np.nan if np.isnan(scores).any() else 0.0)
    size = float(np.abs(direction).max(initial=0))
    return ExactProduct(product, np.zeros(scores.size), size, temperature, masked), direction


def _active(
    scores: Floats, direction: Floats, k: int, tau: float, times: int = 1
) -> tuple[Coins, Floats] | None:
    """The active scores, grouped only where the vector ties too, and its entry for each group."""
    if tau == 0 or np.isnan(scores).any() or not 0 < k <= np.count_nonzero(scores > -np.inf):
        return None
    active = active_set_of(scores, k, tau, times=times)
    if active.centre == np.inf:
        return None
    entries, entry = np.unique(direction[active.members], return_inverse=True)
    pairs, group, counts = np.unique(
        active.group * entries.size + entry, return_inverse=True, return_counts=True
    )
    regrouped = replace(active, values=active.values[pairs // entries.size], counts=counts, group=group)
    return Coins(regrouped), entries[pairs % entries.size]


def _seconds(coins: Coins) -> float:
    return (
        overhead_seconds(coins.active.members.size, 0)
        + COST_OVER_F * coins.seconds() * _bits(coins.active) / BITS
    )


def _bits(active: ActiveSet) -> int:
    """Across a gap beside the k-th place, P(N_i = k) or P(N_i = k − 2) is as small as the gap's weight."""
    ranked = np.repeat(active.values, active.counts)[max(active.places - 2, 0) : active.places + 1]
    gap = float(np.abs(ranked - active.centre).max() / active.temperature)
    return BITS + math.ceil(gap / math.log(2) + math.log2(active.size))


def _by_order(coins: Coins, along: Floats, size: float, orders: int) -> tuple[Real, list[np.ndarray]]:
    """log(σ_k/σ_{k−1}); and for k, and then k − 1, each group's π, π(1 − π) and change in π."""
    eta, odds = coins.odds()
    step = mpfr(2) ** -STEP_BITS
    moves = [mpfr(entry) / (size or 1) for entry in along.tolist()]
    behind, (p, q, here), ahead = (
        coins.chances([w + sign * step * move * w for w, move in zip(odds, moves, strict=True)])
        for sign in (-1, 0, 1)
    )
    tables = []
    for j in range(2, 2 - orders, -1):
        table = []
        for i, move in enumerate(moves):
            heads, tails = p[i] * here[j - 1][i], q[i] * here[j][i]
            variance, change = heads * tails / (heads + tails) ** 2, mpfr(0)
            if variance:
                before, now, after = (
                    mpfr(each[j - 1][i]) / each[j][i] for each in (behind[2], here, ahead[2])
                )
                if abs((after - now) - (now - before)) > AGREEMENT * step * now:
                    raise ArithmeticError("the reference's differences on either side of the scores disagree")
                change = variance * (move + (after - before) / (2 * step * now))
            table.append((heads / (heads + tails), variance, change))
        tables.append(np.array(table, object).T)
    chance, chance_of_fewer = (q[0] * here[j][0] + p[0] * here[j - 1][0] for j in (2, 1))
    return log(chance / chance_of_fewer) + eta, tables
