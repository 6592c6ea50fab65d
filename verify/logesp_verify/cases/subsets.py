"""Give each row a subset whose log-probability is delicate."""

import numpy as np

from logesp_verify.cases.arguments import Arguments, Array

KINDS = ("largest", "likely", "one swap", "random", "likely", "smallest")


def with_subsets(scores: Array, k: int, tau: float) -> tuple[Arguments, Array]:
    """The arguments, and the row of ``scores`` that each of their rows comes from: each twice or more."""
    rng = np.random.default_rng([scores.shape[1], k, int(np.float64(tau).view(np.uint64))])
    sources, first = np.arange(max(2 * len(scores), 3)) // 2 % len(scores), int(rng.integers(len(KINDS)))
    subsets = [
        subset_of(scores[r], k, tau, KINDS[(first + i) % len(KINDS)], rng) for i, r in enumerate(sources)
    ]
    return Arguments(scores[sources], k, tau, (np.array(subsets),)), sources


def subset_of(row: Array, k: int, tau: float, kind: str, rng: np.random.Generator) -> Array:
    keys = row.astype(np.float64)
    if kind == "likely":
        with np.errstate(all="ignore"):
            keys += tau * rng.gumbel(size=len(row))
    elif kind == "random":
        keys = np.where(keys > -np.inf, rng.random(len(row)), -1.0)
    keys, last = keys if kind == "smallest" else -keys, min(k, len(row) - 1)
    leading = np.flatnonzero(~(keys > np.partition(keys, last)[last]))  # Only these need be ranked.
    ranked = leading[np.lexsort((rng.random(len(row))[leading], keys[leading]))]
    if kind == "one swap" and 0 < k < len(row):
        ranked[[k - 1, k]] = ranked[[k, k - 1]]
    chosen = np.zeros(len(row), np.bool_)
    chosen[ranked[:k]] = True
    return chosen
