"""Share a long sweep among the cores, in stages, so that the verdict most wanted comes first."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

from logesp_verify.cases.plan import DTYPES
from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.judge import Outcome
from logesp_verify.judging.problem import Problem
from logesp_verify.judging.quantities import F
from logesp_verify.support.processes import shared
from logesp_verify.sweep.run import DEFAULT_METHOD, Check, Record, Sweep

#: A run that would take fewer seconds than this does not repay starting the processes.
WORTH_SHARING = 8
#: The seconds of work in a part. Neighbouring checks share the reference's answers, so they stay together.
PART_SECONDS = 1.5


class Part(NamedTuple):
    #: The candidates of its stage. They are judged together, so that the reference answers once for them all.
    candidates: Sequence[Candidate]
    checks: Sequence[Check]
    stage: int


def seconds_of(check: Check, candidates: int = 1) -> float:
    """Roughly, and rather too many."""
    case = check.case
    return 2e-3 * candidates + (1e-6 * case.n if case.batch else 3e-5 * case.n * case.rows)


def is_long(sweep: Sweep) -> bool:
    return sum(seconds_of(check, len(sweep.candidates)) for check in sweep.checks) > WORTH_SHARING


def parts_of(sweep: Sweep) -> list[Part]:
    if not is_long(sweep):
        return [Part(sweep.candidates, [check], 0) for check in sweep.checks]
    parts = []
    for stage, (candidates, checks) in enumerate(_stages(sweep)):
        if all(each.compiles_each_shape for each in candidates):  # Or every process would compile them all.
            runs = [[check for check in checks if check.case.dtype == dtype] for dtype in DTYPES]
        else:
            runs = [*_runs(checks)]
        parts += [Part(candidates, run, stage) for run in runs if run]
    return parts


def _stages(sweep: Sweep) -> Iterator[tuple[list[Candidate], Sequence[Check]]]:
    """Each stage asks the reference again. Where that is most of the work, all of ours form one stage."""
    selection, by_stage = sweep.selection, dict[int, list[Candidate]]()
    is_staged = not (selection.full or selection.sample or selection.ns)
    for each in (each for each in sweep.candidates if not each.unavailable):
        first = [each.kind == "outside", is_staged and each.name == DEFAULT_METHOD, each.compiles_each_shape]
        by_stage.setdefault([*first, True].index(True), []).append(each)
    for _, candidates in sorted(by_stage.items()):
        if [each.name for each in candidates] == [DEFAULT_METHOD]:
            yield candidates, [check for check in sweep.checks if check.quantity is F]
            yield candidates, [check for check in sweep.checks if check.quantity is not F]
        else:
            yield candidates, sweep.checks


def _runs(checks: Iterable[Check]) -> Iterator[list[Check]]:
    run, seconds = list[Check](), 0.0
    for check in checks:
        if seconds > PART_SECONDS and check.case != run[-1].case:
            yield run
            run, seconds = [], 0.0
        run.append(check)
        seconds += seconds_of(check)
    yield run


def records_of(
    sweep: Sweep, parts: Sequence[Part], steps: Iterable[object], announce: Callable[[list[Record]], None]
) -> list[Record]:
    """One of the ``steps`` is taken for each part. In a long run, each stage is announced as it ends."""
    if not is_long(sweep):
        return [record for part, _ in zip(parts, steps, strict=True) for record in sweep.run(part.checks)]
    found: dict[int, list[Record]] = {}
    for (place, records), _ in zip(chain(_outside(sweep, parts), _ours(sweep, parts)), steps, strict=True):
        found[place] = records
        own = [i for i, part in enumerate(parts) if part.stage == parts[place].stage]
        if all(i in found for i in own):
            announce([record for i in own for record in found[i]])
    return [record for place in sorted(found) for record in found[place]]


def _ours(sweep: Sweep, parts: Sequence[Part]) -> Iterator[tuple[int, list[Record]]]:
    own = [(place, part) for place, part in enumerate(parts) if part.candidates[0].kind != "outside"]
    tasks = [partial(_judged, _narrowed(sweep, part.candidates, part.checks), place) for place, part in own]
    for place, outcomes in shared(tasks, in_order=False):
        candidates, checks = {each.name: each for each in parts[place].candidates}, parts[place].checks
        yield place, [Record(candidates[name], checks[i], outcome) for name, i, outcome in outcomes]


def _judged(sweep: Sweep, place: int) -> tuple[int, list[tuple[str, int, Outcome]]]:
    records = ((i, record) for i, check in enumerate(sweep.checks) for record in sweep.run([check]))
    return place, [(record.candidate.name, i, record.outcome) for i, record in records]


def _outside(sweep: Sweep, parts: Sequence[Part]) -> Iterator[tuple[int, list[Record]]]:
    """A user's function is called from here and in order, while other processes work the reference."""
    own = [(place, part) for place, part in enumerate(parts) if part.candidates[0].kind == "outside"]
    posed = shared([partial(_posed, _narrowed(sweep, [], part.checks)) for _, part in own])
    for place, part in own:
        is_abandoned = all(sweep.policies[each.name].abandoned for each in part.candidates)
        pairs = zip(part.checks, [None] * len(part.checks) if is_abandoned else next(posed), strict=True)
        yield (
            place,
            [each for check, problem in pairs for each in sweep.run_check(check, part.candidates, problem)],
        )


def _posed(sweep: Sweep) -> list[Problem | Outcome | None]:
    """A batch would take longer to send than to pose."""
    return [None if check.case.batch else sweep.pose(check) for check in sweep.checks]


def _narrowed(sweep: Sweep, candidates: Sequence[Candidate], checks: Sequence[Check]) -> Sweep:
    """With only what another process needs."""
    narrow = copy.copy(sweep)
    narrow.candidates, narrow.checks = candidates, [*checks]
    narrow.policies = {each.name: sweep.policies[each.name] for each in candidates}
    return narrow
