"""Turn a batch of scores into a batch for the loss, with labels where the loss is delicate."""

import math

import numpy as np

from logesp_verify.cases.arguments import Arguments, Array

#: 0 lets gaps of the size of τ reach the hinge; with 0.3 the product kα is inexact.
MARGINS = (1.0, 0.0, 1.0, 0.3)
ROLES = ("top", "kth", "bottom", "hinge", "tiny")


def with_labels(scores: Array, k: int, tau: float) -> tuple[Arguments, Array]:
    """The arguments, and the row of ``scores`` that each of their rows comes from.

    The rows take the roles in turn, and are repeated if there are fewer rows than roles.
    """
    rows, n = scores.shape
    rng = np.random.default_rng([n, k, int(np.float64(tau).view(np.uint64))])
    alpha = float(rng.choice(MARGINS)) * _margin_scale(scores, tau)
    sources = np.arange(max(rows, len(ROLES))) % rows
    batch = scores[sources]
    first = int(rng.integers(len(ROLES)))
    labels = [_place(row, ROLES[(first + i) % len(ROLES)], k, tau, alpha) for i, row in enumerate(batch)]
    return Arguments(batch, k, tau, (np.array(labels, np.int64),), (alpha,)), sources


def _margin_scale(scores: Array, tau: float) -> float:
    """1, or the size of the smallest row where a margin of 1 would swamp that row or vanish beside τ."""
    size = float(np.abs(scores).max(axis=1).min())
    return size if 0 < size < 0.1 or 10 < size < 100 * tau else 1.0


def _place(row: Array, role: str, k: int, tau: float, alpha: float) -> int:
    """Choose the row's label. The last two roles move the label's score."""
    ranked = np.argsort(-row, kind="stable")
    if role == "kth":
        return int(ranked[k - 1])
    if role == "bottom":
        return int(ranked[-1])
    if role != "top" and k < len(row):
        # The hard loss reaches 0 at kα above the k-th of the others; the smooth one then decays over kτ.
        lead = 0.5 if role == "hinge" else 30 + math.log(len(row))
        score = float(row[ranked[k]]) + k * alpha + k * tau * lead
        if abs(score) < float(np.finfo(row.dtype).max):
            row[ranked[0]] = score
    return int(ranked[0])
