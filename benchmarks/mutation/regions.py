"""How many faults in a region of sizes the default run of ``logesp verify`` catches.

A mutant is the default method with τ 5% too large in one region, judged as a user's function is. Regions
are drawn without a look at the plan, round a random call on which τ matters.
"""

import argparse
import math
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from logesp_verify import candidates
from logesp_verify.cases.arguments import Answer, Array
from logesp_verify.cases.axes import AXES, BATCH, REST, TAU, Axis, K, N
from logesp_verify.cases.case import Case
from logesp_verify.cases.covering import MAX_SCORES
from logesp_verify.cases.plan import DTYPES, Selection
from logesp_verify.judging.quantities import QUANTITIES, Quantity
from logesp_verify.judging.tolerance import Tolerance
from logesp_verify.support import documents, machine
from logesp_verify.support.atomic import write_atomically
from logesp_verify.sweep.run import Sweep

ERROR = 1.05
#: The share of the mutants that must be caught.
TARGET = 0.99


class Condition(NamedTuple):
    description: str
    holds: Callable[[Case], bool]


def band(rng: random.Random, axis: Axis, case: Case) -> Condition:
    """An octave, or two decades of τ, that holds the case and lies within the axis."""
    width = 100 if axis is TAU else 2
    low = min(max(axis.of(case) / width ** rng.random(), axis.low), axis.high / width)
    return Condition(
        f"{low:.4g} ≤ {axis.name} ≤ {low * width:.4g}", lambda c: low <= axis.of(c) <= low * width
    )


def third(rng: random.Random, axis: Axis, case: Case) -> Condition:
    part = axis.third(axis.of(case))
    description = f"{('small', 'middling', 'large')[part]} {axis.name}"
    return Condition(
        description, lambda c: axis.low <= axis.of(c) <= axis.high and axis.third(axis.of(c)) == part
    )


def dtype(rng: random.Random, axis: Axis, case: Case) -> Condition:
    return Condition(case.dtype, lambda other: other.dtype == case.dtype)


#: Each kind of region, by the conditions that it puts on different axes.
KINDS = {
    "An octave of n, k, n − k or the batch, or two decades of τ": (band,),
    "One dtype": (dtype,),
    "Such a band, in one dtype": (band, dtype),
    "Such a band, and a third of another axis": (band, third),
    "A third of each of two axes, in one dtype": (third, third, dtype),
}
#: Finer than the plan is built for, and so shown apart.
FINER_KINDS = {"Bands of two axes at once": (band, band)}


def regions(rng: random.Random, kind: Sequence[Callable[..., Condition]]) -> Iterator[list[Condition]]:
    def draw(axis: Axis) -> float:
        return math.exp(rng.uniform(math.log(axis.low), math.log(axis.high)))

    while True:
        axes = rng.sample(AXES, len(kind))
        n, k, rest, batch = (round(draw(axis)) for axis in (N, K, REST, BATCH))
        if REST in axes:
            n, k = (n, n - rest) if K not in axes else (k + rest, k)
        if 0 < k < n and n * batch <= MAX_SCORES:
            case = Case("", n, k, draw(TAU), rng.choice(DTYPES), batch)
            yield [condition(rng, axis, case) for condition, axis in zip(kind, axes, strict=True)]


class Mutator:
    def __init__(self, quantity: Quantity, seed: int = 0) -> None:
        self._quantity = quantity
        self._sound = replace(
            candidates.ours()["simd"], tolerance=Tolerance(), want_grads=(True,), all_orders=None
        )
        self._sweep = Sweep([self._sound], Selection(quantities=[quantity.name], seed=seed), named=True)

    def is_caught(self, region: Sequence[Condition]) -> bool:
        """Only the cases in the region are run, the smallest first: on the others the mutant is sound."""
        function, operands = self._sound.functions[self._quantity.name], len(self._quantity.operands)

        def is_within(case: Case) -> bool:
            return all(condition.holds(case) for condition in region)

        def mutated(scores: Array, *arguments: Any) -> Answer:
            k, tau, *rest = arguments[operands:]
            call = Case("", scores.shape[1], k, tau, scores.dtype.name, len(scores))
            return function(scores, *arguments[:operands], k, tau * (ERROR if is_within(call) else 1), *rest)

        mutant = replace(self._sound, functions={self._quantity.name: mutated})
        checks = sorted(
            (c for c in self._sweep.checks if is_within(c.case)), key=lambda c: c.case.rows * c.case.n
        )
        records = (record for check in checks for record in self._sweep.run_check(check, [mutant]))
        return any(record.outcome.verdict == "failed" for record in records)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.mutation", description=__doc__)
    parser.add_argument("--count", type=int, default=200, help="mutants of each kind and quantity")
    parser.add_argument("--seed", type=int, default=0, help="of verify's plan, and of the mutants")
    parser.add_argument("--out", type=Path, metavar="FILE", help="save the table for logesp report")
    arguments = parser.parse_args()
    rng, count = random.Random(f"mutants {arguments.seed}"), arguments.count
    # Verify makes too few draws from a long row to see so small a change.
    mutators = {
        name: Mutator(each, arguments.seed) for name, each in QUANTITIES.items() if not each.is_random
    }

    caught = Counter[tuple[str, str]]()
    for kind, conditions in (KINDS | FINER_KINDS).items():
        for name, mutator in mutators.items():
            for _, region in zip(range(count), regions(rng, conditions), strict=False):
                if mutator.is_caught(region):
                    caught[kind, name] += 1
                elif kind in KINDS:
                    print(
                        f"missed: {name} with {' and '.join(each.description for each in region)}", flush=True
                    )
    totals, planted = [sum(caught[kind, name] for kind in KINDS) for name in mutators], count * len(KINDS)
    rows = [
        [kind, *(f"{caught[kind, name]} of {count}" for name in mutators)] for kind in KINDS | FINER_KINDS
    ]
    rows.insert(len(KINDS), ["All of the above", *(f"{each:,} of {planted:,}" for each in totals)])
    table = documents.TableDocument(
        command="make mutation",
        machine=machine.describe(),
        title="Faults that verify catches",
        note=f"Each mutant has τ 5% too large in one random region, and meets the default run (seed "
        f"{arguments.seed}) at the default tolerance. The last row is finer than the plan is built for.",
        columns=["Where the fault lies", *(f"{QUANTITIES[name].title}: caught" for name in mutators)],
        rows=rows,
    )
    for kind, *cells in (table.columns, *rows):
        print(kind.ljust(60), *(cell.rjust(18) for cell in cells))
    if arguments.out:
        write_atomically(arguments.out, documents.file_text(table))
    return 0 if min(totals) >= TARGET * planted else 1
