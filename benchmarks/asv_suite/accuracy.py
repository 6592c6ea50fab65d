"""The error against mpmath, so that lost accuracy is a regression too."""

from typing import Any

from logesp_verify.cases.case import Case
from logesp_verify.gate import errors
from logesp_verify.judging.quantities import QUANTITIES
from logesp_verify.track.benchmarks import or_skip

from . import candidates
from .points import takes

FLOOR = 1.0
TAUS, DTYPES = [1.0, 0.01, 1e-12], ["float32", "float64"]
EXACT = [name for name, quantity in QUANTITIES.items() if not quantity.is_random]
#: The quantity of each chief measure.
MEASURES = {
    measure: name
    for name in EXACT
    for measure in (QUANTITIES[name].value_measure, QUANTITIES[name].grad_measure)
    if measure
}


def measure(quantity: str, method: str, case: Case) -> errors.Errors:
    candidate = candidates.find(method)
    is_taken = candidate.offers(QUANTITIES[quantity]) and takes(candidate, 1, case.n, case.k)
    return errors.measure(candidate, QUANTITIES[quantity], case) if is_taken else {}


class Error:
    """One figure for many cases, in which a weakness hides any smaller fault. Stored histories have it."""

    version = "1"
    unit = "units of rounding"
    param_names = ("operation", "method", "tau", "dtype")
    params: tuple[list[Any], ...] = (EXACT, [*candidates.implementations()], TAUS, DTYPES)

    def track_worst(self, quantity: str, method: str, tau: float, dtype: str) -> float:
        cases = errors.cases(errors.POOLED_FAMILIES, errors.SHAPES, [tau], [dtype])
        measured = (item for case in cases for item in measure(quantity, method, case).items())
        # The masses are newer than this series.
        return or_skip(errors.worst((rows for name, rows in measured if not name.endswith("mass")), FLOOR))


def _rows(name: str, method: str, scores: str, taus: Any, dtypes: Any, shapes: Any) -> list[errors.Rows]:
    cases = errors.cases(errors.FAMILIES[scores], shapes, taus, dtypes)
    return [found[name] for case in cases if name in (found := measure(MEASURES[name], method, case))]


class Accuracy:
    """The worst error that is a number."""

    version = "1"
    unit = "units of rounding"
    param_names = ("measure", "method", "scores", "tau", "dtype", "n, k")
    params = ([*MEASURES], Error.params[1], [*errors.FAMILIES], TAUS, DTYPES, [*errors.SHAPES])

    def track_error(self, name: str, method: str, scores: str, tau: float, dtype: str, shape: Any) -> float:
        return or_skip(errors.worst(_rows(name, method, scores, [tau], [dtype], [shape]), FLOOR))


class Failures:
    """Our methods fail nowhere, so one count over all the cases hides nothing."""

    version = "1"
    unit = "rows"
    param_names = ("measure", "method", "scores", "failure")
    params = (*Accuracy.params[:3], [*errors.FAILURES])

    def track_failures(self, name: str, method: str, scores: str, failure: errors.Failure) -> float:
        return or_skip(errors.count(_rows(name, method, scores, TAUS, DTYPES, errors.SHAPES), failure))
