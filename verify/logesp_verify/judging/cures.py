"""The known causes of a failure, each with its cure. One is named only if an experiment bears it out."""

import math
from typing import Any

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
    "dividing by τ, and set aside the scores that are far above it."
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
        top = live[-k:] / temperature
        is_large = np.maximum(top, 0).sum() > math.log(limits.max)
        is_small = (top - max(top[-1], 0)).sum() < math.log(limits.tiny)
        shifted = (
            trial.with_scores(row - centre).compared(candidate, outcome)[0]
            for centre in (live[-1], live[-k:].mean())
        )
        if is_large and any(_oddities(each) != _oddities(got) for each in shifted):
            return OVERFLOW
        # A NaN that no shift changes may be ∞/∞ as well as 0/0.
        return UNDERFLOW if is_small and not (is_large and np.isnan(got).any()) else None
    if outcome.part != "gradient" and trial.quantity is not SOFTMAX:
        return None

    error, size = np.subtract(got, right), np.abs(live[-k:]).sum() / temperature
    is_rounding = np.abs(error).max() < len(row) * limits.eps * size or not np.isfinite(error).all()
    if size > 100 and is_rounding and passes(np.minimum(row - live[-k], 40 * temperature)):
        return UNCENTRED

    # A rounding error changes wholly when the scores change a little. An error in the formula does not.
    errors = [error]
    for factor in (1 + 2.0**-8, 1 - 2.0**-9, 1 + 2.0**-6):
        again, its_right = trial.with_scores(row * factor).compared(candidate, outcome)
        errors += [] if isinstance(again, str) else [np.subtract(again, its_right)]
    is_noise = np.ptp(errors, axis=0).max() > np.abs(errors).max() / 2
    has_leader = live[-1] - live[-k] > 3 * temperature
    return SUBTRACTED if is_noise and has_leader and passes(np.minimum(row, live[-k] + temperature)) else None


def _oddities(result: Any) -> set[str]:
    """Which of NaN, +inf and −inf it holds."""
    return set() if isinstance(result, str) else {*map(str, np.asarray(result)[~np.isfinite(result)])}
