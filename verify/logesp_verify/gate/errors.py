"""The errors that are followed from commit to commit. Each row's are kept, so that none can hide another."""

import itertools
import math
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Literal, NamedTuple, TypeAlias, get_args

from logesp_verify.cases.case import ORDINARY, Case
from logesp_verify.judging import forms
from logesp_verify.judging.candidate import BadCall, Candidate
from logesp_verify.judging.judge import checked_call, on_its_terms
from logesp_verify.judging.problem import Problem, pose
from logesp_verify.judging.quantities import Quantity

FAMILIES = {"ordinary": (ORDINARY,), "hard": ("tau_gaps", "masked", "kth_tied", "offset")}
#: Small enough to enumerate; a long row at small k; a large k.
SHAPES = ((12, 5), (300, 5), (96, 40))
#: Those of the series ``Error.track_worst``, which stored histories continue.
POOLED_FAMILIES = ("normal", "tau_gaps")

Failure: TypeAlias = Literal["inaccurate", "NaN", "exception"]
FAILURES: tuple[Failure, ...] = get_args(Failure)


class Rows(NamedTuple):
    """Each row's error in one measure. It is infinite for a wrong NaN or infinity, or after an exception."""

    units: list[float]
    bound: float
    exception: str = ""

    def failures(self) -> list[Failure | None]:
        if self.exception:
            return ["exception"] * len(self.units)
        return [
            "NaN" if not math.isfinite(units) else "inaccurate" if units > self.bound else None
            for units in self.units
        ]


#: By measure. It is empty if the candidate does not take the case.
Errors: TypeAlias = dict[str, Rows]


def cases(
    families: Iterable[str], shapes: Sequence[tuple[int, int]], taus: Sequence[float], dtypes: Sequence[str]
) -> list[Case]:
    grid = itertools.product(families, shapes, taus, dtypes)
    return [Case(family, n, k, tau, dtype) for family, (n, k), tau, dtype in grid]


def name_of(case: Case) -> str:
    return f"error tau={case.tau:g} {case.dtype} n={case.n} k={case.k} {case.family}"


@cache
def _problem(quantity: Quantity, case: Case, form: str) -> Problem | None:
    problem = pose(quantity, case.scores(), case.k, case.tau)
    return problem if form == problem.form else forms.restated(problem, form)


def measure(candidate: Candidate, quantity: Quantity, case: Case) -> Errors:
    """The value is asked for alone too, so that a backward pass that raises does not hide it."""
    if (problem := _problem(quantity, case, candidate.form)) is None:
        return {}
    problem, bounds = on_its_terms(candidate, problem)
    quantity, rows = problem.quantity, range(len(problem.exact))
    errors: Errors = {}
    for want_grad in (True, False) if quantity.has_gradient else (False,):
        if want_grad not in candidate.want_grads and quantity.value_measure in errors:
            continue
        try:
            value, grad = checked_call(candidate, quantity, problem.arguments, want_grad)
        except BadCall as fault:
            name = quantity.grad_measure if want_grad else quantity.value_measure
            errors[name] = Rows([math.inf] * len(rows), bounds[name], str(fault))
            continue
        for row in rows:
            own_grad = None if grad is None else grad[row]
            found = quantity.errors(problem.exact[row], value[row], own_grad, value.dtype, case.k)
            for name in filter(bounds.__contains__, found):
                units = errors.setdefault(name, Rows([0.0] * len(rows), float(bounds[name]))).units
                units[row] = max(units[row], float(found[name]))
    return errors


def worst(measured: Iterable[Rows], floor: float) -> float | None:
    """The largest error that is a number. asv compares ratios, which mean nothing below the floor."""
    finite = [units for rows in measured for units in rows.units if math.isfinite(units)]
    return round(max(floor, *finite), 2) if finite else None


def count(measured: Sequence[Rows], failure: Failure) -> float | None:
    return float(sum(rows.failures().count(failure) for rows in measured)) if measured else None
