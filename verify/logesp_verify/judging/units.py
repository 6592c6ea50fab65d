"""Errors in units of what rounding alone would cost. One unit, with ε and tiny of the dtype:

value      ε·(Σπ·|s| + |F − Σπ·s| + τ) + tiny
grad       ε
tail       ε·p·(1 − ln p), with p = max(π, √tiny)
loss       ε·L·(1 + z⁻) + tiny·(1 + τ), with L = τ·softplus(z) and z⁻ = max(−z, 0)
loss_grad  ε·|∂L/∂s_y|·(1 + z⁻) + tiny
mass       ε·k
loss_mass  ε·k·|∂L/∂s_y|·(1 + z⁻) + n·tiny
hessian    ε·u·(1 − ln u)·max|v|/τ + tiny, with u = max(π(1 − π), √tiny)
log_softmax, log_prob, entropy    ε·(1 + |the exact value|)

A gradient is judged by its worst entry, but for the two masses, which add up the errors of all its entries.
The error is infinite where a NaN or an infinity does not match,
and where the gradient of a masked score is not exactly 0.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from logesp_verify.reference.result import EPS, LARGEST, Exact, ExactProduct, Floats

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


def product_error(exact: ExactProduct, product: ArrayLike, dtype: DTypeLike) -> float:
    """The worst error of a Hessian-vector product, of F or of the loss."""
    eps, tiny, largest = _limits(dtype)
    found = np.asarray(product, dtype=np.float64)
    if np.isnan(exact.product).any():
        return 0.0 if np.isnan(found).all() else math.inf
    if np.isnan(found).any() or found[exact.masked].any():
        return math.inf
    if exact.size == 0 or exact.temperature == 0:
        return math.inf if found.any() else 0.0

    (size, size_power), (temperature, power) = math.frexp(exact.size), math.frexp(exact.temperature)

    def normalised(numbers: Any) -> Any:
        significand, exponent = np.frexp(numbers)
        return np.ldexp(significand * (temperature / size), exponent + (power - size_power))

    u = np.fmax(exact.variance, math.sqrt(tiny))
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        unit = eps * exact.gain * (u * (1 - np.log(u)) + exact.curvature) + (tiny + normalised(tiny))
        error = normalised(found.clip(-largest, largest)) - exact.product
        # An infinity stands for any number past the largest.
        error = np.where(np.isinf(found), np.fmax(np.sign(found) * error, 0), np.abs(error))
        return float(np.where(np.isinf(unit), np.abs(found) / tiny, error / unit).max(initial=0))


def logarithm_error(exact: ArrayLike, found: ArrayLike, sign: int, dtype: DTypeLike) -> float:
    """The worst error of log π, log P(A) or the entropy. It is infinite for a number not of this sign."""
    eps, _, largest = _limits(dtype)
    exact, found = np.asarray(exact, dtype=np.float64), np.asarray(found, dtype=np.float64)
    if np.isnan(exact).any():
        return 0.0 if np.isnan(found).all() else math.inf
    # Only next to the largest double may either side have overflowed alone.
    if not (sign * found >= 0).all() or (np.isinf(exact) & (np.abs(found) < LARGEST / 2)).any():
        return math.inf
    exact, found = exact.clip(-largest, largest), found.clip(-largest, largest)
    return float((np.abs(found - exact) / (1 + np.abs(exact))).max(initial=0)) / eps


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
