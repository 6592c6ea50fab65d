"""The smooth sum of the k largest scores, its gradient and the smooth top-k loss, in NumPy alone.

    F = tau * log (the sum, over all subsets A of k scores, of exp(sum(A) / tau))

Start from the k largest scores, and let each score change sides on its own, with odds that fall as
exp(-distance from a threshold / tau). Let D be the number that enter less the number that leave. Given
D = 0, every k-subset has exactly its weight in F, wherever the threshold is. So

    F = the sum of the k largest + tau * log (P(D = 0) / P(no score moves))

Put the threshold where D has mean -1/2. Then P(D = 0) and P(D = -1) are far from underflow at any tau, and
Fourier inversion finds them from at most 26 angles. Time and memory are O(n) at any k.

The classes lie on the last axis, and -inf masks one. tau = 0 is the hard limit, in which tied scores share
the gradient. A NaN spoils only its own row. The work is done in float64, and a float dtype is kept.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


def logsumexp_k(scores: ArrayLike, k: int, tau: float = 1.0, *, return_grad: bool = False) -> Any:
    """F for each row, or F and its gradient. With fewer than k unmasked scores they are -inf and 0."""
    value, grad = _solve(scores, None, k, tau, 0.0)
    return (value, grad) if return_grad else value


def softmax_k(scores: ArrayLike, k: int, tau: float = 1.0) -> Array:
    """The gradient of F: each score's probability of being among the k chosen."""
    return _solve(scores, None, k, tau, 0.0)[1]


def topk_loss(
    scores: ArrayLike, labels: Any, k: int, tau: float = 1.0, alpha: float = 1.0, *, return_grad: bool = False
) -> Any:
    """The loss of Berrada, Zisserman and Kumar (ICLR 2018) for each row, or the loss and its gradient.

    It is tau * softplus(z), with z = (alpha + (F_k - F_{k-1} - the label's score) / k) / tau, where both F
    are over the other scores at temperature k * tau. It is inf for a masked label.
    """
    is_label = np.asarray(labels)[..., None] == np.arange(np.shape(scores)[-1])
    if is_label.shape != np.shape(scores) or not is_label.any(-1).all() or not np.isfinite(alpha):
        raise ValueError(f"need a finite alpha, and labels of shape {np.shape(scores)[:-1]} from 0 to n - 1")
    loss, grad = _solve(scores, is_label, k, tau, float(alpha))
    return (loss, grad) if return_grad else loss


def _smooth_sum(scores: Array, k: int, tau: float, eps: float) -> tuple[Array, Array]:
    inside, last_in = _largest(scores, k)
    first_out = np.where(inside, -np.inf, scores).max(-1, keepdims=True)
    # Measured from midway between the two sides, a row that is not in doubt gets exact zeros and ones.
    coins = _Coins((_gaps(scores, last_in, tau) + _gaps(scores, first_out, tau)) / 2, inside, k, eps)
    excess = np.log(coins.probability(0)) + _sum(np.log1p(np.exp(coins.log_odds)))
    top = np.where(inside, scores, 0)
    hard_sum = _sum(top)
    hard_sum = np.where(np.isfinite(hard_sum), hard_sum, _sum(top / 2**32) * 2**32)  # A part may overflow.
    value = hard_sum + tau * excess.clip(0)
    grad = coins.chosen + coins.correction(coins.weights(0))
    flat = (last_in == -np.inf) | (k == 0)
    return np.where(flat, -np.inf if k else 0, value), np.where(flat, 0, grad.clip(0, 1))


def _loss(
    scores: Array, is_label: Array, k: int, tau: float, alpha: float, eps: float
) -> tuple[Array, Array]:
    own = scores[is_label][:, None]
    others = np.where(is_label, -np.inf, scores)
    inside, rival = _largest(others, k)
    # The same coins serve k and k - 1, so F_k - F_{k-1} needs no subtraction.
    coins = _Coins(_gaps(others, rival, tau) / k, inside, k, eps)
    log_ratio = coins.threshold + np.log(coins.probability(0) / coins.probability(-1))
    hinge, z = _hinge(own, rival, k, tau, alpha)
    z = z + log_ratio
    loss = np.where(z > 0, hinge + tau * log_ratio, 0) + tau * np.log1p(np.exp(-abs(z)))
    grad = np.where(is_label, -1, coins.correction(coins.weights(0) - coins.weights(-1))) * _sigmoid(z) / k
    flat = (own == -np.inf) | (rival == -np.inf)
    return np.where(own == -np.inf, np.inf, np.where(flat, 0, loss)), np.where(flat, 0, grad)


class _Coins:
    """A coin for each score, which says whether it changes sides. x is in units of tau, and 0 divides it."""

    def __init__(self, x: Array, inside: Array, k: int, eps: float) -> None:
        step = np.where(inside, -1.0, 1.0)  # what a move adds to D
        # Bisect until the mean is off by a fraction of a deviation. Only in a row with no real doubt can the
        # threshold lie further out than log 2n, and there it does no harm to stop short.
        self.threshold, reach = np.zeros((*x.shape[:-1], 1)), 24.0
        while (reach := reach / 2) * np.sqrt(k) > 1 / 8:
            too_many = _sum(step * _sigmoid(step * (x - self.threshold))) > -1 / 2
            self.threshold += np.where(too_many, reach, -reach)
        self.log_odds = step * (x - self.threshold)
        moves, stays = _sigmoid(self.log_odds), _sigmoid(-self.log_odds)
        self.chosen, self.variance = np.where(inside, stays, moves), moves * stays

        self.angles, self.period = _quadrature(_sum(self.variance), k, x.shape[-1], eps)
        # The characteristic function of D is the product of the factors stays + moves * exp(i * step * t).
        # Their logarithms are added instead, or the rounding errors of tied scores would pile up.
        drift, logarithms = step * moves, []
        for t in self.angles:
            log_size = _sum(np.log1p(-4 * np.sin(t / 2) ** 2 * self.variance)) / 2
            logarithms.append(log_size + 1j * _sum(np.arctan2(drift * np.sin(t), stays + moves * np.cos(t))))
        self.logarithms = np.array(logarithms)

    def probability(self, d: int) -> Any:
        """P(D = d)."""
        return np.exp(self.logarithms - 1j * d * self.angles).real.sum(0) * 2 / self.period

    def weights(self, d: int) -> Any:
        """Each angle's share of P(D = d)."""
        return np.exp(self.logarithms - 1j * d * self.angles) * 2 / self.period / self.probability(d)

    def correction(self, weights: Array) -> Any:
        """What knowing D adds to each score's probability of being chosen: the derivative of log P(D = d)."""
        total, bias = np.zeros_like(self.chosen), 2 * self.chosen - 1
        for t, weight in zip(self.angles, weights, strict=True):
            versine = 2 * np.sin(t / 2) ** 2
            squared_size = 1 - 2 * versine * self.variance
            total += (weight.real * versine * bias - weight.imag * np.sin(t)) / squared_size
        return self.variance * total


def _quadrature(variance: Array, k: int, n: int, eps: float) -> tuple[Array, Array]:
    """The angles of the midpoint rule, on a first axis; and its period, by which it confuses values of D."""
    decay = -np.log(eps)

    def reach(variance: Any) -> Any:  # D strays so far with probability under eps (Bernstein's inequality).
        return decay / 3 + np.sqrt(decay**2 / 9 + 2 * decay * variance)

    # The variance is at most k. Up to decay / 2 the angles span (0, pi); past it only small ones matter.
    count = int(min(reach(min(k, decay / 2)), n) / 2) + 1
    period = np.maximum(np.where(variance > decay / 2, reach(variance), 0), 2 * count)
    return np.multiply.outer(np.arange(count) + 0.5, 2 * np.pi / period), period


def _largest(scores: Array, k: int) -> tuple[Array, Array]:
    """A mask of the k largest scores, with ties broken anyhow; and the least of them."""
    inside = np.zeros(scores.shape, bool)
    np.put_along_axis(inside, np.argpartition(-scores, k - 1)[..., :k], True, -1)
    return inside, np.where(inside, scores, np.inf).min(-1, keepdims=True)


def _gaps(scores: Array, centre: Any, tau: float) -> Array:
    """(scores - centre) / tau. Dividing first would lose the gaps that decide the answer at a tiny tau."""
    gaps = (scores - centre) / tau
    return np.where(np.isnan(gaps), 0, gaps)  # Ties give 0/0 at tau = 0, and inf - inf at infinity.


def _hinge(own: Array, rival: Array, k: int, tau: float, alpha: float) -> tuple[Array, Array]:
    """alpha + (rival - own) / k, and that over tau. It cancels, so its rounding errors are carried along."""
    own, rival = np.where(own == rival, 0, own), np.where(own == rival, 0, rival)  # Equal infinities tie.
    gap = rival - own
    gap_error = (rival - (gap - (gap - rival))) - (own + (gap - rival))  # Knuth's two-sum
    leading = alpha - np.fmod(alpha, 2**26 * np.spacing(alpha))  # k times either part of alpha is exact.
    margin = (gap + k * alpha) + (gap_error + ((k * leading - k * alpha) + k * (alpha - leading)))
    hinge = np.where(np.isfinite(margin), margin / k, alpha + (rival / 2 - own / 2) / k * 2)
    return hinge, np.where(np.isfinite(margin), _gaps(margin, 0, tau) / k, _gaps(hinge, 0, tau))


def _sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def _sum(terms: Array) -> Any:
    return terms.sum(-1, keepdims=True)


@np.errstate(all="ignore")  # Overflow and underflow are how far-off scores are settled.
def _solve(scores: Any, is_label: Array | None, k: int, tau: float, alpha: float) -> tuple[Any, Array]:
    """The value and gradient of the loss or, with no labels, of F."""
    scores = np.ma.asarray(scores)
    n = scores.shape[-1] if scores.ndim else 0
    if scores.dtype.kind not in "biuf" or n == 0:
        raise TypeError(f"scores must be rows of real numbers, not {scores.dtype} of shape {scores.shape}")
    lowest_k = 0 if is_label is None else 1
    if not isinstance(k, int | np.integer) or not lowest_k <= k <= n:
        raise ValueError(f"k={k} must be one integer from 0 (1 for the loss) to {n}")
    tau = float(tau) + 0.0  # Adding 0 makes -0 into 0.
    if not 0 <= tau < np.inf:
        raise ValueError(f"tau={tau} must be a finite number, 0 or more")

    dtype = scores.dtype if scores.dtype.kind == "f" else float
    rows = scores.astype(dtype).filled(-np.inf).reshape(-1, n)
    values, grads = np.empty_like(rows[:, :1]), np.empty_like(rows)
    eps = 2.0**-52 if rows.itemsize > 4 else 2.0**-23
    scale = 2.0**64 if tau > 2.0**900 else 1.0  # Both scale with s, tau and alpha; this keeps them in range.
    step = max(2**14 // n, 1)  # So many rows fit the cache.
    for start in range(0, len(rows), step):
        block = slice(start, start + step)
        own = np.ascontiguousarray(rows[block], float) / scale  # NumPy sums pairwise only along such rows.
        if is_label is None:
            value, grads[block] = _smooth_sum(own, int(k), tau / scale, eps)
        else:
            own_labels = is_label.reshape(-1, n)[block]
            value, grads[block] = _loss(own, own_labels, int(k), tau / scale, alpha / scale, eps)
        values[block] = value * scale
    has_nan = np.isnan(rows).any(-1)
    values[has_nan] = grads[has_nan] = np.nan
    return values.reshape(scores.shape[:-1])[()], grads.reshape(scores.shape)
