"""The reference's answer for one row."""

import sys
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

EPS = sys.float_info.epsilon
LARGEST = sys.float_info.max


@dataclass(frozen=True, eq=False)
class Exact:
    """A value and its gradient, each as the nearest double and the remainder.

    Attributes
    ----------
    value, grad
        Rounded to double.
    value_low, grad_low
        What the rounding left out. Where `value` overflows, the excess over the largest double.
    value_unit
        The double's ε times the scale of the value's error unit. The scale alone can overflow.
    grad_scale
        The scale of the gradient's error unit: 1 for F, |∂L/∂s_y|·(1 + z⁻) for the loss.
    tau
        The temperature that was asked for.
    masked
        Where the scores are −inf.
    """

    value: float
    grad: Floats
    value_low: float
    grad_low: Floats
    value_unit: float
    grad_scale: float
    tau: float
    masked: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class ExactProduct:
    """A Hessian times a vector is `product`·`size`/`temperature`, which may itself lie outside the doubles.

    Attributes
    ----------
    size
        The vector's largest magnitude at an unmasked score.
    variance
        π(1 − π), on which the error unit rests. For the loss, the larger of those of its two orders.
    gain, curvature
        For the loss, |∂L/∂s_y|·(1 + z⁻) and (1 − sigmoid z)·(1 + z⁺).
    """

    product: Floats
    variance: Floats
    size: float
    temperature: float
    masked: NDArray[np.bool_]
    gain: float = 1.0
    curvature: float = 0.0


def degenerate(scores: Floats, tau: float, value: float, *, grad_scale: float) -> Exact:
    """An answer of 0, ±inf or NaN that no finite change of the scores would move."""
    grad = np.full(scores.size, np.nan if np.isnan(value) else 0.0)
    return Exact(value, grad, value, np.zeros(scores.size), 0.0, grad_scale, tau, scores == -np.inf)
