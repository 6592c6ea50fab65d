"""The distribution of the random subset: log π, the entropy, and the log-probability of a subset."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from gmpy2 import mpfr
from numpy.typing import ArrayLike

from logesp_verify.reference.active_set import ActiveSet, active_set_of
from logesp_verify.reference.arguments import checked
from logesp_verify.reference.arithmetic import EXACT_BITS, exact_sum, log, precision
from logesp_verify.reference.cache import cached_numbers
from logesp_verify.reference.confirm import AGREEMENT, HIGHER_BITS, LOWER_BITS
from logesp_verify.reference.cost import require_affordable
from logesp_verify.reference.forms import form_of
from logesp_verify.reference.logsumexp import cost_seconds
from logesp_verify.reference.result import EPS, Floats

SECONDS_PER_LOGARITHM = 1.5e-5


@dataclass(frozen=True, eq=False)
class ExactDistribution:
    """Rounded to double, and all NaN if the row holds a NaN or fewer than k unmasked scores."""

    log_pi: Floats
    entropy: float
    #: −log P(the k largest).
    excess: float


def exact_distribution(row: ArrayLike, k: int, tau: float, *, cache: bool = True) -> ExactDistribution:
    """Raises `TooCostly`, before the work, if `distribution_seconds` is past the limit."""
    scores, k, tau = checked(row, k, tau)
    if np.isnan(scores).any() or np.count_nonzero(scores > -np.inf) < k:
        return ExactDistribution(np.full(scores.size, np.nan), math.nan, math.nan)
    if k == 0:
        return ExactDistribution(np.full(scores.size, -np.inf), 0.0, 0.0)
    numbers = _remembered(scores.tobytes(), k, tau, cache)
    return ExactDistribution(numbers[2:].copy(), *numbers[:2].tolist())


def exact_log_prob(row: ArrayLike, chosen: ArrayLike, tau: float, *, cache: bool = True) -> float:
    """−E, less what the subset's sum falls short of the largest, over τ."""
    is_chosen = np.asarray(chosen, dtype=np.bool_)
    scores, k, tau = checked(row, int(is_chosen.sum()), tau)
    excess = exact_distribution(scores, k, tau, cache=cache).excess
    if math.isnan(excess) or k == 0:
        return 0.0 - excess
    best, own = np.sort(scores)[-k:], np.sort(scores[is_chosen])
    best, own = best[best != own], own[best != own]  # Equal infinities are ties.
    if best.size and (tau == 0 or np.isinf(best).any() or np.isinf(own).any()):
        return -math.inf
    with precision(EXACT_BITS):
        return float(-excess - exact_sum([*best.tolist(), *(-own).tolist()]) / (tau or 1))


def distribution_seconds(row: ArrayLike, k: int, tau: float) -> float:
    return 2 * cost_seconds(row, k, tau) + SECONDS_PER_LOGARITHM * min(np.unique(row).size, 10**5)


# Several quantities ask about one row in turn.
@lru_cache(maxsize=16)
def _remembered(row: bytes, k: int, tau: float, cache: bool) -> Floats:
    scores = np.frombuffer(row)
    seconds = distribution_seconds(scores, k, tau)
    require_affordable(seconds, f"the distribution at n = {scores.size:,} and k = {k:,}")

    def compute() -> Floats:
        active = active_set_of(scores, k, tau)
        with precision(LOWER_BITS):
            rough = _solve(scores, active)
        with precision(HIGHER_BITS):
            fine = _solve(scores, active)
        # Either may have been rounded to the next double.
        if not np.allclose(rough, fine, rtol=EPS, atol=AGREEMENT * EPS):
            raise ArithmeticError(
                f"the reference disagrees with itself at {LOWER_BITS} and {HIGHER_BITS} bits"
            )
        return fine

    return cached_numbers(compute, seconds, scores, ("distribution", k, tau)) if cache else compute()


def _solve(scores: Floats, active: ActiveSet) -> Floats:
    """The entropy, the excess, and log π."""
    form, centre = form_of(active), mpfr(active.centre)
    excess, pi = form.total()
    entropy = excess = max(excess, mpfr(0))
    for score, count, chance in zip(active.values.tolist(), active.counts.tolist(), pi, strict=True):
        if score != active.centre:
            entropy += count * ((score > active.centre) - chance) * (score - centre) / active.temperature

    log_pi = np.where(active.certain, 0.0, -np.inf)
    log_pi[active.members] = np.array([float(log(chance)) for chance in pi])[active.group]
    is_far = np.isfinite(scores) & ~active.members & ~active.certain
    if is_far.any() and active.temperature > 0 and math.isfinite(active.centre):
        # Beyond the reach, π is e^x·σ_{k−1}/σ_k to far more digits than a double has.
        values, group = np.unique(scores[is_far], return_inverse=True)
        log_ratio = form.increment()[0]
        logs = [float((score - centre) / active.temperature - log_ratio) for score in values.tolist()]
        log_pi[is_far] = np.array(logs)[group]
    return np.concatenate([[float(entropy), float(excess)], log_pi])
