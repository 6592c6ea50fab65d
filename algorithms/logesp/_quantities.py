"""The table of quantities: what can be asked of a method, besides k and τ."""

from collections.abc import Callable
from typing import Any, NamedTuple

from logesp import _validate
from logesp._method import Array, Orders


class Operand(NamedTuple):
    """An array that accompanies the scores, and is broadcast against them."""

    name: str
    #: ``check(value, n)`` gives integers as a NumPy array, or raises. An array of reals has none.
    check: Callable[[Any, int], Array] | None
    #: Whether it has an entry for each score, rather than for each row.
    per_score: bool = False
    #: Whether it is a mask of ones and zeros. Its count in each row is then k.
    is_subset: bool = False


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
    #: Multiplying the scores, τ and every other real number by c multiplies the value by c to this power.
    degree: int = 1
    #: Whether the value has an entry for each score. It then has no gradient.
    per_score: bool = False
    #: Its Hessian times a vector, which is a last operand. Without one, autograd goes through the array code.
    hessian: "Quantity | None" = None
    #: Whether its kernels give a gradient.
    has_gradient: bool = True
    #: Whether it is put to a method that takes stacks as a stack.
    may_stack: bool = True
    #: The quantity that it equals, except for being 0 in a row whose label is ``IGNORED``.
    unless_ignored: "Quantity | None" = None
    #: Whether its values are still to be summed, and so are not rounded to half precision.
    is_summed: bool = False


_LABELS, _VECTOR = Operand("labels", _validate.labels_in_range), Operand("vector", None, per_score=True)
_CHOSEN = Operand("chosen", None, per_score=True, is_subset=True)

HESSIAN = Quantity("hessian_k", 0, (_VECTOR,), degree=0, per_score=True)
LOSS_HESSIAN = Quantity("topk_loss_hessian", 1, (_LABELS, _VECTOR), ("alpha",), degree=0, per_score=True)
F = Quantity("logsumexp_k", hessian=HESSIAN)
LOSS = Quantity("topk_loss", 1, (_LABELS,), ("alpha",), hessian=LOSS_HESSIAN)
LOG_SOFTMAX = Quantity("log_softmax_k", degree=0, per_score=True, has_gradient=False, may_stack=False)
ENTROPY = Quantity("entropy_k", degree=0, has_gradient=False, may_stack=False)
#: Its Hessian is that of F, over −τ.
LOG_PROB = Quantity("log_prob_k", 0, (_CHOSEN,), degree=0, hessian=HESSIAN, may_stack=False)
#: The draw takes the place of a gradient, and so has degree 0.
SAMPLE = Quantity("sample_k", 0, (Operand("seeds", lambda seeds, n: seeds),))
#: F at every k from 0 to n, for a method that has a kernel just for that.
ALL_ORDERS = Quantity("all_orders")

_TARGETS = Operand("labels", _validate.labels_unless_ignored)
_CRITERION_HESSIAN = LOSS_HESSIAN._replace(
    name="criterion_hessian", operands=(_TARGETS, _VECTOR), unless_ignored=LOSS_HESSIAN
)
#: The loss of the torch modules.
CRITERION = LOSS._replace(
    name="criterion", operands=(_TARGETS,), hessian=_CRITERION_HESSIAN, unless_ignored=LOSS, is_summed=True
)

QUANTITIES = {
    quantity.name: quantity
    for quantity in (F, LOSS, HESSIAN, LOSS_HESSIAN, LOG_SOFTMAX, ENTROPY, LOG_PROB, CRITERION)
}


class Query(NamedTuple):
    """What to compute for a matrix of rows. Operands, and k if it is an array, are broadcast to the rows."""

    quantity: Quantity
    k: Orders
    tau: float
    operands: tuple[Array, ...] = ()
    parameters: tuple[float, ...] = ()
    #: One for each row, to multiply its gradient before that is rounded. Only for scores in half precision.
    factors: Array = None

    def moved(self, move: Callable[[Array], Array]) -> "Query":
        """The query with ``move`` applied to each operand."""
        return Query(
            self.quantity, self.k, self.tau, tuple(map(move, self.operands)), self.parameters, self.factors
        )

    def check_operands(self, n: int, to_host: Callable[[Array], Array] = lambda array: array) -> None:
        """Raise unless the operands suit rows of n scores."""
        for operand, array in zip(self.quantity.operands, self.operands, strict=True):
            if operand.check:
                operand.check(to_host(array), n)
