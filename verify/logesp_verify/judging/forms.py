"""The forms in which other people's code takes the problem: scores, log-weights, weights or probabilities."""

import math
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from logesp_verify import reference
from logesp_verify.cases.arguments import Arguments, Array
from logesp_verify.judging.problem import Problem
from logesp_verify.judging.quantities import LOSS, SAMPLE, SOFTMAX, F, Quantity
from logesp_verify.judging.quantities.sample import chances
from logesp_verify.support.usage import UsageError

#: Each form, and what a message calls its first argument.
ARGUMENT = {"scores": "scores", "log-weights": "x", "weights": "w", "probabilities": "p"}
FORMS = tuple(ARGUMENT)
#: Why a case is left out.
NOT_HELD = "the dtype cannot hold its input or its answer"


def takes_logarithms(form: str) -> bool:
    return form in ("scores", "log-weights")


def check_form(quantity: Quantity, form: str) -> None:
    if form != "scores" and quantity is LOSS:
        raise UsageError(f"the loss has a τ and a margin, and so cannot go with --form {form}")
    if not (takes_logarithms(form) or quantity in (F, SOFTMAX, SAMPLE)):
        raise UsageError(f"--form {form} goes with F, softmax and sample, and not with {quantity.name}")


def call_text(function: str, quantity: Quantity, form: str, *numbers: str) -> str:
    """How a user's function is called. The numbers are k, τ and the parameters, by default as names."""

    def written(*arguments: str, **keywords: str) -> str:
        positional = arguments if form == "scores" else arguments[:-1]
        return f"{function}({', '.join([*positional, *map('='.join, keywords.items())])})"

    numbers = numbers or ("k", "tau", *quantity.parameters)
    return quantity.call(written, ARGUMENT[form], *quantity.operands, *numbers)  # type: ignore[no-any-return]


@cache
def in_form(quantity: Quantity, form: str) -> Quantity:
    """The quantity, with a reference that takes the inputs of this form."""
    if takes_logarithms(form):
        return quantity
    sigma = partial(reference.exact_sigma, are_chances=form == "probabilities")

    def exact(row: Array, k: int, tau: float, **options: Any) -> Any:
        found = sigma(row, k, **options)
        if quantity is SAMPLE:
            return chances(row, k, found.grad, lambda rest: sigma(rest, k - 1, **options).grad)
        # π is judged whatever the value is.
        return found if quantity is F else replace(found, value=1.0)

    return replace(quantity, exact=exact, grad_measure="")


@np.errstate(all="ignore")
def converted(arguments: Arguments, form: str) -> tuple[Arguments, Array]:
    """The arguments in this form, where τ is 1; and the rows whose inputs the dtype can hold."""
    scores, k, tau, *_ = arguments
    if form == "scores":
        return arguments, np.ones(len(scores), bool)
    x = scores.astype(np.float64) / tau
    if form == "probabilities":
        # As they come, k events are often very unlikely. In every other row they are made likely.
        x[1::2] = np.reshape([_tilted(row, k) for row in x[1::2]], x[1::2].shape)
    inputs = x if form == "log-weights" else np.exp(x) if form == "weights" else 1 / (1 + np.exp(-x))
    stored, limits = inputs.astype(scores.dtype), np.finfo(scores.dtype)
    if form == "log-weights":
        is_held = np.isfinite(stored) | ~np.isfinite(scores)
    else:
        is_exact = (scores == -np.inf) | ((scores == np.inf) & (form == "probabilities"))
        is_held = is_exact | ((stored >= limits.tiny) & (stored < (limits.max if form == "weights" else 1)))
    return arguments._replace(scores=stored, tau=1.0), is_held.all(axis=1)


def _tilted(x: Array, k: int) -> Any:
    """Log odds with which about k events are expected."""
    from scipy.optimize import brentq

    if not (k and np.isfinite(centre := np.sort(x)[-k]) and not np.isnan(x).any()):
        return x
    x, reach = x - centre, 1 + math.log(2 * len(x))
    return x - brentq(lambda eta: (1 / (1 + np.exp(eta - x))).sum() - (k - 0.5), -reach, reach)


def holds_answer(quantity: Quantity, form: str, exact: Any, dtype: np.dtype[Any]) -> bool:
    """Weights that leave no subset have a σ_k of 0, but neither π nor draws."""
    if takes_logarithms(form):
        return True
    has_no_subset, limits = np.isnan(exact.pi if quantity.is_random else exact.grad).any(), np.finfo(dtype)
    if quantity.name != F.name:
        return not has_no_subset
    return bool(has_no_subset or float(limits.tiny) <= exact.value <= float(limits.max))


def restated(problem: Problem, form: str) -> Problem | None:
    """The problem in this form, on the rows that the dtype can hold; None if there are none."""
    quantity, count = in_form(problem.quantity, form), len(problem.exact)
    distinct, is_held = converted(problem.arguments.of_rows(np.arange(count)), form)
    exact = {int(i): quantity.exact(*distinct.of_row(int(i))) for i in np.flatnonzero(is_held)}
    kept = [i for i in exact if holds_answer(quantity, form, exact[i], distinct.scores.dtype)]
    rows = [row for row, entry in enumerate(problem.solved_by) if entry in kept]
    if not rows:
        return None
    entries = [problem.solved_by[row] for row in rows]
    solved_by, sources = [*map(kept.index, entries)], [problem.sources[row] for row in rows]
    return Problem(quantity, distinct.of_rows(entries), [exact[i] for i in kept], solved_by, sources, form)
