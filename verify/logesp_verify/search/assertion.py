"""What a pasted test calls."""

from typing import Any

import numpy as np

from logesp_verify import candidates
from logesp_verify.cases.arguments import Arguments
from logesp_verify.judging.quantities import BY_NAME, HESSIAN, LOG_PROB, LOSS, F
from logesp_verify.judging.trial import Trial
from logesp_verify.outside.function import Convention


def assert_holds(
    method: str,
    scores: Any,
    k: int,
    tau: float,
    *,
    dtype: str = "float64",
    label: int | None = None,
    alpha: float = 1.0,
    vector: Any = None,
    chosen: Any = None,
    quantity: str = F.name,
    tol: float | None = None,
    torch: bool = False,
    value_only: bool = False,
    jax: bool = False,
    form: str = "scores",
) -> None:
    """Raise AssertionError unless a method passes on one row.

    That is on the loss if there is a label, on the Hessian if there is a vector, on log P if there is a
    ``chosen`` subset, and otherwise on the ``quantity``. ``method`` and the last five arguments are
    those of ``logesp verify``, and the ``scores`` are in that ``form``.
    """
    trial = Trial(BY_NAME[quantity], Arguments(np.array(scores, dtype)[None], k, tau))
    if label is not None:
        trial = Trial(LOSS, trial.arguments._replace(operands=(np.array([label]),), parameters=(alpha,)))
    elif vector is not None:
        trial = Trial(HESSIAN, trial.arguments._replace(operands=(np.array(vector, dtype)[None],)))
    elif chosen is not None:
        trial = Trial(LOG_PROB, trial.arguments._replace(operands=(np.array(chosen, np.bool_)[None],)))
    with candidates.named([method], Convention(torch, trial.quantity, jax=jax, form=form)) as (candidate,):
        outcome = trial._replace(form=form).put_to(candidates.on_terms(candidate, tol, value_only))
    if outcome.verdict != "passed":
        raise AssertionError(f"{method} {outcome.verdict}: {outcome.reason}")
