"""The error against mpmath, so that lost accuracy is a regression too."""

import itertools
from typing import Any

from logesp_verify.judging.quantities import QUANTITIES
from logesp_verify.track.errors import SHAPES, worst_over

from . import candidates
from .points import skip, takes

#: asv compares ratios, which mean nothing below one rounding error, and cannot plot infinity.
FLOOR, CEILING = 1.0, 1e30


#: asv's history has none of these, so its series leaves them out. The gate sees them.
NEWER_MEASURES = ("mass", "loss_mass")


def worst_errors(operation: str, name: str, tau: float, dtype: str) -> dict[str, tuple[float, float]]:
    """By measure, the largest error and its bound. Empty if nothing is taken."""
    candidate, quantity = candidates.find(name), QUANTITIES[operation]
    shapes = [(n, k) for n, k in SHAPES if candidate.offers(quantity) and takes(candidate, 1, n, k)]
    return worst_over(candidate, quantity, shapes, tau, dtype)


def points() -> dict[str, tuple[str, str, float, str]]:
    grid: list[Any] = list(itertools.product(*Error.params))
    return {"{1} {0} error tau={2:g} {3}".format(*point): point for point in grid}


class Error:
    version = "1"
    unit = "units of rounding"
    param_names = ("operation", "method", "tau", "dtype")
    params: tuple[list[Any], ...] = (
        [name for name, quantity in QUANTITIES.items() if not quantity.is_random],
        [*candidates.implementations()],
        [1.0, 0.01, 1e-12],
        ["float32", "float64"],
    )

    def track_worst(self, *point: Any) -> float:
        errors = [
            units for measure, (units, _) in worst_errors(*point).items() if measure not in NEWER_MEASURES
        ]
        if not errors:
            skip()
        return round(min(max(FLOOR, *errors), CEILING), 2)
