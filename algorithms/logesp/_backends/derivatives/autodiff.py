"""What the derivatives need of an array library, besides the functions that every ``xp`` has."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

from logesp._problem import Array, Problem, Result

#: It is differentiable in the rows alone.
Solve: TypeAlias = Callable[[Problem], Result]


class Autodiff(ABC):
    xp: Any

    @abstractmethod
    def constant(self, array: Array) -> Array:
        """The same values, with no derivative."""

    @abstractmethod
    def wide(self, array: Array) -> Array:
        """In float64, if the library has it."""

    @abstractmethod
    def beside(self, array: Array, rows: Array) -> Array:
        """On the device of the rows."""

    @abstractmethod
    def like(self, array: Array, rows: Array) -> Array:
        """On the device of the rows, and in their dtype."""

    @abstractmethod
    def positions(self, rows: Array) -> Array:
        """A row of the integers from 0 to n − 1."""

    @abstractmethod
    def over_tau(self, gaps: Array, tau: Any) -> Array:
        """gaps/τ in the wide dtype. At τ = 0 it is the limit, whose derivative is 0."""

    def variation(self, array: Array) -> Array:
        """0, with the derivatives of the array. Where that is not finite, it has none."""
        finite = self.xp.where(self.xp.isfinite(array), array, 0.0)
        return finite - self.constant(finite)

    def clamped(self, array: Array, limit: Any) -> Array:
        """Within ±limit. At the limit itself it keeps its whole derivative, which JAX's clip would halve."""
        return self.xp.where(array < -limit, -limit, self.xp.where(array > limit, limit, array))
