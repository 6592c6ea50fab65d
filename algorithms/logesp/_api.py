"""The public functions."""

from typing import Any

from logesp import _dispatch, _validate
from logesp._evaluate import draw, evaluate
from logesp._inverse import invert
from logesp._problem import Array, Problem
from logesp._quantities import ENTROPY, HESSIAN, LOG_PROB, LOG_SOFTMAX, LOSS, F


def logsumexp_k(
    scores: Any,
    k: Any,
    tau: Any = 1.0,
    *,
    axis: int | tuple[int, ...] = -1,
    method: str = "auto",
    return_grad: bool = False,
    keepdims: bool = False,
) -> Any:
    """The smooth sum of the k largest scores, F = τ·log σ_k(exp(scores/τ)).

    σ_k is the elementary symmetric polynomial of degree k, so F is a log-sum-exp over the sums of all
    k-subsets. It is accurate to a few rounding errors at every τ.

    Parameters
    ----------
    scores : NumPy, JAX or CuPy array, torch tensor, or list
        The n scores of each row. A score of -inf masks its class. Floating dtypes are kept, and integers
        and lists become floats.
    k : int or array of int
        How many scores are summed, from 0 to n. An array is broadcast against the batch shape, which is
        the shape of the scores without the axis of the classes.
    tau : float
        The temperature τ, which may be any finite number from 0 up. At 0, F is the plain sum of the k
        largest. With torch it may be a 0-d tensor that requires grad, and with JAX it may be traced.
    axis : int or tuple of int
        The axis of the classes, or several axes that together hold them.
    method : str
        A name from `methods`. "auto" chooses by the array's type and device, and by what is installed.
    return_grad : bool
        Also return the gradient, which is `softmax_k`.
    keepdims : bool
        Keep the axes of the classes in the value, with length 1.

    Returns
    -------
    value or (value, gradient)
        One value for each row, in the kind of array that was given. It is -inf where fewer than k scores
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
    return evaluate(
        Problem(F, scores, k, tau, bool(return_grad)), axis, method, "kept" if keepdims else "rows"
    )


def softmax_k(
    scores: Any, k: Any, tau: Any = 1.0, *, axis: int | tuple[int, ...] = -1, method: str = "auto"
) -> Array:
    """The gradient of `logsumexp_k`: a soft top-k mask, in [0, 1], that sums to k.

    Entry i, written π_i, is the probability that class i is in a random k-subset, where each subset is
    drawn with probability proportional to exp(the sum of its scores/τ).
    The parameters are those of `logsumexp_k`.

    Examples
    --------
    >>> import logesp
    >>> logesp.softmax_k([4, 2, 0, 0, 0], k=3).round(4)
    array([0.9834, 0.8821, 0.3782, 0.3782, 0.3782])
    >>> logesp.softmax_k([4, 2, 2, float("-inf")], k=2, tau=0)
    array([1. , 0.5, 0.5, 0. ])
    """
    return evaluate(Problem(F, scores, k, tau, want_grad=True, want_value=False), axis, method)


def log_softmax_k(
    scores: Any, k: Any, tau: Any = 1.0, *, axis: int | tuple[int, ...] = -1, method: str = "auto"
) -> Array:
    """The logarithm of `softmax_k`. It and its gradient stay accurate where `softmax_k` underflows to 0.

    The parameters are those of `logsumexp_k`. A masked score gives -inf. A row with a NaN, or with fewer
    than k unmasked scores, is NaN.

    Examples
    --------
    >>> import logesp
    >>> logesp.log_softmax_k([0, 0, -7000, float("-inf")], k=2).round(2) + 0
    array([    0.  ,     0.  , -6999.31,     -inf])
    """
    return evaluate(Problem(LOG_SOFTMAX, scores, k, tau), axis, method)


def logit_k(
    probabilities: Any, tau: Any = 1.0, *, axis: int | tuple[int, ...] = -1, method: str = "auto"
) -> Array:
    """The scores whose `softmax_k` is ``probabilities``. They give the sampling design of greatest entropy.

    Each row's sum is its k, and must be a whole number up to rounding. 0 gives -inf, 1 gives +inf, and the
    finite scores have mean 0. Each probability is met to its own relative accuracy. τ must be positive.
    The work is done on the host in float64, and has no derivative.

    Raises
    ------
    ValueError
        If a probability is not from 0 to 1, or a sum is not whole. Also if no scores give the row, as with
        [1, 1e-300], whose 1 leaves no room for the rest.

    Examples
    --------
    >>> import logesp
    >>> logesp.logit_k([0.2, 0.8, 1, 0]).round(4)
    array([-0.6931,  0.6931,     inf,    -inf])
    """
    return invert(probabilities, tau, axis, method)


def log_prob_k(
    scores: Any, chosen: Any, tau: Any = 1.0, *, axis: int | tuple[int, ...] = -1, method: str = "auto"
) -> Any:
    """The log-probability of a subset, (the sum of its scores − F)/τ, computed without cancellation.

    Parameters
    ----------
    chosen : array of bool, or of ones and zeros
        A mask of the subset, broadcast against the scores. The number chosen in a row is that row's k.
    scores, tau, axis, method
        As for `logsumexp_k`.

    Returns
    -------
    array
        One value for each row, never above 0. It is -inf if a masked score is chosen, and NaN in a row with
        a NaN or with fewer than k unmasked scores. At τ = 0, all ways to break a tie are equally likely.

    Examples
    --------
    >>> import logesp
    >>> logesp.log_prob_k([3, 1, 1, 0], [[1, 1, 0, 0], [1, 0, 0, 1]], tau=1e-3).round(4)
    array([-6.9310000e-01, -1.0006931e+03])
    """
    return evaluate(Problem(LOG_PROB, scores, 0, tau, chosen=chosen), axis, method)


def entropy_k(
    scores: Any, k: Any, tau: Any = 1.0, *, axis: int | tuple[int, ...] = -1, method: str = "auto"
) -> Any:
    """The entropy of the random k-subset, in nats, for each row. It equals ∂F/∂τ.

    The parameters are those of `logsumexp_k`. It lies between 0 and log C(n, k). A row with a NaN, or with
    fewer than k unmasked scores, gives NaN.

    Examples
    --------
    >>> import logesp
    >>> print(f"{logesp.entropy_k([5, 1, 1, 1], k=2, tau=1e-30):.6f}")  # log 3
    1.098612
    """
    return evaluate(Problem(ENTROPY, scores, k, tau), axis, method)


def sample_k(
    scores: Any,
    k: Any,
    tau: Any = 1.0,
    *,
    size: int | tuple[int, ...] | None = None,
    rng: Any = None,
    axis: int | tuple[int, ...] = -1,
    method: str = "auto",
) -> Array:
    """Draw k-subsets, each with probability proportional to exp(the sum of its scores/τ).

    The draws are exact. By default each takes O(n) time for any k.

    Parameters
    ----------
    size : int or tuple of int, optional
        The shape of the leading axes that hold independent draws. By default each row is drawn from once.
    rng : int or generator, optional
        A seed, or a generator or key of the scores' library. Without one, tensors follow
        ``torch.manual_seed`` and other arrays use fresh entropy. A seed gives the same draws at any number
        of threads.
    method : {"auto", "simd", "cupy"}
        By default the draws are made on the host, so that a seed gives the same ones on every device.
        "cupy" makes them on the GPU, with other random numbers and in O(n√k). It never waits for the
        device, and so gives a row there that has no distribution no members, in place of an error.
    scores, k, tau, axis
        As for `logsumexp_k`.

    Returns
    -------
    array of bool
        A mask with the shape of the scores, after any axes of ``size``, and k true entries in each row.
        Its expectation is `softmax_k`.

    Raises
    ------
    ValueError
        If a row holds a NaN, or fewer than k unmasked scores.

    Examples
    --------
    >>> import logesp
    >>> logesp.sample_k([1, 0, 0, float("-inf")], k=2, size=100_000, rng=0).mean(axis=0).round(1)
    array([0.8, 0.6, 0.6, 0. ])
    """
    return draw(scores, k, tau, size, rng, axis, method)


def topk_loss(
    scores: Any,
    labels: Any,
    k: Any,
    tau: Any = 1.0,
    *,
    alpha: Any = 1.0,
    axis: int = -1,
    method: str = "auto",
    return_grad: bool = False,
) -> Any:
    """The smooth top-k loss of Berrada, Zisserman and Kumar (ICLR 2018), for each row.

    At τ = 0 it is the hard loss, max(α + (c − s_y)/k, 0), where s_y is the label's score and c is the k-th
    largest of the others. With k = 1, α = 0 and τ = 1 it is cross-entropy. A tiny loss keeps its relative
    accuracy.

    Parameters
    ----------
    labels : int or array of int
        The true class of each row, counted from 0. It is broadcast against the batch shape, so for N rows
        a shape of (N, 1) gives N×N losses, with a warning.
    k : int or array of int
        From 1 to the number of classes.
    alpha : float
        The margin α. With torch it may be a 0-d tensor that requires grad.
    scores, tau, axis, method, return_grad
        As for `logsumexp_k`, except that ``axis`` cannot be a tuple.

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
    return evaluate(
        Problem(LOSS, scores, k, tau, want_grad=bool(return_grad), alpha=alpha, labels=labels),
        _validate.one_axis(axis),
        method,
    )


def hessian_k(
    scores: Any, k: Any, tau: Any = 1.0, *, vector: Any = None, axis: int = -1, method: str = "auto"
) -> Array:
    """The Hessian of `logsumexp_k`, or its product with a vector, which costs O(n) for any k.

    It is the covariance of membership in the random k-subset, divided by τ. Small entries keep their
    relative accuracy.

    Parameters
    ----------
    vector : array, optional
        The vector to multiply by, with the classes on the same axis as in the scores. It is broadcast
        against the scores, and rounded to the dtype in which they are computed.
    scores, k, tau, axis, method
        As for `logsumexp_k`, except that ``axis`` cannot be a tuple.

    Returns
    -------
    array
        The product, with the shape of the scores. Without a vector, the matrices, of shape (..., n, n).
        A masked score has a row and a column of zeros, whatever the vector holds there. At τ = 0 every
        entry is 0. A row with a NaN, or with fewer than k unmasked scores, is NaN.

    Raises
    ------
    ValueError
        If there is no vector and the matrices would have more than 2²⁷ entries in all.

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
    axis = _validate.one_axis(axis)
    if vector is None:
        return evaluate(Problem(F, scores, k, tau), axis, method, "matrices")
    return evaluate(Problem(HESSIAN, scores, k, tau, vector=vector), axis, method)


def warmup(dtypes: Any = ("float32", "float64")) -> None:
    """Load the CPU kernels, which the first call would otherwise do in a few milliseconds.

    They were compiled when the package was built. Where they cannot be loaded, a warning says so.

    Parameters
    ----------
    dtypes : dtype or sequence of dtypes
        Names, or NumPy or torch dtypes. They are only checked, since one library holds every kernel.

    Examples
    --------
    >>> import logesp
    >>> logesp.warmup("float32")
    """
    _validate.check_dtypes(dtypes)
    _dispatch.kernels_of("auto")
