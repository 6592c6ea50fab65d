"""Identities that F must obey. They need no reference, so they would also expose a fault shared with it.

Every change of the scores here is exact in floating point. Two answers that each meet the bound
therefore differ by at most the sum of their tolerances, and nothing more is allowed.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from logesp_verify.cases.arguments import Array
from logesp_verify.support.records import Bound

#: Rows with larger or non-finite scores are left to the reference: the changes would overflow.
MAX_MAGNITUDE = 1e30
#: The complement of a small k is a large one, which long rows cannot afford.
MAX_COMPLEMENT_N = 256
#: Units allowed for the laws' own few float64 operations, and for SciPy's.
OWN_ROUNDING = 4


class Estimate(NamedTuple):
    """An answer in float64, and how far the bound lets it be from the truth."""

    value: Array
    grad: Array
    value_slack: Array
    grad_slack: float


@dataclass(frozen=True)
class Subject:
    """A function under test, what it promises at each k, and which k it takes."""

    function: Callable[[Array, int, float], tuple[Array, Array]]
    bound: Callable[[int], Bound]
    accepts: Callable[[int], bool]

    def __call__(self, scores: Array, k: int, tau: float) -> Estimate:
        value, grad = (part.astype(np.float64) for part in self.function(scores, k, tau))
        info = np.finfo(scores.dtype)
        terms = grad * scores
        scale = np.abs(terms).sum(axis=1) + np.abs(value - terms.sum(axis=1)) + tau
        unit = float(info.eps) * scale + float(info.tiny)
        bound = self.bound(k)
        return Estimate(value, grad, bound.value * unit, bound.grad * float(info.eps))


class BrokenLaw(NamedTuple):
    reason: str
    row: int
    in_gradient_only: bool


#: Pairs of a discrepancy and its tolerance, by row. Those of the gradient have two axes.
Discrepancies: TypeAlias = Iterator[tuple[Array, Array | float]]


def _agree(left: Estimate, right: Estimate) -> Discrepancies:
    yield left.value - right.value, left.value_slack + right.value_slack
    yield left.grad - right.grad, left.grad_slack + right.grad_slack


def _row_sums(array: Array) -> Array:
    return np.array([math.fsum(row) for row in array.tolist()])


def _plus(estimate: Estimate, term: Array) -> Estimate:
    """Add a term that was itself rounded once."""
    rounding = np.spacing(np.abs(term)) + np.spacing(np.abs(estimate.value))
    return estimate._replace(value=estimate.value + term, value_slack=estimate.value_slack + 2 * rounding)


def total(f: Subject, scores: Array, k: int, tau: float, base: Estimate) -> Discrepancies:
    """Σπ = k."""
    yield _row_sums(base.grad)[:, None] - k, scores.shape[1] * base.grad_slack


def shift(f: Subject, scores: Array, k: int, tau: float, base: Estimate) -> Discrepancies:
    """F(s + c) = F(s) + kc."""
    step = 2 * np.abs(scores).max(axis=1, keepdims=True)
    raised = scores + step
    lowered = raised - step  # exact by Sterbenz's lemma, which scores + step is not
    yield from _agree(f(raised, k, tau), _plus(f(lowered, k, tau), k * step[:, 0].astype(np.float64)))


def scale(f: Subject, scores: Array, k: int, tau: float, base: Estimate) -> Discrepancies:
    """F(4s, 4τ) = 4F(s, τ)."""
    scaled = base._replace(value=4 * base.value, value_slack=4 * base.value_slack)
    yield from _agree(f(4 * scores, k, 4 * tau), scaled)


def permutation(f: Subject, scores: Array, k: int, tau: float, base: Estimate) -> Discrepancies:
    """Neither the order of the classes nor that of the rows matters."""
    order = np.random.default_rng(k).permutation(scores.shape[1])
    moved = f(scores[::-1, order], k, tau)
    back = Estimate(moved.value[::-1], moved.grad[::-1], moved.value_slack[::-1], moved.grad_slack)
    yield from _agree(back, base._replace(grad=base.grad[:, order]))


def complement(f: Subject, scores: Array, k: int, tau: float, base: Estimate) -> Discrepancies:
    """F_k(s) = Σs + F_{n−k}(−s): to choose k is to leave out n − k."""
    n = scores.shape[1]
    if n - k <= max(k, MAX_COMPLEMENT_N) and f.accepts(n - k):
        rest = f(-scores, n - k, tau)
        yield from _agree(base, _plus(rest._replace(grad=1 - rest.grad), _row_sums(scores)))


def logsumexp(f: Subject, scores: Array, k: int, tau: float, base: Estimate) -> Discrepancies:
    """k = 1 is SciPy's log-sum-exp."""
    from scipy import special

    if tau > 0 and f.accepts(1):
        ours = base if k == 1 else f(scores, 1, tau)
        top = scores.max(axis=1).astype(np.float64)
        rest = tau * special.logsumexp((scores - top[:, None]) / tau, axis=1)
        rounding = OWN_ROUNDING * np.spacing(np.abs(top) + rest + tau)
        yield ours.value - (top + rest), ours.value_slack + rounding


LAWS = (total, shift, scale, permutation, complement, logsumexp)


def broken_laws(f: Subject, scores: Array, k: int, tau: float) -> Iterator[BrokenLaw]:
    """Each law that ``f`` breaks on these scores, and the row where it does so most."""
    rows = np.flatnonzero((np.abs(scores) <= MAX_MAGNITUDE).all(axis=1))
    if len(rows) == 0 or tau > MAX_MAGNITUDE:
        return
    scores = scores[rows]
    base = f(scores, k, tau)
    for law in LAWS:
        excess, value_holds = np.zeros(len(rows)), True
        with np.errstate(all="ignore"):
            for gap, slack in law(f, scores, k, tau, base):
                ratios = (np.abs(gap) / slack).reshape(len(rows), -1).max(axis=1)
                excess = np.maximum(excess, ratios)
                value_holds &= gap.ndim == 2 or bool(ratios.max() <= 1)
        if not excess.max() <= 1:
            size = f"by {excess.max():.3g} times its tolerance" if np.isfinite(excess.max()) else "outright"
            reason = f"breaks the {law.__name__} law {size}"
            yield BrokenLaw(reason, int(rows[excess.argmax()]), value_holds)
