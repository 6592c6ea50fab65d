"""The table of quantities: what can be asked of a method, besides k and τ."""

from collections.abc import Callable
from typing import Any, NamedTuple

from logesp import _validate
from logesp._method import Array, Orders


class Operand(NamedTuple):
    """An array of integers that accompanies the scores, and is broadcast against them."""

    name: str
    #: ``check(value, n)`` gives it as a NumPy array, or raises.
    check: Callable[[Any, int], Array]
    #: Whether it has an entry for each score, rather than for each row.
    per_score: bool = False


class Quantity(NamedTuple):
    """One value a row and, if asked, its gradient.

    Its kernels are called as ``kernel(scores, *operands, k, tau, *parameters, want_grad)``.
    """

    #: The name of its public function, and of its kernel in every method that has one.
    name: str
    lowest_k: int = 0
    operands: tuple[Operand, ...] = ()
    #: The names of further numbers, which are in the units of the scores.
    parameters: tuple[str, ...] = ()
    #: Multiplying the scores, τ and the parameters by c multiplies the value by c to this power.
    degree: int = 1


F = Quantity("logsumexp_k")
LOSS = Quantity("topk_loss", 1, (Operand("labels", _validate.labels_in_range),), ("alpha",))

QUANTITIES = {quantity.name: quantity for quantity in (F, LOSS)}


class Query(NamedTuple):
    """What to compute for a matrix of rows. Operands, and k if it is an array, are broadcast to the rows."""

    quantity: Quantity
    k: Orders
    tau: float
    operands: tuple[Array, ...] = ()
    parameters: tuple[float, ...] = ()

    def moved(self, move: Callable[[Array], Array]) -> "Query":
        """The query with ``move`` applied to each operand."""
        return Query(self.quantity, self.k, self.tau, tuple(map(move, self.operands)), self.parameters)

    def check_operands(self, n: int) -> None:
        """Raise unless the operands, which must be on the host, suit rows of n scores."""
        for operand, array in zip(self.quantity.operands, self.operands, strict=True):
            operand.check(array, n)
