"""The arguments of one call, whatever the quantity, and its answer."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
#: One value a row, and the gradient if it was asked for.
Answer: TypeAlias = tuple[Array, Array | None]


def same_bits(a: Array, b: Array) -> bool:
    """NaN equals itself, and −0 does not equal 0."""
    bits = f"u{a.itemsize}"
    return a.shape == b.shape and a.dtype == b.dtype and bool((a.view(bits) == b.view(bits)).all())


class Arguments(NamedTuple):
    """A function takes them as ``function(*arrays, *numbers)``. Every array has one entry or row a row."""

    scores: Array
    k: int
    tau: float
    operands: tuple[Array, ...] = ()
    parameters: tuple[float, ...] = ()

    @property
    def arrays(self) -> tuple[Array, ...]:
        return self.scores, *self.operands

    @property
    def numbers(self) -> tuple[float, ...]:
        return self.k, self.tau, *self.parameters

    def holds(self, arrays: Sequence[Array]) -> bool:
        """Whether its arrays are these, bit for bit."""
        return all(same_bits(own, other) for own, other in zip(self.arrays, arrays, strict=True))

    def of_rows(self, rows: Any) -> "Arguments":
        return self._replace(scores=self.scores[rows], operands=tuple(each[rows] for each in self.operands))

    def of_row(self, row: int) -> tuple[Any, ...]:
        """The arguments of the reference, which takes one row at a time."""
        return *(array[row] for array in self.arrays), *self.numbers
