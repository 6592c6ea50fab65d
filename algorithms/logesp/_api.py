"""The public functions."""

import math
from collections.abc import Callable
from typing import Any

from logesp import _dispatch
from logesp._backends import hessians, operations_for
from logesp._backends.base import Operations
from logesp._backends.layout import flatten
from logesp._method import Array, Result
from logesp._quantities import HESSIAN, LOSS, F, Quantity, Query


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
    return _evaluate(F, scores, k, tau, axis, method, True, part=_gradient)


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


def hessian_k(
    scores: Any, k: Any, tau: float = 1.0, *, vector: Any = None, axis: int = -1, method: str = "auto"
) -> Array:
    """The Hessian of `logsumexp_k`, or its product with a vector, which costs O(n) for any k.

    It is the covariance of membership in the random k-subset, divided by τ. Small entries keep their digits.

    Parameters
    ----------
    vector : array, optional
        An entry for each score, with the classes on the same axis; broadcast against the scores, and
        rounded to the dtype in which they are computed.
    scores, k, tau, axis, method
        As for `logsumexp_k`.

    Returns
    -------
    array
        The product, shaped as the scores are. Without a vector, the matrices, of shape (..., n, n); past
        2**27 entries in all they are refused. A masked score has a row and a column of zeros, whatever the
        vector holds there. At τ = 0 every entry is 0. A row with a NaN, or with fewer than k unmasked
        scores, is NaN.

    Examples
    --------
    >>> import logesp
    >>> logesp.hessian_k([0, 0, float("-inf")], k=1)
    array([[ 0.25, -0.25,  0.  ],
           [-0.25,  0.25,  0.  ],
           [ 0.  ,  0.  ,  0.  ]])
    >>> logesp.hessian_k([0, 0, 0, 0], k=2, tau=0.5, vector=[3, 0, 0, 0]).round(4)
    array([ 1.5, -0.5, -0.5, -0.5])
    """
    if vector is None:
        return _evaluate(F, scores, k, tau, axis, method, False, part=_matrices)
    return _evaluate(HESSIAN, scores, k, tau, axis, method, False, (vector,), part=_products)


def warmup(dtypes: Any = ("float32", "float64")) -> None:
    """Compile every CPU kernel now, and keep it on disk, so that no later call or process waits for that.

    Without this, each kernel is compiled by the first call that needs it.

    Parameters
    ----------
    dtypes : dtype or sequence of dtypes
        Those of the scores that will be given, as names or as NumPy's or torch's own.

    Examples
    --------
    >>> import logesp
    >>> logesp.warmup("float32")
    """
    for _, compile_kernel in _dispatch.compilations(dtypes):
        compile_kernel()


def _value(ops: Operations, method: str, rows: Array, query: Query, want_grad: bool) -> Result:
    if rows.shape[0] and rows.shape[1]:
        return ops.solve(method, rows, query, want_grad)
    return ops.solve_empty(rows, query, want_grad)


def _gradient(ops: Operations, method: str, rows: Array, query: Query, want_grad: bool) -> Result:
    if rows.shape[0] and rows.shape[1]:
        return None, ops.gradient(method, rows, query)
    return None, ops.solve_empty(rows, query, True)[1]


def _matrices(ops: Operations, method: str, rows: Array, query: Query, want_grad: bool) -> Result:
    return hessians.matrices(ops, method, rows, query), None


def _products(ops: Operations, method: str, rows: Array, query: Query, want_grad: bool) -> Result:
    return hessians.products(ops, method, rows, query), None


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
    part: Callable[[Operations, str, Array, Query, bool], Result] = _value,
) -> Any:
    """Validate, flatten to rows, solve for the ``part`` that is wanted, and restore the shape.

    torch.compile traces all of this.
    """
    ops, want_grad = operations_for(scores), bool(want_grad)
    tau = ops.temperature(tau)
    if parameters:
        parameters = tuple(map(ops.parameter, quantity.parameters, parameters))
    with ops.on_device_of(scores):
        scores, dtype = ops.working_scores(scores)
        record = _dispatch.find(ops.default_method(scores) if method == "auto" else method)
        may_stack = record.takes_stacks and part is not _matrices
        layout, rows, k, operands = flatten(ops, quantity, scores, k, operands, axis, may_stack)
        query, repeats = Query(quantity, k, tau, operands, parameters), layout.repeats
        if part is _matrices:
            hessians.check_size(math.prod(layout.batch), rows.shape[1])

        if repeats is None:
            value, grad = part(ops, record.name, rows, query, want_grad)
        elif (
            record.has_all_orders
            and part is _value
            and not want_grad
            and repeats.wants_all_orders(ops, rows, query)
        ):
            value, grad = repeats.solve_all_orders(ops, record.name, rows, query)
        else:
            value, grad = repeats.solve(
                ops, lambda own, asked: part(ops, record.name, own, asked, want_grad), rows, query
            )

        if value is not None:
            value = ops.result(
                layout.by_score(ops, value) if quantity.per_score else layout.by_row(value), dtype
            )
        if grad is None:
            return value
        grad = ops.result(layout.by_score(ops, grad), dtype)
        return grad if value is None else (value, grad)
