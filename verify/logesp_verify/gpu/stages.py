"""The work of the GPU command, in stages of small steps, so that it can stop and save between any two."""

import multiprocessing
import os
import shlex
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from dataclasses import replace
from functools import cache, partial
from typing import Any

from logesp._dispatch import find
from logesp._methods.cupy import variants
from logesp_verify.candidates.methods import from_method
from logesp_verify.cases import plan
from logesp_verify.cases.arguments import Answer, Array
from logesp_verify.cases.workloads import Workload
from logesp_verify.gpu import accuracy, checks, tensor_checks, timing, tuning
from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.judge import Outcome
from logesp_verify.judging.quantities import QUANTITIES
from logesp_verify.support.formatting import duration
from logesp_verify.support.timing import LEAST_NOISE
from logesp_verify.sweep.run import Sweep


class Stage(ABC):
    def __init__(self, title: str, steps: Sequence[Any]) -> None:
        self.title, self.steps, self.done = title, steps, 0
        self.failures: list[str] = []
        #: Of the table of timings.
        self.rows: list[list[str]] = []

    @abstractmethod
    def take(self, step: Any) -> None:
        """Record whatever goes wrong, and do not raise it."""

    @abstractmethod
    def outcome(self) -> str:
        """Of the steps taken so far."""

    def summary(self) -> str:
        if self.steps and not self.done:
            return f"{self.title}: not reached."
        extent = (
            f", stopped after {self.done:,} of {len(self.steps):,}" if self.done < len(self.steps) else ""
        )
        return f"{self.title}{extent}: {self.outcome()}."

    def fail(self, reason: str) -> None:
        self.failures.append(reason)
        print("FAILED:", reason, flush=True)


class Compilation(Stage):
    def take(self, step: Sequence[str]) -> None:
        try:
            tuning.compile_ahead(step)
        except Exception as error:
            self.fail(f"compiling: {_told(error)}")

    def outcome(self) -> str:
        return "FAILED" if self.failures else f"{len(set(self.steps[0]))} kernels"


class Timings(Stage):
    def __init__(self, title: str, workloads: Sequence[Workload], with_torch: bool) -> None:
        super().__init__(title, workloads)
        self._with_torch = with_torch

    def take(self, step: Workload) -> None:
        cells = timing.described(step)
        try:
            cells |= timing.measure(step, self._with_torch)
        except Exception as error:  # A wrong answer, no memory, or a device that a fault has left unusable.
            cells["time"] = "FAILED"
            self.fail(f"{step.name}: {_told(error)}")
        self.rows.append([cells.get(column, "") for column in timing.COLUMNS])
        print(*self.rows[-1], sep=" | ", flush=True)

    def outcome(self) -> str:
        missed = sum("MISSED" in row[timing.COLUMNS.index("target")] for row in self.rows)
        return f"{self.done} workloads, {len(self.failures)} failed" + f", {missed} missed" * bool(missed)


class Tuning(Stage):
    def __init__(self, title: str, choices: Sequence[tuning.Choice]) -> None:
        super().__init__(title, choices)
        self._better: list[str] = []

    def take(self, step: tuning.Choice) -> None:
        try:
            seconds = tuning.seconds_of(step)
        except Exception as error:
            self.fail(f"{step.name}: {_told(error)}")
            return
        winner = min(seconds, key=seconds.__getitem__)
        times = _listed(f"{value} takes {duration(each)}" for value, each in seconds.items())
        print(f"{step.name}: {times}; {winner} wins, and it is now {step.current}", flush=True)
        if (gain := 1 - seconds[winner] / seconds[step.current]) > LEAST_NOISE:
            self._better.append(f"{winner} as {step.name} saves {gain:.0%}")

    def outcome(self) -> str:
        return f"{self.done} timed; better by more than {LEAST_NOISE:.0%}: {_listed(self._better)}"


class InProcesses(Stage):
    """Its steps are shared among processes, since most of their time goes to the reference."""

    def __init__(self, title: str, steps: Sequence[Callable[[], Any]]) -> None:
        super().__init__(title, steps)
        self._futures: list[Future[Any]] = []

    def result(self) -> Any:
        """That of the next step, or what it raised."""
        self._futures = self._futures or [processes().submit(step) for step in self.steps]
        return self._futures[self.done].result()


@cache
def processes() -> Executor:
    """Each has a context on the card, so there is one for every 2 GiB that are free."""
    import cupy

    count = min(os.cpu_count() or 1, max(cupy.cuda.runtime.memGetInfo()[0] >> 31, 1))
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"))


class Tests(InProcesses):
    def __init__(self, title: str, named: Mapping[str, checks.Check]) -> None:
        super().__init__(title, [*named.values()])
        self._names = [*named]
        self._skipped: list[str] = []

    def take(self, step: checks.Check) -> None:
        name = self._names[self.done]
        try:
            self.result()
            print(name, "passed", flush=True)
        except checks.Skipped as reason:
            self._skipped.append(f"{name} ({reason})")
            print(name, "skipped:", reason, flush=True)
        except Exception as error:
            self.fail(f"{name}: {_told(error)}")

    def outcome(self) -> str:
        passed = self.done - len(self.failures) - len(self._skipped)
        return f"{passed} passed, {len(self.failures)} failed; skipped: {_listed(self._skipped)}"


class Verify(InProcesses):
    def __init__(self, method: str) -> None:
        self._method, self._checks = method, sweep_of(method).checks
        super().__init__(
            f"Verify, {method}", [partial(_outcome, method, i) for i in range(len(self._checks))]
        )
        self._verdicts, self._worst = Counter[str](), dict[str, float]()

    def take(self, step: object) -> None:
        try:
            outcome = self.result()
        except Exception as error:  # A process has died.
            outcome = Outcome("failed", _told(error))
        self._verdicts[outcome.verdict.replace("_", " ")] += 1
        for measure, worst in outcome.errors.items():
            self._worst[measure] = max(self._worst.get(measure, 0.0), worst.units)
        if outcome.verdict == "failed":
            self.fail(
                f"{self._method}, {shlex.join(self._checks[self.done].case.options())}: {outcome.reason}"
            )

    def outcome(self) -> str:
        counts = _listed(f"{count:,} {verdict}" for verdict, count in self._verdicts.items())
        errors = _listed(f"{measure} {units:.3g}" for measure, units in self._worst.items())
        return f"{counts}; worst errors in units: {errors}"


@cache
def sweep_of(method: str) -> Sweep:
    """Over the quantities that the method has kernels for."""
    candidate = torch_on("cuda") if method == "torch" else from_method(find(method))
    offered = [each for each in QUANTITIES.values() if candidate.offers(each)]
    names = [each.name for each in offered if not candidate.uses_shared_code(each)]
    return Sweep([candidate], plan.Selection(quantities=names), named=True)


def _outcome(method: str, place: int) -> Outcome:
    sweep = sweep_of(method)
    (record,) = sweep.run([sweep.checks[place]])
    return record.outcome


def in_order(with_torch: bool) -> list[Stage]:
    """The most telling first."""
    runs = {"cupy": True, "torch": with_torch, "jax": checks.has_cuda_jax()}
    workloads = [each for each in timing.WORKLOADS if runs[each.library] and runs.get(each.method, True)]
    targets, others = ([each for each in workloads if bool(each.target) == own] for own in (True, False))
    return [
        Compilation(
            "Compilation", [[*(each.name for each in variants.every_variant()), *tuning.candidate_kernels()]]
        ),
        Timings("Speed targets", targets, with_torch),
        Tests("GPU tests", checks.CHECKS | (tensor_checks.CHECKS if with_torch else {}) | accuracy.CHECKS),
        Tuning("Open choices", tuning.CHOICES),
        Timings("Other timings", others, with_torch),
        *map(Verify, ("cupy", "torch") if with_torch else ("cupy",)),
    ]


def torch_on(device: str) -> Candidate:
    """``logesp verify`` gives the torch method NumPy arrays, and so runs it on the CPU."""
    import torch

    on_host = from_method(find("torch"))

    def moved(function: Any) -> Any:
        def call(scores: Array, *arguments: Any) -> Answer:
            value, grad = function(torch.tensor(scores.copy(), device=device), *arguments)
            return value.numpy(force=True), None if grad is None else grad.numpy(force=True)

        return call

    functions = {name: moved(each) for name, each in on_host.functions.items()}
    return replace(on_host, functions=functions, work=find("cupy").work)


def _told(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}"


def _listed(items: Iterable[str]) -> str:
    return ", ".join(items) or "none"
