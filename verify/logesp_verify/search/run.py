"""Climb towards a candidate's largest error, and shrink a failure."""

import math
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import Any

from logesp_verify.cases.arguments import Arguments
from logesp_verify.cases.plan import Selection
from logesp_verify.judging import forms
from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.judge import Error, Outcome
from logesp_verify.judging.quantities import BY_NAME, QUANTITIES, Quantity
from logesp_verify.judging.trial import Trial, shrunk
from logesp_verify.search.document import Failure, SearchDocument, SearchEntry, Worst
from logesp_verify.search.recipes import Recipe, Recipes
from logesp_verify.search.steering import estimate
from logesp_verify.support import machine
from logesp_verify.support.processes import process_count, shared
from logesp_verify.sweep.document import Status
from logesp_verify.sweep.run import DEFAULT_METHOD

#: A climb starts from the worst of so many fresh inputs; or, this often, from the worst that is known.
STARTS, RETURNS = 200, 0.2
#: It ends after so many steps without a new height, and up to so many more if it is near the greatest.
PATIENCE, EXTRA_PATIENCE = 20, 180
#: Rounding makes the ground rough, so a step down is taken with the ratio of the errors to this power.
COLDNESS = 6
#: How many more ordinary trials follow the first that fails.
FURTHER_TRIALS = 100


@dataclass
class Search:
    candidate: Candidate
    quantity: Quantity
    selection: Selection
    counts: Counter[str] = field(default_factory=Counter)
    worst: dict[str, tuple[Error, Trial]] = field(default_factory=dict)
    failure: tuple[Trial, Outcome] | None = None
    #: By dtype and measure, the highest recipe and its errors.
    _peaks: dict[tuple[str, str], tuple[dict[str, float], Recipe]] = field(default_factory=dict)

    def run(self, seconds: float, clock: Callable[[], float] = time.monotonic) -> SearchEntry:
        """The first failure is often an edge case, so the search then goes on among ordinary scores."""
        recipes, deadline = Recipes(self.quantity, self.selection), math.inf
        for _ in (steps := self._steps(recipes)):
            deadline = clock() + seconds if deadline == math.inf else deadline  # The first may have compiled.
            if clock() > deadline:
                break
        steps.close()
        if self.failure:
            keeps = bool(self.selection.ns), bool(self.selection.ks)
            self.failure = shrunk(*self.failure, self.candidate, *keeps)
        return self._result()

    def _steps(self, recipes: Recipes) -> Generator[None]:
        while not self.failure:
            yield from self._climb(recipes)
        first, self.failure, left = self.failure, None, math.inf
        try:
            for _ in range(FURTHER_TRIALS**2):
                if (left := left - 1) < 0 or self._is_gross():
                    break
                if arguments := recipes.ordinary():
                    self._try(arguments)
                    left = min(left, FURTHER_TRIALS) if self.failure else left
                    yield
        finally:
            self.failure = self.failure or first

    def _climb(self, recipes: Recipes) -> Iterator[None]:
        """Metropolis's walk on one measure of the error, in one dtype."""
        random, dtype = recipes.random, recipes.dtype()
        starts = [peak for (own, _), peak in self._peaks.items() if own == dtype]
        if not starts or random.random() > RETURNS:
            starts = []
            for recipe in (recipes.fresh(dtype) for _ in range(STARTS)):
                starts.append((self._try(recipes.arguments(recipe)), recipe))
                yield
                if self.failure:
                    return
        if not self.worst:
            return
        measure = random.choice(sorted(self.worst))
        errors, recipe = max(starts, key=lambda start: start[0].get(measure, 0.0))
        peak = self._peaks.setdefault((dtype, measure), (errors, recipe))[0].get(measure, 0.0)
        here = height = errors.get(measure, 0.0)
        idle = 0
        while (
            idle < PATIENCE + EXTRA_PATIENCE * (height / peak if height < peak else 1)
            and not self._is_gross()
        ):
            errors = self._try(recipes.arguments(step := recipes.changed(recipe)))
            reached = errors.get(measure, 0.0)
            if reached >= here * random.random() ** (1 / COLDNESS):
                recipe, here = step, reached
            if reached > peak:
                self._peaks[dtype, measure], peak = (errors, step), reached
            height, idle = max(height, reached), 0 if reached > 1.01 * height else idle + 1
            yield

    def _is_gross(self) -> bool:
        """Whether it has failed in a way that no error measures, as by hanging."""
        return self.failure is not None and math.isinf(self.failure[1].excess)

    def _try(self, arguments: Arguments | None) -> dict[str, float]:
        """Each error over its bound. Only what the reference has confirmed is recorded."""
        if arguments is None:
            return {}
        arguments, is_held = forms.converted(arguments, self.candidate.form)
        if not is_held.all():
            return {}
        trial = Trial(self.quantity, arguments, self.candidate.form)
        guess = estimate(trial)
        outcome = trial.put_to(self.candidate, None if guess is None else [guess])
        if guess is not None and (outcome.verdict == "failed" or self._records_in(outcome)):
            outcome = trial.put_to(self.candidate)
        self.counts[outcome.verdict] += 1
        self.worst |= {measure: (outcome.errors[measure], trial) for measure in self._records_in(outcome)}
        if outcome.verdict == "failed" and (not self.failure or outcome.excess > self.failure[1].excess):
            self.failure = trial, outcome
        return {measure: error.excess for measure, error in outcome.errors.items()}

    def _records_in(self, outcome: Outcome) -> list[str]:
        """The measures whose error is the largest so far."""
        errors = outcome.errors.items()
        return [
            name
            for name, error in errors
            if name not in self.worst or error.excess > self.worst[name][0].excess
        ]

    def _result(self) -> SearchEntry:
        worst = {
            measure: Worst(error.units, error.bound, trial.keywords())
            for measure, (error, trial) in self.worst.items()
        }
        failure = Failure(self.failure[1].reason, self.failure[0].keywords()) if self.failure else None
        return SearchEntry(self.candidate.name, self.quantity.name, dict(self.counts), worst, failure)


def searches(candidates: Sequence[Candidate], selection: Selection) -> list[Search]:
    """One for each quantity that each candidate offers here. The default method's come first."""
    return [
        Search(candidate, BY_NAME[name], selection)
        for candidate in sorted(candidates, key=lambda each: each.name != DEFAULT_METHOD)
        for name in selection.quantities or QUANTITIES
        if not candidate.unavailable and candidate.offers(BY_NAME[name])
    ]


def run_all(planned: Sequence[Search], seconds: float) -> Iterator[SearchEntry]:
    """They share the seconds and the cores. Beside others, the default method gets half of the seconds."""
    groups = [[*own] for _, own in groupby(planned, lambda each: each.candidate.name == DEFAULT_METHOD)]
    for group in groups:
        if any(each.candidate.kind == "outside" for each in group):  # Only this process can call those.
            yield from (search.run(seconds / len(groups) / len(group)) for search in group)
        else:
            rounds = math.ceil(len(group) / process_count())
            yield from shared([partial(search.run, seconds / len(groups) / rounds) for search in group])


def document(
    results: list[SearchEntry],
    candidates: Sequence[Candidate],
    seed: int,
    command: str,
    terms: dict[str, Any],
) -> SearchDocument:
    """``terms`` are the keywords with which a pasted test holds a method to what the search did."""
    status: Status = "passed" if any(each.counts.get("passed") for each in results) else "nothing_checked"
    return SearchDocument(
        command=command,
        machine=machine.describe(),
        status="failed" if any(each.failure for each in results) else status,
        seed=seed,
        terms=terms,
        unavailable={each.name: each.unavailable for each in candidates if each.unavailable},
        results=results,
    )
