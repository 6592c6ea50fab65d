"""One candidate on one problem: call it, measure its errors, give a verdict."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from logesp_verify.cases.arguments import Answer, Arguments, Array
from logesp_verify.judging import forms
from logesp_verify.judging.candidate import BadCall, Candidate
from logesp_verify.judging.laws import BrokenLaw, Subject, broken_laws
from logesp_verify.judging.problem import Problem
from logesp_verify.judging.quantities import F, Quantity
from logesp_verify.judging.tolerance import RELATIVE_MEASURES
from logesp_verify.judging.ways import in_other_ways
from logesp_verify.support.records import Bound

Verdict: TypeAlias = Literal["passed", "failed", "refused", "left_out", "declined"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
#: On a larger case, every order of every row would take too long.
MAX_ALL_ORDERS_SCORES = 12_000


class Error(NamedTuple):
    """The worst error of one measure in a batch, its bound, and the row where it was made."""

    units: float
    bound: float
    row: int

    @property
    def excess(self) -> float:
        """The error over its bound. A wrong NaN or infinity exceeds even an infinite bound."""
        return self.units / self.bound if math.isfinite(self.units) else math.inf


@dataclass(frozen=True)
class Outcome:
    """``reason`` explains every verdict but a pass.

    For a failure, ``symptom`` is a word for its kind, and ``row`` the row of the case if it lies in one.
    """

    verdict: Verdict
    reason: str = ""
    errors: dict[str, Error] = field(default_factory=dict)
    symptom: str = ""
    row: int | None = None
    #: The one part of the answer that failed, "value" or "gradient", if the other was sound.
    part: str | None = None
    #: False if some rows were left out, since they could not be put in the candidate's form.
    is_whole: bool = True
    #: Whether the shared array code answered. Asking later would import torch in the main process.
    is_shared: bool = False

    @property
    def excess(self) -> float:
        """The largest error over its bound. It is infinite for any other failure, such as an exception."""
        largest = max((error.excess for error in self.errors.values()), default=0.0)
        return math.inf if self.verdict == "failed" and largest <= 1 else largest


def judge(candidate: Candidate, problem: Problem, laws: bool = True, ways: bool = False) -> Outcome:
    """Hold the candidate to its bound, however it is called, and then to the laws."""
    if problem.form != candidate.form:
        if (restated := forms.restated(problem, candidate.form)) is None:
            return Outcome("left_out", forms.NOT_HELD)
        return replace(judge(candidate, restated, False), is_whole=len(restated.exact) == len(problem.exact))
    problem, bounds = on_its_terms(candidate, problem)
    quantity = problem.quantity
    errors: dict[str, Error] = {}
    measured: dict[int, tuple[bytes, bytes]] = {}
    calls = ((context, call, problem) for context, call in _calls(candidate, problem))
    try:
        for context, call, answered in chain(calls, in_other_ways(candidate, problem) if ways else ()):
            _measure(answered, _answer(call, context), bounds, errors, measured)
            measure, worst = max(errors.items(), key=lambda item: item[1].excess)
            if worst.excess > 1:
                symptom = "nonfinite" if math.isinf(worst.units) else "error"
                symptom = symptom if answered is problem else "way"
                return Outcome(
                    "failed",
                    _describe(measure, worst) + context,
                    errors,
                    symptom,
                    worst.row,
                    _part(quantity, errors),
                )
        # The laws take their tolerances from the gradient.
        applicable = laws and quantity.has_laws and quantity.grad_measure in errors
        if applicable and (broken := _first_broken_law(candidate, problem)):
            part = "gradient" if broken.in_gradient_only else None
            return Outcome("failed", broken.reason, errors, "law", problem.sources[broken.row], part)
    except BadCall as fault:
        return Outcome("failed", str(fault), errors, fault.symptom)
    return Outcome("passed", errors=errors)


def on_its_terms(candidate: Candidate, problem: Problem) -> tuple[Problem, dict[str, float]]:
    """The problem in the units that this candidate is judged in, and its bound on each measure."""
    quantity, arguments = problem.quantity, problem.arguments
    bounds = quantity.bounds(_bound(candidate, quantity, arguments.scores, arguments.k))
    if candidate.tolerance is None:
        return problem, bounds
    relaxed = [quantity.relaxed(exact, *arguments.of_row(i)) for i, exact in enumerate(problem.exact)]
    absolute = {measure: units for measure, units in bounds.items() if measure not in RELATIVE_MEASURES}
    return replace(problem, exact=relaxed), absolute


def _calls(candidate: Candidate, problem: Problem) -> Iterator[tuple[str, Callable[[], Answer]]]:
    """Each way to ask for the answer, and how a failure there is described."""
    quantity, arguments = problem.quantity, problem.arguments
    for i, want_grad in enumerate(candidate.want_grads if quantity.has_gradient else (False,)):
        yield (
            " when no gradient is asked for" * i,
            partial(checked_call, candidate, quantity, arguments, want_grad),
        )
    if candidate.all_orders and quantity is F and arguments.scores.size <= MAX_ALL_ORDERS_SCORES:
        ask = candidate.all_orders
        yield (
            " among all the orders at once",
            lambda: (ask(arguments.scores, arguments.tau)[:, arguments.k], None),
        )


def _part(quantity: Quantity, errors: dict[str, Error]) -> str | None:
    exceeded = {measure for measure, error in errors.items() if error.excess > 1}
    if not quantity.has_gradient:
        return None
    return "gradient" if quantity.value_measure not in exceeded else "value" if len(exceeded) == 1 else None


def _bound(candidate: Candidate, quantity: Quantity, scores: Array, k: int) -> Bound:
    if candidate.tolerance is not None:
        return candidate.tolerance.bound(scores.dtype)
    return (candidate.shared_bound if candidate.uses_shared_code(quantity) else candidate.bound)(
        scores.shape[1], k
    )


def checked_call(candidate: Candidate, quantity: Quantity, arguments: Arguments, want_grad: bool) -> Answer:
    """The candidate's answer, checked for everything but accuracy."""
    arrays = [array.copy() for array in arguments.arrays]
    value, grad = _answer(partial(candidate.functions[quantity.name], *arrays, *arguments.numbers, want_grad))
    if not arguments.holds(arrays):
        raise BadCall("wrote to its input", "write")
    scores = arguments.scores
    like = scores if quantity.per_score else scores[:, 0]
    if not quantity.is_random:
        _check_form("value", value, like.shape, like.dtype)
    if want_grad and not (grad is None and candidate.kind == "outside"):
        _check_form("gradient", grad, scores.shape, scores.dtype)
    return value, grad if want_grad else None


def _answer(call: Callable[[], Answer], context: str = "") -> Answer:
    try:
        return call()
    except BadCall:
        raise
    except Exception as error:
        raise BadCall(f"raised {type(error).__name__}: {error}{context}", "exception") from error


def _check_form(what: str, result: object, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if not isinstance(result, np.ndarray):
        raise BadCall(f"its {what} is of type {type(result).__name__}, not a NumPy array")
    if result.shape != shape:
        raise BadCall(f"its {what} has shape {result.shape}, not {shape}")
    if result.dtype != dtype:
        raise BadCall(f"its {what} has dtype {result.dtype}, not {dtype}")


def _measure(
    problem: Problem,
    answer: Answer,
    bounds: dict[str, float],
    worst: dict[str, Error],
    measured: dict[int, tuple[bytes, bytes]],
) -> None:
    """Raise the entries of ``worst`` to this answer's errors.

    A row that comes again usually gets the same bits, so ``measured`` keeps the last ones of each.
    """
    (value, grad), (scores, k, *_) = answer, problem.arguments
    for row, entry in enumerate(problem.solved_by):
        own_grad = None if grad is None else grad[row]
        bits, before = (
            (value[row].tobytes(), b"" if grad is None else grad[row].tobytes()),
            measured.get(entry),
        )
        if before and before[0] == bits[0] and (grad is None or before[1] == bits[1]):
            continue
        measured[entry] = bits
        found = problem.quantity.errors(problem.exact[entry], value[row], own_grad, scores.dtype, k)
        for measure, size in found.items():
            if measure in bounds and (measure not in worst or size > worst[measure].units):
                worst[measure] = Error(float(size), float(bounds[measure]), problem.sources[row])


def _describe(measure: str, error: Error) -> str:
    if measure.startswith("sample"):
        if math.isinf(error.units):
            return "a draw is impossible, or the wrong rows are refused"
        return f"{measure} is off by {error.units:.4g} standard deviations (bound {error.bound:.4g})"
    if math.isinf(error.units):
        return f"{measure} has a wrong NaN or infinity"
    what = "the gradient, summed over its entries," if measure.endswith("mass") else measure
    return f"{what} is off by {error.units:.4g} units (bound {error.bound:.4g})"


def _first_broken_law(candidate: Candidate, problem: Problem) -> BrokenLaw | None:
    def function(scores: Array, k: int, tau: float) -> tuple[Array, Array]:
        value, grad = checked_call(candidate, problem.quantity, Arguments(scores, k, tau), want_grad=True)
        if grad is None:
            raise BadCall(f"gave a gradient, and then none at k = {k}, τ = {tau!r}")
        return value, grad

    scores, k, tau, *_ = problem.arguments
    n = scores.shape[1]
    subject = Subject(
        function, partial(_bound, candidate, problem.quantity, scores), lambda k: not candidate.refusal(n, k)
    )
    return next(broken_laws(subject, scores, k, tau), None)
