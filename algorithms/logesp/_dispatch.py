"""The table of methods, the choice among them, and what needs no method.

The library, verify, pick, asv and the tests all read the table.
"""

import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from logesp import _validate
from logesp._arrays.ops import namespace, row_counts
from logesp._method import Kernels, Method
from logesp._methods import cupy, divide_conquer, fallback, fft, jax, naive, sequential, simd, torch
from logesp._problem import IGNORED, Problem, Result
from logesp._quantities import LOG_PROB, LOSS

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


def reads_halves(name: str) -> bool:
    """Whether the method may be given float16 or bfloat16 on the host."""
    return name in ("auto", "simd") and record_of(name).solve_halves is not None


def _is_hard_limit(n: int, k: Any, tau: float) -> bool:
    """With only one subset, the result at any τ is that of τ = 0."""
    return tau == 0 or (isinstance(k, int) and k in (0, n))


def _refuse_past_limits(method: str, record: Method, n: int, k: Any) -> None:
    if not isinstance(k, int):
        for order in np.flatnonzero(np.bincount(k)).tolist():
            _refuse_past_limits(method, record, n, order)
    elif reason := record.refusal(n, k):
        raise ValueError(f"method={method!r} refuses n={n}, k={k}: {reason}; use method='auto'")


def check_limits(method: str, n: int, k: Any, tau: float) -> None:
    """Raise what `solve` would for this method, for a caller that may have none of the rows."""
    if not _is_hard_limit(n, k, tau):
        _refuse_past_limits(method, find(method), n, k)


def solve(method: str, problem: Problem) -> Result:
    """The rows are where the method works; or they are NumPy's, and are brought there and back."""
    record, kernels, quantity = record_of(method), kernels_of(method), problem.quantity
    device = record.device
    if device.arrays in ("torch", "cupy") and isinstance(problem.rows, np.ndarray):
        value, grad = solve(method, problem.moved(device.put))
        return device.get(value), None if grad is None else device.get(grad)
    if record.solve_halves and problem.rows.itemsize == 2:
        return record.solve_halves(partial(solve, method), problem)
    if quantity.unless_ignored:
        return _solve_unless_ignored(method, problem.changed(quantity=quantity.unless_ignored))
    if quantity is LOG_PROB:
        problem = _with_counts(kernels, problem)
    kernel, n = getattr(kernels, quantity.name, None), problem.rows.shape[-1]
    takes_stacks = record.takes_stacks and kernel is not None
    if not _is_hard_limit(n, problem.k, problem.tau):
        _refuse_past_limits(method, record, n, problem.k)
    elif record.takes_hard_limit and kernel:
        problem = problem.changed(tau=0.0)
    else:
        from logesp._arrays import hard

        problem, kernel = problem.changed(tau=0.0), getattr(hard.KERNELS, quantity.name, None)
    if kernel is None:  # The shared array code serves.
        from logesp._arrays import portable

        kernel = getattr(portable.KERNELS, quantity.name)
    if problem.tau > HUGE_TAU:
        kernel = partial(_solve_scaled_down, kernel)
    if problem.rows.ndim == 2 or takes_stacks:
        return kernel(problem)
    # It was stacked for simd, which cannot run here or lacks this kernel.
    value, grad = kernel(problem.unstacked())
    return value, None if grad is None else grad.reshape(problem.rows.shape)


def _solve_unless_ignored(method: str, problem: Problem) -> Result:
    """0 in the rows whose label is IGNORED. For the loss, that takes no further pass over the scores."""
    rows, on_host = problem.rows, isinstance(problem.rows, np.ndarray)
    if problem.quantity is LOSS and not (on_host or getattr(rows, "requires_grad", False)):
        return solve(method, problem)  # A device cannot be waited for, so its kernels see to it.
    xp, is_ignored = namespace(rows), problem.labels == IGNORED
    problem = problem.changed(labels=xp.where(is_ignored, 0, problem.labels))
    if on_host:
        value, grad = solve(method, problem)
        value[is_ignored] = 0
        if grad is not None:
            grad[is_ignored.reshape(grad.shape[:-1])] = 0
        return value, grad
    column = is_ignored[:, None]
    value, grad = solve(method, problem.changed(rows=xp.where(column, 0.0, rows)))
    value = xp.where(column if problem.quantity.per_score else is_ignored, 0.0, value)
    return value, None if grad is None else xp.where(column, 0.0, grad)


def _with_counts(kernels: Any, problem: Problem) -> Problem:
    """The subset as booleans, and k as its size. For array code that decides shapes, and so waits."""
    problem = problem.changed(chosen=_validate.subset(problem.chosen))
    if getattr(kernels, "COUNTS_SUBSETS", False):  # Any k will do that does not read as the hard limit.
        return problem.changed(k=1)
    counts = kernels.subset_sizes(problem) if hasattr(kernels, "subset_sizes") else row_counts(problem.chosen)
    return problem.changed(k=int(counts[0]) if (counts == counts[0]).all() else counts)


@np.errstate(over="ignore", under="ignore")
def _solve_scaled_down(kernel: Callable[[Problem], Result], problem: Problem) -> Result:
    rows, scale, degree = problem.rows, _HUGE_TAU_SCALE, problem.quantity.degree
    xp = namespace(rows)
    reals = {name: getattr(problem, name) for name in ("rows", "vector")}
    scaled = {
        name: xp.astype(array, xp.float64) * scale for name, array in reals.items() if array is not None
    }
    value, grad = kernel(problem.changed(tau=problem.tau * scale, alpha=problem.alpha * scale, **scaled))
    value = xp.astype(value / scale**degree, rows.dtype if rows.itemsize > 2 else xp.float32)
    if grad is None or grad.dtype == xp.bool:
        return value, grad
    return value, xp.astype(grad / scale ** (degree - 1), rows.dtype)
