"""All active scores equal: σ_k is a binomial coefficient. Every row comes to this as τ → 0."""

from dataclasses import dataclass

from gmpy2 import mpfr

from logesp_verify.reference.active_set import ActiveSet
from logesp_verify.reference.arithmetic import Real, log, log_factorial


@dataclass(frozen=True)
class Tie:
    active: ActiveSet

    def seconds(self) -> float:
        return 0.0

    def total(self) -> tuple[Real, list[Real]]:
        n, k = self.active.size, self.active.places
        return log_factorial(n) - log_factorial(k) - log_factorial(n - k), [mpfr(k) / n]

    def increment(self) -> tuple[Real, list[Real]]:
        n, k = self.active.size, self.active.places
        return log(mpfr(n - k + 1) / k), [mpfr(1) / n]
