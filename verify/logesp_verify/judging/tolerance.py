"""The error that a user accepts, as opposed to the bound that a method declares."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from logesp_verify.support.records import Bound

DEFAULT_UNITS = 1024
#: A tolerance does not ask for these.
RELATIVE_MEASURES = ("tail",)


class Tolerance(NamedTuple):
    """An absolute error in the gradient, and an error in the value relative to its scale.

    None stands for 1,024 ε of the dtype. Tiny probabilities and tiny losses need no relative accuracy.
    """

    error: float | None = None

    def absolute(self, dtype: DTypeLike) -> float:
        return DEFAULT_UNITS * epsilon(dtype) if self.error is None else self.error

    def bound(self, dtype: DTypeLike) -> Bound:
        units = self.absolute(dtype) / epsilon(dtype)
        return Bound(*[units] * len(Bound._fields))


def epsilon(dtype: DTypeLike) -> float:
    return float(np.finfo(np.dtype(dtype).name).eps)
