"""What `hessian_k` adds to a method's product: NaN where there is no distribution, and whole matrices."""

import math

import numpy as np

from logesp._backends.base import Operations
from logesp._problem import Array, Problem, Result
from logesp._quantities import HESSIAN

#: The most entries that the matrices of one call may have: 1 GiB in float64.
MAX_ENTRIES = 2**27
#: The most that are computed at a time, unless one matrix has more.
_AT_A_TIME = 2**20


def check_size(count: int, n: int) -> None:
    if count * n * n > MAX_ENTRIES:
        raise ValueError(
            f"the Hessians of {count} row(s) of {n} scores would have more than {MAX_ENTRIES} entries; "
            "pass vector= for their product with a vector, which takes no more room than the scores"
        )


def products(ops: Operations, method: str, problem: Problem) -> Result:
    """NaN in a row with fewer than k unmasked scores. To autograd, F is constant there and the product 0."""
    rows, k = problem.rows, problem.k
    product = ops.solve(method, problem)[0]
    if not ops.may_be_masked(rows):
        return product, None
    unmasked = ops.xp.sum(rows > -math.inf, -1).reshape(product.shape[:-1])
    k = k if isinstance(k, int) else ops.reals("k", k, unmasked).reshape(unmasked.shape)
    return ops.xp.where((unmasked < k)[..., None], math.nan, product), None


def matrices(ops: Operations, method: str, problem: Problem) -> Result:
    """From the products with the identity's columns. Shape (rows, n, n), and exactly symmetric."""
    rows, (count, n) = problem.rows, problem.rows.shape
    if not (count and n):
        nothing: Array = ops.solve_empty(method, problem.changed(want_grad=True))[1]
        return ops.broadcast_to(nothing[:, None], (count, n, n)), None
    place = ops.reals("place", np.arange(n), rows)
    down, across = place[:, None], place[None]
    identity, is_upper = ops.reals("vector", down == across, rows), (down <= across)[None]
    step, parts = max(_AT_A_TIME // (n * n), 1), []
    for start in range(0, count, step):
        own, k = rows[start : start + step], problem.k
        shape = (own.shape[0], n, n)
        scores, vectors = (
            ops.broadcast_to(each, shape).reshape((-1, n)) for each in (own[:, None], identity)
        )
        if not isinstance(k, int):
            k = ops.broadcast_to(k[start : start + step, None], shape[:2]).reshape((-1,))
        columns = products(ops, method, Problem(HESSIAN, scores, k, problem.tau, vector=vectors))[0].reshape(
            shape
        )
        # Entry i of a product errs in proportion to the i-th variance, so take each pair from the smaller.
        variances = columns.reshape((shape[0], -1))[:, :: n + 1]
        first, second = variances[:, :, None], variances[:, None, :]
        is_better = (second < first) | ((second == first) & is_upper)
        parts.append(ops.xp.where(is_better, columns, columns.swapaxes(1, 2)))
    return parts[0] if len(parts) == 1 else ops.xp.concatenate(parts), None
