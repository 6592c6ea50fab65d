"""One candidate on one problem: call it, measure its errors, give a verdict."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from logesp._method import Bound
from logesp_verify.judging import units
from logesp_verify.judging.candidate import Answer, Array, Candidate
from logesp_verify.judging.laws import Subject, broken_laws
from logesp_verify.judging.problem import Problem
from logesp_verify.judging.tolerance import on_absolute_scale

Verdict: TypeAlias = Literal["passed", "failed", "refused", "left_out", "declined"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)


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
    """``reason`` explains every verdict but a pass, and ``symptom`` is a word for the kind of failure."""

    verdict: Verdict
    reason: str = ""
    errors: dict[str, Error] = field(default_factory=dict)
    symptom: str = ""


class Misconduct(Exception):
    """The candidate gave no answer that can be measured."""

    def __init__(self, reason: str, symptom: str = "form") -> None:
        super().__init__(reason)
        self.symptom = symptom


def judge(candidate: Candidate, problem: Problem, laws: bool = True) -> Outcome:
    """Hold the candidate to its bound, with and without the gradient, and then to the laws."""
    bound = candidate.bound(problem.scores.shape[1])
    if candidate.tolerance is not None:
        bound, problem = candidate.tolerance.bound(problem.scores.dtype), _without_tails(problem)
    errors: dict[str, Error] = {}
    try:
        for want_grad in candidate.want_grads:
            _measure(problem, _call(candidate, problem, want_grad), bound, errors)
            measure, worst = max(errors.items(), key=lambda item: item[1].excess)
            if worst.excess > 1:
                call = "" if want_grad == candidate.want_grads[0] else " when no gradient is asked for"
                symptom = "nonfinite" if math.isinf(worst.units) else "error"
                return Outcome("failed", _describe(measure, worst) + call, errors, symptom)
        # The laws are about F, and take their tolerances from its gradient.
        if laws and "grad" in errors and (broken := _first_broken_law(candidate, problem, bound)):
            return Outcome("failed", broken, errors, "law")
    except Misconduct as misconduct:
        return Outcome("failed", str(misconduct), errors, misconduct.symptom)
    return Outcome("passed", errors=errors)


def _without_tails(problem: Problem) -> Problem:
    if problem.labels is None:
        return problem
    rows = zip(problem.exact, problem.scores, problem.labels, strict=True)
    return replace(problem, exact=[on_absolute_scale(e, float(row[y]), problem.alpha) for e, row, y in rows])


def _call(candidate: Candidate, problem: Problem, want_grad: bool) -> Answer:
    """The candidate's answer, checked for everything but accuracy."""
    scores = problem.scores.copy()
    try:
        if problem.labels is None:
            assert candidate.logsumexp_k is not None
            value, grad = candidate.logsumexp_k(scores, problem.k, problem.tau, want_grad)
        else:
            assert candidate.topk_loss is not None
            labels = problem.labels.copy()
            value, grad = candidate.topk_loss(
                scores, labels, problem.k, problem.tau, problem.alpha, want_grad
            )
    except Misconduct:
        raise
    except Exception as error:
        raise Misconduct(f"raised {type(error).__name__}: {error}", "exception") from error
    if scores.tobytes() != problem.scores.tobytes():
        raise Misconduct("wrote to its input", "write")
    _check_form("value", value, scores[:, 0])
    if want_grad and not (grad is None and candidate.kind == "outside"):
        _check_form("gradient", grad, scores)
    return value, grad if want_grad else None


def _check_form(what: str, result: object, like: Array) -> None:
    if not isinstance(result, np.ndarray):
        raise Misconduct(f"its {what} is of type {type(result).__name__}, not a NumPy array")
    if result.shape != like.shape:
        raise Misconduct(f"its {what} has shape {result.shape}, not {like.shape}")
    if result.dtype != like.dtype:
        raise Misconduct(f"its {what} has dtype {result.dtype}, not {like.dtype}")


def _measure(problem: Problem, answer: Answer, bound: Bound, worst: dict[str, Error]) -> None:
    """Raise the entries of ``worst`` to this answer's errors."""
    errors = units.errors if problem.labels is None else units.loss_errors
    value, grad = answer
    for row, exact in enumerate(problem.exact):
        found = errors(exact, value[row], None if grad is None else grad[row], problem.scores.dtype)
        for measure, size in found.items():
            if measure == "tail" and math.isinf(bound.tail):
                continue
            if measure not in worst or size > worst[measure].units:
                worst[measure] = Error(float(size), float(getattr(bound, measure)), row)


def _describe(measure: str, error: Error) -> str:
    if math.isinf(error.units):
        return f"{measure} has a wrong NaN or infinity"
    return f"{measure} is off by {error.units:.4g} units (bound {error.bound:.4g})"


def _first_broken_law(candidate: Candidate, problem: Problem, bound: Bound) -> str | None:
    def function(scores: Array, k: int, tau: float) -> tuple[Array, Array]:
        value, grad = _call(candidate, Problem(scores, k, tau, exact=[]), want_grad=True)
        if grad is None:
            raise Misconduct(f"gave a gradient, and then none at k = {k}, τ = {tau!r}")
        return value, grad

    n = problem.scores.shape[1]
    subject = Subject(function, bound, accepts=lambda k: candidate.refusal(n, k) is None)
    return next(broken_laws(subject, problem.scores, problem.k, problem.tau), None)
