"""Four textbook algorithms, with the usual precautions and in the dtype of the scores.

They promise nothing. They show where the usual code breaks, and that the suite can fail.
"""

from collections.abc import Callable

import numpy as np

from logesp_verify.cases.arguments import Answer, Array
from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.quantities import F

#: Past this n·k the recursion's tables no longer fit comfortably in memory.
MAX_WORK = 10**7


@np.errstate(all="ignore")
def plain_recursion(scores: Array, k: int, tau: float, want_grad: bool) -> Answer:
    """σ_j(w₁…wᵢ) = σ_j(w₁…wᵢ₋₁) + wᵢ·σ_{j−1}(w₁…wᵢ₋₁), with the maximum subtracted against overflow."""
    top = scores.max(axis=1)
    weights = np.exp((scores - top[:, None]) / tau)
    before = _prefix_table(weights, k)
    sigma = before[k, :, -1]
    value = k * top + tau * np.log(sigma)
    if not want_grad:
        return value, None
    after = _prefix_table(weights[:, ::-1], k)[:, :, ::-1]
    without = (before[:k, :, :-1] * after[:k, :, 1:][::-1]).sum(axis=0)
    return value, weights * without / sigma[:, None]


def _prefix_table(weights: Array, k: int) -> Array:
    """Entry [j, row, i] is σ_j of the row's first i weights."""
    rows, n = weights.shape
    table = np.zeros((k + 1, rows, n + 1), weights.dtype)
    table[0] = 1
    for j in range(1, k + 1):
        table[j, :, 1:] = np.cumsum(weights * table[j - 1, :, :-1], axis=1)
    return table


@np.errstate(all="ignore")
def log_recursion(scores: Array, k: int, tau: float, want_grad: bool) -> Answer:
    """The same recursion on logarithms, and its exact reverse pass: what autograd makes of the usual code."""
    rows, n = scores.shape
    logs = scores / tau
    table = np.full((k + 1, rows, n + 1), -np.inf, scores.dtype)
    table[0] = 0
    for j in range(1, k + 1):
        table[j, :, 1:] = np.logaddexp.accumulate(logs + table[j - 1, :, :-1], axis=1)
    value = tau * table[k, :, n]
    if not want_grad:
        return value, None
    # The shares of each entry that come from leaving its last score out, and from taking it.
    after = np.where(table[1:, :, 1:] == -np.inf, np.inf, table[1:, :, 1:])
    left_out, taken = np.exp(table[1:, :, :-1] - after), np.exp(logs + table[:-1, :, :-1] - after)
    grad, adjoint = np.empty_like(scores), np.zeros((k, rows), scores.dtype)
    adjoint[-1:] = 1
    for i in reversed(range(n)):
        through_score = adjoint * taken[:, :, i]
        grad[:, i] = through_score.sum(axis=0)
        adjoint *= left_out[:, :, i]
        adjoint[:-1] += through_score[1:]
    return value, grad


@np.errstate(all="ignore")
def log_tree(scores: Array, k: int, tau: float, want_grad: bool) -> Answer:
    """The product tree on logarithms, with a gradient by subtraction.

    This is not the code of Berrada et al. (2018), which adds a step to stabilise that gradient.
    """
    logs = scores / tau
    log_sigma = _product_tree(logs, k, _log_product, zero=-np.inf, one=0.0)[-1][:, 0]
    value = tau * log_sigma[:, k]
    if not want_grad:
        return value, None
    grad = np.zeros_like(scores)
    for j in range(1, k + 1):
        grad = np.exp(logs + (log_sigma[:, j - 1] - log_sigma[:, j])[:, None]) * (1 - grad)
    return value, grad


def _log_product(left: Array, right: Array, k: int) -> Array:
    length = min(left.shape[-1] + right.shape[-1] - 1, k + 1)
    product = np.full((*left.shape[:-1], length), -np.inf, left.dtype)
    for j in range(min(left.shape[-1], length)):
        terms = left[..., j, None] + right[..., : length - j]
        window = product[..., j : j + terms.shape[-1]]
        np.logaddexp(window, terms, out=window)
    return product


@np.errstate(all="ignore")
def untilted_fft(scores: Array, k: int, tau: float, want_grad: bool) -> Answer:
    """The product tree by FFT on weights that sum to 1, and its reverse-mode derivative."""
    top = scores.max(axis=1)
    weights = np.exp((scores - top[:, None]) / tau)
    total = weights.sum(axis=1)
    weights /= total[:, None]
    levels = _product_tree(weights, k, _fft_product, zero=0.0, one=1.0)
    sigma = levels[-1][:, 0, k]
    value = k * (top + tau * np.log(total)) + tau * np.log(sigma)
    if not want_grad:
        return value, None
    if k == 0:
        return value, np.zeros_like(scores)
    outside = np.ones((len(scores), 1, 1), scores.dtype)  # the product of all that is not under a node
    for level in reversed(levels[:-1]):
        siblings = level[:, np.arange(level.shape[1]) ^ 1]
        outside = _fft_product(np.repeat(outside, 2, axis=1), siblings, k)
    return value, weights * outside[:, : scores.shape[1], k - 1] / sigma[:, None]


def _fft_product(left: Array, right: Array, k: int) -> Array:
    length = left.shape[-1] + right.shape[-1] - 1
    return np.fft.irfft(np.fft.rfft(left, length) * np.fft.rfft(right, length), length)[..., : k + 1]


def _product_tree(
    weights: Array, k: int, multiply: Callable[[Array, Array, int], Array], zero: float, one: float
) -> list[Array]:
    """The levels of Π(1 + wᵢx) up to degree k, leaves first, each of shape (rows, nodes, coefficients)."""
    rows, n = weights.shape
    leaves = np.full((rows, 1 << (n - 1).bit_length(), 2), zero, weights.dtype)
    leaves[:, :, 0] = one
    leaves[:, :n, 1] = weights
    levels: list[Array] = [leaves]
    while levels[-1].shape[1] > 1:
        levels.append(multiply(levels[-1][:, 0::2], levels[-1][:, 1::2], k))
    return levels


def _refusal(n: int, k: int) -> str | None:
    return f"the baselines stop at n·k = {MAX_WORK:,}" if n * k > MAX_WORK else None


BASELINES = tuple(
    Candidate(function.__name__, "baseline", {F.name: function}, refusal=_refusal)
    for function in (plain_recursion, log_recursion, log_tree, untilted_fft)
)
