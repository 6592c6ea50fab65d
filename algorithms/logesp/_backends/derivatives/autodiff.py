"""What the derivatives need of an array library, besides the functions that every ``xp`` has."""

from abc import ABC, abstractmethod
from typing import Any

from logesp._problem import Array, Problem, Result

#: e to minus this is 0 in double.
FAR = 800.0
#: Between this τ and its reciprocal, a plain division is safe in float32.
_MODERATE = 2.0**-100


class Autodiff(ABC):
    xp: Any

    @abstractmethod
    def solve(self, problem: Problem) -> Result:
        """With derivatives of its own."""

    @abstractmethod
    def hessian_times(self, problem: Problem, vector: Array) -> Array:
        """The derivative of the quantity's gradient along the vector, likewise."""

    @abstractmethod
    def constant(self, array: Array) -> Array:
        """The same values, with no derivative."""

    @abstractmethod
    def number(self, tau: Any) -> Array:
        """As an array with no axes, in float64 if the library has it."""

    @abstractmethod
    def wide(self, array: Array) -> Array:
        """In float64, if the library and the device have it."""

    @abstractmethod
    def like(self, array: Array, rows: Array) -> Array:
        """On the device of the rows, and in their dtype."""

    @abstractmethod
    def at_labels(self, problem: Problem, array: Array) -> Array:
        """A column of each row's entry for its label."""

    @abstractmethod
    def with_labels(self, problem: Problem, array: Array, column: Any) -> Array:
        """A copy in which those entries are replaced, by a column or a number."""

    @abstractmethod
    def clamped(self, array: Array, low: Any, high: Any) -> Array:
        """It may overwrite the array. At a limit itself it keeps its whole derivative."""

    def has_kernel(self, problem: Problem) -> bool:
        """Whether the method has one for this derivative, and no derivative of that can be wanted."""
        return False

    def stretched(self, array: Array, tau: Any) -> Array:
        """The same values, with the derivatives in τ of a multiple of 1/τ. Those of τ₀/τ could overflow."""
        if isinstance(tau, float):
            return array
        tau = self.number(tau)
        tau = self.xp.where(tau > 0, tau, 1.0)
        return array * self.like(1 / (tau / self.constant(tau)), array)

    def over_tau(self, array: Array, tau: Any) -> Array:
        """Linear in the array, and 0 at τ = 0, as every derivative is that has this factor."""
        root, is_positive = self._inverse_root(tau, array)
        root = self.xp.where(is_positive, root, 0.0)
        return self.stretched(array, tau) * root * root

    def centred(self, rows: Array, centre: Array, tau: Any, low: float, high: float) -> Array:
        """x = (rows − centre)/τ, within the limits. At τ = 0 it is a limit, whose derivative is 0."""
        if isinstance(tau, float) and _MODERATE < tau < 1 / _MODERATE:
            x = rows - centre
            x /= tau
            return self.clamped(x, low, high)
        root, is_positive = self._inverse_root(tau, rows)
        half = self.xp.where(root < 1, 0.5, self.xp.ones_like(root))  # A gap may overflow where x does not.
        x = self.clamped((rows * half - centre * half) * root * (root / half), low, high)
        return self.stretched(self.xp.where(is_positive, x, self.constant(x)), tau)

    def _inverse_root(self, tau: Any, rows: Array) -> tuple[Array, Array]:
        """1/√τ, since 1/τ may overflow where a quotient does not; and whether τ is positive."""
        tau, limits = self.constant(self.number(tau)), self.xp.finfo(rows.dtype)
        root = self.like(self.clamped(tau**-0.5, float(limits.tiny), float(limits.max)), rows)
        return root, self.like(tau > 0, rows) > 0
