"""The error that a user accepts, as opposed to the bound that a method declares."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from logesp._method import Bound
from logesp_verify.reference.result import EPS, Exact

DEFAULT_UNITS = 1024


class Tolerance(NamedTuple):
    """An absolute error in the gradient, and an error in the value relative to its scale.

    None stands for 1,024 ε of the dtype. Tiny probabilities and tiny losses need no relative accuracy.
    """

    error: float | None = None

    def absolute(self, dtype: DTypeLike) -> float:
        return DEFAULT_UNITS * epsilon(dtype) if self.error is None else self.error

    def bound(self, dtype: DTypeLike) -> Bound:
        units = self.absolute(dtype) / epsilon(dtype)
        return Bound(value=units, grad=units, tail=math.inf, loss=units, loss_grad=units)


def epsilon(dtype: DTypeLike) -> float:
    return float(np.finfo(np.dtype(dtype).name).eps)


def on_absolute_scale(loss: Exact, own_score: float, alpha: float) -> Exact:
    """The exact loss, with error units that do not shrink as it vanishes."""
    terms = (own_score, alpha, loss.tau)
    floor = sum(EPS * abs(term) for term in terms if math.isfinite(term))
    return replace(loss, value_unit=loss.value_unit + floor, grad_scale=1.0)
