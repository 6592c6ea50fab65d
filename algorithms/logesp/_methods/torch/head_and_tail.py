"""Small k in few passes over the row; larger k goes to the shared product tree.

The 2k largest scores are a head, which the tree treats exactly. The rest need only their polynomial:
dividing one of them out of the product is stable, so their gradient is one Horner pass.
"""

import math

import torch
from torch import Tensor

from logesp._arrays import portable, tree
from logesp._arrays.coins import Coins, log_coefficient
from logesp._arrays.kernels import ArrayKernels
from logesp._arrays.ops import column, largest_order, transposed
from logesp._method import Orders, Result

#: The tail costs about k²/2 operations a level, which past here is more than the tree's passes.
_MAX_K = 16


def _tail_polynomial(weights: Tensor, degree: int) -> Tensor:
    """Π(1 + w·z) up to the degree, shape (degree + 1, rows)."""
    level = [weights]  # Entry j is the coefficient j + 1 of every node.
    while level[0].shape[1] > 1:
        if level[0].shape[1] % 2:
            level = [torch.nn.functional.pad(coefficient, (0, 1)) for coefficient in level]
        left, right = zip(*(coefficient.chunk(2, dim=1) for coefficient in level), strict=True)
        level = []
        for j in range(min(2 * len(left), degree)):
            total = left[j] + right[j] if j < len(left) else None
            for i in range(max(0, j - len(left)), min(j, len(left))):
                pair = left[i], right[j - 1 - i]
                total = torch.mul(*pair) if total is None else torch.addcmul(total, *pair)
            assert total is not None
            level.append(total)
    return torch.cat([torch.ones_like(level[0]), *level], dim=1).T


def _solve(x: Tensor, k: Orders, *, ratio: bool, want_grad: bool) -> Result:
    degree = largest_order(k)
    if degree > _MAX_K or x.shape[1] <= 2 * degree:
        return portable.KERNELS.solve(x, k, ratio=ratio, want_grad=want_grad)

    head, places = x.topk(2 * degree, sorted=False)
    tail_weights = x.scatter(1, places, -math.inf).exp()
    tail = _tail_polynomial(tail_weights, degree)
    by_class = transposed(head)
    coins = Coins.with_odds(by_class, by_class >= 0)
    product = tree.multiply(coins.a, coins.b, degree, lambda leaves, length: tree.convolve_directly)

    def times(a: Tensor, b: Tensor) -> Tensor:
        return tree.convolve_directly(a, b, 0, degree + 1)  # type: ignore[no-any-return]

    coefficients = times(product.coefficients, tail)
    logarithm, weights = log_coefficient(coefficients, product.exponent, column(k, x), ratio)
    if not want_grad:
        return logarithm, None

    # π = w·(r₁ − w·(r₂ − …)), where r_m = e_{k−m}/e_k comes out at degree − m.
    grad, *ratios = times(weights, coefficients)[:degree, :, None]
    for r in ratios:
        grad = torch.addcmul(r, tail_weights, grad, value=-1)
    head_grad = coins.gradient(*product.pull_back(times(weights, tail)), ratio)
    return logarithm, (tail_weights * grad).scatter(1, places, head_grad)


KERNELS = ArrayKernels(_solve, portable.KERNELS.chunk_rows)
