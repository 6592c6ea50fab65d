"""What the suite judges: a library method, a baseline, or any function of the same form."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from numpy.typing import NDArray

import logesp
from logesp._method import Bound, Method
from logesp_verify.judging.tolerance import Tolerance

if TYPE_CHECKING:
    from logesp_verify.judging.problem import Quantity
    from logesp_verify.sweep.skip_policy import Patience

Array: TypeAlias = NDArray[Any]
#: One value a row, and the gradient if it was asked for.
Answer: TypeAlias = tuple[Array, Array | None]

#: What a function that declares no bound is held to.
DEFAULT_BOUND = Bound(value=1024, grad=1024, tail=1024, loss=1024, loss_grad=1024)


@dataclass(frozen=True)
class Candidate:
    """An implementation and its promises.

    Attributes
    ----------
    logsumexp_k
        ``logsumexp_k(scores, k, tau, want_grad)`` for 2-D scores, or None if it offers no F.
    topk_loss
        ``topk_loss(scores, labels, k, tau, alpha, want_grad)``, or None if it offers no loss.
    bound, refusal
        As in the library's method records.
    unavailable
        Why it cannot run on this machine, or None.
    tolerance
        If given, it is held to this and not to its bound.
    want_grads
        The values of ``want_grad`` with which it is called.
    patience
        For an outside function, which declares no limits: what has been learnt of them.
    """

    name: str
    kind: Literal["method", "baseline", "outside"]
    logsumexp_k: Callable[[Array, int, float, bool], Answer] | None
    topk_loss: Callable[[Array, Array, int, float, float, bool], Answer] | None = None
    bound: Callable[[int], Bound] = lambda n: DEFAULT_BOUND
    refusal: Callable[[int, int], str | None] = lambda n, k: None
    unavailable: str | None = None
    tolerance: Tolerance | None = None
    want_grads: tuple[bool, ...] = (True, False)
    patience: "Patience | None" = None

    def offers(self, quantity: "Quantity") -> bool:
        return (self.logsumexp_k if quantity == "F" else self.topk_loss) is not None


def from_method(method: Method) -> Candidate:
    """A library method, called as users call it."""

    def logsumexp_k(scores: Array, k: int, tau: float, want_grad: bool) -> Answer:
        if want_grad:
            value, grad = logesp.logsumexp_k(scores, k, tau, method=method.name, return_grad=True)
            return value, grad
        return logesp.logsumexp_k(scores, k, tau, method=method.name), None

    def topk_loss(scores: Array, labels: Array, k: int, tau: float, alpha: float, want_grad: bool) -> Answer:
        if want_grad:
            loss, grad = logesp.topk_loss(
                scores, labels, k, tau, alpha=alpha, method=method.name, return_grad=True
            )
            return loss, grad
        return logesp.topk_loss(scores, labels, k, tau, alpha=alpha, method=method.name), None

    return Candidate(
        method.name, "method", logsumexp_k, topk_loss, method.bound, method.refusal, method.why_unavailable
    )
