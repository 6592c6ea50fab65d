"""Choose how to solve an active set."""

from typing import Protocol

from logesp_verify.reference.active_set import ActiveSet
from logesp_verify.reference.arithmetic import Real
from logesp_verify.reference.coins import Coins
from logesp_verify.reference.progression import progression_of
from logesp_verify.reference.tie import Tie


class Form(Protocol):
    """Solves for the weights w = exp((s − centre)/temperature), with k the active set's places."""

    def seconds(self) -> float:
        """The estimated cost of either answer, at both precisions together."""

    def total(self) -> tuple[Real, list[Real]]:
        """log(σ_k / its largest term), and π of a score in each group."""

    def increment(self) -> tuple[Real, list[Real]]:
        """log(σ_k / σ_{k−1}), and π⁽ᵏ⁾ − π⁽ᵏ⁻¹⁾ of a score in each group."""


def form_of(active: ActiveSet) -> Form:
    if active.values.size == 1:
        return Tie(active)
    return progression_of(active) or Coins(active)
