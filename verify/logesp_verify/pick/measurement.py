"""What the contest has found out about one entrant."""

import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from logesp_verify.candidates.methods import Entrant
from logesp_verify.judging.judge import Misconduct, Outcome
from logesp_verify.pick.probe import Probe

Status: TypeAlias = Literal[
    "qualified", "excluded", "unavailable", "refused", "too_slow", "unchecked", "inaccurate", "failed"
]


@dataclass
class Standing:
    """``times`` are for one call on the whole workload, scaled up from the probe's size if need be."""

    entrant: Entrant
    status: Status = "qualified"
    reason: str | None = None
    first_call: float | None = None
    probe: Probe | None = None
    outcome: Outcome | None = None
    times: list[float] = field(default_factory=list)

    @property
    def qualified(self) -> bool:
        return self.status == "qualified"

    @property
    def seconds(self) -> float:
        return statistics.median(self.times)

    @property
    def quartiles(self) -> tuple[float, float]:
        low, _, high = statistics.quantiles(self.times, method="inclusive")
        return low, high

    def rule_out(self, status: Status, reason: str) -> None:
        self.status, self.reason = status, reason

    @contextmanager
    def at_risk(self) -> Iterator[None]:
        """An exception ends this entrant's contest, and nobody else's."""
        try:
            yield
        except Misconduct as misconduct:
            self.rule_out("failed", str(misconduct))
        except Exception as error:
            self.rule_out("failed", f"raised {type(error).__name__}: {error}")
