"""The limit τ = 0, the same for every method: scores tied at the k-th place share what is left."""

from logesp._arrays.kernels import ArrayKernels
from logesp._arrays.ops import column, count, namespace, positions
from logesp._problem import Array, Orders, Result


def _solve(x: Array, k: Orders, *, ratio: bool, want_grad: bool, in_parts: bool = False) -> Result:
    xp = namespace(x)
    above, tied = x > 0, x == 0
    ties, places = count(tied), column(k, x) - count(above)
    if ratio:
        return xp.log((ties - places + 1) / places), xp.where(tied, 1 / ties, 0.0) if want_grad else None
    grad = (
        xp.where(tied, places / ties, xp.astype(above, xp.float64) * float(not in_parts))
        if want_grad
        else None
    )
    if not in_parts:  # F multiplies the logarithm by τ.
        return xp.zeros_like(ties), grad
    j = positions(x.shape[1], x)
    factors = xp.where(j < xp.minimum(places, ties - places), (ties - j) / (j + 1), 1.0)
    return xp.sum(xp.log(factors), axis=1, keepdims=True), grad


KERNELS = ArrayKernels(_solve, chunk_rows=lambda n, k: 2**17 // n)
