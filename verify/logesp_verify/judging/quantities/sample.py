"""Draws of the random subset, judged by how often they hold each score, and each beside one other.

Errors are in standard deviations. Any one count passes z of them with probability under 2·exp(−z²/2).
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from logesp_verify import reference
from logesp_verify.cases.arguments import Array
from logesp_verify.judging.quantities.quantity import Quantity

MAX_DEVIATIONS = 7
#: A row is drawn from until this many scores are decided, within these limits on the draws.
_SCORES_A_ROW, FEWEST_DRAWS, _MOST = 2**17, 16, 2000
#: What fills the draws of a row that the sampler refuses.
REFUSED = -1


class Chances(NamedTuple):
    """π; the place of a k-th largest score; and the others' π, given that it is drawn."""

    pi: Array
    pivot: int
    given_pivot: Array | None


def chances(row: Array, k: int, pi: Array, pi_of_fewer: Callable[[Array], Array]) -> Chances:
    """``pi_of_fewer(rest)`` is π at k − 1."""
    if k < 2 or np.isnan(pi).any():
        return Chances(pi, 0, None)
    pivot = int(np.argpartition(row, -k)[-k])
    return Chances(pi, pivot, pi_of_fewer(np.delete(row, pivot)))


def _exact(row: Array, k: int, tau: float, **options: Any) -> Chances:
    pi = np.exp(reference.exact_distribution(row, k, tau, **options).log_pi)
    return chances(row, k, pi, lambda rest: reference.exact(rest, k - 1, tau, **options).grad)


def _draw(sample: Callable[..., Array], scores: Array, k: Any, tau: float) -> Array:
    """Of shape (rows, draws, n)."""
    rows, n = scores.shape
    draws = np.empty((rows, min(max(_SCORES_A_ROW // n, FEWEST_DRAWS), _MOST), n), np.int8)
    try:
        draws[:] = sample(scores, k, tau, size=draws.shape[1], rng=scores.size + int(np.max(k))).swapaxes(
            0, 1
        )
    except ValueError:
        pairs = zip(scores, np.broadcast_to(k, rows).tolist(), strict=True)
        draws[:] = REFUSED if rows == 1 else [_draw(sample, row[None], order, tau)[0] for row, order in pairs]
    return draws


def _errors(exact: Chances, draws: Array, grad: Array | None, dtype: Any, k: int) -> dict[str, float]:
    if np.isnan(exact.pi).any():
        return {"sample": 0.0 if (draws == REFUSED).all() else math.inf}
    if (draws.sum(axis=1, dtype=np.int32) != k).any():
        return {"sample": math.inf}
    errors = {"sample": deviations(draws, exact.pi)}
    if exact.given_pivot is not None and len(with_pivot := draws[draws[:, exact.pivot] == 1]):
        errors["sample_pairs"] = deviations(np.delete(with_pivot, exact.pivot, axis=1), exact.given_pivot)
    return errors


def deviations(draws: Array, pi: Array) -> float:
    """The worst of √(2·trials·KL), over each score and over the likeliest and the least likely 2, 4, 8, ….

    Members of the subset repel each other, so Chernoff's bound holds for a group as for independent trials.
    """
    from scipy.special import rel_entr

    counts, ranked = draws.sum(axis=0, dtype=np.int32), np.argsort(pi)
    sizes, worst = 2 ** np.arange(len(pi).bit_length()), 0.0
    groups = [(counts, pi, 1)] + [
        (counts[order].cumsum()[sizes - 1], pi[order].cumsum()[sizes - 1], sizes)
        for order in (ranked, ranked[::-1])
    ]
    for hits, expected, size in groups:
        share, chance = hits / (len(draws) * size), np.minimum(expected / size, 1)
        divergence = rel_entr(share, chance) + rel_entr(1 - share, 1 - chance)
        worst = max(worst, float((2 * len(draws) * size * divergence).max()))
    return math.sqrt(worst)


SAMPLE = Quantity(
    name="sample",
    title="Draws",
    function="sample_k",
    value_measure="sample",
    grad_measure="",
    exact=_exact,
    exact_seconds=lambda *arguments: 1.5 * reference.distribution_seconds(*arguments),
    errors=_errors,
    bounds=lambda bound: dict.fromkeys(("sample", "sample_pairs"), MAX_DEVIATIONS),
    invoke=_draw,
    right=lambda exact: (exact.pi, None),
    is_derived=True,
    is_random=True,
)
