"""How many faults in the source of simd's kernels the default run of ``logesp verify`` catches.

A mutant that the default run passes is put to a wider one: the full plan, and the search's inputs.
If that passes too, it is taken to change no result past its bound, and is not counted. It needs Linux.
"""

import argparse
import ctypes
import multiprocessing
import os
import random
import shutil
import signal
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.mutation import sites

#: The share of the mutants that must be caught.
TARGET = 0.95
#: So many sites are planted for each mutant that is to be counted, since many change nothing.
SURPLUS = 1.8
#: The wider run has this many of the search's inputs for each quantity, and a tenth of that for draws.
WIDER_INPUTS = 4000
#: It takes the rows of the full plan up to this length.
WIDER_N = 600
#: A mutant that spends this many seconds of processor time on one check has hung.
HANG_SECONDS = 5


class Test(NamedTuple):
    description: str
    judge: Callable[[], Any]
    reaches: frozenset[int]


class Mutants:
    """Building it makes this process use a copy of the library, with the sites in its kernels."""

    def __init__(self, folder: Path, count: int, seed: int) -> None:
        source = Path(find_spec("logesp").origin).parent  # type: ignore[arg-type, union-attr]
        shutil.copytree(source, folder / "logesp", ignore=shutil.ignore_patterns("kernels-*", "__pycache__"))
        kernels = folder / "logesp" / "_methods" / "simd"
        self.sites = sites.plant(kernels, count, random.Random(f"source mutants {seed}"))
        (folder / "variables.c").write_text(sites.VARIABLES)
        os.environ.update(CC=f"cc -fPIC {folder / 'variables.c'}", LOGESP_NUM_THREADS="1")
        sys.path.insert(0, str(folder))
        from logesp_verify import candidates

        self._simd = candidates.ours()["simd"]
        if self._simd.unavailable:
            raise SystemExit(f"The mutants could not be built: {self._simd.unavailable}")
        library = ctypes.CDLL(str(next(kernels.glob("kernels-*"))))
        self._switch = ctypes.c_int64.in_dll(library, "logesp_mutant")
        self._reached = np.ctypeslib.as_array((ctypes.c_int8 * (count + 1)).in_dll(library, "logesp_reached"))
        self.default = [*self._tests(self._planned(seed=0, full=False))]
        self.wider = [*self._tests(self._planned(seed + 1, True)), *self._tests(self._searched(seed))]

    def _planned(self, seed: int, full: bool) -> Iterator[tuple[str, Callable[[], Any]]]:
        from logesp_verify.cases.plan import Selection
        from logesp_verify.sweep.run import Sweep

        def judge(check: Any, problem: Any) -> Any:
            return next(sweep.run_check(check, [self._simd], problem)).outcome

        sweep = Sweep([self._simd], Selection(seed=seed, full=full))
        for check in sorted(sweep.checks, key=lambda check: check.case.rows * check.case.n):
            if not full or (check.case.n <= WIDER_N and not check.case.batch):
                # The large batches would not all fit in memory.
                problem = sweep.pose(check) if check.case.rows * check.case.n < 100_000 else None
                yield (
                    f"{check.quantity.name} {' '.join(check.case.options())}",
                    partial(judge, check, problem),
                )

    def _searched(self, seed: int) -> Iterator[tuple[str, Callable[[], Any]]]:
        from logesp_verify.cases.plan import DTYPES, Selection
        from logesp_verify.judging.quantities import QUANTITIES
        from logesp_verify.judging.trial import Trial
        from logesp_verify.search.recipes import Recipes

        for i, quantity in enumerate(QUANTITIES.values()):
            recipes = Recipes(quantity, Selection(seed=seed * len(QUANTITIES) + i))
            for turn in range(WIDER_INPUTS // (10 if quantity.is_random else 1)):
                arguments: Any = recipes.arguments(recipe := recipes.fresh(DTYPES[turn % 2]))
                trial = Trial(quantity, arguments)
                with suppress(ArithmeticError):
                    yield f"{quantity.name} {recipe}", partial(trial.put_to, self._simd, trial.exact())

    def _tests(self, judges: Iterator[tuple[str, Callable[[], Any]]]) -> Iterator[Test]:
        """Each is run once without a fault, to learn which sites it reaches."""
        for description, judge in judges:
            self._reached[:] = 0
            if (outcome := judge()).verdict == "failed":
                raise SystemExit(f"Without any fault, the kernels fail on {description}: {outcome.reason}")
            yield Test(description, judge, frozenset(np.flatnonzero(self._reached).tolist()))

    def first_failure(self, number: int, tests: Sequence[Test]) -> str | None:
        """In a process of its own, since a mutant may crash or hang."""
        context = multiprocessing.get_context("fork")
        own, place = [test for test in tests if number in test.reaches], context.RawValue("q")

        def run() -> None:
            self._switch.value = number
            for place.value, test in enumerate(own):
                signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
                if test.judge().verdict == "failed":
                    os._exit(1)
            os._exit(0)

        (child := context.Process(target=run)).start()
        child.join()
        return own[place.value].description if child.exitcode else None

    def fate(self, number: int) -> tuple[str, str]:
        if found := self.first_failure(number, self.default):
            return "caught", found
        found = self.first_failure(number, self.wider)
        return ("missed", found) if found else ("harmless", "")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.mutation.kernels", description=__doc__)
    parser.add_argument("--count", type=int, default=100, help="mutants that change a result")
    parser.add_argument("--seed", type=int, default=0, help="of the mutants")
    parser.add_argument("--out", type=Path, metavar="FILE", help="save the table for logesp report")
    arguments, fates = parser.parse_args(), Counter[tuple[str, str]]()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        mutants = Mutants(Path(folder), round(SURPLUS * arguments.count), arguments.seed)
        found = pool.map(mutants.fate, range(1, len(mutants.sites) + 1))
        for site, (fate, test) in zip(mutants.sites, found, strict=True):
            print(f"{fate}: {site.description}" + f"\n    by {test}" * (fate == "missed"), flush=True)
            fates.update([(site.kind, fate), ("all", fate)])
            if (counted := fates["all", "caught"] + fates["all", "missed"]) == arguments.count:
                break
        pool.shutdown(cancel_futures=True)

    from logesp_verify.support import documents, machine
    from logesp_verify.support.atomic import write_atomically

    kinds, columns = [*sorted({site.kind for site in mutants.sites}), "all"], ("caught", "missed", "harmless")
    table = documents.TableDocument(
        command=f"python -m benchmarks.mutation.kernels --seed {arguments.seed}",
        machine=machine.describe(),
        title="Faults in the kernels' source",
        note="A mutant is caught if the default run fails, crashes or hangs, and missed if only a wider "
        "run does. Otherwise it is taken to be harmless.",
        columns=["The fault is in a", *map(str.capitalize, columns)],
        rows=[[kind, *(str(fates[kind, fate]) for fate in columns)] for kind in kinds],
    )
    print(f"The default run caught {fates['all', 'caught']} of the {counted} mutants that change a result.")
    if arguments.out:
        write_atomically(arguments.out, documents.file_text(table))
    return 0 if fates["all", "caught"] >= TARGET * counted else 1


if __name__ == "__main__":
    sys.exit(main())
