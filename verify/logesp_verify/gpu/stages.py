"""The work of the GPU command, in stages of small steps, so that it can stop and save between any two."""

import shlex
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from logesp._dispatch import find
from logesp_verify.candidates.methods import from_method
from logesp_verify.cases import plan
from logesp_verify.cases.arguments import Answer, Array
from logesp_verify.cases.workloads import Workload
from logesp_verify.gpu import checks, tensor_checks, timing
from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.quantities import QUANTITIES
from logesp_verify.sweep.run import Check, Sweep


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


class Timings(Stage):
    def __init__(self, title: str, workloads: Sequence[Workload], with_torch: bool) -> None:
        super().__init__(title, workloads)
        self._routes = timing.routes(with_torch)

    def take(self, step: Workload) -> None:
        try:
            figures = timing.measure(step, self._routes)
        except Exception as error:  # Out of memory, or a device that an earlier fault has left unusable.
            figures = timing.Figures(
                {}, {}, dict.fromkeys((each.name for each in self._routes), _told(error))
            )
        for route, reason in figures.failures.items():
            self.fail(f"{step.name}, by {route}: {reason}")
        self.rows.append(timing.table_row(step, figures))
        print(*self.rows[-1], sep=" | ", flush=True)

    def outcome(self) -> str:
        return f"{self.done} workloads, {len(self.failures)} failed calls"


class Tests(Stage):
    def __init__(self, title: str, named: dict[str, checks.Check]) -> None:
        super().__init__(title, [*named.items()])
        self._skipped: list[str] = []

    def take(self, step: tuple[str, checks.Check]) -> None:
        name, check = step
        try:
            check()
            print(name, "passed", flush=True)
        except checks.Skipped as reason:
            self._skipped.append(f"{name} ({reason})")
            print(name, "skipped:", reason, flush=True)
        except Exception as error:
            self.fail(f"{name}: {_told(error)}")

    def outcome(self) -> str:
        passed = self.done - len(self.failures) - len(self._skipped)
        return f"{passed} passed, {len(self.failures)} failed; skipped: {_listed(self._skipped)}"


class Verify(Stage):
    def __init__(self, candidate: Candidate, shared_code: bool = False) -> None:
        """The quantities that it has kernels for, or else those that it leaves to the shared array code."""
        offered = [each for each in QUANTITIES.values() if candidate.offers(each)]
        names = [each.name for each in offered if candidate.uses_shared_code(each) == shared_code]
        self._sweep = Sweep([candidate], plan.Selection(quantities=names), named=True)
        super().__init__(f"Verify, {'the shared code on ' * shared_code}{candidate.name}", self._sweep.checks)
        self._verdicts, self._worst = Counter[str](), dict[str, float]()

    def take(self, step: Check) -> None:
        for candidate, _, outcome in self._sweep.run([step]):
            self._verdicts[outcome.verdict.replace("_", " ")] += 1
            for measure, error in outcome.errors.items():
                self._worst[measure] = max(self._worst.get(measure, 0.0), error.units)
            if outcome.verdict == "failed":
                self.fail(f"{candidate.name}, {shlex.join(step.case.options())}: {outcome.reason}")

    def outcome(self) -> str:
        counts = _listed(f"{count:,} {verdict}" for verdict, count in self._verdicts.items())
        errors = _listed(f"{measure} {units:.3g}" for measure, units in self._worst.items())
        return f"{counts}; worst errors in units: {errors}"


def in_order(with_torch: bool) -> list[Stage]:
    """The most telling first."""
    targets = [each for each in timing.WORKLOADS if each.target]
    others = [each for each in timing.WORKLOADS if not each.target]
    return [
        Timings("Speed targets", targets, with_torch),
        Tests("GPU tests", checks.CHECKS),
        Verify(from_method(find("cupy"))),
        Timings("Other timings", others, with_torch),
        *([Tests("Tensor tests", tensor_checks.CHECKS), Verify(torch_on("cuda"))] if with_torch else []),
        Verify(from_method(find("cupy")), shared_code=True),
    ]


def torch_on(device: str) -> Candidate:
    """``logesp verify`` gives the torch method NumPy arrays, and so runs it on the CPU."""
    import torch

    on_host = from_method(find("torch"))

    def moved(function: Any) -> Any:
        def call(scores: Array, *arguments: Any) -> Answer:
            value, grad = function(torch.tensor(scores, device=device), *arguments)
            return value.numpy(force=True), None if grad is None else grad.numpy(force=True)

        return call

    functions = {name: moved(each) for name, each in on_host.functions.items()}
    return replace(on_host, functions=functions, work=find("cupy").work)


def _told(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}"


def _listed(items: Iterable[str]) -> str:
    return ", ".join(items) or "none"
