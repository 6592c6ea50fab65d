"""The scores that give a stated π, by iteration on the host. docs/mathematics.md has the method."""

import sys
from typing import Any

import numpy as np

from logesp import _dispatch, _validate
from logesp._backends import operations_for
from logesp._backends.layout import Layout, classes_last
from logesp._evaluate import evaluate
from logesp._problem import Array, Problem
from logesp._quantities import LOG_SOFTMAX

_EPS = float(np.finfo(np.float64).eps)
#: A sum may be off by this many rounding errors, as `softmax_k`'s own may, and by √n more.
_SUM_UNITS = 32
#: Two steps gain at least a digit, and the first error is under 1,500.
_MAX_STEPS = 100


def invert(given: Any, tau: Any, axis: Any, method: str) -> Array:
    if (torch := sys.modules.get("torch")) and torch.compiler.is_compiling():  # It would trace NumPy too.
        return torch.compiler.disable(invert)(given, tau, axis, method)
    ops = operations_for(given)
    for name, each in (("probabilities", given), ("tau", tau)):
        if operations_for(each).is_traced(each):
            raise TypeError(
                f"{name} requires grad or is under a transformation, but logit_k has no derivative and needs "
                "plain values; detach it, or call logit_k outside jit and vmap"
            )
    tau, record = _validate.temperature(tau), _dispatch.record_of(method)
    with ops.on_device_of(given):
        working, dtype = ops.working_scores(ops.whole(given))
        axis, working = classes_last(ops, working, axis)
        limits, p = ops.xp.finfo(dtype), ops.to_host(working).astype(np.float64)
        rows = p.reshape(np.prod(p.shape[:-1], dtype=int), p.shape[-1])
        with np.errstate(all="ignore"):
            x = _solve(rows, limits, method, record.bound(max(p.shape[-1], 1)).grad)
        if not float(limits.tiny) <= tau <= float(limits.max) / np.abs(x[np.isfinite(x)]).max(initial=1):
            raise ValueError(f"tau={tau} must be positive, and such that the scores fit {dtype}")
        scores = Layout(p.shape[:-1], axis).by_score(ops, ops.reals("scores", tau * x, working))
        return ops.spread(ops.result(scores, dtype), given)


def _slack(p: Array, is_free: Array, limits: Any) -> Array:
    """How far rounding may move each row's sum. Half precision is found in float32, and rounded once."""
    eps, counts = float(limits.eps), is_free.sum(1)
    relative = (_SUM_UNITS + np.sqrt(counts)) * min(eps, 2.0**-23) + eps / 2
    settled = eps * ((p == 1).sum(1) + float(limits.tiny) * p.shape[1])
    return np.minimum(relative * _sum(p, is_free)[:, 0] + settled, 0.25)


def _solve(p: Array, limits: Any, method: str, bound: float) -> Array:
    if (is_outside := ~((p >= 0) & (p <= 1))).any():
        raise ValueError(f"probabilities holds {p[is_outside][0]}; each must be from 0 to 1")
    is_free = (p > 0) & (p < 1)
    totals, counts = p.sum(1), is_free.sum(1)
    orders = np.rint(totals).astype(np.int64)
    slack = _slack(p, is_free, limits)
    for r in np.flatnonzero(abs(totals - orders) > slack)[:1]:
        raise ValueError(f"row {r} of the probabilities sums to {totals[r]}; that must be a whole number")
    k = orders - (p == 1).sum(1)
    x, own = np.zeros_like(p), np.flatnonzero(k < counts)  # Any other row takes all its free units.
    wanted, is_met = _balanced_log_odds(p[own], is_free[own], k[own], slack[own])
    for r in own[~is_met][:1]:
        raise ValueError(
            f"in row {r} of the probabilities, those of exactly 1 leave no room for the rest, which sum to "
            f"{p[r, is_free[r]].sum()}; lower a 1 by a rounding error, or set the least of the rest to 0"
        )
    x[own] = _iterate(wanted, is_free[own], k[own], method, bound)
    return np.where(is_free, x, np.where(p == 1, np.inf, -np.inf))


def _sum(array: Array, where: Array) -> Array:
    return np.where(where, array, 0).sum(1, keepdims=True)


def _balanced_log_odds(p: Array, is_free: Array, k: Array, slack: Array) -> tuple[Array, Array]:
    """The log-odds to aim at, and which rows have any.

    Where nearly every unit is settled, the rounding of the probabilities near 1 outweighs the small ones.
    It is taken back from their complements, so that the small ones need not move.
    """
    is_high = is_free & (p > 0.5)
    low, high = _sum(p, is_free & ~is_high), _sum(1 - p, is_high)
    needed = low - (k[:, None] - is_high.sum(1, keepdims=True))
    is_off = (abs(needed - high) > 4 * _EPS * (low + high)) & (high > 0)
    balanced = np.where(is_off, np.maximum(needed, _EPS * low), high)
    is_met = abs(needed - balanced) <= (slack[:, None] + 4 * _EPS) * (low + balanced)
    change = np.where(is_off & is_high, np.log(balanced) - np.log(high), 0)
    complements = np.log1p(-p) + change
    logs = np.where(change == 0, np.log(p), np.log1p(-np.exp(complements)))
    return np.where(is_free, logs - complements, 0), is_met[:, 0] & (k > 0)


def _iterate(wanted: Array, is_free: Array, k: Array, method: str, bound: float) -> Array:
    def log_softmax(x: Array, orders: Array) -> Array:
        return evaluate(Problem(LOG_SOFTMAX, np.where(is_free, x, -np.inf), orders, 1.0), -1, method)

    # Each unit's share of the variance, scaled first so that it cannot underflow.
    sizes = np.where(is_free, abs(wanted), np.inf)
    shares = np.exp(sizes.min(1, keepdims=True, initial=np.inf) - sizes) / (1 + np.exp(-sizes)) ** 2
    shares /= shares.sum(1, keepdims=True)

    found, pending, x = np.empty_like(wanted), np.arange(len(wanted)), wanted
    (last, earlier), is_halved = np.full((2, len(wanted)), np.inf), np.zeros(len(wanted), bool)
    for _ in range(_MAX_STEPS):
        counts = is_free.sum(1)
        x = x - _sum(x, is_free) / counts[:, None]
        step = np.where(is_free, wanted - (log_softmax(x, k) - log_softmax(-x, counts - k)), 0)
        step = np.where(is_free, step - (shares * step).sum(1, keepdims=True), 0)
        # In rounding errors of the log-odds and of the scores that decide them.
        unit = _EPS * (1 + abs(wanted) + abs(x) + (shares * abs(x)).sum(1, keepdims=True))
        error = (abs(step) / unit).max(1, initial=0)
        is_done = (error <= 2) | ((error <= bound) & (error > earlier / 2))
        found[pending[is_done]] = x[is_done]
        if is_done.all():
            return found
        # A whole step swings to and fro where few units change sides, and half a step ends that.
        is_halved, last, earlier = (error > last / 4) & ~is_halved, error, last
        x = x + step * np.where(is_halved[:, None], 0.5, np.maximum(1 - shares, 0.5))
        pending, x, wanted, is_free, k, shares, last, earlier, is_halved = (
            each[~is_done] for each in (pending, x, wanted, is_free, k, shares, last, earlier, is_halved)
        )
    raise RuntimeError(f"logit_k did not converge in {_MAX_STEPS} steps with method={method!r}")
