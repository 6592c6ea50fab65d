"""The one record that goes from a public function to a kernel."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

#: A NumPy array, a torch tensor, a CuPy array or a JAX array.
Array: TypeAlias = Any
#: One k for every row, or one a row. A kernel has it on the host, where it decides shapes.
Orders: TypeAlias = int | NDArray[np.int64]
#: One value a row, and the gradient if it was asked for.
Result: TypeAlias = tuple[Array, Array | None]

#: In place of a label, inside the library: the row's loss and gradient are 0, whatever it holds.
IGNORED = -(2**62)
#: NumPy has no such dtype, so a tensor's numbers reach the host's kernels in this one.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])


class Operand(NamedTuple):
    """An array that accompanies the scores, and is broadcast against them."""

    #: That of its field in a `Problem`.
    name: str
    #: ``check(value, n)`` gives integers as a NumPy array, or raises. An array of reals has none.
    check: Callable[[Any, int], Array] | None
    #: Whether it has an entry for each score, rather than for each row.
    per_score: bool = False
    #: Whether it is a mask of ones and zeros. Its count in each row is then k.
    is_subset: bool = False


class Quantity(NamedTuple):
    """One value a row and, if asked, its gradient."""

    #: The name of its public function, and of its kernel in every method that has one.
    name: str
    lowest_k: int = 0
    operands: tuple[Operand, ...] = ()
    #: Whether it depends on α.
    has_margin: bool = False
    #: Multiplying the scores, τ and every other real number by c multiplies the value by c to this power.
    degree: int = 1
    #: Whether the value has an entry for each score. It then has no gradient.
    per_score: bool = False
    #: Its Hessian times a vector. Without one, autograd goes through the array code.
    hessian: "Quantity | None" = None
    #: Whether its kernels give a gradient.
    has_gradient: bool = True
    #: Whether it is put to a method that takes stacks as a stack.
    may_stack: bool = True
    #: The quantity that it equals, except for being 0 in a row whose label is ``IGNORED``.
    unless_ignored: "Quantity | None" = None
    #: Whether its values are still to be summed, and so are not rounded to half precision.
    is_summed: bool = False


class Problem(NamedTuple):
    """What to compute, and on what.

    A public function fills it in as the user gave it. From validation on, the rows are a matrix, and k and
    the operands are broadcast to them. A kernel also has rows of float32 or float64 that are not empty and
    lie on its device, and 0 < τ ≤ 2⁸⁰ (2⁹²⁸ in float64). Scores may still be infinite or NaN, since looking
    would cost a pass over them. Results have the dtype of the rows.
    """

    quantity: Quantity
    #: For a method that takes stacks, they may be a stack of matrices in any strides.
    rows: Array
    k: Any
    tau: Any
    want_grad: bool = False
    #: False if only the gradient is wanted.
    want_value: bool = True
    #: What a Hessian's product is divided by, in place of τ. For the loss, that the sum over the rows is
    #: wanted, divided by this; a method that takes it divides the gradient.
    divisor: float | None = None
    alpha: Any = 0.0
    labels: Array = None
    vector: Array = None
    chosen: Array = None
    seeds: Array = None
    #: log π, where its derivative is wanted.
    logs: Array = None
    #: One for each row, to multiply its gradient before that is rounded. Only for scores in half precision.
    factors: Array = None
    #: Whether the gradient stays inside the library, and so may be laid out as the rows are.
    keeps_layout: bool = False

    @property
    def operands(self) -> list[Array]:
        return [getattr(self, operand.name) for operand in self.quantity.operands]

    @property
    def numbers(self) -> list[Any]:
        """τ, and α if the quantity has it. These may be learned."""
        return [self.tau, self.alpha] if self.quantity.has_margin else [self.tau]

    def changed(self, **changes: Any) -> "Problem":
        """``_replace``, which torch's compiler cannot trace."""
        fields: list[Any] = list(self)
        for name, value in changes.items():
            fields[_PLACES[name]] = value
        return Problem(*fields)

    def with_arrays(self, rows: Array, operands: Sequence[Array], **changes: Any) -> "Problem":
        for i, operand in enumerate(self.quantity.operands):
            changes[operand.name] = operands[i]
        return self.changed(rows=rows, **changes)

    def moved(self, move: Callable[[Array], Array]) -> "Problem":
        """With ``move`` applied to the rows and to each operand."""
        fields: list[Any] = list(self)
        fields[_PLACES["rows"]] = move(self.rows)
        for operand in self.quantity.operands:
            fields[_PLACES[operand.name]] = move(getattr(self, operand.name))
        return Problem(*fields)

    def of_rows(self, own: Any) -> "Problem":
        k = self.k if isinstance(self.k, int) else self.k[own]
        return self.with_arrays(self.rows[own, ...], [operand[own, ...] for operand in self.operands], k=k)

    def unstacked(self) -> "Problem":
        """With a matrix of rows. Whoever gave a stack gives the results its shape."""
        if self.rows.ndim == 2:
            return self
        return self.moved(lambda array: array.reshape(-1, array.shape[-1]) if array.ndim > 2 else array)

    def check_operands(self) -> None:
        for operand in self.quantity.operands:
            if operand.check:
                operand.check(getattr(self, operand.name), self.rows.shape[-1])


_PLACES = {name: place for place, name in enumerate(Problem._fields)}
