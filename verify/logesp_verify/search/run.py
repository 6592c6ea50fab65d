"""Steer hypothesis towards a candidate's largest error, and shrink the first failure."""

import itertools
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import hypothesis
import numpy as np
from hypothesis.configuration import set_hypothesis_home_dir

from logesp_verify.cases.plan import Selection
from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.judge import Error, Outcome
from logesp_verify.judging.problem import Quantity
from logesp_verify.search.strategies import trials
from logesp_verify.search.trial import Trial
from logesp_verify.support import machine
from logesp_verify.support.strict_json import FORMAT

#: The search is a series of rounds, each seeded afresh, so the clock only decides where it ends.
_ROUND = hypothesis.settings(
    max_examples=1000,
    database=None,
    deadline=None,
    derandomize=False,
    report_multiple_bugs=False,
    suppress_health_check=list(hypothesis.HealthCheck),
    verbosity=hypothesis.Verbosity.quiet,
    phases=[hypothesis.Phase.generate, hypothesis.Phase.target, hypothesis.Phase.shrink],
)
#: How long each of the two ways to shrink a failure may take, on top of the time for the search.
SHRINK_SECONDS = 15


class _OutOfTime(BaseException):
    """Not an Exception, so that hypothesis lets it through."""


class _Found(Exception):
    pass


@dataclass
class Hunt:
    candidate: Candidate
    quantity: Quantity
    #: Its part of the whole search's time.
    share: float
    counts: Counter[str] = field(default_factory=Counter)
    worst: dict[str, tuple[Error, Trial]] = field(default_factory=dict)
    failure: tuple[Trial, Outcome] | None = None

    def run(self, selection: Selection, seconds: float, seed: int, clock: Callable[[], float]) -> None:
        self._warm_up(selection)
        deadline = clock() + seconds

        def attempt(trial: Trial) -> None:
            nonlocal deadline
            if clock() > deadline:
                raise _OutOfTime
            outcome = trial.put_to(self.candidate)
            if self.failure is None:
                self._record(trial, outcome)
            if outcome.verdict == "failed":
                if self.failure is None:
                    deadline = clock() + SHRINK_SECONDS
                if self.failure is None or len(trial.row) <= len(self.failure[0].row):
                    self.failure = trial, outcome
                raise _Found
            for measure, error in outcome.errors.items():
                hypothesis.target(error.excess, label=measure)

        # A function that fails only now and then is flaky to hypothesis, and a finding to us.
        with suppress(_OutOfTime, _Found, hypothesis.errors.Flaky, hypothesis.errors.Unsatisfiable):
            for turn in itertools.count():
                test = hypothesis.given(trials(self.quantity, selection))(attempt)
                hypothesis.seed(f"{seed} {turn}")(_ROUND(test))()

        if self.failure and not (selection.ns or selection.ks):
            deadline = clock() + SHRINK_SECONDS
            self._drop_scores(lambda: clock() > deadline)

    def _drop_scores(self, out_of_time: Callable[[], bool]) -> None:
        """hypothesis shrinks what it drew, which may still be a long run; this shortens the row itself."""
        assert self.failure is not None
        size = len(self.failure[0].row) // 2
        while size and not out_of_time():
            for trial in self.failure[0].shorter_by(size):
                if out_of_time():
                    return
                if (outcome := trial.put_to(self.candidate)).verdict == "failed":
                    self.failure = trial, outcome
                    break
            else:
                size //= 2

    def _warm_up(self, selection: Selection) -> None:
        """Compiling is not charged to the search."""
        for dtype in selection.dtypes or ("float32", "float64"):
            Trial(np.zeros(2, dtype), 1, 1.0, None if self.quantity == "F" else 0).put_to(self.candidate)

    def _record(self, trial: Trial, outcome: Outcome) -> None:
        self.counts[outcome.verdict] += 1
        for measure, error in outcome.errors.items():
            if measure not in self.worst or error.excess > self.worst[measure][0].excess:
                self.worst[measure] = error, trial

    def summary(self) -> dict[str, Any]:
        return {
            "method": self.candidate.name,
            "quantity": self.quantity,
            "counts": dict(self.counts),
            "worst": {
                measure: {"error": error.units, "bound": error.bound, "input": _describe(trial)}
                for measure, (error, trial) in self.worst.items()
            },
            "failure": self.failure
            and {"reason": self.failure[1].reason, "input": _describe(self.failure[0])},
        }


def _describe(trial: Trial) -> dict[str, Any]:
    found = {"scores": trial.row.tolist(), "k": trial.k, "tau": trial.tau, "dtype": trial.row.dtype.name}
    return found if trial.label is None else found | {"label": trial.label, "alpha": trial.alpha}


def hunts(candidates: Sequence[Candidate], selection: Selection) -> list[Hunt]:
    """One for each quantity that each candidate offers here."""
    pairs = [
        (candidate, quantity)
        for candidate in candidates
        for quantity in selection.quantities or ("F", "loss")
        if not candidate.unavailable and candidate.offers(quantity)
    ]
    return [Hunt(candidate, quantity, share=1 / len(pairs)) for candidate, quantity in pairs]


def search(
    planned: Iterable[Hunt],
    selection: Selection,
    seconds: float,
    seed: int,
    clock: Callable[[], float] = time.monotonic,
) -> dict[str, Any]:
    """Run the hunts, and return the JSON document."""
    done = []
    with tempfile.TemporaryDirectory() as home:
        set_hypothesis_home_dir(home)  # Or it leaves a folder wherever it is run.
        try:
            for hunt in planned:
                hunt.run(selection, seconds * hunt.share, seed, clock)
                done.append(hunt)
        finally:
            set_hypothesis_home_dir(None)
    status = "passed" if any(hunt.counts["passed"] for hunt in done) else "nothing_checked"
    return {
        "format": FORMAT,
        "kind": "search",
        "status": "failed" if any(hunt.failure for hunt in done) else status,
        "seed": seed,
        "machine": machine.describe(),
        "results": [hunt.summary() for hunt in done],
    }
