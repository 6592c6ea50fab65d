"""The public functions."""

from typing import Any

from logesp import _dispatch
from logesp._backends import operations_for
from logesp._backends.layout import flatten
from logesp._method import Array
from logesp._quantities import LOSS, F, Quantity, Query


def logsumexp_k(
    scores: Any,
    k: Any,
    tau: float = 1.0,
    *,
    axis: int = -1,
    method: str = "auto",
    return_grad: bool = False,
) -> Any:
    """The smooth sum of the k largest scores, F = τ·log σ_k(exp(scores/τ)).

    σ_k is the elementary symmetric polynomial of degree k, so F is a log-sum-exp over the sums of all
    k-subsets. It is accurate to a few rounding errors at every τ.

    Parameters
    ----------
    scores : NumPy array, torch tensor, CuPy array or list
        -inf masks a class. Floating dtypes are kept; integers and lists become float64.
    k : int or array of int
        From 0 to the number of classes. An array is broadcast against the batch shape.
    tau : float
        The temperature, down to 5e-324. At 0, F is the plain sum of the k largest.
    axis : int
        The axis of the classes.
    method : str
        A name from `methods`. "auto" depends only on the array's type and device.
    return_grad : bool
        Also return the gradient, `softmax_k`.

    Returns
    -------
    value or (value, gradient)
        One value a row, in the kind of array that was given. It is -inf where fewer than k scores
        are unmasked, and NaN where a row holds a NaN.

    Examples
    --------
    >>> import logesp
    >>> print(f"{logesp.logsumexp_k([4, 2, 0, 0, 0], k=2):.6f}")
    6.384166
    >>> print(logesp.logsumexp_k([4, 2, 0, 0, 0], k=2, tau=1e-300))
    6.0
    >>> logesp.logsumexp_k([4, 2, 1], k=[0, 1, 2, 3], tau=0)
    array([0., 4., 6., 7.])
    """
    return _evaluate(F, scores, k, tau, axis, method, return_grad)


def softmax_k(scores: Any, k: Any, tau: float = 1.0, *, axis: int = -1, method: str = "auto") -> Array:
    """The gradient of `logsumexp_k`: a soft top-k mask, in [0, 1], that sums to k.

    Entry i is the probability that class i is in a k-subset drawn with weight exp(its sum/τ).
    The parameters are those of `logsumexp_k`.

    Examples
    --------
    >>> import logesp
    >>> logesp.softmax_k([4, 2, 0, 0, 0], k=3).round(4)
    array([0.9834, 0.8821, 0.3782, 0.3782, 0.3782])
    >>> logesp.softmax_k([4, 2, 2, float("-inf")], k=2, tau=0)
    array([1. , 0.5, 0.5, 0. ])
    """
    return _evaluate(F, scores, k, tau, axis, method, True)[1]


def topk_loss(
    scores: Any,
    labels: Any,
    k: Any,
    tau: float = 1.0,
    *,
    alpha: float = 1.0,
    axis: int = -1,
    method: str = "auto",
    return_grad: bool = False,
) -> Any:
    """The smooth top-k loss of Berrada, Zisserman and Kumar (ICLR 2018), one value a row.

    At τ = 0 it is the hard loss, max(α + (k-th largest of the other scores − the label's)/k, 0).
    With k = 1, α = 0 and τ = 1 it is cross-entropy. A tiny loss keeps its relative accuracy.

    Parameters
    ----------
    labels : int or array of int
        The true class of each row, counted from 0; broadcast against the batch shape.
    k : int or array of int
        From 1 to the number of classes.
    alpha : float
        The margin.
    scores, tau, axis, method, return_grad
        As for `logsumexp_k`.

    Returns
    -------
    loss or (loss, gradient)
        The loss is +inf where the label is masked, and otherwise 0 where at most k classes are
        unmasked. The gradient is 0 in both cases.

    Examples
    --------
    >>> import logesp
    >>> print(f"{logesp.topk_loss([1, 2, 3, 4, 5], labels=0, k=2):.6f}")
    2.770847
    >>> logesp.topk_loss([1, 2, 3, 4, 5], labels=0, k=2, tau=0, return_grad=True)
    (np.float64(2.5), array([-0.5,  0. ,  0. ,  0.5,  0. ]))
    """
    return _evaluate(LOSS, scores, k, tau, axis, method, return_grad, (labels,), (alpha,))


def _evaluate(
    quantity: Quantity,
    scores: Any,
    k: Any,
    tau: Any,
    axis: Any,
    method: str,
    want_grad: bool,
    operands: tuple[Any, ...] = (),
    parameters: tuple[Any, ...] = (),
) -> Any:
    """Validate, flatten to rows, solve, and restore the shape. torch.compile traces all of this."""
    ops = operations_for(scores)
    tau = ops.temperature(tau)
    if parameters:
        parameters = tuple(map(ops.parameter, quantity.parameters, parameters))
    with ops.on_device_of(scores):
        scores, dtype = ops.working_scores(scores)
        method = _dispatch.resolve(method, ops.default_method(scores))
        layout, rows, k, operands = flatten(ops, quantity, scores, k, operands, axis)
        query = Query(quantity, k, tau, operands, parameters)
        if rows.shape[0] and rows.shape[1]:
            value, grad = ops.solve(method, rows, query, bool(want_grad))
        else:
            value, grad = ops.solve_empty(rows, query, bool(want_grad))
        value = ops.result(layout.by_row(value), dtype)
        return value if grad is None else (value, ops.result(layout.by_score(ops, grad), dtype))
