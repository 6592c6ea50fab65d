"""Put every check of the plan to every candidate, within a budget."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from logesp_verify.cases import plan
from logesp_verify.cases.case import Case
from logesp_verify.cases.survey import Survey
from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.judge import Outcome, judge
from logesp_verify.judging.problem import DECLINED, Problem, pose
from logesp_verify.judging.quantities import BY_NAME, QUANTITIES, Quantity
from logesp_verify.sweep.skip_policy import SkipPolicy, limit_within


class Budget(NamedTuple):
    """Work is counted in steps of about a nanosecond, and the reference's seconds by its operations."""

    work: float  # of one call
    all_optional: float  # a method that can do all the optional checks within this does them all
    some_optional: float  # any other does the cheapest, up to this much
    outside_work: float  # of an outside function's call
    outside_optional: float  # of such a call in an optional check
    reference_seconds: float  # for one case


BUDGET = Budget(
    work=1e9,
    all_optional=4e9,
    some_optional=1.3e9,
    outside_work=5e8,
    outside_optional=2.5e8,
    reference_seconds=5,
)
FULL_BUDGET = Budget(
    work=6e9,
    all_optional=2e10,
    some_optional=2e10,
    outside_work=2e9,
    outside_optional=2e9,
    reference_seconds=30,
)
#: The method "jax" pads all NumPy rows up to this length to one shape.
ONE_SHAPE_N = 32
#: Unless they are named, the other methods get no optional check, and no call of more work than this.
DEFAULT_METHOD, UNNAMED_WORK = "simd", 1e8
#: A row of more work than this is not called in the other ways.
MAX_WAYS_WORK = 8e4


class Check(NamedTuple):
    case: Case
    quantity: Quantity
    laws: bool = False
    optional: bool = False
    #: Whether it is only for users' functions.
    is_survey: bool = False
    #: Whether every method, and not only the default one, is also called in the other ways.
    ways: bool = False


class Record(NamedTuple):
    candidate: Candidate
    check: Check
    outcome: Outcome


def checks_of(selection: plan.Selection, quantities: Sequence[Quantity]) -> list[Check]:
    """The work of a run, each check once. The first quantity is checked on every case."""
    checks: dict[tuple[Case, Quantity], Check] = {}
    for case, laws, every_quantity, optional, ways in plan.planned_cases(selection):
        for quantity in quantities if every_quantity else quantities[:1]:
            if case.own_labels and not quantity.takes_labels:
                continue
            if quantity.is_random and case.batch and optional and not selection.full:
                continue  # Draws are dear, and take no batch.
            if case.k >= quantity.lowest_k and (laws or (case, quantity) not in checks):
                checks[case, quantity] = Check(case, quantity, laws, optional, ways=ways)
    return list(checks.values())


class Sweep:
    """``named`` says that the user chose the candidates, so that baselines are judged like the rest."""

    def __init__(
        self, candidates: Sequence[Candidate], selection: plan.Selection, named: bool = False
    ) -> None:
        self.candidates = candidates
        self.selection = selection
        self.named = named
        wanted = [each for name, each in BY_NAME.items() if name in (selection.quantities or QUANTITIES)]
        self.checks = checks_of(selection, [q for q in wanted if any(each.offers(q) for each in candidates)])
        outside = [each for each in candidates if each.kind == "outside"]
        self.survey = Survey(selection) if outside and not (selection.sample or selection.families) else None
        for quantity in (q for q in wanted if self.survey and any(each.offers(q) for each in outside)):
            self._add_survey(quantity)
        if outside:
            # The small cases come first, since their times forecast those of the large.
            self.checks.sort(key=lambda check: check.case.rows * check.case.n * (check.case.k + 1))
        self._has_everyday = any(check.case.everyday for check in self.checks)
        self.budget = FULL_BUDGET if selection.full else BUDGET
        if selection.sample:
            self.budget = self.budget._replace(reference_seconds=math.inf)
        if named and (selection.sample or selection.ns):
            self.budget = self.budget._replace(work=math.inf, outside_work=math.inf)
        self.policies = {each.name: self._policy(each) for each in candidates}

    def _add_survey(self, quantity: Quantity) -> None:
        assert self.survey
        cases = {case: None for case in self.survey.cases() if case.k >= quantity.lowest_k}
        for i, check in enumerate(self.checks):
            if check.quantity is quantity and check.case in cases:
                self.checks[i] = check._replace(optional=False)
                del cases[check.case]
        self.checks += [Check(case, quantity, is_survey=True) for case in cases]

    def _policy(self, candidate: Candidate) -> SkipPolicy:
        if candidate.kind == "outside":
            return SkipPolicy(candidate, self.budget.outside_work, self.budget.outside_optional)
        if candidate.name != DEFAULT_METHOD and not (self.named or self.selection.full):
            longest = ONE_SHAPE_N if candidate.compiles_each_shape else math.inf
            return SkipPolicy(candidate, UNNAMED_WORK, 0, longest)
        # Derived quantities would otherwise take their share of the budget from the solver's own.
        offered = [check for check in self.checks if check.optional and candidate.offers(check.quantity)]
        optional = [check.case for check in [c for c in offered if not c.quantity.is_derived] or offered]
        limit = limit_within(self.budget.all_optional, candidate, optional)
        if limit < math.inf:
            limit = limit_within(self.budget.some_optional, candidate, optional)
        return SkipPolicy(candidate, self.budget.work, limit)

    def decides(self, candidate: Candidate) -> bool:
        """Whether the candidate's verdicts decide the exit status."""
        return self.named or candidate.kind != "baseline"

    def everyday_only(self, candidate: Candidate) -> bool:
        """On the hard cases a baseline fails at every τ, which would hide where it is of use."""
        sizes_chosen = self.selection.ns or self.selection.ks
        return not (self.decides(candidate) or sizes_chosen) and self._has_everyday

    def run(self, checks: Iterable[Check] | None = None) -> Iterator[Record]:
        """``checks`` may be a view of the sweep's own, such as one that shows progress."""
        available = [each for each in self.candidates if each.unavailable is None]
        unrestricted = [each for each in available if not self.everyday_only(each)]
        for check in self.checks if checks is None else checks:
            yield from self.run_check(check, available if check.case.everyday else unrestricted)

    def pose(self, check: Check) -> Problem | Outcome:
        """The problem, or the verdict that the reference declined it."""
        case, seconds = check.case, self.budget.reference_seconds
        try:
            return pose(check.quantity, case.scores(), case.k, case.tau, seconds, case.batch, case.labels())
        except DECLINED as error:
            return Outcome("declined", str(error))

    def run_check(
        self, check: Check, candidates: Sequence[Candidate], posed: Problem | Outcome | None = None
    ) -> Iterator[Record]:
        case, quantity, laws, optional, is_survey, ways = check
        remaining = []
        for candidate in candidates:
            if not candidate.offers(quantity) or (is_survey and candidate.kind != "outside"):
                continue
            if skipped := self.policies[candidate.name].skipped(
                case, optional, quantity.is_derived or candidate.uses_shared_code(quantity)
            ):
                yield Record(candidate, check, skipped)
            else:
                remaining.append(candidate)
        if not remaining:
            return
        if isinstance(problem := posed or self.pose(check), Outcome):
            yield from (Record(candidate, check, problem) for candidate in remaining)
            return
        outcomes: dict[str, Outcome] = {}
        for candidate in remaining:
            # The shared array code is judged once for each library that runs it.
            is_shared = candidate.uses_shared_code(quantity)
            code = f"shared, in {candidate.device.arrays}" if is_shared else candidate.name
            if code not in outcomes:
                # These call at other k and τ, and in other shapes, where other people's code need not work.
                has_laws = laws and candidate.kind in ("method", "single_file")
                has_ways = (ways or candidate.name == DEFAULT_METHOD) and candidate.kind == "method"
                is_small = candidate.work(case.n, case.k) <= MAX_WAYS_WORK and not case.batch
                outcomes[code] = judge(candidate, problem, has_laws, has_ways and is_small)
            outcome = replace(outcomes[code], is_shared=is_shared)
            if outcome.verdict == "passed" and self.selection.sample and (why := problem.why_trivial):
                outcome = Outcome("left_out", why)
            yield Record(candidate, check, self.policies[candidate.name].noted(case, outcome))
