"""The error against mpmath, so that lost accuracy is a regression too."""

import itertools

from logesp_verify.cases.families import generate
from logesp_verify.judging.judge import judge
from logesp_verify.judging.problem import pose
from logesp_verify.judging.quantities import QUANTITIES

from . import candidates
from .points import skip, takes

FAMILIES = ("normal", "tau_gaps")
#: Small enough to enumerate; a long row at small k; a large k.
SHAPES = ((12, 5), (300, 5), (96, 40))
#: asv compares ratios, which mean nothing below one rounding error, and cannot plot infinity.
FLOOR, CEILING = 1.0, 1e30


class Error:
    version = "1"
    unit = "units of rounding"
    param_names = ("operation", "method", "tau", "dtype")
    params = ([*QUANTITIES], [*candidates.implementations()], [1.0, 0.01, 1e-12], ["float32", "float64"])

    def track_worst(self, operation: str, name: str, tau: float, dtype: str) -> float:
        candidate, quantity = candidates.find(name), QUANTITIES[operation]
        shapes = [(n, k) for n, k in SHAPES if takes(candidate, 1, n, k)]
        if not shapes or not candidate.offers(quantity):
            skip()
        worst = FLOOR
        for family, (n, k) in itertools.product(FAMILIES, shapes):
            outcome = judge(candidate, pose(quantity, generate(family, n, k, tau, dtype), k, tau), laws=False)
            if outcome.verdict == "failed" and all(error.excess <= 1 for error in outcome.errors.values()):
                raise RuntimeError(f"{name} {outcome.reason}")  # it gave no answer that can be measured
            worst = max(worst, *(error.units for error in outcome.errors.values()))
        return round(min(worst, CEILING), 2)
