"""Enumerate the subsets: the definition itself, for small problems and for checking the others."""

import math
from functools import lru_cache
from itertools import chain, combinations

import numpy as np

from logesp._method import Bound, Kernels, Method
from logesp._problem import Array, Orders, Result

#: The most members that the list of all subsets may have, C(n, k)·k.
MAX_MEMBERS = 4_000_000
#: exp(−x) is 0 well before this; clipping there lets infinite scores be subtracted from one another.
_FAR = 2000.0


@lru_cache(maxsize=2)
def _subsets(n: int, k: int) -> tuple[Array, Array]:
    """The j-th member of each subset, (k, subsets); and the subsets that hold each class, (n, many)."""
    total = math.comb(n, k)
    members = np.fromiter(chain.from_iterable(combinations(range(n), k)), np.intp, total * k)
    holding = np.argsort(members, kind="stable").reshape(n, -1) // max(k, 1)
    return members.reshape(total, k).T.copy(), holding


def _enumerate(ranked: Array, k: int, want_grad: bool, in_parts: bool = False) -> tuple[Array, Array]:
    """σ_k over its largest term, and π, for rows in descending order."""
    members, holding = _subsets(ranked.shape[1], k)
    total, grad = np.empty(len(ranked)), np.zeros_like(ranked)
    step = max(1, 2**18 // max(1, members.size))
    for start in range(0, len(ranked), step):
        rows = slice(start, start + step)
        # A subset's j-th member is at most the j-th largest, so these terms all have one sign.
        terms = np.exp((ranked[rows].take(members, axis=1) - ranked[rows, :k, None]).sum(axis=1))
        total[rows] = terms.sum(axis=1)
        if want_grad:
            grad[rows] = terms.take(holding, axis=1).sum(axis=2) / total[rows, None]
        for i in range(k if want_grad and in_parts else 0):
            passed_over = terms.compress((members[: i + 1] != i).all(axis=0), axis=1).sum(axis=1)
            grad[rows, i] = np.where(ranked[rows, i] > 0, -passed_over / total[rows], grad[rows, i])
    return total, np.minimum(grad, 1)


def _solve(x: Array, k: Orders, *, ratio: bool, want_grad: bool, in_parts: bool = False) -> Result:
    # The loss has masked the label, which therefore ranks last and need not be enumerated.
    ranking = np.argsort(-x)[:, : x.shape[1] - ratio]
    ranked = np.take_along_axis(x, ranking, axis=1).clip(-_FAR, _FAR)
    orders = np.broadcast_to(k, len(x))
    total, ranked_grad = np.ones(len(x)), np.zeros_like(ranked)
    for order in np.unique(orders[orders <= ranked.shape[1]]).tolist():
        rows = orders == order
        total[rows], ranked_grad[rows] = _enumerate(ranked[rows], order, want_grad, in_parts)
        if ratio:
            total_below, grad_below = _enumerate(ranked[rows], order - 1, want_grad)
            total[rows] /= total_below
            ranked_grad[rows] -= grad_below
    if not want_grad:
        return np.log(total)[:, None], None
    grad = np.zeros_like(x)
    np.put_along_axis(grad, ranking, ranked_grad, axis=1)
    return np.log(total)[:, None], grad


def _load() -> Kernels:
    from logesp._arrays.kernels import ArrayKernels

    return ArrayKernels(_solve, chunk_rows=lambda n, k: 2**17 // n)


def _refusal(n: int, k: int) -> str | None:
    # C(n, k) ≥ 2^min(k, n − k), which spares working out a number of a million digits.
    if 0 < k < n and (min(k, n - k) > 32 or math.comb(n, k) * k > MAX_MEMBERS):
        return f"it lists every subset, and C({n}, {k})·{k} members is past its limit of {MAX_MEMBERS:,}"
    return None


def _work(n: int, k: int) -> float:
    # Past its limit the exact count would be a number of any length.
    return math.inf if _refusal(n, k) else 60 * n + 5 * k * math.comb(n, k)


METHOD = Method(
    name="naive",
    summary="Enumerates the subsets",
    needs=(),
    # Terms of one sign, summed pairwise.
    bound=lambda n, k=None: Bound(value=16, grad=16, tail=32, loss=32, loss_grad=32),
    load=_load,
    refusal=_refusal,
    work=_work,
)
