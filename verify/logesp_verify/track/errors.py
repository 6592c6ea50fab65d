"""The few cases on which errors are tracked from commit to commit."""

import itertools
from collections.abc import Sequence

from logesp_verify.cases.families import generate
from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.judge import judge
from logesp_verify.judging.problem import pose
from logesp_verify.judging.quantities import Quantity

FAMILIES = ("normal", "tau_gaps")
#: Small enough to enumerate; a long row at small k; a large k.
SHAPES = ((12, 5), (300, 5), (96, 40))


def worst_over(
    candidate: Candidate, quantity: Quantity, shapes: Sequence[tuple[int, int]], tau: float, dtype: str
) -> dict[str, tuple[float, float]]:
    """By measure, the largest error in units and the bound on it."""
    worst: dict[str, tuple[float, float]] = {}
    for family, (n, k) in itertools.product(FAMILIES, shapes):
        outcome = judge(candidate, pose(quantity, generate(family, n, k, tau, dtype), k, tau), laws=False)
        if outcome.verdict == "failed" and all(error.excess <= 1 for error in outcome.errors.values()):
            raise RuntimeError(
                f"{candidate.name} {outcome.reason}"
            )  # It gave no answer that can be measured.
        for measure, (units, bound, _) in outcome.errors.items():
            worst[measure] = max(worst.get(measure, (0.0, bound)), (units, bound))
    return worst
