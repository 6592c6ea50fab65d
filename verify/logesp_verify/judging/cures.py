"""The known causes of a failure, each with its cure. One is named only if an experiment bears it out."""

import math

import numpy as np

from logesp_verify.judging import forms
from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.judge import Outcome
from logesp_verify.judging.quantities import SOFTMAX
from logesp_verify.judging.trial import Trial

MASKS = "−inf minus −inf is NaN. Where a score is masked, choose the result with `where` before subtracting."
OVERFLOW = "exp overflows. Subtract the k-th largest score before dividing by τ, and work with logarithms."
UNDERFLOW = (
    "σ_k underflows. Work with logarithms, or centre on the k-th largest score and not on the largest."
)
UNCENTRED = (
    "the gradient cancels, in differences of large logarithms. Subtract the k-th largest score before "
    "dividing by τ."
)
SUBTRACTED = (
    "the gradient cancels, beside a score that is almost certain. Build it from sums of positive terms, "
    "such as the products over each prefix and suffix."
)


@np.errstate(all="ignore")
def cause_of(trial: Trial, outcome: Outcome, candidate: Candidate) -> str | None:
    scores, k, tau, *_ = trial.arguments
    is_judged = outcome.symptom in ("error", "nonfinite") and not trial.quantity.is_random
    if not (is_judged and forms.takes_logarithms(trial.form) and len(scores) == 1 and k and tau):
        return None
    row, (got, right) = scores[0].astype(np.float64), trial.compared(candidate, outcome)
    live = np.sort(row[row != -np.inf])
    if isinstance(got, str) or len(live) < k or not np.isfinite(live).all():
        return None

    def passes(other: np.ndarray) -> bool:
        return trial.with_scores(other).put_to(candidate).verdict == "passed"

    if len(live) < len(row):
        return MASKS if np.isnan(got).any() and passes(np.maximum(row, live[0] - 60 * k * tau)) else None
    # With every score within τ of 0, none of the causes below can act.
    if not passes(row * (tau / max(np.abs(row).max(), tau))):
        return None
    limits, temperature = np.finfo(scores.dtype), k * tau if trial.quantity.takes_labels else tau
    if not np.isfinite(got).all() and outcome.part != "gradient":
        lowered = trial.with_scores(row - live[-1]).compared(candidate, outcome)[0]
        is_large = (
            np.maximum(live[-k:], 0).sum() / temperature > math.log(limits.max) and not np.isneginf(got).any()
        )
        if is_large and not isinstance(lowered, str) and np.less(lowered, np.inf).all():
            return OVERFLOW
        is_small = (live[-k:] - max(live[-1], 0)).sum() / temperature < math.log(limits.tiny)
        return UNDERFLOW if is_small and not is_large and not np.isposinf(got).any() else None
    if outcome.part != "gradient" and trial.quantity is not SOFTMAX:
        return None

    # A rounding error changes wholly when the scores change a little. An error in the formula does not.
    errors = [np.subtract(got, right)]
    for factor in (1 + 2.0**-8, 1 - 2.0**-9, 1 + 2.0**-6):
        again, its_right = trial.with_scores(row * factor).compared(candidate, outcome)
        errors += [] if isinstance(again, str) else [np.subtract(again, its_right)]
    if not np.ptp(errors, axis=0).max() > np.abs(errors).max() / 2:
        return None
    lead = (live[-1] - live[-k]) / temperature
    if np.abs(live[-k:]).sum() / temperature > 100 and passes(row - live[-k]):
        return UNCENTRED
    return SUBTRACTED if 3 < lead < 100 and passes(np.minimum(row, live[-k] + temperature)) else None
