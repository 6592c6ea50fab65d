"""The smooth sum of the k largest scores, its gradient and the smooth top-k loss, in torch alone.

    F = tau * log (the sum, over all subsets A of k scores, of exp(sum(A) / tau))

Start from the k largest scores, and let each score change sides on its own, with odds that fall as
exp(-distance from a threshold / tau). Let D be the number that enter less the number that leave. Given
D = 0, every k-subset has exactly its weight in F, wherever the threshold is. So

    F = the sum of the k largest + tau * log (P(D = 0) / P(no score moves))

Put the threshold where D has mean -1/2. Then P(D = 0) and P(D = -1) are far from underflow at any tau, and
Fourier inversion finds them from at most 26 angles. Time and memory are O(n) at any k.

The classes lie on the last axis, and -inf masks one. tau = 0 is the hard limit, in which tied scores share
the gradient. A NaN spoils only its own row. Unless the scores are float64, the work is done in float32.
"""

from typing import Any

import torch
from torch import Tensor, inf, where


def logsumexp_k(scores: Tensor, k: int, tau: float = 1.0) -> Any:
    """F for each row. With fewer than k unmasked scores it is -inf, with gradient 0."""
    return _Differentiable.apply(scores, None, k, tau, 0.0)[0]


def softmax_k(scores: Tensor, k: int, tau: float = 1.0) -> Tensor:
    """The gradient of F: each score's probability of being among the k chosen."""
    return _solve(scores, None, k, tau, 0.0)[1]


def topk_loss(scores: Tensor, labels: Tensor, k: int, tau: float = 1.0, alpha: float = 1.0) -> Any:
    """The loss of Berrada, Zisserman and Kumar (ICLR 2018) for each row. It is inf for a masked label.

    It is tau * softplus(z), with z = (alpha + (F_k - F_{k-1} - the label's score) / k) / tau, where both F
    are over the other scores at temperature k * tau.
    """
    if labels.shape != scores.shape[:-1] or isinstance(alpha, Tensor) or not abs(alpha) < inf:
        raise ValueError(f"need a finite number for alpha, and labels of shape {tuple(scores.shape[:-1])}")
    return _Differentiable.apply(scores, labels, k, tau, alpha)[0]


def _smooth_sum(scores: Tensor, k: int, tau: float) -> tuple[Tensor, Tensor]:
    inside, last_in = _largest(scores, k)
    first_out = where(inside, -inf, scores.detach()).amax(-1, keepdim=True)
    # Measured from midway between the two sides, a row that is not in doubt gets exact zeros and ones.
    coins = _Coins((_gaps(scores - last_in, tau) + _gaps(scores - first_out, tau)) / 2, inside, k)
    excess = coins.probability(0).log() - _sum(torch.nn.functional.logsigmoid(-coins.log_odds))
    top = where(inside, scores, 0)
    hard_sum = _sum(top)  # A part of it may overflow where the whole does not.
    value = where(hard_sum.isfinite(), hard_sum, _sum(top / 2**32) * 2**32) + tau * excess.clamp(min=0)
    grad = coins.chosen + coins.correction(*coins.weights(0))
    flat = (last_in == -inf) | (k == 0)
    return where(flat, -inf if k else 0, value), where(flat, 0, grad.clamp(0, 1))


def _loss(scores: Tensor, labels: Tensor, k: int, tau: float, alpha: float) -> tuple[Tensor, Tensor]:
    is_label = labels[..., None] == torch.arange(scores.shape[-1], device=scores.device)
    own = scores.gather(-1, labels[..., None])
    others = where(is_label, -inf, scores)
    inside, rival = _largest(others, k)
    # The same coins serve k and k - 1, so F_k - F_{k-1} needs no subtraction.
    coins = _Coins(_gaps(others - rival, tau) / k, inside, k)
    log_ratio = coins.threshold + (coins.probability(0) / coins.probability(-1)).log()
    hinge, z = _hinge(own, rival, k, tau, alpha)
    z = z + log_ratio
    loss = where(z > 0, hinge + tau * log_ratio, 0) + tau * (-z.abs()).exp().log1p()
    grad = where(is_label, -1, coins.correction(*(coins.weights(0) - coins.weights(-1)))) * z.sigmoid() / k
    flat = (own == -inf) | (rival == -inf)
    return where(own == -inf, inf, where(flat, 0, loss)), where(flat, 0, grad)


class _Coins:
    """A coin for each score, which says whether it changes sides. x is in units of tau, and 0 divides it."""

    def __init__(self, x: Tensor, inside: Tensor, k: int) -> None:
        step = 1 - 2 * inside.to(x.dtype)  # what a move adds to D
        # Bisect until the mean is off by a fraction of a deviation. Only in a row with no real doubt can the
        # threshold lie further out than log 2n, and there it does no harm to stop short.
        self.threshold, reach = torch.zeros_like(x[..., :1]), 24.0
        while (reach := reach / 2) * k**0.5 > 1 / 8:
            too_many = _sum(step * (step * (x.detach() - self.threshold)).sigmoid()) > -1 / 2
            self.threshold = where(too_many, self.threshold + reach, self.threshold - reach)
        self.log_odds = step * (x - self.threshold)
        moves, stays = self.log_odds.sigmoid(), (-self.log_odds).sigmoid()
        self.chosen, self.variance = where(inside, stays, moves), moves * stays

        self.angles, self.period = _quadrature(_sum(self.variance).detach(), k)
        # The characteristic function of D is the product of the factors stays + moves * exp(i * step * t).
        # Their logarithms are added instead, or the rounding errors of tied scores would pile up.
        drift = step * moves
        log_sizes = [_sum((-4 * (t / 2).sin() ** 2 * self.variance).log1p()) / 2 for t in self.angles]
        phases = [_sum(torch.atan2(drift * t.sin(), stays + moves * t.cos())) for t in self.angles]
        self.sizes, self.phases = torch.stack(log_sizes).exp(), torch.stack(phases)

    def probability(self, d: int) -> Tensor:
        """P(D = d)."""
        return (self.sizes * (self.phases - d * self.angles).cos()).sum(0) * 2 / self.period

    def weights(self, d: int) -> Tensor:
        """Each angle's share of P(D = d): the real parts, and the imaginary ones."""
        phases = self.phases - d * self.angles
        return torch.stack([phases.cos(), phases.sin()]) * self.sizes * 2 / self.period / self.probability(d)

    def correction(self, reals: Tensor, imaginaries: Tensor) -> Tensor:
        """What knowing D adds to each score's probability of being chosen: the derivative of log P(D = d)."""
        total, bias = torch.zeros_like(self.chosen), 2 * self.chosen - 1
        for t, real, imaginary in zip(self.angles, reals, imaginaries, strict=True):
            versine = 2 * (t / 2).sin() ** 2
            total = total + (real * versine * bias - imaginary * t.sin()) / (1 - 2 * versine * self.variance)
        return self.variance * total


def _quadrature(variance: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The angles of the midpoint rule, on a first axis; and its period, by which it confuses values of D."""
    decay = 36.04 if variance.dtype == torch.float64 else 15.94  # -log eps

    def reach(variance: Any) -> Any:  # D strays so far with probability under eps (Bernstein's inequality).
        return decay / 3 + (decay**2 / 9 + 2 * decay * variance) ** 0.5

    # The variance is at most k. Up to decay / 2 the angles span (0, pi); past it only small ones matter.
    count = int(reach(min(k, decay / 2)) / 2) + 1
    period = where(variance > decay / 2, reach(variance), 0).clamp(min=2 * count)
    return torch.stack([(2 * j + 1) * torch.pi / period for j in range(count)]), period


def _largest(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """A mask of the k largest scores, with ties broken anyhow; and the least of them."""
    inside = torch.zeros_like(scores, dtype=torch.bool).scatter(-1, scores.topk(k, sorted=False)[1], True)
    return inside, where(inside, scores.detach(), inf).amin(-1, keepdim=True)


def _gaps(differences: Tensor, tau: float) -> Tensor:
    """differences / tau. Dividing before subtracting would lose what decides the answer at a tiny tau."""
    differences = where(differences.isnan(), 0, differences)  # Equal infinities tie.
    while 0 < tau < 2.0**-100:  # float32 might not hold it.
        differences, tau = differences * 2.0**100, tau * 2.0**100
    return differences / tau if tau > 0 else where(differences == 0, 0, differences.sign() / 0)


def _hinge(own: Tensor, rival: Tensor, k: int, tau: float, alpha: float) -> tuple[Tensor, Tensor]:
    """alpha + (rival - own) / k, and that over tau. It cancels, so its rounding errors are carried along."""

    def leading(number: float, bits: int) -> float:  # Veltkamp's split
        spread = number * (2.0 ** (53 - bits) + 1)
        return spread - (spread - number)

    tied_at_infinity = own.isinf() & (own == rival)
    own, rival = where(tied_at_infinity, 0, own), where(tied_at_infinity, 0, rival)
    rough = alpha + (rival / 2 - own / 2) / k * 2  # It serves where the exact one overflows.
    gap = rival - own
    gap_error = (rival - (gap - (gap - rival))) - (own + (gap - rival))  # Knuth's two-sum
    lift = 2.0**100 if max(tau, abs(alpha)) < 2.0**-60 else 1.0  # Or float32 might lose digits of alpha.
    gap, gap_error, alpha = gap * lift, gap_error * lift, alpha * lift
    product = leading(k * alpha, 53 if own.dtype == torch.float64 else 24)
    product_error = (k * leading(alpha, 26) - product) + k * (alpha - leading(alpha, 26))
    margin = (gap + product) + (gap_error + product_error)
    fits = margin.isfinite()
    z = where(fits, _gaps(margin, tau * lift) / k, _gaps(rough, tau))
    return where(fits, margin / k / lift, rough), z


def _sum(terms: Tensor) -> Tensor:
    return terms.sum(-1, keepdim=True)


def _solve(scores: Tensor, labels: Tensor | None, k: int, tau: float, alpha: float) -> tuple[Tensor, Tensor]:
    """The value and gradient of the loss or, with no labels, of F."""
    if not scores.is_floating_point() or scores.ndim == 0:
        raise TypeError(f"scores must be rows of floats, not {scores.dtype} of shape {tuple(scores.shape)}")
    lowest_k = 0 if labels is None else 1
    if isinstance(k, (Tensor, float)) or not lowest_k <= k <= scores.shape[-1]:
        raise ValueError(f"k={k} must be one integer from 0 (1 for the loss) to {scores.shape[-1]}")
    if isinstance(tau, Tensor) or not 0 <= tau < inf:
        raise ValueError(f"tau={tau} must be a finite Python number, 0 or more")

    k, tau = int(k), float(tau)
    s = scores.to(torch.promote_types(scores.dtype, torch.float32))
    scale = 2.0**96 if tau > 2.0**80 else 1.0  # Both scale with s, tau and alpha; this keeps them in range.
    divisor = max(scale, tau / torch.finfo(s.dtype).max * 2**32)  # A still larger tau would change nothing.
    s, tau, alpha = s / scale, tau / divisor, float(alpha) / divisor
    value, grad = _smooth_sum(s, k, tau) if labels is None else _loss(s, labels, k, tau, alpha)
    has_nan = s.isnan().any(-1, keepdim=True)
    value, grad = where(has_nan, torch.nan, value * scale), where(has_nan, torch.nan, grad)
    return value.sum(-1).to(scores.dtype), grad.to(scores.dtype)


class _Differentiable(torch.autograd.Function):
    """Gives autograd the gradient in closed form. By itself it would multiply by tau and divide again."""

    generate_vmap_rule = True
    forward = staticmethod(_solve)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.save_for_backward(*inputs[:2], output[1])
        ctx.numbers = inputs[2:]

    @staticmethod
    def backward(ctx: Any, upstream: Tensor, _: Tensor) -> Any:
        scores, labels, grad = ctx.saved_tensors
        if torch.is_grad_enabled():  # A higher derivative is wanted.
            grad = _solve(scores, labels, *ctx.numbers)[1]
        return upstream[..., None] * grad, None, None, None, None
