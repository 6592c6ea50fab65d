"""Errors in units of what rounding alone would cost. One unit, with ε and tiny of the dtype:

value      ε·(Σπ·|s| + |F − Σπ·s| + τ) + tiny
grad       ε
tail       ε·p·(1 − ln p), with p = max(π, √tiny)
loss       ε·L·(1 + z⁻) + tiny·(1 + τ), with L = τ·softplus(z) and z⁻ = max(−z, 0)
loss_grad  ε·|∂L/∂s_y|·(1 + z⁻) + tiny
mass       ε·k
loss_mass  ε·k·|∂L/∂s_y|·(1 + z⁻) + n·tiny

A gradient is judged by its worst entry, but for the last two, which add up the errors of all its entries.
The error is infinite where a NaN or an infinity does not match,
and where the gradient of a masked score is not exactly 0.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from logesp_verify.reference.result import EPS, LARGEST, Exact, Floats

# Within this many ε of the dtype's largest number, a sound method may or may not overflow.
OVERFLOW_MARGIN = 8


def errors(exact: Exact, value: ArrayLike, grad: ArrayLike | None, dtype: DTypeLike) -> dict[str, float]:
    """The errors of F and its gradient for one row: "value" and, given a gradient, "grad" and "tail"."""
    eps, tiny, _ = _limits(dtype)
    found = {"value": _value_error(exact, value, exact.value_unit * (eps / EPS) + tiny, dtype)}
    if grad is not None:
        p = np.fmax(exact.grad, math.sqrt(tiny))
        found["grad"] = _grad_error(exact, grad, eps)
        found["tail"] = _grad_error(exact, grad, eps * p * (1 - np.log(p)))
    return found


def loss_errors(exact: Exact, value: ArrayLike, grad: ArrayLike | None, dtype: DTypeLike) -> dict[str, float]:
    """The errors of the loss and its gradient for one row: "loss" and, given a gradient, "loss_grad"."""
    eps, tiny, _ = _limits(dtype)
    unit = exact.value_unit * (eps / EPS) + tiny * (1 + exact.tau)
    found = {"loss": _value_error(exact, value, unit, dtype)}
    if grad is not None:
        found["loss_grad"] = _grad_error(exact, grad, eps * exact.grad_scale + tiny)
    return found


def total_error(exact: Exact, grad: ArrayLike, scale: float, dtype: DTypeLike) -> float:
    """The sum of the errors of a gradient's entries, in units of ε·scale + n·tiny."""
    eps, tiny, _ = _limits(dtype)
    return _grad_error(exact, grad, eps * scale + exact.grad.size * tiny, np.sum)


def _limits(dtype: DTypeLike) -> tuple[float, float, float]:
    """ε, tiny and the largest number, as Python floats so that nothing is computed in float32."""
    info = np.finfo(np.dtype(dtype).name)
    return float(info.eps), float(info.tiny), float(info.max)


def _value_error(exact: Exact, value: ArrayLike, unit: float, dtype: DTypeLike) -> float:
    found = float(np.asarray(value).item())
    if math.isnan(exact.value) or math.isnan(found):
        return 0.0 if math.isnan(exact.value) and math.isnan(found) else math.inf

    eps, _, largest = _limits(dtype)
    sign = math.copysign(1, exact.value)
    high = min(abs(exact.value), LARGEST)
    overshoot = ((high - largest) + sign * exact.value_low) / (eps * largest)
    if math.isinf(found):
        return 0.0 if sign * found > 0 and overshoot >= -OVERFLOW_MARGIN else math.inf
    if overshoot > OVERFLOW_MARGIN:
        return math.inf
    return abs((found - sign * high) - exact.value_low) / unit


def _grad_error(exact: Exact, grad: ArrayLike, unit: float | Floats, over_entries: Any = np.max) -> float:
    found = np.asarray(grad, dtype=np.float64)
    if found.shape != exact.grad.shape:
        raise ValueError(f"grad has shape {found.shape}; the row's gradient has shape {exact.grad.shape}")
    if math.isnan(exact.value):
        return 0.0 if np.isnan(found).all() else math.inf
    if not np.isfinite(found).all() or found[exact.masked].any():
        return math.inf
    with np.errstate(over="ignore", under="ignore"):
        return float(over_entries(np.abs((found - exact.grad) - exact.grad_low) / unit, initial=0.0))
