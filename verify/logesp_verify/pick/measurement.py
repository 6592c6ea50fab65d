"""What has been found out about one candidate."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from logesp_verify.judging.candidate import BadCall, Candidate
from logesp_verify.judging.judge import Outcome
from logesp_verify.pick.probe import Probe
from logesp_verify.pick.start_up import StartUp
from logesp_verify.support.timing import Timing

Status: TypeAlias = Literal[
    "qualified", "excluded", "unavailable", "refused", "too_slow", "unchecked", "inaccurate", "failed"
]


@dataclass
class Measurement:
    """``times`` are for one call on the whole workload, scaled up from the probe's size if need be.

    It ``keeps_n`` if it takes no shorter rows than the workload's.
    """

    candidate: Candidate
    status: Status = "qualified"
    reason: str | None = None
    keeps_n: bool = False
    first_call: float | None = None
    start_up: StartUp | None = None
    probe: Probe | None = None
    outcomes: list[Outcome] = field(default_factory=list)
    times: list[float] = field(default_factory=list)

    @property
    def qualified(self) -> bool:
        return self.status == "qualified"

    @property
    def timing(self) -> Timing:
        return Timing.of(self.times)

    def rule_out(self, status: Status, reason: str) -> None:
        self.status, self.reason = status, reason

    @contextmanager
    def catching_faults(self) -> Iterator[None]:
        """An exception rules out this candidate, and no other."""
        try:
            yield
        except BadCall as fault:
            self.rule_out("failed", str(fault))
        except Exception as error:
            self.rule_out("failed", f"raised {type(error).__name__}: {error}")
