"""Give each row a vector for the Hessian to multiply, of the kinds on which that product is delicate."""

import numpy as np

from logesp_verify.cases.arguments import Arguments, Array

KINDS = ("normal", "sides", "column", "offset", "halves")
#: Sizes far from 1 show a sum that overflows, or a product that underflows.
SIZES = (1.0, 1.0, 1.0, 1e-30, 1.0, 1e36)
#: In a longer row, tied scores mostly get equal entries, since the reference pays for each distinct pair.
MAX_UNTIED = 300
#: A shorter row may be two runs of ties by chance.
MIN_RUNS = 40


def with_vectors(scores: Array, k: int, tau: float) -> tuple[Arguments, Array]:
    """The arguments, and the row of ``scores`` that each of their rows comes from."""
    rows, n = scores.shape
    rng = np.random.default_rng([n, k, int(np.float64(tau).view(np.uint64))])
    first = int(rng.integers(len(KINDS)))
    vectors = [vector_for(row, k, KINDS[(first + i) % len(KINDS)], rng) for i, row in enumerate(scores)]
    for i, steps in enumerate(scores[:, 1:] != scores[:, :-1] if n > MIN_RUNS else ()):
        if (
            steps.sum() == 1 and 0 < steps.argmax() < n - 2
        ):  # On two runs of ties, opposite signs cancel most.
            vectors[i] = np.where(np.arange(n) <= steps.argmax(), 1.0, -1.0)
    sized = np.array(vectors) * rng.choice(SIZES, (rows, 1))
    return Arguments(scores, k, tau, (sized.astype(scores.dtype),)), np.arange(rows)


def vector_for(row: Array, k: int, kind: str, rng: np.random.Generator) -> Array:
    n, ranked = len(row), np.argsort(-row, kind="stable")
    tie = np.arange(n) if n <= MAX_UNTIED else np.unique(row, return_inverse=True)[1]
    noise = rng.standard_normal(n)[tie]
    noise[[0, -1, ranked[max(k - 1, 0)]]] = rng.standard_normal(3)
    if kind == "normal":
        return noise
    if kind == "offset":  # The Hessian takes a constant to 0.
        return 0.7 + 0.01 * noise
    if kind == "column":
        return (np.arange(n) == ranked[np.clip(k - rng.integers(2), 0, n - 1)]).astype(np.float64)  # type: ignore[no-any-return]
    # Signs that agree with the k largest, or with the order of the row, make the largest partial sums.
    vector = np.full(n, -0.9)
    vector[ranked[:k] if kind == "sides" else slice(n // 2)] = 0.7
    return vector
