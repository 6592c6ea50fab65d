"""The table of methods, the choice among them, and what needs no method.

The library, verify, pick, asv and the tests all read the table.
"""

import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from logesp import _validate
from logesp._arrays.ops import namespace, row_counts
from logesp._method import IGNORED, Array, Kernels, Method, Result
from logesp._methods import cupy, divide_conquer, fallback, fft, jax, naive, sequential, simd, torch
from logesp._quantities import LOG_PROB, LOSS, SAMPLE, Query

METHODS = (
    naive.METHOD,
    sequential.METHOD,
    divide_conquer.METHOD,
    fft.METHOD,
    simd.METHOD,
    torch.METHOD,
    cupy.METHOD,
    jax.METHOD,
)

_BY_NAME = {method.name: method for method in METHODS}

#: Taken, and never released, by the thread that warns of the fallback.
_FIRST_TO_WARN = threading.Lock()

#: Past this τ, the scores and τ are scaled down together. Below it, a gap between scores that
#: overflows is also infinite in units of τ, and τ·log σ_k cannot overflow by itself.
HUGE_TAU = 2.0**80
_HUGE_TAU_SCALE = 2.0**-96


def methods() -> tuple[Method, ...]:
    """List the methods, whether or not they can run here.

    Returns
    -------
    tuple of records
        Each has a ``name``, a ``summary``, the packages that it ``needs``, ``available``, and
        ``why_unavailable`` (the reason, or None). ``bound(n, k=None)`` gives its error bounds for rows of n
        scores, at that k or at every k, in the fields ``value``, ``grad``, ``tail``, ``loss`` and
        ``loss_grad``. ``work(n, k)`` is a rough count of the steps that a row takes. ``refusal(n, k)`` says
        why the method would refuse that size, or is None.

    Examples
    --------
    >>> import logesp
    >>> naive = logesp.methods()[0]
    >>> naive.name, naive.available, naive.bound(10).grad, naive.refusal(10, 3)
    ('naive', True, 16, None)
    """
    return METHODS


def find(name: str) -> Method:
    if not isinstance(name, str) or name not in _BY_NAME:
        raise ValueError(f"method={name!r} is unknown; use 'auto' or one of {', '.join(_BY_NAME)}")
    return _BY_NAME[name]


def resolve(name: str, default: str) -> str:
    """The method that a call names. "auto" is the default of the scores' backend."""
    return default if name == "auto" else find(name).name


@cache
def record_of(name: str) -> Method:
    """From here on, "auto" is the best method that can run on this CPU."""
    if name != "auto":
        return find(name)
    if (reason := simd.METHOD.why_unavailable) is None:
        return simd.METHOD
    if _FIRST_TO_WARN.acquire(blocking=False):
        _validate.warn(f"logesp uses a slower NumPy method, since method='simd' is unavailable: {reason}")
    return fallback.METHOD


@cache
def kernels_of(name: str) -> Kernels:
    method = record_of(name)
    if reason := method.why_unavailable:
        raise RuntimeError(f"method={name!r} is unavailable: {reason}")
    return method.load()


def compilations(dtypes: Any) -> list[tuple[str, Callable[[], str | None]]]:
    """What each CPU kernel is for, and a call that compiles it and gives the folder where it is kept."""
    dtypes = _validate.working_dtypes(dtypes)
    if record_of("auto") is not simd.METHOD:
        return []
    kernels: Any = kernels_of(simd.METHOD.name)
    return [each for dtype in dtypes for each in kernels.compilations(dtype)]


def _is_hard_limit(n: int, k: Any, tau: float) -> bool:
    """With only one subset, the result at any τ is that of τ = 0."""
    return tau == 0 or (isinstance(k, int) and k in (0, n))


def _refuse_past_limits(method: str, record: Method, n: int, k: Any) -> None:
    for order in (k,) if isinstance(k, int) else np.flatnonzero(np.bincount(k)).tolist():
        if reason := record.refusal(n, order):
            raise ValueError(f"method={method!r} refuses n={n}, k={order}: {reason}; use method='auto'")


def check_limits(method: str, n: int, k: Any, tau: float) -> None:
    """Raise what `solve` would for this method, for a caller that may have none of the rows."""
    if not _is_hard_limit(n, k, tau):
        _refuse_past_limits(method, find(method), n, k)


def solve_from_host(method: str, rows: Array, query: Query, want_grad: bool) -> Result:
    """Bring NumPy rows to where the method works, solve them, and bring the result back."""
    device = record_of(method).device
    if device.arrays == "numpy":
        return solve(method, rows, query, want_grad)
    kernels_of(method)  # Says why, if the device is not there.
    value, grad = solve(method, device.put(rows), query.moved(device.put), want_grad)
    return device.get(value), None if grad is None else device.get(grad)


def solve(method: str, rows: Array, query: Query, want_grad: bool) -> Result:
    """Compute on float32 or float64 rows, at least one, that are where the method works."""
    if query.quantity.unless_ignored:
        return _solve_unless_ignored(method, rows, query, want_grad)
    kernels = kernels_of(method)
    if query.quantity is LOG_PROB:
        query = _with_counts(kernels, rows, query)
    record, k, n, name = record_of(method), query.k, rows.shape[-1], query.quantity.name
    if _is_hard_limit(n, k, query.tau):
        query = query._replace(tau=0.0)
        if not (record.takes_hard_limit and hasattr(kernels, name)):
            from logesp._arrays import hard

            kernels = hard.KERNELS
    else:
        _refuse_past_limits(method, record, n, k)
    if not hasattr(kernels, name):  # The shared array code serves.
        from logesp._arrays import portable

        kernels = portable.KERNELS
    run = _run if query.tau <= HUGE_TAU else _run_scaled_down
    if rows.ndim == 2 or (record.takes_stacks and kernels is kernels_of(method)):
        return run(kernels, rows, query, want_grad)
    # The array code takes no stacks.
    query = query.moved(lambda array: array.reshape(-1, *array.shape[2:]))
    value, grad = run(kernels, rows.reshape(-1, n), query, want_grad)
    value = value.reshape(rows.shape) if query.quantity.per_score else value
    return value, None if grad is None else grad.reshape(rows.shape)


def _solve_unless_ignored(method: str, rows: Array, query: Query, want_grad: bool) -> Result:
    """0 in the rows whose label is IGNORED. For the loss, that takes no further pass over the scores."""
    assert query.quantity.unless_ignored
    query, (labels, *others) = query._replace(quantity=query.quantity.unless_ignored), query.operands
    on_host = isinstance(rows, np.ndarray)
    if query.quantity is LOSS and not (on_host or getattr(rows, "requires_grad", False)):
        return solve(
            method, rows, query, want_grad
        )  # A device cannot be waited for, so its kernels see to it.
    xp, is_ignored = namespace(rows), labels == IGNORED
    query = query._replace(operands=(xp.where(is_ignored, 0, labels), *others))
    if on_host:
        value, grad = solve(method, rows, query, want_grad)
        value[is_ignored] = 0
        if grad is not None:
            grad[is_ignored.reshape(grad.shape[:-1])] = 0
        return value, grad
    column = is_ignored[:, None]
    value, grad = solve(method, xp.where(column, 0.0, rows), query, want_grad)
    value = xp.where(column if query.quantity.per_score else is_ignored, 0.0, value)
    return value, None if grad is None else xp.where(column, 0.0, grad)


def _with_counts(kernels: Any, rows: Array, query: Query) -> Query:
    """The subset as booleans, and k as its size. For array code that decides shapes, and so waits."""
    chosen = _validate.subset(query.operands[0])
    if getattr(kernels, "COUNTS_SUBSETS", False):  # Any k will do that does not read as the hard limit.
        return query._replace(k=1, operands=(chosen,))
    counts = kernels.subset_sizes(rows, chosen) if hasattr(kernels, "subset_sizes") else row_counts(chosen)
    return query._replace(k=int(counts[0]) if (counts == counts[0]).all() else counts, operands=(chosen,))


def _run(kernels: Kernels, rows: Array, query: Query, want_grad: bool) -> Result:
    quantity, k, tau, operands, parameters, factors = query
    last = (want_grad,) if factors is None else (want_grad, factors)
    result: Result = getattr(kernels, quantity.name)(rows, *operands, k, tau, *parameters, *last)
    return result


@np.errstate(over="ignore", under="ignore")
def _run_scaled_down(kernels: Kernels, rows: Array, query: Query, want_grad: bool) -> Result:
    xp, scale, degree = namespace(rows), _HUGE_TAU_SCALE, query.quantity.degree
    kinds = zip(query.quantity.operands, query.operands, strict=True)
    query = query._replace(
        tau=query.tau * scale,
        operands=tuple(
            array if kind.check or kind.is_subset else xp.astype(array, xp.float64) * scale
            for kind, array in kinds
        ),
        parameters=tuple(each * scale for each in query.parameters),
    )
    value, grad = _run(kernels, xp.astype(rows, xp.float64) * scale, query, want_grad)
    value = xp.astype(value / scale**degree, rows.dtype if rows.itemsize > 2 else xp.float32)
    if grad is None or query.quantity is SAMPLE:
        return value, grad
    return value, xp.astype(grad / scale ** (degree - 1), rows.dtype)
